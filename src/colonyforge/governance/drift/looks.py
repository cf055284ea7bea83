"""One look at two sets of outputs, held to a false-alarm rate over all the looks in a window."""

from collections.abc import Mapping, Sequence
from itertools import count, islice

from msgspec import Struct

TRAFFIC_FALSE_ALARMS, CANARY_FALSE_ALARMS = 0.05, 0.01
CONFIRMATION_LEVEL = 0.05
LEAST = 20
"""The fewest outputs on each side that are worth comparing."""

_FINEST_LEVEL = 2e-5
_MOST_PLANNED = 168

Outputs = Mapping[str, Sequence[str | None]]
"""By canary or by intent."""


class Look(Struct, frozen=True):
    """What a comparison found. It holds no content."""

    shifted: bool
    score: float
    measure: str
    p_value: float
    level: float
    baseline: int
    recent: int


def level_of(earlier: int, planned: float, false_alarms: float) -> float:
    """A look's share of a window's false alarms. The shares of any number of looks sum to less
    than the whole, until they reach the finest level that shuffling can tell.
    """
    planned = min(max(planned, 1), _MOST_PLANNED)
    share = planned / ((planned + earlier) * (planned + earlier + 1))
    return max(false_alarms * share, _FINEST_LEVEL)


def look(
    baseline: Outputs, recent: Outputs, level: float, threshold: float, seed: int | None = None
) -> Look | None:
    """None if there is too little to compare. Blocking: it may load the embedding model."""
    pairs = [(baseline.get(name, ()), outputs) for name, outputs in recent.items()]
    pairs = [pair for pair in pairs if min(map(len, pair)) >= 2]
    old, new = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    if min(old, new) < LEAST:
        return None
    from colonyforge.governance.drift.features import describe
    from colonyforge.governance.drift.shift import compare

    rows = count()
    groups = [[list(islice(rows, len(side))) for side in pair] for pair in pairs]
    features = describe([text for pair in pairs for side in pair for text in side])
    score, p_value, measure = compare(features, groups, level, seed)
    return Look(p_value <= level and score >= threshold, score, measure, p_value, level, old, new)
