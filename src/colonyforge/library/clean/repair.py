"""Apply rules to a window. Python sees each distinct odd value once; the rest is native."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np
import polars as pl

from colonyforge.files.tables import json_row
from colonyforge.library.clean import forms
from colonyforge.library.clean.columns import Column
from colonyforge.library.clean.delimited import Numbers
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.schema import RowSchema

_RECENT = 8192


@dataclass(frozen=True)
class Mark:
    """Some cells of one column, and the rule or the reason that concerns them."""

    column: str
    rows: Numbers
    before: Column
    after: Column
    why: Rule | str

    def only(self, kept: Numbers) -> "Mark":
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
    def of(cls, cells: pl.DataFrame) -> "Draft":
        return cls(cells, {column.name: Column.of(column) for column in cells.iter_columns()})

    def frame(self, rows: Numbers | None = None) -> pl.DataFrame:
        """The cells as they are now, of every row or of `rows`."""
        if rows is not None:
            return pl.DataFrame({name: one.at(rows).series() for name, one in self.columns.items()})
        changed = {mark.column for mark in self.changes}
        return self.original.with_columns(self.columns[name].series() for name in changed)

    def mark(self, name: str, repairs: Mapping[int, str], why: Rule | str) -> Mark:
        """`repairs` has a new value for some of the column's codes, in their order."""
        before = (column := self.columns[name]).at(rows := column.rows(repairs))
        return Mark(name, rows, before, before.recoded(repairs), why)

    def change(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            if len(mark.rows):
                self.columns[mark.column] = self.columns[mark.column].put(mark.rows, mark.after)
                self.changes.append(mark)


class Tidier:
    """One column's rules of form, and what they made of its recent values."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._tidy = lru_cache(_RECENT)(partial(forms.tidy, rules=rules))

    def apply(self, draft: Draft, name: str) -> None:
        column = draft.columns[name]
        repairs: dict[str, dict[int, str]] = defaultdict(dict)
        doubted, reason = {}, ""
        for code, text in column.where(forms.suspects(column.values, self.rules)).items():
            after, rule, doubt = self._tidy(text)
            if rule:
                repairs[rule.kind][code] = after
            if doubt:
                doubted[code], reason = after, doubt
        if doubted:
            mark = draft.mark(name, doubted, reason)
            nothing = mark.before.recoded(dict.fromkeys(doubted, ""))
            draft.doubts.append(replace(mark, before=mark.after, after=nothing))
        rules = (rule for rule in self.rules if rule.kind in repairs)
        draft.change([draft.mark(name, repairs[rule.kind], rule) for rule in rules])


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


def retyped(draft: Draft, lines: Iterable[str], schema: RowSchema) -> list[Mark]:
    """The values of JSON lines that keep their text but take the schema's type, as "2" does."""
    sources = [json_row(line) for line in lines] if schema.fields else []
    marks = []
    for name, known in schema.fields.items():
        found = []
        for row, (source, text) in enumerate(
            zip(sources, draft.columns[name].texts(), strict=True)
        ):
            old = source.get(name)
            before = json.dumps(old, ensure_ascii=False)
            unchanged = text and text == (old if isinstance(old, str) else before)
            if unchanged and isinstance(new := known.value(text), str) != isinstance(old, str):
                found.append((row, before, json.dumps(new, ensure_ascii=False)))
        if found:
            rule = Rule(kind="type", column=name, evidence="the schema gives its type")
            rows, olds, news = zip(*found, strict=True)
            marks.append(
                Mark(name, np.array(rows), Column.listing(olds), Column.listing(news), rule)
            )
    return marks


def formulas(draft: Draft) -> list[Mark]:
    """The cells that a spreadsheet would run, each with an apostrophe put before it."""
    marks = []
    for name, column in draft.columns.items():
        if live := column.where(column.values.str.contains(forms.FORMULA)):
            rule = Rule(kind="formula", column=name, evidence="a spreadsheet would run it")
            marks.append(draft.mark(name, {code: f"'{text}" for code, text in live.items()}, rule))
    return marks
