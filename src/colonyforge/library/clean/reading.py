"""CSV, JSON lines and workbooks, each as a header and a stream of windows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath
from typing import BinaryIO

from colonyforge.errors import ColonyError, nearest
from colonyforge.files import tables
from colonyforge.files.documents import is_office
from colonyforge.files.streams import text_blocks
from colonyforge.files.text import MAX_FILE_BYTES
from colonyforge.library.clean import json_lines
from colonyforge.library.clean.delimited import (
    Window,
    joined,
    split,
    windows,
)

MAX_COLUMNS = 2000
_SHEET_ROWS = 50_000


@dataclass(frozen=True)
class Table:
    header: list[str]
    names: list[str]
    """The header, with a name of its own for each blank or repeated one."""
    windows: Iterator[Window]
    delimiter: str = ","
    header_line: int = 1


def open_table(stream: BinaryIO, name: str, sheet: str | None) -> Table:
    start = stream.read(4096)
    stream.seek(0)
    if is_office(start):
        return _delimited(_sheet(stream, name, sheet), name, ",")
    blocks = text_blocks(stream, name)
    first = next(filter(str.strip, blocks))
    suffix = PurePath(re.sub(r"\.(gz|zst|xz|bz2)$", "", name.lower())).suffix
    if suffix in tables.JSON_LINES or re.match(r'\s*(```\w*\s*)?\{\s*"', first):
        return _json_lines(stream, name)
    if re.match(r"\s*\[\s*[\[{]", first):
        raise ColonyError("invalid_input", f"{name} is a JSON list. Write one object on each line.")
    return _delimited(chain([first], blocks), name)


def _sheet(stream: BinaryIO, name: str, title: str | None) -> Iterator[str]:
    if len(data := stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise ColonyError("too_large", f"{name} is too large a workbook. Save it as CSV.")
    sheets = tables.read_sheets(data, name)
    if not sheets:
        raise ColonyError("invalid_input", f"{name} has only empty rows. Add a header.")
    if title is None and len(sheets) == 1:
        [title] = sheets
    if title not in sheets:
        hint = nearest(title or "", sheets)
        raise ColonyError("invalid_input", f"Name a sheet of {name} with --sheet. {hint}")
    rows = sheets[title]
    width = max(at for row in rows for at, cell in enumerate(row, 1) if cell)
    for start in range(0, len(rows), _SHEET_ROWS):
        yield joined((row + [""] * width)[:width] for row in rows[start : start + _SHEET_ROWS])


def _delimited(blocks: Iterator[str], name: str, delimiter: str = "") -> Table:
    first = next(blocks)
    # Lone carriage returns are data here, and must not count as lines.
    layout = tables.detect_layout(first[: 2**18].replace("\r", " "), name)
    delimiter = delimiter or layout.delimiter
    if not delimiter.isascii():
        raise ColonyError("invalid_input", f"{name} has an unusual delimiter. Save it as CSV.")
    length = 1 + "".join(layout.header).count("\n")
    *above, body = first.split("\n", layout.header_line - 1 + length)
    header = list(layout.header)
    if delimiter != layout.delimiter:
        header = split("\n".join(above[-length:]), delimiter)
    second = split(body.lstrip("\n").partition("\n")[0], delimiter)
    tables.check_header(header, second, name, layout.header_line)
    names = _names(header, name)
    below = map(str.encode, chain([body], blocks))
    rows = windows(below, names, delimiter, layout.header_line + length)
    return Table(header, names, rows, delimiter, layout.header_line)


def _names(header: list[str], name: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise ColonyError("too_large", f"{name} has over {MAX_COLUMNS:,} columns. Split it.")
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        # polars would take these two forms for patterns.
        column = f"column_{position}" if re.fullmatch(r"\*?|\^.*\$", cell, re.S) else cell
        while column in names:
            column += f"_{position}"
        names.append(column)
    return names


def _json_lines(stream: BinaryIO, name: str) -> Table:
    keys: dict[str, None] = {}
    for block in text_blocks(stream, name):  # a key may first appear on the last line
        keys |= json_lines.keys_in(block)
        names = _names(list(keys), name)
    if not keys:
        raise ColonyError("invalid_input", f"{name} has no JSON object. Write one on each line.")
    rows = json_lines.windows(text_blocks(stream, name), list(keys), names)
    return Table(list(keys), names, rows)
