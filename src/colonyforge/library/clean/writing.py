"""The cleaned table, and the three lists that are written beside it."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from colonyforge.errors import ColonyError
from colonyforge.files.tables import JSON_LINES
from colonyforge.library.clean import json_lines
from colonyforge.library.clean.delimited import joined, row_stops
from colonyforge.library.clean.forms import FORMULA
from colonyforge.library.clean.repair import Rows
from colonyforge.library.clean.schema import Field

LISTS = {
    "changes": ["line", "column", "before", "after", "rule"],
    "rejected": ["line", "reason", "row"],
    "doubts": ["line", "column", "value", "suggestion", "reason"],
}
DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_SHEET_ROWS, _SHEET_CHARACTERS = 2**20, 2**15 - 1
# A workbook keeps 15 digits, and drops zeros at either end.
_EXACT = re.compile(r"0|-?(?=.{1,15}$)([1-9][0-9]*|(0|[1-9][0-9]*)\.[0-9]*[1-9])")

Write = Callable[[Rows], object]


def paths(out: Path) -> dict[str, Path]:
    if out.suffix.lower() not in (*DELIMITERS, *JSON_LINES, ".xlsx"):
        message = f"Cannot write a {out.suffix} file. End --out in .csv, .tsv, .jsonl or .xlsx."
        raise ColonyError("invalid_input", message)
    return {"table": out} | {part: out.with_name(f"{out.stem}.{part}.csv") for part in LISTS}


def inert(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text


@contextmanager
def table_writer(
    path: Path, suffix: str, header: list[str], keys: list[str], fields: Mapping[str, Field]
) -> Iterator[Write]:
    """`header` names the columns in the output, and `keys` in the input."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb", buffering=2**18))
        if suffix == ".xlsx":
            yield stack.enter_context(_workbook(file, header))
        elif suffix in JSON_LINES:
            yield lambda rows: file.write(json_lines.spelt(rows, keys, fields))
        else:
            mark = DELIMITERS[suffix]
            file.write(joined([[inert(name) for name in header]], mark).encode())
            yield lambda rows: _write_delimited(file, rows, mark)


def append(file: BinaryIO, rows: pl.DataFrame, delimiter: str = ",") -> None:
    file.flush()
    rows.write_csv(file, include_header=False, separator=delimiter)


def _write_delimited(file: BinaryIO, rows: Rows, delimiter: str) -> None:
    """Copy the rows that are already spelt right, which is far quicker than spelling them."""
    spans, text = rows.window.spans, rows.window.text
    if not spans or spans.delimiter != delimiter:
        return append(file, rows.cells(), delimiter)
    starts, stops = spans.starts[rows.passed], spans.stops[rows.passed]
    fresh = rows.changed[rows.passed] | (stops == 0)
    if 2 * fresh.sum() >= len(fresh):
        return append(file, rows.cells(), delimiter)
    if fresh.any():
        append(buffer := io.BytesIO(), rows.draft.frame(rows.passed.nonzero()[0][fresh]), delimiter)
        bounds = len(text) + np.concatenate([[0], row_stops(buffer.getvalue(), delimiter)])
        starts[fresh], stops[fresh] = bounds[:-1], bounds[1:]
        text += buffer.getvalue()
    jumps = np.flatnonzero(starts[1:] != stops[:-1])
    firsts, lasts = starts[np.append(0, jumps + 1)], stops[np.append(jumps, -1)]
    runs = map(slice, firsts.tolist(), lasts.tolist(), strict=True)
    return file.writelines(map(text.__getitem__, runs))


@contextmanager
def _workbook(file: BinaryIO, header: list[str]) -> Iterator[Write]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook(write_only=True)
    sheet, room = book.create_sheet("clean"), _SHEET_ROWS - 1

    def cell(text: str | None) -> Any:
        if not text or _EXACT.fullmatch(text):
            return json.loads(text) if text else None
        if len(text) > _SHEET_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
            message = f"A workbook cannot hold the cell {text[:40]!r}. End --out in .csv."
            raise ColonyError("invalid_input", message)
        written = WriteOnlyCell(sheet, text)
        written.data_type = "s"  # never a formula or an error value
        return written

    def write(rows: Rows) -> None:
        nonlocal room
        cells = rows.cells()
        if (room := room - len(cells)) < 0:
            message = f"A sheet holds {_SHEET_ROWS:,} rows at most. End --out in .csv."
            raise ColonyError("too_large", message)
        for row in cells.iter_rows():
            sheet.append([cell(text) for text in row])

    try:
        sheet.append([cell(name) for name in header])
        yield write
    finally:
        book.save(file)  # this also removes openpyxl's own temporary file
