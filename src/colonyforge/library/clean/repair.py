"""Apply rules to a window. Python sees each distinct odd value once; polars does the rest."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import polars as pl

from colonyforge.files.tables import json_row
from colonyforge.library.clean import forms
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.schema import RowSchema

_RECENT = 8192
_GLANCE = 1000  # rows
_JOINT = "\x1f\x00"


@dataclass(frozen=True)
class Mark:
    """Some cells of one column, and the rule or the reason that concerns them."""

    column: str
    rows: pl.Series
    before: pl.Series
    after: pl.Series
    why: Rule | str


@dataclass
class Draft:
    """A window on its way to being clean."""

    columns: dict[str, pl.Series]
    values: dict[str, pl.Series]
    """The values that each column has or has had. They are distinct, unless few would repeat."""
    changes: list[Mark] = field(default_factory=list)
    doubts: list[Mark] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: pl.DataFrame) -> "Draft":
        columns = cells.to_dict()
        return cls(columns, {name: _values(column) for name, column in columns.items()})

    def present(self, name: str) -> pl.Series:
        """The distinct values that a column has now."""
        touched = any(mark.column == name for mark in self.changes)
        return (self.columns if touched else self.values)[name].unique().drop_nulls()

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.columns)

    def find(self, name: str, repairs: Mapping[str, str], why: Rule | str) -> Mark:
        column = self.columns[name]
        rows = column.is_in(list(repairs)).arg_true()
        before = column.gather(rows)
        return Mark(name, rows, before, _replaced(before, repairs), why)

    def change(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            if len(mark.rows):
                name = mark.column
                self.columns[name] = self.columns[name].clone().scatter(mark.rows, mark.after)
                self.values[name] = pl.concat([self.values[name], mark.after.unique().drop_nulls()])
                self.changes.append(mark)


def _values(column: pl.Series) -> pl.Series:
    varied = len(column) > _GLANCE and column.head(_GLANCE).n_unique() > 0.9 * _GLANCE
    return (column if varied else column.unique()).drop_nulls()


def _replaced(values: pl.Series, repairs: Mapping[str, str]) -> pl.Series:
    after = pl.Series([text or None for text in repairs.values()], dtype=pl.String)
    return after.gather(values.cast(pl.Enum(list(repairs))).to_physical())


class Tidier:
    """One column's rules of form, and what they made of its recent values."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._tidy = lru_cache(_RECENT)(partial(forms.tidy, rules=rules))

    def apply(self, draft: Draft, name: str) -> None:
        repairs: dict[str, dict[str, str]] = {rule.kind: {} for rule in self.rules}
        doubted, reason = {}, ""
        for text in forms.suspects(draft.values[name], self.rules).unique().to_list():
            after, rule, doubt = self._tidy(text)
            if rule:
                repairs[rule.kind][text] = after
            if doubt:
                doubted[after], reason = "", doubt
        draft.change(
            [draft.find(name, cases, rule) for rule in self.rules if (cases := repairs[rule.kind])]
        )
        if doubted:
            draft.doubts.append(draft.find(name, doubted, reason))


def matches(draft: Draft, rules: Iterable[Rule]) -> list[Mark]:
    """The cells that each rule's cases name. A cell goes to the first rule that names it."""
    by_column: dict[str, list[Rule]] = {}
    for rule in rules:
        by_column.setdefault(rule.column, []).append(rule)
    marks = []
    for name, own in by_column.items():
        column = draft.columns[name]
        wrong = {case[1] for rule in own for case in rule.cases}
        rows = (column.fill_null("") if "" in wrong else column).is_in(list(wrong)).arg_true()
        for rule in own:
            if not len(rows):
                break
            before = keys = column.gather(rows).fill_null("")
            if rule.given:
                keys = draft.columns[rule.given].gather(rows).fill_null("") + _JOINT + before
            joint = _JOINT if rule.given else ""
            repairs = {given + joint + old: new for given, old, new in rule.cases}
            hit = keys.is_in(list(repairs))
            after = _replaced(keys.filter(hit), repairs)
            marks.append(Mark(name, rows.filter(hit), before.filter(hit), after, rule))
            rows = rows.filter(~hit)
    return marks


def settle_doubts(draft: Draft) -> None:
    """Keep the doubts about cells that no rule has changed since, one for each cell."""
    doubts: list[Mark] = []
    for mark in draft.doubts:
        now = draft.columns[mark.column].gather(mark.rows)
        still = (now == mark.before).fill_null(False)
        for earlier in doubts:
            if earlier.column == mark.column:
                still &= ~mark.rows.is_in(earlier.rows.implode())
        if still.any():
            parts = (part.filter(still) for part in (mark.rows, mark.before, mark.after))
            rows, before, after = parts
            doubts.append(Mark(mark.column, rows, before, after, mark.why))
    draft.doubts = doubts


def check(draft: Draft, schema: RowSchema) -> None:
    """Note the first way in which each row breaks the schema."""
    for mark in draft.doubts:
        known = schema.fields.get(mark.column)
        if known and known.kind != "string" and isinstance(mark.why, str):
            for row, text in zip(mark.rows, mark.before, strict=True):
                draft.faults.setdefault(row, f"{known.name}: {text!r} is {mark.why}")
    for name, known in schema.fields.items():
        values = ["", *known.suspects(draft.values[name]).unique().to_list()]
        if faults := {text: fault for text in values if (fault := known.fault(text))}:
            column = draft.columns[name].fill_null("")
            rows = column.is_in(list(faults)).arg_true()
            for row, text in zip(rows, column.gather(rows), strict=True):
                draft.faults.setdefault(row, f"{known.name}: {faults[text]}")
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
        for row, (source, text) in enumerate(zip(sources, draft.columns[name], strict=True)):
            old = source.get(name)
            before = json.dumps(old, ensure_ascii=False)
            unchanged = text and text == (old if isinstance(old, str) else before)
            if unchanged and isinstance(new := known.value(text), str) != isinstance(old, str):
                found.append((row, before, json.dumps(new, ensure_ascii=False)))
        if found:
            rule = Rule(kind="type", column=name, evidence="the schema gives its type")
            rows, olds, news = pl.DataFrame(found, orient="row").get_columns()
            marks.append(Mark(name, rows, olds, news, rule))
    return marks


def formulas(draft: Draft) -> list[Mark]:
    """The cells that a spreadsheet would run, each with an apostrophe put before it."""
    marks = []
    for name, values in draft.values.items():
        if len(live := values.filter(values.str.contains(forms.FORMULA))):
            rule = Rule(kind="formula", column=name, evidence="a spreadsheet would run it")
            marks.append(draft.find(name, {text: f"'{text}" for text in live}, rule))
    return marks
