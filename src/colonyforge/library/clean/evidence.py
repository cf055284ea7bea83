"""Weigh what a window of rows shows, and write the repairs that it proves as rules."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from colonyforge.library.clean import spelling
from colonyforge.library.clean.dependencies import (
    Coded,
    Dissent,
    Witness,
    dependencies,
    dissents,
    finest,
    keeps_other_company,
)
from colonyforge.library.clean.forms import counted
from colonyforge.library.clean.result import Kind, Rule

_PASTED_ROWS = 100
_MANY_TYPOS = 8
_SHORT = 4


@dataclass
class Findings:
    rules: list[Rule] = field(default_factory=list)
    doubts: list[Rule] = field(default_factory=list)
    """Repairs that are likely, but not proved. Their cells are listed and left alone."""
    recurring: dict[str, Witness | None] = field(default_factory=dict)
    """The columns that were weighed, and for each the column that settles it, if any."""
    smudge: str = ""


class _Noise(NamedTuple):
    """What the errors that are already proved say about the rest."""

    smudge: str
    mistyped: bool


def repeats(column: pl.Series) -> bool:
    """Whether a column's values recur enough to be evidence for one another."""
    return column.n_unique() <= 0.7 * column.count() + 1


def weigh(cells: pl.DataFrame, kinds: Mapping[str, Kind]) -> Findings:
    """`kinds` has each column's last rule of form. A schema's choices are not second-guessed."""
    cells = _without_copies(cells)
    measures = {name for name, kind in kinds.items() if kind in ("number", "date")}
    fixed = {name for name, kind in kinds.items() if kind == "choice"}
    columns = [column for column in cells.iter_columns() if repeats(column)]
    coded = [Coded.of(column) for column in columns]
    found, recurring, by_name = {}, {}, {one.name: one for one in coded}
    for target in coded:
        if target.name not in fixed:
            settling = dependencies(target, coded)
            found[target.name] = list(dissents(target, settling))
            recurring[target.name] = finest(target, settling)
    typos = {one.case[1:] for listed in found.values() for one in listed if _is_typo(one)}
    noise = _Noise(spelling.find_smudge(typos), len(typos) >= _MANY_TYPOS)
    findings = Findings(list(_shifted(cells)), recurring=recurring, smudge=noise.smudge)
    for column in columns:
        if column.name in found:
            apart = partial(keeps_other_company, by_name[column.name], coded)
            _judge(column, found[column.name], noise, column.name in measures, apart, findings)
    return findings


def _without_copies(cells: pl.DataFrame) -> pl.DataFrame:
    """A table that was pasted in several times has no more evidence, but its errors look common."""
    recurring = [column for column in cells.iter_columns() if repeats(column)]
    if not recurring or len(cells) < _PASTED_ROWS:
        return cells
    rows = pl.DataFrame(recurring).hash_rows()
    copies = rows.unique_counts().to_numpy()
    pasted = len(copies) >= _PASTED_ROWS and copies.min() > 1 and np.ptp(copies) <= copies.min() + 2
    return cells.filter(rows.is_first_distinct()) if pasted else cells


def _is_typo(dissent: Dissent) -> bool:
    return dissent.outvoted and not dissent.established and spelling.is_near(*dissent.case[1:])


def _judge(
    column: pl.Series,
    found: list[Dissent],
    noise: _Noise,
    measure: bool,
    apart: Callable[[str, str], bool],
    findings: Findings,
) -> None:
    if measure and not (found or noise.smudge):
        return
    name, counts = column.name, counted(column.drop_nulls())
    counts.pop("", None)
    smudge, mistyped = noise
    proved, doubted = defaultdict(list), defaultdict(list)
    # Numbers of one length, and not round ones, are postcodes and the like.
    usual = [one.case[2] for one in found]
    coded = (
        len({len(value) for value in list(counts)[:10]}) == 1
        and all(len(value) > 3 and value.isdigit() for value in usual)
        and 2 * sum(value.endswith("00") for value in counts) < len(counts)
    )
    for one in found:
        _, wrong, right = one.case
        smudged = smudge and spelling.is_smudged(wrong, right, smudge)
        # Prices and dates change for good reasons, so only a damaged one is an error.
        damaged = not measure or re.search(r"[^\d.,/ -]", wrong)
        fumbled = mistyped and one.outvoted and not one.established and (damaged or coded)
        # Short names are often one character apart: 苏州市, 泰州市.
        rival = not mistyped and len(right) <= _SHORT and spelling.is_rival(wrong, right, counts)
        if (
            smudged
            or (fumbled and spelling.is_fumbled(wrong, right))
            or (damaged and (one.proved or (_is_typo(one) and not rival)))
        ):
            proved[one.given].append(one.case)
        elif one.outvoted and wrong:
            doubted[one.given].append(one.case)
    for rules, cases in ((findings.rules, proved), (findings.doubts, doubted)):
        for given, listed in cases.items():
            why = f"other rows with the same {given!r} agree on another value"
            rules.append(
                Rule(kind="dependency", column=name, evidence=why, given=given, cases=listed)
            )

    certain, likely = ({}, {}) if measure else spelling.lookalikes(counts, mistyped)
    certain = {old: new for old, new in certain.items() if not apart(old, new)}
    established = set(usual)
    certain |= spelling.mend_suffixes(counts, smudge)
    for repairs, why, rules in (
        (
            spelling.unsmudge(counts, smudge) if smudge else {},
            f"{smudge!r} is written over other characters, and only one value fits",
            findings.rules,
        ),
        (certain, "a rare spelling of a common value", findings.rules),
        (likely, "it is rare, and one edit from a common value", findings.doubts),
    ):
        if repairs := {old: new for old, new in repairs.items() if old not in established}:
            rules.append(replacing("spelling", name, why, repairs))


def replacing(kind: Kind, column: str, evidence: str, repairs: Mapping[str, str]) -> Rule:
    cases = [("", wrong, right) for wrong, right in repairs.items()]
    return Rule(kind=kind, column=column, evidence=evidence, cases=cases)


def _shifted(cells: pl.DataFrame) -> Iterator[Rule]:
    """Cells that are empty because their value ran into the cell on their left."""
    for left, right in pairwise(cells.iter_columns()):
        empty = right.fill_null("") == ""
        if not 0 < empty.sum() <= len(right) / 2 or not repeats(right):
            continue
        known = right.filter(~empty).unique()
        parts = left.str.extract_groups(r"^(.*[^\s,;])[\s,;]+(\S+)$").struct.unnest()
        head, tail = parts.get_columns()
        ends_so = tail.is_in(known.implode()).fill_null(False)
        moved = empty & ends_so
        # It must explain most gaps, and be no habit of the rows that have none.
        habit = (ends_so & ~empty).sum() > (~empty).sum() / 20
        familiar = head.filter(moved).is_in(left.filter(~empty).implode()).all()
        if habit or 2 * moved.sum() <= empty.sum() or (moved.sum() < 3 and not familiar):
            continue
        rows = (part.filter(moved) for part in (left, head, tail))
        split = sorted(set(zip(*rows, strict=True)))
        why = f"the value of {right.name!r} ran into {left.name!r}"
        for column, given, cases in (
            (left.name, right.name, [("", whole, start) for whole, start, _ in split]),
            (right.name, left.name, [(whole, "", end) for whole, _, end in split]),
        ):
            yield Rule(kind="shifted", column=column, evidence=why, given=given, cases=cases)
