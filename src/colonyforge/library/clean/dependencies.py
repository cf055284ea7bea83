"""Columns that settle other columns, as a postcode does its town, and the rows that disagree."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from colonyforge.library.clean.columns import Column
from colonyforge.library.clean.delimited import Numbers
from colonyforge.library.clean.spelling import folded, is_near

_SUPPORT = 3
_MAX_WITNESSES = 40
_MAX_CELLS_CHECKED = 200
_GLANCE = 2000  # rows


@dataclass(frozen=True)
class Coded:
    """A column as indexes into its sorted values. 0 is the empty cell."""

    name: str
    values: list[str]
    codes: Numbers
    counts: Numbers

    @classmethod
    def of(cls, column: pl.Series) -> Coded:
        found = Column.of(column)
        texts = [text or "" for text in found.values.to_list()]
        values = sorted({"", *texts})
        places = {text: at for at, text in enumerate(values)}
        codes = np.array([places[text] for text in texts], int)[found.codes]
        return cls(column.name, values, codes, np.bincount(codes, minlength=len(values)))

    @cached_property
    def grain(self) -> int:
        return int((self.counts >= _SUPPORT).sum())


@dataclass(frozen=True)
class Dependency:
    """For each value of `witness`: the value it usually goes with, and in how many of its rows."""

    witness: Coded
    usual: Numbers
    support: Numbers
    size: Numbers

    @cached_property
    def settles(self) -> Numbers:
        return (self.support >= _SUPPORT) & (3 * self.support >= 2 * self.size)

    @cached_property
    def grain(self) -> int:
        return int(self.settles.sum())


@dataclass(frozen=True)
class Dissent:
    """Rows whose value differs from the one that their other columns point to."""

    given: str
    case: tuple[str, str, str]
    established: bool
    """The value found is the usual one of other rows, so it is not a misspelling."""
    outvoted: bool
    """Most of the columns that could speak do, and none for the value found."""
    proved: bool
    """The value is wrong even if it is well spelt."""


@dataclass(frozen=True)
class Witness:
    """The finest of the columns that settle another."""

    name: str
    usual: dict[str, str]
    established: set[str]
    """The values that any of those columns points to."""


def dependencies(target: Coded, columns: Sequence[Coded]) -> list[Dependency]:
    others = [column for column in columns if column is not target][:_MAX_WITNESSES]
    return [one for witness in others if (one := _dependency(witness, target))]


def finest(target: Coded, found: Sequence[Dependency]) -> Witness | None:
    if not found:
        return None
    best = max(found, key=lambda one: one.grain)
    keys = np.flatnonzero(best.settles)
    usual = {best.witness.values[key]: target.values[best.usual[key]] for key in keys}
    codes = {code for one in found for code in one.usual[one.settles].tolist()}
    return Witness(best.witness.name, usual, {target.values[code] for code in codes})


def dissents(target: Coded, found: Sequence[Dependency]) -> Iterator[Dissent]:
    votes: dict[int, list[tuple[Dependency, int]]] = defaultdict(list)
    established: set[int] = set()
    for one in found:
        keys, settles = one.witness.codes, one.settles
        established.update(one.usual[settles].tolist())
        for row in np.flatnonzero(settles[keys] & (one.usual[keys] != target.codes)).tolist():
            votes[row].append((one, int(one.usual[keys[row]])))
    seen = set()
    for row, cast in votes.items():
        first, wanted = max(cast, key=lambda vote: len(vote[0].witness.values))
        key, own = first.witness.codes[row], int(target.codes[row])
        if (case := (first.witness.name, key, own)) in seen:
            continue
        seen.add(case)
        groups = [(one, one.witness.codes[row]) for one in found]
        backed = any(one.usual[at] == own and one.support[at] > 1 for one, at in groups)
        if backed or any(code != wanted for _, code in cast):
            continue
        outvoted = 2 * len(cast) > len(found)
        # A row that is new to the finest witness may be a new thing, and rightly differ.
        placed = len(first.witness.values) >= max(len(one.witness.values) for one in found)
        voters = [one for one, _ in cast]
        yield Dissent(
            first.witness.name,
            (first.witness.values[key], target.values[own], target.values[wanted]),
            own in established,
            outvoted,
            outvoted and placed and _is_proved(target, row, voters, own in established),
        )


def keeps_other_company(column: Coded, columns: Sequence[Coded], rare: str, common: str) -> bool:
    """Whether another column tells two values apart, as the state does Dalles and Dallas."""
    if folded(rare) == folded(common):
        return False
    own, theirs = (
        np.flatnonzero(column.codes == bisect_left(column.values, text))[:_MAX_CELLS_CHECKED]
        for text in (rare, common)
    )
    for other in columns if len(theirs) >= 2 * _SUPPORT else ():
        usual, found = other.codes[theirs], other.codes[own]
        if other is not column and (usual == usual[0]).all():
            real = (found > 0) & (other.counts[found] >= _SUPPORT)
            if (real & (found != usual[0])).all():
                return True
    return False


def _is_proved(target: Coded, row: int, voters: list[Dependency], established: bool) -> bool:
    groups = [(one, one.witness.codes[row]) for one in voters]
    if not target.codes[row]:  # a rare gap, where all like rows have one value
        unanimous = all(one.support[at] == one.size[at] for one, at in groups)
        return unanimous and target.counts[0] <= len(target.codes) / 10
    # A customer may move, so an id and a name are one witness. Two of different grain are two.
    grains = [one.grain for one in voters]
    lone = all(one.size[at] - one.support[at] == 1 and one.size[at] > 4 for one, at in groups)
    names_it = sum(grain <= 1.05 * target.grain for grain in grains) > 1
    return established and lone and (names_it or max(grains) > 1.2 * min(grains))


def _is_unrelated(keys: Numbers, target: Coded) -> bool:
    """Whether the first rows already disagree far too often, which spares counting the rest."""
    codes = target.codes[: len(keys)]
    both = (keys > 0) & (codes > 0)
    order = np.argsort(keys[both], kind="stable")
    same_key = np.diff(keys[both][order]) == 0
    differing = same_key & (np.diff(codes[both][order]) != 0)
    return bool(same_key.sum() >= 20 and differing.sum() > 0.7 * same_key.sum())


def _dependency(witness: Coded, target: Coded) -> Dependency | None:
    if len(target.values) < 3 or (witness.counts[1:] >= _SUPPORT).sum() < 3:
        return None
    if len(target.codes) > 4 * _GLANCE and _is_unrelated(witness.codes[:_GLANCE], target):
        return None
    both = (witness.codes > 0) & (target.codes > 0)
    width = len(target.values)
    pairs, times = np.unique(witness.codes[both] * width + target.codes[both], return_counts=True)
    order = np.argsort(times, kind="stable")
    keys, codes, times = pairs[order] // width, pairs[order] % width, times[order]
    usual, support = np.zeros((2, len(witness.values)), int)
    usual[keys], support[keys] = codes, times  # the last, and so the commonest, stays
    size = np.bincount(keys, times, len(witness.values)).astype(int)

    # A row that is alone with its key says nothing, and the first of each group is a given.
    tests, misses = (size - 1)[size > 0].sum(), (size - support).sum()
    by_chance = 1 - target.counts[1:].max() / target.counts[1:].sum()
    if tests < 6 or misses > tests * min(0.25, by_chance / 2):
        return None
    wrong = np.flatnonzero(usual[keys] != codes)
    wrong = wrong[:: len(wrong) // _MAX_CELLS_CHECKED + 1]
    far = sum(
        times[at]
        for at in wrong
        if not is_near(target.values[codes[at]], target.values[usual[keys[at]]])
    )
    if far and misses * far / times[wrong].sum() > tests * min(0.05, by_chance / 5):
        return None  # a tendency, with real exceptions
    return Dependency(witness, usual, support, size)
