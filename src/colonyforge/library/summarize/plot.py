"""Weigh sentences by the events that they tell.

Embeddings find the sentences of the whole text that are nearest to each kind of event, and the
entailment model says which of those really tell it. The chat model's retelling adds what is
particular to this text.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from colonyforge.library.summarize.beats import EVENTS, PADDING
from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.salience import HEADING, is_unreal, salience
from colonyforge.models.embeddings import ENGLISH, MULTILINGUAL, embed
from colonyforge.models.entailment import entails

Floats = NDArray[np.float32]

_MOST_EMBEDDED = 3000  # sentences; about twenty seconds
_STRETCHES = 30
_NEAREST = 6
_UNRELATED = 0.15  # a cosine
_ALIKE = 0.45  # beyond this cosine the model has only copied a sentence, which proves no more
_WHOLE = 12  # words; shorter sentences resemble a question more than they answer it


class Plot:
    """Scores in standard deviations, for all sentences or, in a novel, the likeliest ones."""

    def __init__(self, extractor: Extractor, question: str) -> None:
        source = extractor.source
        signs = salience(source, extractor.people, question)
        self.indexes = _likeliest(signs)
        self._english = source.english
        self._model = ENGLISH if source.english else MULTILINGUAL
        self._texts = [source.sentences[index].text for index in self.indexes]
        # With names left in, every sentence about the hero seems to mean much the same.
        self._anonymous = extractor.people.anonymous
        self._vectors = embed([self._anonymous(text) for text in self._texts], self._model)
        self._substance = np.sqrt([min(1, source.length(one) / _WHOLE) for one in self._texts])

        events, padding = self._kinds(EVENTS), self._kinds(PADDING)
        usual = np.vstack([events, padding]).mean(axis=0)
        eventful = self._likeness(_unit(events - usual))
        factual = np.array([not is_unreal(source.sentences[index]) for index in self.indexes])
        self._scores = (
            0.7 * _standard([signs[index] for index in self.indexes])
            + 0.6 * _standard([extractor.concerns_lead(index) for index in self.indexes])
            + 1.1 * _standard(np.sqrt(self._told(eventful * factual[:, None])))
            + 0.5 * _standard(np.sort(eventful, axis=1)[:, -3:].mean(axis=1))
            - 0.6 * _standard((self._vectors @ _unit(padding - usual).T).max(axis=1))
            + 0.3 * _standard(self.indexes)  # the stakes rise
        )
        if question:
            self._scores += 3 * _standard(self._vectors @ embed([question], self._model)[0])

    def follow(self, answers: Sequence[str], stretch: Sequence[int]) -> None:
        """Raise the stretch's sentences that are like its retelling, the nearest most."""
        if answers:
            rows = np.flatnonzero(np.isin(self.indexes, stretch))
            vectors = embed([self._anonymous(answer) for answer in answers], self._model)
            likeness = self._likeness(vectors)[rows]
            self._scores[rows] += 0.3 * _standard(np.minimum(likeness.max(axis=1), _ALIKE))
            self._scores[rows[likeness.argmax(axis=0)]] += 1.5

    def weights(self) -> dict[int, float]:
        return dict(zip(self.indexes, np.exp(0.55 * self._scores).tolist(), strict=True))

    def _kinds(self, kinds: Sequence[str]) -> Floats:
        told = [f"{who} {kind}." for who in ("He", "She", "They") for kind in kinds]
        return _unit(embed(told, self._model).reshape(3, len(kinds), -1).sum(axis=0))

    def _likeness(self, vectors: Floats) -> Floats:
        return np.asarray(self._vectors @ vectors.T * self._substance[:, None], np.float32)

    def _told(self, likeness: Floats) -> Floats:
        """From [sentence, event], how well each sentence tells any event. Most tell none."""
        pairs = [
            (row, column)
            for column in range(len(EVENTS))
            for row in np.argsort(-likeness[:, column])[:_NEAREST]
            if likeness[row, column] > _UNRELATED
        ]
        sure = [1.0] * len(pairs)
        if self._english:
            sure = entails([(self._texts[row], f"Someone {EVENTS[at]}.") for row, at in pairs])
        told = np.zeros(likeness.shape, np.float32)
        for pair, chance in zip(pairs, sure, strict=True):
            told[pair] = likeness[pair] * chance
        told[told < 0.8 * told.max(axis=0)] /= 2  # an event needs telling only once
        return np.asarray(told.max(axis=1), np.float32)


def _likeliest(signs: dict[int, float]) -> list[int]:
    indexes = [index for index, weight in signs.items() if weight > HEADING]
    if 2 * len(indexes) < len(signs):  # so many lines without a full stop are not headings
        indexes = list(signs)
    if len(indexes) <= _MOST_EMBEDDED:
        return indexes
    kept = set(indexes[-3:])
    for stretch in np.array_split(indexes, _STRETCHES):
        ranked = sorted(stretch.tolist(), key=signs.__getitem__, reverse=True)
        kept.update(ranked[: _MOST_EMBEDDED // _STRETCHES])
    return sorted(kept)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def _standard(values: Sequence[float] | Floats) -> Floats:
    array = np.asarray(values, np.float32)
    return np.asarray(np.clip((array - array.mean()) / (array.std() + 1e-6), -3, 3), np.float32)
