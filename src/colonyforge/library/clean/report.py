"""Account for every row: write it or set it aside, and list what was changed or doubted."""

from collections import Counter
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import polars as pl

from colonyforge.library.clean import writing
from colonyforge.library.clean.delimited import Aside, Window, joined
from colonyforge.library.clean.forms import FORMULA
from colonyforge.library.clean.repair import Draft, Mark
from colonyforge.library.clean.result import Cleaned, Rule

MAX_CASES = 1000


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
        lines, cells = window.lines, draft.frame()
        passed, changed = np.ones(len(lines), bool), np.zeros(len(lines), bool)
        rejected = list(window.rejected)
        if draft.faults:
            rows = list(draft.faults)
            passed[rows] = False
            cells = cells.filter(passed)
            for row, original in zip(rows, window.cells[rows].fill_null("").rows(), strict=True):
                line = int(lines[row])
                text = window.objects.get(line) or joined([original])[:-1]
                rejected.append(Aside(line, draft.faults[row], text))
        self._write(
            cells, [window.objects[line] for line in lines[passed]] if window.objects else []
        )

        def listed(mark: Mark, why: str) -> pl.DataFrame:
            rows = mark.rows.to_numpy()
            part = pl.DataFrame({"line": lines[rows], "before": mark.before, "after": mark.after})
            part = part.filter(passed[rows]) if draft.faults else part
            return part.select("line", pl.lit(mark.column), "before", "after", why=pl.lit(why))

        changes = []
        for mark in draft.changes:
            assert isinstance(mark.why, Rule)
            changed[mark.rows.to_numpy()] = True
            changes.append(listed(mark, mark.why.kind))
            self._count(mark.why, len(changes[-1]))
        for line, reason, text in window.reshaped:
            if passed[row := int(np.searchsorted(lines, line))]:
                changed[row] = True
                entry = {"line": line, "literal": "", "before": text, "after": "", "why": reason}
                changes.append(pl.DataFrame([entry]))
        doubts = [
            listed(mark, mark.why if isinstance(mark.why, str) else mark.why.evidence)
            for mark in draft.doubts
        ]
        self._list("changes", changes, risky)
        self._list("doubts", doubts, risky)
        self._list("rejected", [pl.DataFrame(rejected, orient="row")] if rejected else [], True)
        self._counts.update(
            read=len(lines) + len(window.rejected),
            kept=int((passed & ~changed).sum()),
            repaired=int((passed & changed).sum()),
            rejected=len(rejected),
            doubts=sum(map(len, doubts)),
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
