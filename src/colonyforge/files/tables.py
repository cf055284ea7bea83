"""The rows of a table as people save it: CSV, TSV, JSON lines or an Excel workbook.

Cells stay the text that was written, so `007` keeps its zeros and `01/02/2024` is never guessed at.
"""

import csv
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import PurePath
from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.files.documents import is_office, office_archive
from colonyforge.files.text import MAX_FILE_BYTES, decode

JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_LINES, *_WORKBOOKS)

_SAMPLE_ROWS = 200
_DELIMITERS = "\t;,|"  # in order of preference: a comma is the likeliest to be part of a value
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.I)
_FENCE = re.compile(r"```\w*")  # around a table that was pasted from a chat
_NEVER_CALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>'
)

_Line = tuple[int, list[str]]
"""A record's cells, and the line on which it starts."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    values: dict[str, Any]
    """By `column_name`. Only JSON lines give values other than text."""
    sheet: str = ""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header_line: int
    header: tuple[str, ...]


def table_rows(data: bytes, name: str) -> list[Row]:
    """The rows of the file called `name`, without titles, headers and empty rows."""
    suffix = PurePath(name).suffix.lower()
    if is_office(data) or (data and suffix == ".xlsx"):
        return _workbook_rows(data, name)
    text = decode(data, name)
    if suffix in JSON_LINES:
        return list(_json_rows(text, name))
    layout = detect_layout(text[: 2**20], name)
    lines = _records(text, layout.delimiter, name, strict=True)
    return _rows([line for line in lines if line[0] >= layout.header_line], name)


def detect_layout(sample: str, name: str = "The table") -> Layout:
    """The delimiter and header of delimited text, from its start. The sample may end mid-row."""
    declared = _DECLARED.match(sample)
    candidates = []
    for delimiter in declared[1] if declared else _DELIMITERS:
        records = _records(sample, delimiter, name, strict=False)
        lines = list(islice(records, bool(declared), _SAMPLE_ROWS))
        if not lines:
            raise ColonyError("invalid_input", f"{name} has only empty rows. Add a header.")
        start = _header_index(lines)
        number, header = lines[start]
        widths = [len(cells) for _, cells in lines[start:]]
        # Only a delimiter that is in the header splits the table; one that fits most rows wins.
        wide = sum(width > 1 for width in widths)
        splits = len(header) > 1 and (start == 0 or wide > max(1, len(lines) / 4))
        fit = sum((width > 1) + (width == len(header)) for width in widths) if splits else 0
        layout = Layout(delimiter, number, tuple(header))
        # A wrong delimiter breaks quoted cells into more rows, and so could fit more of them.
        exact = splits and start == 0 and len(widths) > 2 and set(widths[:-1]) == {len(header)}
        candidates.append(((exact, fit, len(header) if splits else -start), layout))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def column_name(header: str) -> str:
    """One spelling for `Order ID`, `order-id` and `ORDER_ID`."""
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


def _records(text: str, delimiter: str, name: str, *, strict: bool) -> Iterator[_Line]:
    csv.field_size_limit(MAX_FILE_BYTES)
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        yield from io.StringIO(text, newline="")
        ended = True

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    number = 1
    for cells in reader:
        if ended and strict:  # the reader ran out of text inside a cell
            raise _fault(name, number, "a quote is never closed. Close it, or write it twice.")
        if any(cells := list(map(_trim, cells))) and not _FENCE.fullmatch("".join(cells)):
            yield number, cells
        number = reader.line_num + 1


def _trim(cell: str) -> str:
    return cell.replace("\xa0", " ").rstrip("\0").strip()


def _extent(cells: Sequence[str]) -> int:
    return max(index for index, cell in enumerate(cells, 1) if cell)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _header_index(lines: Sequence[_Line]) -> int:
    """The first row that is as wide as the table. Titles and notes above it are narrower."""
    rows = [cells for _, cells in lines[:_SAMPLE_ROWS]]
    wide = [index for index, cells in enumerate(rows) if sum(map(bool, cells)) > 1]
    if not wide:
        return 0
    extents = Counter(_extent(rows[index]) for index in wide)
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    first = next(index for index in wide if _extent(rows[index]) >= usual)
    # Words right above figures are a header that is too short, and not a title.
    above = first - 1
    if (
        above in wide
        and any(map(_has_digit, rows[first]))
        and not any(map(_has_digit, rows[above]))
    ):
        return above
    # A few group titles, spread over the real header.
    if len(three := rows[first : first + 3]) == 3 and 2 * sum(map(bool, three[0])) <= usual:
        named = sum(map(bool, three[1])) == usual and not any(map(_has_digit, three[1]))
        return first + (named and any(map(_has_digit, three[2])))
    return first


def _rows(lines: Sequence[_Line], name: str, sheet: str = "") -> list[Row]:
    """The rows below the header, which is the first line."""
    (header_line, header), *body = lines
    if body:
        check_header(header, body[0][1], name, header_line)
    used = {index for _, cells in body for index, cell in enumerate(cells) if cell}
    columns: dict[str, int] = {}
    for index, cell in enumerate(header):
        if cell or index in used:
            column = column_name(cell) or f"column_{index + 1}"
            while column in columns:
                column += f"_{index + 1}"
            columns[column] = index
    rows = []
    for number, cells in body:
        if any(cells[len(header) :]):
            counts = f"{_extent(cells)} cells under a header of {len(header)}"
            raise _fault(name, number, f"{counts}. Quote values that hold the delimiter.")
        cells += [""] * (len(header) - len(cells))
        if cells != header:  # joined exports repeat their header
            rows.append(Row(number, {column: cells[at] for column, at in columns.items()}, sheet))
    return rows


def check_header(header: Sequence[str], first_row: Sequence[str], name: str, line: int) -> None:
    """Refuse a table whose first row would be taken for the names of its columns."""
    if _is_data(header, first_row):
        raise _fault(name, line, "this looks like data. Add a header row above it.")


def _is_data(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two rows have figures in the same columns and the same form. Years can be names."""
    figures = [pair for pair in zip(first, second, strict=False) if any(map(_has_digit, pair))]
    return any(not re.fullmatch(r"(19|20)\d\d", above) for above, _ in figures) and all(
        re.sub(r"\d+", "0", above) == re.sub(r"\d+", "0", below) for above, below in figures
    )


def _json_rows(text: str, name: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or _FENCE.fullmatch(line):
            continue
        try:
            values = json_row(line)
        except ValueError as error:
            raise _fault(name, number, f"{error}. Write one JSON object on each line.") from None
        named = {column_name(key): value for key, value in values.items()}
        yield Row(number, named if len(named) == len(values) else values)


_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode


def json_row(line: str) -> dict[str, Any]:
    """The object on a line. A `ValueError` says why there is none."""
    try:
        values = _decode_object(line)
        # A repeated key would have lost its colon, unless an escaped one made up for it.
        if _encode(values).count(b":") == line.count(":") and "\\u003" not in line:
            return values
    except ValueError, RecursionError:
        pass  # the slower parser takes NaN, and says what else is wrong
    try:
        values = json.loads(line, object_pairs_hook=_object, parse_constant=lambda _: None)
        json.dumps(values, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise ValueError(getattr(error, "msg", error)) from None
    if not isinstance(values, dict):
        raise ValueError("this is not an object")
    return values


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return values


def _workbook_rows(data: bytes, name: str) -> list[Row]:
    rows: list[Row] = []
    for title, sheet in read_sheets(data, name).items():
        every = enumerate((list(map(_trim, cells)) for cells in sheet), 1)
        lines = [(number, cells[: _extent(cells)]) for number, cells in every if any(cells)]
        lines = lines[_header_index(lines) :]
        header = lines[0][1]
        header += [""] * (max(len(cells) for _, cells in lines) - len(header))
        rows += _rows(lines, f"{name}, sheet {title}", title)
    return rows


def read_sheets(data: bytes, name: str) -> dict[str, list[list[str]]]:
    """Every row of each sheet that holds something, as text, by the sheet's title."""
    import openpyxl

    sheets = {}
    with office_archive(data, name, ".xlsx") as archive, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # styles that it cannot keep
        for part in archive.namelist():
            if "worksheets/" in part and (cell := _NEVER_CALCULATED.search(archive.read(part))):
                cause = f"the formula in {cell[1].decode()} has no saved value"
                raise ColonyError("invalid_input", f"{name}: {cause}. Open and save the workbook.")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers declare too few rows
            rows = [[_shown(cell) for cell in row] for row in sheet.rows]
            if any(_trim(cell) for row in rows for cell in row):
                sheets[sheet.title] = rows
    return sheets


def _shown(cell: Any) -> str:
    """A cell as text, with the zeros and percent sign that its format shows, and never rounded."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if not isinstance(value, int | float):
        return str(value)
    form = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "").split(";")[0]
    if "%" in form:
        return f"{value * 100:.15g}%"
    text = str(int(value)) if value == int(value) else f"{value:.15g}"
    if re.fullmatch("0+", form) and text.isdigit():
        return text.zfill(len(form))
    places = re.search(r"\.(0+)(?![0Ee])", form)
    padded = f"{value:.{len(places[1])}f}" if places else text
    return padded if float(padded) == float(text) else text


def _fault(name: str, line: int, message: str) -> ColonyError:
    return ColonyError("invalid_input", f"{name}, line {line}: {message}", line=line)
