"""Weigh what a window of rows shows, and write the repairs that it proves as rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

import polars as pl
from pydantic import BaseModel

from colonyforge.library.clean import spelling
from colonyforge.library.clean.dependencies import Coded, Dissent, dissents
from colonyforge.library.clean.forms import counted
from colonyforge.library.clean.result import Kind, Rule


class Findings(BaseModel):
    rules: list[Rule] = []
    doubts: list[Rule] = []
    """Repairs that are likely, but not proved. Their cells are listed and left alone."""


def repeats(column: pl.Series) -> bool:
    """Whether a column's values recur enough to be evidence for one another."""
    return column.n_unique() <= 0.7 * column.count() + 1


def weigh(cells: pl.DataFrame, measures: Collection[str], fixed: Collection[str]) -> Findings:
    """`measures` hold numbers or dates. The `fixed` columns have had their values settled."""
    columns = [column for column in cells.iter_columns() if repeats(column)]
    coded = [Coded.of(column) for column in columns]
    found = {one.name: list(dissents(one, coded)) for one in coded if one.name not in fixed}
    smudge = spelling.find_smudge(
        one.case[1:] for listed in found.values() for one in listed if _is_typo(one)
    )
    findings = Findings(rules=list(_shifted(cells)))
    for column in columns:
        if column.name in found:
            _judge(column, found[column.name], smudge, column.name in measures, findings)
    return findings


def _is_typo(dissent: Dissent) -> bool:
    return dissent.outvoted and not dissent.established and spelling.is_near(*dissent.case[1:])


def _judge(
    column: pl.Series, found: list[Dissent], smudge: str, measure: bool, findings: Findings
) -> None:
    name, counts = column.name, counted(column.drop_nulls())
    counts.pop("", None)
    proved, doubted = defaultdict(list), defaultdict(list)
    for one in found:
        _, wrong, right = one.case
        smudged = smudge and spelling.is_smudged(wrong, right, smudge)
        # Prices and dates change for good reasons, so only a damaged one is an error.
        damaged = not measure or re.search(r"[^\d.,/ -]", wrong)
        if smudged or (damaged and (one.proved or _is_typo(one))):
            proved[one.given].append(one.case)
        elif one.outvoted and wrong:
            doubted[one.given].append(one.case)
    for rules, cases in ((findings.rules, proved), (findings.doubts, doubted)):
        for given, listed in cases.items():
            why = f"other rows with the same {given!r} agree on another value"
            rules.append(
                Rule(kind="dependency", column=name, evidence=why, given=given, cases=listed)
            )

    certain, likely = ({}, {}) if measure else spelling.lookalikes(counts)
    established = {one.case[2] for one in found}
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
