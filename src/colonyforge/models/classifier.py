"""Which label a text belongs to, from examples or a description of each, and how surely.

Nothing is trained. Each prediction solves a kernel ridge regression over the text's nearest
examples, so the cost of a new classifier is that of embedding them.
"""

import re
import threading
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from colonyforge.errors import ColonyError
from colonyforge.models import encoder
from colonyforge.models.embeddings import ENGLISH, MULTILINGUAL, embed
from colonyforge.models.weights import Floats

MAX_CHARACTERS = 20_000

_RANKED = 5
_NEIGHBOURS = 200
_BUCKETS = 4096
_SPELLING_SHARE, _SHARPNESS, _RIDGE = 0.3, 3.0, 0.1
_BREAK = re.compile(
    r"[.?!] |[;。]|,(?!\d)|\b(?:and|or|also)\b|并且|而且|还有|另外|或者", re.IGNORECASE
)
_MAX_CLAUSES, _SURE = 6, 0.9
# Meaningless texts lie close to each other, and closer to any short text than they should.
_NOISE = (
    *("xkcq vbnm wrtz", "sdf jkl dfg hjk", "q8z 7xw3 k2p", "?! ... --", "um well so"),
    *("呃 啊 嗯 哦", "魑夔饕 氽兀乜"),
)
# For each model, the weights of `_Index.signals`: which label it is, then whether it is that one
# at all. `python -m benchmarks.intents --calibrate` fits them.
_WEIGHTS = {
    ENGLISH: (
        (11.4, 1.64, 0.56, 26.74),
        (11.41, 7.64, -12.06, 21.44, 3.69, 2.63, -0.84, 0.39, -2.96, -8.31),
    ),
    MULTILINGUAL: (
        (25.14, -12.6, -3.43, 22.13),
        (-1.93, 22.66, -12.5, 3.74, 5.33, 9.76, 10.23, -0.5, -3.0, -9.6),
    ),
}

_Examples = tuple[tuple[str, tuple[str, ...]], ...]


class Classifier:
    """Ranks labels for texts. Blocking and thread-safe; the first text embeds the examples.

    A label with no examples is described by its own name.
    """

    def __init__(self, examples: Mapping[str, Sequence[str]]) -> None:
        if not examples:
            raise ColonyError("invalid_input", "There are no labels to choose from. Give some.")
        self._labels = sorted(examples)
        self._examples = [_texts(label, examples[label]) for label in self._labels]
        self._indexes: dict[str, _Index] = {}
        self._locks = {ENGLISH: threading.Lock(), MULTILINGUAL: threading.Lock()}
        self._english = all(_is_latin(text) for texts in self._examples for text in texts)

    def rank(self, text: str) -> list[tuple[str, float]]:
        """The best few labels, best first, each with the chance that it is right.

        The chances sum to less than 1. The rest is the chance that no label fits.
        """
        chances = self._chances(text)
        best = np.argsort(-chances, kind="stable")[:_RANKED]
        if len(best) > 1 and chances[best[0]] >= 0.5 and self._asks_for_both(text, best[:2]):
            chances[best[:2]] = chances[best[:2]].mean()
        # Rounded down, so that a tie stays under a half however sure it is.
        return [(self._labels[label], int(chances[label] * 9999.9) / 10_000) for label in best]

    def _chances(self, text: str) -> Floats:
        model, signals = self.signals(text)
        which, whether = (signals[:, : len(weights)] @ weights for weights in _WEIGHTS[model])
        # Two labels that fit equally share the first factor, so that neither reaches a half.
        chances: Floats = encoder.softmax(which) / (1 + np.exp(-whether))
        return chances * any(map(str.isalnum, text))

    def _asks_for_both(self, text: str, labels: NDArray[np.intp]) -> bool:
        """Whether each label has a clause to itself. As a whole, such a text leans to one."""
        clauses = [part for part in _BREAK.split(_plain(text)) if len(_words(part)) >= 3]
        if not 2 <= len(clauses) <= _MAX_CLAUSES:
            return False
        surest = np.max([self._chances(clause)[labels] for clause in clauses], axis=0)
        return bool(surest.min() >= _SURE)

    def signals(self, text: str) -> tuple[str, Floats]:
        """The model that reads `text`, and a row of uncalibrated measures for each label."""
        if len(text) > MAX_CHARACTERS:
            message = f"The text is over {MAX_CHARACTERS:,} characters, too long to classify. "
            raise ColonyError("too_large", message + "Shorten it.", limit=MAX_CHARACTERS)
        text = _plain(text)
        model = ENGLISH if self._english and _is_latin(text) else MULTILINGUAL
        with self._locks[model]:
            if model not in self._indexes:
                self._indexes[model] = _Index(self._examples, model)
        return model, self._indexes[model].signals(text)


def rank(text: str, examples: Mapping[str, Sequence[str]]) -> list[tuple[str, float]]:
    """`Classifier(examples).rank(text)`, with the most recent classifiers kept in memory."""
    frozen = tuple((label, _listed(label, texts)) for label, texts in examples.items())
    with _KEEPING:
        classifier = _kept(frozen)
    return classifier.rank(text)


_KEEPING = threading.Lock()


@lru_cache(maxsize=32)
def _kept(examples: _Examples) -> Classifier:
    return Classifier(dict(examples))


class _Index:
    """The examples as one model sees them, each label's in one run of rows."""

    def __init__(self, examples: list[list[str]], model: str) -> None:
        texts = [text for some in examples for text in some]
        self._model = model
        self._counts = np.array([len(some) for some in examples])
        self._starts = np.cumsum(self._counts) - self._counts
        self._owners = np.repeat(np.arange(len(examples)), self._counts)
        self._noise, self._vectors = np.split(embed([*_NOISE, *texts], model), [len(_NOISE)])
        self._centres = _unit(np.add.reduceat(self._vectors, self._starts))
        self._grams = [_grams(text) for text in texts]
        uses = np.bincount(np.concatenate(self._grams), minlength=_BUCKETS)
        self._rarity = (np.log((len(texts) + 1) / (uses + 1)) + 1).astype(np.float32)

    def signals(self, text: str) -> Floats:
        vector = embed([text], self._model)[0]
        with encoder.one_blas_thread():
            cosines = self._vectors @ vector
            near = np.argsort(-cosines, kind="stable")[:_NEIGHBOURS]
            votes = self._votes(vector, _grams(text), near)
        vote = np.bincount(self._owners[near], votes, len(self._counts))
        nearest, centre = np.maximum.reduceat(cosines, self._starts), self._centres @ vector
        # With many examples the votes know best; with few, plain closeness does.
        scarcity = 1 / np.sqrt(self._counts.mean())
        columns = (
            vote,
            *(scarcity * measure for measure in (vote, nearest, centre, 1)),
            nearest,
            centre,
            np.log(len(self._counts)),
            (self._noise @ vector).max(),
            1,
        )
        return np.stack(np.broadcast_arrays(*columns), axis=1)

    def _votes(self, vector: Floats, grams: NDArray[np.uint16], near: NDArray[np.intp]) -> Floats:
        """How much of the text each near example explains, by meaning and by spelling."""
        meanings = np.vstack([vector, self._vectors[near]])
        spellings = np.zeros((len(meanings), _BUCKETS), np.float32)
        for row, present in enumerate([grams, *(self._grams[index] for index in near)]):
            spellings[row, present] = self._rarity[present]
        spellings = _unit(spellings[:, spellings.any(0)])
        likeness = (1 - _SPELLING_SHARE) * (meanings @ meanings.T)
        likeness += _SPELLING_SHARE * (spellings @ spellings.T)
        kernel = np.exp(_SHARPNESS * (likeness - 1))
        return np.linalg.solve(kernel[1:, 1:] + _RIDGE * np.eye(len(near)), kernel[0, 1:])


def _listed(label: str, texts: Sequence[str]) -> tuple[str, ...]:
    listed = (texts,) if isinstance(texts, str) else texts
    if not isinstance(listed, Sequence) or not all(isinstance(text, str) for text in listed):
        raise ColonyError("invalid_input", f"The examples of '{label}' must be a list of texts.")
    return tuple(listed)


def _texts(label: str, texts: Sequence[str]) -> list[str]:
    given = {_plain(text) for text in _listed(label, texts)} - {""}
    return sorted(given) or [re.sub(r"[_.-]+", " ", label)]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _is_latin(text: str) -> bool:
    """Whether the English model can read it. A stray foreign letter does not stop it."""
    if text.isascii():
        return True
    letters = [character for character in text if character.isalpha()]
    return sum(letter > "\u024f" for letter in letters) <= 0.05 * len(letters)


def _words(text: str) -> list[str]:
    """A Chinese character counts as a word."""
    return re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", text.lower())


def _grams(text: str) -> NDArray[np.uint16]:
    """The hashes of its words, word pairs and letter runs."""
    words = _words(text)
    grams = {*words, *map(" ".join, pairwise(words))}
    for word in {f"<{word}>" for word in words}:
        for size in (3, 4):
            grams.update(f"#{word[at : at + size]}" for at in range(len(word) - size + 1))
    return np.array([zlib.crc32(gram.encode()) % _BUCKETS for gram in grams], np.uint16)


def _unit(rows: Floats) -> Floats:
    result: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return result
