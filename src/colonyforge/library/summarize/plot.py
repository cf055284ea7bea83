"""Weigh sentences by their meaning, with an embedding model.

Being central to a text favours scenery and small talk, of which there is a lot. What makes a plot
is rare, but of a few known kinds, so sentences are compared with those instead.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.salience import HEADING
from colonyforge.models.embeddings import ENGLISH, MULTILINGUAL, embed

Floats = NDArray[np.float32]

_MOST_EMBEDDED = 1200  # sentences; about twenty seconds
_STRETCHES = 30
_EVENTS = (
    "{} was poor and had lost everything.",
    "{} longed for one thing and put every hope in it.",
    "{} decided to leave, and set out on a journey.",
    "{} was forbidden to do it.",
    "{} refused to do what was demanded.",
    "{} was persuaded, and gave in.",
    "{} committed a crime and stole the money.",
    "{} was accused, caught and punished.",
    "{} was deceived and betrayed by friends.",
    "{} was shamed and cast out.",
    "{} was attacked and badly hurt.",
    "{} was in danger when disaster struck.",
    "{} came to their help and saved them.",
    "{} discovered the truth and confessed the secret.",
    "{} turned out to be someone they knew.",
    "{} fell in love and married.",
    "{} had a child.",
    "{} won, and was rewarded.",
    "{} disappeared and was never seen again.",
    "{} died.",
)
_STAGE_BUSINESS = (
    "{} turned pale, with wide eyes.",
    "{} smiled, nodded and looked at them.",
    "{} sighed and frowned.",
    "{} talked and laughed over the food and drink.",
    "{} wore a long coat and had grey hair.",
    "{} stood up and walked across the room.",
    "{} said nothing, and there was a silence.",
    "The sky was grey and the wind was cold.",
)


class Plot:
    """Scores in standard deviations, for all sentences or, in a long text, the likeliest ones."""

    def __init__(self, extractor: Extractor) -> None:
        source, salience = extractor.source, extractor.salience
        self._model = ENGLISH if source.english else MULTILINGUAL
        self.indexes = _likeliest(salience)
        # With names left in, every sentence about the hero seems to mean much the same.
        self._anonymous = extractor.people.anonymous
        texts = [self._anonymous(source.sentences[index].text) for index in self.indexes]
        self._vectors = embed(texts, self._model)
        self._vectors -= self._vectors.mean(axis=0)
        self._scores = (
            1.5 * _standard([salience[index] for index in self.indexes])
            + 0.6 * _standard([extractor.concerns_lead(index) for index in self.indexes])
            + 0.5 * self._likeness(_EVENTS)
            - 0.8 * self._likeness(_STAGE_BUSINESS)
            + 0.2 * _standard(self.indexes)  # the stakes rise
        )

    def follow(self, retelling: str, among: Iterable[int]) -> None:
        """Raise the sentences that are nearest to a retelling of the part that holds them."""
        rows = np.isin(self.indexes, list(among))
        self._scores[rows] += _standard(
            self._vectors[rows] @ embed([self._anonymous(retelling)], self._model)[0]
        )

    def weights(self) -> dict[int, float]:
        return dict(zip(self.indexes, np.exp(0.4 * self._scores).tolist(), strict=True))

    def _likeness(self, kinds: Sequence[str]) -> Floats:
        he, she = (
            embed([kind.format(who) for kind in kinds], self._model) for who in ("He", "She")
        )
        return _standard((self._vectors @ (he + she).T).max(axis=1))


def _likeliest(salience: dict[int, float]) -> list[int]:
    indexes = [index for index, weight in salience.items() if weight > HEADING]
    if 2 * len(indexes) < len(salience):  # so many lines without a full stop are not headings
        indexes = list(salience)
    if len(indexes) <= _MOST_EMBEDDED:
        return indexes
    kept = set(indexes[-3:])
    for stretch in np.array_split(indexes, _STRETCHES):
        ranked = sorted(stretch.tolist(), key=salience.__getitem__, reverse=True)
        kept.update(ranked[: _MOST_EMBEDDED // _STRETCHES])
    return sorted(kept)


def _standard(values: Sequence[float] | Floats) -> Floats:
    array = np.asarray(values, np.float32)
    return np.asarray(np.clip((array - array.mean()) / (array.std() + 1e-6), -3, 3), np.float32)
