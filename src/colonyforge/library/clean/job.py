"""One pass over a table, a window at a time: tidy its forms, weigh its evidence, and repair it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from colonyforge.library.clean import advice, evidence, forms, repair
from colonyforge.library.clean.delimited import Window
from colonyforge.library.clean.evidence import Findings
from colonyforge.library.clean.inputs import Inputs
from colonyforge.library.clean.reading import Table, open_table
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.schema import RowSchema, match
from colonyforge.models.chat import Model

_MAX_REMEMBERED_CASES = 50_000


class Job:
    """Rules are remembered under a digest of all the text up to the end of their window.

    So they come back only for the very rows that proved them, and never for another table.
    """

    def __init__(self, table: Table, schema: RowSchema, declared: Any) -> None:
        self.table = table
        self.schema = schema
        self.answers: advice.Answers = {}
        self._digest = hashlib.sha256(
            json.dumps([table.header, table.delimiter, declared]).encode()
        )
        self.shape = self.digest
        self._known: dict[str, Any] = {}
        self._learned: dict[str, Any] = {}
        self._findings = Findings()
        self._tidiers: dict[str, repair.Tidier] = {}
        self._seen: dict[str, pl.Series] = {}
        self._studied = pl.DataFrame()
        self._cases = 0

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def recall(self, notes: Mapping[str, Any]) -> None:
        self._known, self.answers = notes.get("windows", {}), notes.get("answers", {})

    def notes(self) -> dict[str, Any]:
        return {"windows": self._learned, "answers": self.answers}

    def questions(self, model: Model) -> list[str]:
        return advice.questions(model, self._findings.rules, self._findings.doubts, self.answers)

    def study(self) -> tuple[Window, repair.Draft] | None:
        """Read the next window, tidy it, and find its rules unless they are known."""
        if (window := next(self.table.windows, None)) is None:
            return None
        self._digest.update(window.text)
        draft = repair.Draft.of(window.cells)
        for name, column in draft.columns.items():
            if name not in self._tidiers and len(draft.values[name]):
                self._tidiers[name] = repair.Tidier(self._forms(column))
        for name, tidier in self._tidiers.items():
            tidier.apply(draft, name)
        # The rules in force hold until a recurring column shows a value that they have not met.
        met = (draft.values[name].is_in(seen).all() for name, seen in self._seen.items())
        if not (self._seen and all(met)):
            self._weigh(draft)
        return window, draft

    def mend(self, draft: repair.Draft) -> None:
        rules, doubts = self._findings.rules, self._findings.doubts
        draft.doubts += repair.matches(draft, doubts)
        draft.change(repair.matches(draft, rules + advice.confirmed(doubts, self.answers)))
        repair.settle_doubts(draft)
        repair.check(draft, self.schema)

    def _forms(self, column: pl.Series) -> list[Rule]:
        key = f"{self.digest} {column.name}"
        rules = [Rule.model_validate(rule) for rule in self._known.get(key, ())] or forms.learn(
            column, self.schema.fields.get(column.name), self.table.delimiter
        )
        self._learned[key] = [rule.model_dump(exclude_defaults=True) for rule in rules]
        return rules

    def _weigh(self, draft: repair.Draft) -> None:
        cells = draft.frame()
        self._seen = {
            name: values.implode()
            for name, values in draft.values.items()
            if evidence.repeats(draft.columns[name], len(values))
        }
        if len(cells) < len(self._studied) / 2:  # the end of a file is too little to go by
            cells = pl.concat([self._studied, cells])
        self._studied = cells
        if self.digest in self._known:
            self._findings = Findings.model_validate(self._known[self.digest])
        else:
            kinds = {name: tidier.rules[-1].kind for name, tidier in self._tidiers.items()}
            self._findings = evidence.weigh(cells, kinds)
        self._cases += sum(len(one.cases) for one in self._findings.rules + self._findings.doubts)
        if self._cases <= _MAX_REMEMBERED_CASES:
            found = self._findings.model_dump(mode="json", exclude_defaults=True)
            self._learned[self.digest] = found


@contextmanager
def opened(inputs: Inputs) -> Iterator[Job]:
    with inputs.file.open() as stream, ThreadPoolExecutor(1) as reader:
        table = open_table(stream, inputs.file.name, inputs.sheet)

        def one_ahead() -> Iterator[Window]:
            coming = reader.submit(lambda: next(table.windows, None))
            while window := coming.result():
                coming = reader.submit(lambda: next(table.windows, None))
                yield window

        schema = match(inputs.schema, table.names)
        yield Job(replace(table, windows=one_ahead()), schema, inputs.schema)
