"""One pass over a table, a window at a time: tidy its forms, weigh its evidence, and repair it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import polars as pl

from colonyforge.library.clean import advice, evidence, forms, repair
from colonyforge.library.clean.copies import Copies
from colonyforge.library.clean.delimited import Window
from colonyforge.library.clean.evidence import Findings
from colonyforge.library.clean.inputs import Inputs
from colonyforge.library.clean.known import Known, explain, learn, unopposed
from colonyforge.library.clean.reading import Table, open_table
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.schema import match
from colonyforge.library.clean.tidying import Tidier
from colonyforge.models.chat import Model

_KINDS_PER_HEADER = 3
_RECOGNISED_BY_ROWS = 1000
_ALWAYS_WEIGHED_ROWS = 10_000


class Job:
    """Weighing is the slow part, so it is done only for rows that known rules cannot explain."""

    def __init__(self, table: Table, declared: Any, reader: Executor) -> None:
        self.table = table
        self.schema = match(declared, table.names)
        self.answers: advice.Answers = {}
        shape = json.dumps([table.names, declared], sort_keys=True)
        self.memory_name = f"rules {hashlib.sha256(shape.encode()).hexdigest()}"
        self.digest = hashlib.sha256(json.dumps([table.header, table.delimiter]).encode())
        self._other_kinds: list[Known] = []
        self._known = Known()
        self._findings = Findings()
        self._carried: list[Rule] = []
        self._tidiers: dict[str, Tidier] = {}
        self._earlier = pl.DataFrame()
        self._copies = Copies()
        self._reader = reader
        self._coming = reader.submit(self._read)

    def recall(self, notes: Mapping[str, Any]) -> None:
        self._other_kinds = [Known.model_validate(kind) for kind in notes.get("kinds", ())]
        self.answers = notes.get("answers", {})

    def notes(self) -> dict[str, Any]:
        kinds = [kind for kind in (self._known, *self._other_kinds) if kind.columns]
        plain = [kind.model_dump(mode="json", exclude_defaults=True) for kind in kinds]
        return {"kinds": plain[:_KINDS_PER_HEADER], "answers": self.answers}

    def questions(self, model: Model) -> list[str]:
        rules = self._findings.rules + self._carried
        return advice.questions(model, rules, self._findings.doubts, self.answers)

    def study(self) -> tuple[Window, repair.Draft] | None:
        """Read the next window, tidy it, and find the rules that hold for it."""
        if (read := self._coming.result()) is None:
            return None
        self._coming = self._reader.submit(self._read)
        window, draft = read
        if first := self._earlier.is_empty():
            self._recognise(window.cells)
        self._tidy(draft)
        self._carried, explained = explain(draft, self._known.columns)
        # A smudge can hide any value, in ways that only weighing undoes.
        if self._findings.smudge or not explained or (first and not self._is_routine(draft)):
            self._weigh(draft)
        elif first:
            self._earlier = draft.frame()
        return window, draft

    def mend(self, draft: repair.Draft) -> None:
        rules, doubts = self._findings.rules, self._findings.doubts
        draft.doubts += repair.matches(draft, doubts)
        confirmed = advice.confirmed(doubts, self.answers)
        draft.change(repair.matches(draft, rules + confirmed + self._carried))
        repair.settle_doubts(draft)
        repair.check(draft, self.schema)
        if self.schema.unique:
            self._copies.reject(draft)

    def _read(self) -> tuple[Window, repair.Draft] | None:
        """This runs on the reader's thread, mostly without the interpreter's lock."""
        if (window := next(self.table.windows, None)) is None:
            return None
        self.digest.update(window.text)
        return window, repair.Draft.of(window.cells)

    def _recognise(self, cells: pl.DataFrame) -> None:
        sample = cells.head(_RECOGNISED_BY_ROWS).select(pl.all().str.strip_chars())
        for at, kind in enumerate(self._other_kinds):
            if kind.describes(sample):
                self._known = self._other_kinds.pop(at)
                return

    def _is_routine(self, draft: repair.Draft) -> bool:
        """Whether weighing these rows is both slow and unlikely to add to what is known."""
        cells = draft.frame()
        return len(cells) > _ALWAYS_WEIGHED_ROWS and not draft.doubts and self._known.fits(cells)

    def _tidy(self, draft: repair.Draft) -> None:
        for name, column in draft.original.to_dict().items():
            if name not in self._tidiers and column.count():
                rules = forms.learn(column, self.schema.fields.get(name), self.table.delimiter)
                if earlier := self._known.forms.get(name):
                    rules = forms.informed(rules, earlier, column)
                self._known.forms[name] = rules
                self._tidiers[name] = Tidier(rules)
        for name, tidier in self._tidiers.items():
            tidier.apply(draft, name)

    def _weigh(self, draft: repair.Draft) -> None:
        cells = draft.frame()
        if len(cells) < len(self._earlier) / 2:  # the end of a file is too little to go by
            cells = pl.concat([self._earlier, cells])
        self._earlier = cells
        kinds = {name: tidier.rules[-1].kind for name, tidier in self._tidiers.items()}
        self._findings = evidence.weigh(cells, kinds)
        self._carried = unopposed(self._carried, self._findings)
        watched = [name for name, kind in kinds.items() if kind in ("spaces", "missing")]
        learned = learn(cells, watched, self._findings, self._carried)
        self._known = self._known.updated(learned)


@contextmanager
def opened(inputs: Inputs) -> Iterator[Job]:
    with inputs.file.open() as stream, ThreadPoolExecutor(1) as reader:
        yield Job(open_table(stream, inputs.file.name, inputs.sheet), inputs.schema, reader)
