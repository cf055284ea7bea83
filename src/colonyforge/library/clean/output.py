"""Where the work goes: beside `out`, or into the result."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from colonyforge.errors import ColonyError
from colonyforge.files.tables import JSON_LINES
from colonyforge.files.writing import replacing
from colonyforge.library.clean import copies, repair, writing
from colonyforge.library.clean.delimited import Window
from colonyforge.library.clean.forms import FORMULA
from colonyforge.library.clean.job import Job
from colonyforge.library.clean.report import Report
from colonyforge.library.clean.result import Cleaned

MAX_RETURNED_BYTES = 2 * 2**20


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
        self._csv, self._json = suffix in writing.DELIMITERS, suffix in JSON_LINES
        self._notes = []
        if (line := table.header_line) > 1:
            self._notes.append(f"The header is on line {line}. What is above it was left out.")
        writer = writing.table_writer(self._drafts["table"], suffix, header, table.header, fields)
        lists = {
            part: self._files.enter_context(self._drafts[part].open("wb")) for part in writing.LISTS
        }
        self.report = Report(self._files.enter_context(writer), lists)

    def add(self, window: Window, draft: repair.Draft) -> None:
        self._job.mend(draft)
        if not (self.report.read or self._job.schema.unique):
            self._notes += copies.mention(draft.frame(), window.lines)
        if self._json and window.sources:
            draft.changes += repair.retyped(draft, window.sources.objects, self._job.schema)
        risky = any(mark in window.text for mark in b"=(|\\")  # no formula is without one
        live = repair.formulas(draft) if risky else []
        if self._csv:
            draft.change(live)
        named = any(re.match(FORMULA, name) for name in draft.columns)
        self.report.add(window, draft, bool(live or window.reshaped or named))
        size = sum(path.stat().st_size for path in self._drafts.values())
        if not self._final and size > MAX_RETURNED_BYTES:
            limit = f"{MAX_RETURNED_BYTES // 2**20} MB"
            message = f"The cleaned table and its lists are over {limit}. Give --out, or split it."
            raise ColonyError("too_large", message)

    def close(self, notes: list[str]) -> Cleaned:
        self._files.close()
        result = self.report.result(self._notes + notes)
        result.files = {part: str(path) for part, path in self._final.items()}
        if not self._final:
            result.contents = {
                part: path.read_bytes().decode() for part, path in self._drafts.items()
            }
        return result
