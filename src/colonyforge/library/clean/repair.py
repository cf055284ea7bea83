"""Apply rules to a window. Python sees only the cells that they name."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from colonyforge.library.clean import forms
from colonyforge.library.clean.columns import Column
from colonyforge.library.clean.delimited import Numbers, Window
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.schema import RowSchema


@dataclass(frozen=True)
class Mark:
    """Some cells of one column, and the rule or the reason that concerns them."""

    column: str
    rows: Numbers
    before: Column
    after: Column
    why: Rule | str

    def only(self, kept: Numbers) -> Mark:
        before, after = self.before.at(kept), self.after.at(kept)
        return replace(self, rows=self.rows[kept], before=before, after=after)


@dataclass
class Draft:
    """A window on its way to being clean."""

    original: pl.DataFrame
    columns: dict[str, Column]
    changes: list[Mark] = field(default_factory=list)
    doubts: list[Mark] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: pl.DataFrame) -> Draft:
        return cls(cells, {column.name: Column.of(column) for column in cells.iter_columns()})

    def frame(self, rows: Numbers | None = None) -> pl.DataFrame:
        """The cells as they are now, of every row or of `rows`."""
        if rows is not None:
            return pl.DataFrame({name: one.at(rows).series() for name, one in self.columns.items()})
        changed = {mark.column for mark in self.changes}
        return self.original.with_columns(self.columns[name].series() for name in changed)

    def change(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            if len(mark.rows):
                self.columns[mark.column] = self.columns[mark.column].put(mark.rows, mark.after)
                self.changes.append(mark)


class Rows(NamedTuple):
    """A window that is ready to be written."""

    window: Window
    draft: Draft
    passed: Numbers
    changed: Numbers

    def cells(self) -> pl.DataFrame:
        return self.draft.frame().filter(self.passed)


def matches(draft: Draft, rules: Iterable[Rule]) -> list[Mark]:
    """The cells that each rule's cases name. A cell goes to the first rule that names it."""
    by_column = defaultdict(list)
    for rule in rules:
        by_column[rule.column].append(rule)
    marks = []
    for name, own in by_column.items():
        column = draft.columns[name]
        rows = column.rows(column.among({case[1] for rule in own for case in rule.cases}))
        for rule in own:
            if not len(rows):
                break
            repairs = {(key, old): new for key, old, new in rule.cases}
            found = list(map(repairs.get, keyed(draft, name, rule.given, rows)))
            hit = np.array([new is not None for new in found])
            after = Column.listing(new for new in found if new is not None)
            marks.append(Mark(name, rows[hit], column.at(rows[hit]), after, rule))
            rows = rows[~hit]
    return marks


def keyed(draft: Draft, name: str, given: str | None, rows: Numbers) -> Iterable[tuple[str, str]]:
    """For each of `rows`, its cell of the column `given`, if there is one, and of `name`."""
    keys = draft.columns[given].at(rows).texts() if given else [""] * len(rows)
    return zip(keys, draft.columns[name].at(rows).texts(), strict=True)


def settle_doubts(draft: Draft) -> None:
    """Keep the doubts about cells that no rule has changed since, one for each cell."""
    doubts: list[Mark] = []
    for mark in draft.doubts:
        now = draft.columns[mark.column].at(mark.rows).series()
        still = (now == mark.before.series()).fill_null(False).to_numpy()
        for earlier in doubts:
            if earlier.column == mark.column:
                still = still & ~np.isin(mark.rows, earlier.rows)
        if still.any():
            doubts.append(mark.only(still))
    draft.doubts = doubts


def check(draft: Draft, schema: RowSchema) -> None:
    """Note the first way in which each row breaks the schema."""
    for mark in draft.doubts:
        known = schema.fields.get(mark.column)
        if known and known.kind != "string" and isinstance(mark.why, str):
            for row, text in zip(mark.rows.tolist(), mark.before.texts(), strict=True):
                draft.faults.setdefault(row, f"{known.name}: {text!r} is {mark.why}")
    for name, known in schema.fields.items():
        column = draft.columns[name]
        suspects = column.where(known.suspects(column.values))
        found = {text: known.fault(text) for text in set(suspects.values())}
        if faults := {code: found[text] for code, text in suspects.items() if found[text]}:
            rows = column.rows(faults)
            for row, code in zip(rows.tolist(), column.codes[rows].tolist(), strict=True):
                draft.faults.setdefault(row, f"{known.name}: {faults[code]}")
    if schema.whole:
        for row, cells in enumerate(draft.frame().iter_rows(named=True)):
            if row not in draft.faults and (fault := schema.row_fault(cells)):
                draft.faults[row] = fault


def retyped(draft: Draft, sources: Sequence[Mapping[str, Any]], schema: RowSchema) -> list[Mark]:
    """The values of JSON lines that keep their text but take the schema's type, as "2" does."""
    marks = []
    for name, known in schema.fields.items():
        settled = str if "string" in known.types else () if known.choices else (int, float)
        rows = [row for row, one in enumerate(sources) if not isinstance(one.get(name), settled)]
        found = []
        for row, text in zip(
            rows, draft.columns[name].at(np.array(rows, int)).texts(), strict=True
        ):
            old = sources[row].get(name)
            before = json.dumps(old, ensure_ascii=False)
            unchanged = text and text == (old if isinstance(old, str) else before)
            if unchanged and isinstance(new := known.value(text), str) != isinstance(old, str):
                found.append((row, before, json.dumps(new, ensure_ascii=False)))
        if found:
            rule = Rule(kind="type", column=name, evidence="the schema gives its type")
            changed, olds, news = zip(*found, strict=True)
            marks.append(
                Mark(name, np.array(changed), Column.listing(olds), Column.listing(news), rule)
            )
    return marks


def formulas(draft: Draft) -> list[Mark]:
    """The cells that a spreadsheet would run, each with an apostrophe put before it."""
    marks = []
    for name, column in draft.columns.items():
        if live := column.where(column.values.str.contains(forms.FORMULA)):
            rule = Rule(kind="formula", column=name, evidence="a spreadsheet would run it")
            before = column.at(rows := column.rows(live))
            after = Column("'" + before.series(), np.arange(len(rows)))
            marks.append(Mark(name, rows, before, after, rule))
    return marks
