"""Account for every row: write it or set it aside, and list what was changed or doubted."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import BinaryIO

import numpy as np
import polars as pl

from colonyforge.library.clean import writing
from colonyforge.library.clean.delimited import Aside, Numbers, Window, joined
from colonyforge.library.clean.forms import FORMULA
from colonyforge.library.clean.repair import Draft, Mark, Rows
from colonyforge.library.clean.result import Cleaned, Rule

MAX_CASES = 1000


def _entries(
    lines: Numbers, marks: list[Mark], describe: Callable[[Rule], str]
) -> list[pl.DataFrame]:
    if not marks:
        return []
    owners = np.repeat(np.arange(len(marks)), [len(mark.rows) for mark in marks])
    whys = [mark.why if isinstance(mark.why, str) else describe(mark.why) for mark in marks]
    entries = {
        "line": lines[np.concatenate([mark.rows for mark in marks])],
        "column": pl.Series([mark.column for mark in marks]).gather(owners),
        "before": pl.concat([mark.before.series().alias("") for mark in marks]),
        "after": pl.concat([mark.after.series() for mark in marks]),
        "why": pl.Series(whys).gather(owners),
    }
    return [pl.DataFrame(entries)]


class Report:
    def __init__(self, write: writing.Write, lists: Mapping[str, BinaryIO]) -> None:
        self._write = write
        self._lists = lists
        self._counts: Counter[str] = Counter()
        self._rules: dict[tuple[str, str], Rule] = {}
        for part, header in writing.LISTS.items():
            lists[part].write(joined([header]).encode())

    @property
    def read(self) -> int:
        return self._counts["read"]

    def add(self, window: Window, draft: Draft, risky: bool) -> None:
        """`risky` says that some cell looks like a formula."""
        lines = window.lines
        passed, changed = np.ones(len(lines), bool), np.zeros(len(lines), bool)
        rejected = list(window.rejected)
        if draft.faults:
            rows = list(draft.faults)
            passed[rows] = False
            for row, original in zip(rows, window.cells[rows].fill_null("").rows(), strict=True):
                text = window.sources.texts[row] if window.sources else joined([original])[:-1]
                rejected.append(Aside(int(lines[row]), draft.faults[row], text))
        changes = [mark.only(passed[mark.rows]) for mark in draft.changes]
        for mark in changes:
            assert isinstance(mark.why, Rule)
            changed[mark.rows] = True
            self._count(mark.why, len(mark.rows))
        entries = _entries(lines, changes, lambda rule: rule.kind)
        for line, reason, text in window.reshaped:
            if passed[row := int(np.searchsorted(lines, line))]:
                changed[row] = True
                entry = {"line": line, "column": "", "before": text, "after": "", "why": reason}
                entries.append(pl.DataFrame([entry]))
        self._write(Rows(window, draft, passed, changed))
        doubts = [mark.only(passed[mark.rows]) for mark in draft.doubts]
        self._list("changes", entries, risky)
        self._list("doubts", _entries(lines, doubts, lambda rule: rule.evidence), risky)
        self._list("rejected", [pl.DataFrame(rejected, orient="row")] if rejected else [], True)
        self._counts.update(
            read=len(lines) + len(window.rejected),
            kept=int((passed & ~changed).sum()),
            repaired=int((passed & changed).sum()),
            rejected=len(rejected),
            doubts=sum(len(mark.rows) for mark in doubts),
        )

    def result(self, notes: list[str]) -> Cleaned:
        counts = {
            key: self._counts[key] for key in ("read", "kept", "repaired", "rejected", "doubts")
        }
        rules = [rule for rule in self._rules.values() if rule.cells]
        return Cleaned.model_validate(counts | {"rules": rules, "notes": notes})

    def _count(self, rule: Rule, cells: int) -> None:
        total = self._rules.get(key := (rule.column, rule.evidence))
        if total is None:
            total = self._rules[key] = rule.model_copy(update={"cases": []})
        total.cells += cells
        if len(total.cases) < MAX_CASES:
            total.cases = list(dict.fromkeys([*total.cases, *rule.cases]))[:MAX_CASES]

    def _list(self, part: str, entries: list[pl.DataFrame], risky: bool) -> None:
        if entries:
            rows = pl.concat(entries).sort("line", maintain_order=True)
            if risky:
                rows = rows.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$0"))
            writing.append(self._lists[part], rows)
