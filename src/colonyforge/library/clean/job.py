"""One pass over a table, a window at a time: tidy its forms, weigh its evidence, repair, write."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from colonyforge.errors import ColonyError
from colonyforge.files.parameters import replacing
from colonyforge.library.clean import advice, evidence, forms, repair, writing
from colonyforge.library.clean.delimited import Window
from colonyforge.library.clean.evidence import Findings
from colonyforge.library.clean.inputs import Inputs
from colonyforge.library.clean.reading import Table, open_table
from colonyforge.library.clean.report import Report
from colonyforge.library.clean.result import Cleaned, Rule
from colonyforge.library.clean.schema import RowSchema, match
from colonyforge.models.chat import Model

MAX_RETURNED_BYTES = 2 * 2**20
_MAX_REMEMBERED_CASES = 50_000


class Job:
    """Findings are remembered under a digest of all the text up to their window's end.

    So they come back only for the very rows that proved them, and never for another table.
    """

    def __init__(self, table: Table, schema: RowSchema, declared: Any) -> None:
        self.table = table
        self.schema = schema
        self.known: dict[str, Any] = {}
        self.learned: dict[str, Any] = {}
        self.answers: advice.Answers = {}
        self.findings = Findings()
        self._digest = hashlib.sha256(
            json.dumps([table.header, table.delimiter, declared]).encode()
        )
        self.shape = self.digest
        self._forms: dict[str, list[Rule]] = {}
        self._seen: dict[str, pl.Series] | None = None
        self._studied = pl.DataFrame()
        self._cases = 0

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def recall(self, notes: Mapping[str, Any]) -> None:
        self.known, self.answers = notes.get("findings", {}), notes.get("answers", {})

    def notes(self) -> dict[str, Any]:
        return {"findings": self.learned, "answers": self.answers}

    def questions(self, model: Model) -> list[str]:
        return advice.questions(model, self.findings.rules, self.findings.doubts, self.answers)

    def study(self) -> tuple[Window, repair.Draft] | None:
        """Read the next window, tidy it, and find its rules unless they are known."""
        if (window := next(self.table.windows, None)) is None:
            return None
        self._digest.update(window.text)
        draft = repair.Draft.of(window.cells)
        for name, column in draft.columns.items():
            if name not in self._forms and len(draft.values[name]):
                field = self.schema.fields.get(name)
                self._forms[name] = forms.learn(column, field, self.table.delimiter)
        repair.tidy(draft, self._forms)
        if self._is_new(draft):
            self._learn(draft)
        return window, draft

    def finish(self, window: Window, draft: repair.Draft, report: Report, csv: bool) -> None:
        advised = advice.confirmed(self.findings.doubts, self.answers)
        draft.doubts += repair.matches(draft, self.findings.doubts)
        draft.change(repair.matches(draft, self.findings.rules + advised))
        repair.settle_doubts(draft)
        repair.check(draft, self.schema)
        risky = any(mark in window.text for mark in (b"=", b"(", b"|", b"\\u"))
        live = repair.formulas(draft) if risky else []
        if csv:
            draft.change(live)
        named = any(re.match(forms.FORMULA, name) for name in draft.columns)
        report.add(window, draft, bool(live or window.reshaped or named))

    def _is_new(self, draft: repair.Draft) -> bool:
        """Whether a recurring column has a value that the rules in force have not met."""
        return self._seen is None or not all(
            draft.values[name].is_in(seen).all() for name, seen in self._seen.items()
        )

    def _learn(self, draft: repair.Draft) -> None:
        cells = draft.frame()
        recurring = [column.name for column in cells.iter_columns() if evidence.repeats(column)]
        self._seen = {name: draft.values[name].implode() for name in recurring} or None
        if len(cells) < len(self._studied) / 2:  # the end of a file is too little to go by
            cells = pl.concat([self._studied, cells])
        self._studied = cells
        if self.digest in self.known:
            self.findings = Findings.model_validate(self.known[self.digest])
        else:
            measures = [name for name, rules in self._forms.items() if forms.is_measure(rules)]
            fixed = [name for name, rules in self._forms.items() if rules[-1].kind == "choice"]
            self.findings = evidence.weigh(cells, measures, fixed)
        self._cases += sum(len(one.cases) for one in self.findings.rules + self.findings.doubts)
        if self._cases <= _MAX_REMEMBERED_CASES:
            self.learned[self.digest] = self.findings.model_dump(mode="json", exclude_defaults=True)


@contextmanager
def opened(inputs: Inputs) -> Iterator[Job]:
    with inputs.file.open() as stream:
        table = open_table(stream, inputs.file.name, inputs.sheet)
        yield Job(table, match(inputs.schema, table.names), inputs.schema)


class Output:
    """Four files that appear only once the whole table is done, or else their contents."""

    def __init__(self, job: Job, out: str | None, inputs: list[str], stack: ExitStack) -> None:
        self._job = job
        self._files = ExitStack()
        self._final = writing.paths(Path(out)) if out else {}
        for path in self._final.values():
            if path.exists() and any(map(path.samefile, inputs)):
                message = f"Writing {path} would overwrite the input. Give another --out."
                raise ColonyError("invalid_input", message)
        self._drafts: Mapping[str, Path]
        if out:
            self._drafts = {
                part: stack.enter_context(replacing(path)) for part, path in self._final.items()
            }
        else:
            self._drafts = writing.paths(Path(stack.enter_context(TemporaryDirectory()), "t.csv"))
        stack.enter_context(self._files)
        table, fields = job.table, job.schema.fields
        pairs = zip(table.names, table.header, strict=True)
        header = [fields[name].name if name in fields else cell for name, cell in pairs]
        suffix = Path(out or "").suffix.lower()
        self._csv = suffix in writing.DELIMITERS
        writer = writing.table_writer(self._drafts["table"], suffix, header, table.header, fields)
        lists = {
            part: self._files.enter_context(self._drafts[part].open("wb")) for part in writing.LISTS
        }
        self.report = Report(self._files.enter_context(writer), lists)

    def add(self, window: Window, draft: repair.Draft) -> None:
        self._job.finish(window, draft, self.report, self._csv)
        size = sum(path.stat().st_size for path in self._drafts.values())
        if not self._final and size > MAX_RETURNED_BYTES:
            limit = f"{MAX_RETURNED_BYTES // 2**20} MB"
            message = f"The cleaned table and its lists are over {limit}. Give --out, or split it."
            raise ColonyError("too_large", message)

    def close(self, notes: list[str]) -> Cleaned:
        self._files.close()
        if (line := self._job.table.header_line) > 1:
            notes = [f"The header is on line {line}. What is above it was left out.", *notes]
        result = self.report.result(notes)
        result.files = {part: str(path) for part, path in self._final.items()}
        if not self._final:
            result.contents = {
                part: path.read_bytes().decode() for part, path in self._drafts.items()
            }
        return result
