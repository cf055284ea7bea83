"""A two-sample permutation test, and the size of what it finds.

Outputs are only compared within a group: one canary, or one intent. Every measure is worked out
without knowing which side an output is on, so shuffling the sides within each group gives the
exact chance of a difference as large, for all the measures together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colonyforge.governance.drift.features import STYLE, Features, Numbers
from colonyforge.models.encoder import one_blas_thread

_BATCH = 1000
_ENOUGH_AS_LARGE = 10
_NOISE = 2.5  # standard errors that are taken off each effect


class Shift(NamedTuple):
    score: float
    """From 0 to 1: the largest effect, less what chance explains."""
    p_value: float
    measure: str
    """The one with that effect."""


class _Group(NamedTuple):
    recent: Numbers
    """1 for each recent output, and 0 for each of the baseline."""
    ranks: Numbers
    distances: list[Numbers]


def compare(
    features: Features, groups: Sequence[Sequence[Sequence[int]]], level: float, seed: int | None
) -> Shift:
    """Each group is the rows of its baseline and of its recent outputs, two or more of each.

    The p-value is worked out finely enough to be held against `level`.
    """
    prepared = [_prepare(features, before, after) for before, after in groups]
    chance = np.random.default_rng(seed)

    def shuffled() -> Numbers:
        sides = [np.tile(group.recent, (_BATCH, 1)) for group in prepared]
        return _effects(prepared, [chance.permuted(side, axis=1) for side in sides])

    observed = _effects(prepared, [group.recent[None] for group in prepared])[0]
    # From shuffles of its own, so that the scale favours no shuffle that is counted below.
    error = np.sqrt((shuffled() ** 2).mean(0)) + 1e-6
    extreme = (observed / error).max() - 1e-6
    as_large = tried = 0
    while as_large < _ENOUGH_AS_LARGE and tried < max(5 / level, _BATCH):
        as_large += int(((shuffled() / error).max(1) >= extreme).sum())
        tried += _BATCH

    sizes = np.maximum(observed - _NOISE * error, 0)
    spaces = list(features.spaces)
    sizes[-len(spaces) :] = np.sqrt(sizes[-len(spaces) :])
    names = [*STYLE, *(f"spread of {name}" for name in spaces), *spaces]
    score = round(min(float(sizes.max()), 1), 3)
    return Shift(score, (as_large + 1) / (tried + 1), names[sizes.argmax()] if score else "")


@one_blas_thread()
def _prepare(features: Features, before: Sequence[int], after: Sequence[int]) -> _Group:
    rows = [*before, *after]
    distances = [
        np.clip(1 - space[rows] @ space[rows].T, 0, 1).round(4)
        for space in features.spaces.values()
    ]
    # How far an output is from the others is what rises with the temperature.
    spread = [each.sum(1).round(4) for each in distances]
    values = np.column_stack([features.style[rows], *spread])
    ranks = np.sign(values[:, None] - values[None]).sum(1)
    return _Group(np.repeat([0.0, 1.0], [len(before), len(after)]), ranks, distances)


@one_blas_thread()  # a batch at a time, since calls that need an embedding wait for it
def _effects(groups: Sequence[_Group], sides: Sequence[Numbers]) -> Numbers:
    """For each way to take sides: Cliff's delta of each ranked measure, then half of each space's
    energy distance. If a share of the outputs is replaced by one quite unlike them, the first is
    that share and the second its square.
    """
    found, weights = [], []
    for group, side in zip(groups, sides, strict=True):
        new = group.recent.sum()
        old = len(group.recent) - new
        columns = [side @ group.ranks / (old * new)]
        for distances in group.distances:
            reach = side @ distances
            among_new = (reach * side).sum(1)
            between = reach.sum(1) - among_new
            among_old = distances.sum() - 2 * between - among_new
            within = among_old / (old * (old - 1)) + among_new / (new * (new - 1))
            columns.append(between / (old * new) - within / 2)
        found.append(np.column_stack(columns))
        weights.append(old * new / (old + new))
    effects: Numbers = np.average(found, axis=0, weights=weights)
    ranked = groups[0].ranks.shape[1]
    effects[:, :ranked] = abs(effects[:, :ranked])
    return effects
