"""Delimited text as windows of rows. Only rows that are out of shape pass through Python."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from colonyforge.files.streams import MAX_LINE
from colonyforge.files.tables import column_name

BLANK = "blank row"
_TOTAL = "(?:grand |sub-?)?totals?:?|合计|总计|小计"
_COMMENT = r"(?:#+|//)\s.*"
_QUOTE, _NEWLINE = b'"\n'

Numbers = NDArray[Any]
Look = tuple[bool, bool, bool]
"""Whether a cell has digits, letters and an @."""


class Aside(NamedTuple):
    line: int
    reason: str
    row: str


class Spans(NamedTuple):
    """Where each row is in a window's text. One stops at 0 if a writer would spell it otherwise."""

    delimiter: str
    starts: Numbers
    stops: Numbers


class Sources(NamedTuple):
    """Each row of JSON lines, as it was written and as it was parsed."""

    texts: list[str]
    objects: list[dict[str, Any]]


@dataclass
class Window:
    """Consecutive rows. Every cell is text, or null where it is empty."""

    cells: pl.DataFrame
    lines: Numbers
    text: bytes
    rejected: list[Aside] = field(default_factory=list)
    reshaped: list[Aside] = field(default_factory=list)
    sources: Sources | None = None
    spans: Spans | None = None


def split(record: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([record], delimiter=delimiter), [])
    except csv.Error:  # a carriage return outside quotes
        return record.split(delimiter)


def joined(rows: Iterable[Sequence[str]], delimiter: str = ",") -> str:
    lines = []
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)  # it quotes both CR and LF
    for row in rows:
        writer.writerow(row)
        lines.append(text.getvalue()[:-2] + "\n")
        text.seek(0)
        text.truncate()
    return "".join(lines)


def windows(
    blocks: Iterable[bytes], names: list[str], delimiter: str, line: int
) -> Iterator[Window]:
    """The rows in `blocks` of whole lines, the first of which is numbered `line`."""
    rest = b""
    for block in chain(filter(None, blocks), [b""]):
        data = whole = rest + block
        rest, broken = b"", dict[int, str]()
        if len(quotes := _find(data, _QUOTE)) % 2 and block:  # it may end inside a cell
            breaks = _find(data, _NEWLINE)
            end = 1 + breaks[np.searchsorted(quotes, breaks) % 2 == 0].max(initial=-1)
            if len(data) - end < MAX_LINE:
                data, rest, quotes = data[:end], data[end:], quotes[quotes < end]
        if not _is_regular(data, quotes, delimiter):
            text, left, broken = _requote(whole.decode(), delimiter, len(names), not block)
            data, rest = text.encode(), left.encode()
            quotes = _find(data, _QUOTE)
        if rest and len(data) < MAX_LINE:  # or a stray quote would leave too little evidence
            rest = whole
        elif data:
            window, length = _parse(data, quotes, names, delimiter, line)
            window.rejected = [
                Aside(one.line, "a quote is never closed", broken[one.line - line])
                if one.line - line in broken
                else one
                for one in window.rejected
            ]
            yield window
            line += length


def _find(data: bytes, byte: int) -> Numbers:
    if byte not in data:
        return np.empty(0, np.int64)
    return np.flatnonzero(np.frombuffer(data, np.uint8) == byte)


def _is_regular(data: bytes, quotes: Numbers, delimiter: str) -> bool:
    """Whether quotes only ever enclose whole cells, so that counting them finds the rows."""
    raw = np.frombuffer(data, np.uint8)
    if len(quotes) % 2 or b"\r" in data:
        return False
    neighbours = np.concatenate([raw[quotes[::2] - 1], raw[quotes[1::2] + 1]])
    return bool(np.isin(neighbours, [_QUOTE, _NEWLINE, ord(delimiter)]).all())


def _requote(text: str, delimiter: str, width: int, final: bool) -> tuple[str, str, dict[int, str]]:
    """Regular text with the same line numbers, the unfinished rest, and the unreadable lines.

    A stray quote costs one line, and never swallows the rows below it.
    """
    csv.field_size_limit(2**30)
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    rows: list[list[str]] = []
    broken, at = {}, 0
    while at < len(lines):
        line = lines[at][:-1]
        below = (lines[index] for index in range(at, len(lines)))
        spaced = f'{delimiter} "' in line
        reader = csv.reader(below, delimiter=delimiter, strict=True, skipinitialspace=spaced)
        try:
            rows.append(next(reader))
            at += reader.line_num
        except csv.Error:
            ran_out = at + reader.line_num == len(lines)
            if ran_out and not final and sum(map(len, lines[at:])) < MAX_LINE:
                break
            cells = line.split(delimiter)
            if line.count('"') % 2 or len(cells) != width:
                broken[at], cells = line, []
            rows.append(cells)
            at += 1
    return joined(rows, delimiter), "".join(lines[at:]), broken


def _counter(data: bytes, byte: int) -> Callable[[Numbers], Numbers]:
    """How often `byte` occurs before each position. Counting bits beats listing every comma."""
    bits = np.packbits(np.frombuffer(data, np.uint8) == byte, bitorder="little")
    words = np.concatenate([bits, np.zeros(8 - len(bits) % 8, np.uint8)]).view("<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)

    def before(positions: Numbers) -> Numbers:
        word = positions >> 6
        counts: Numbers = totals[word] - np.bitwise_count(
            words[word] >> (positions & 63).astype(np.uint64)
        )
        return counts

    return before


class _Records(NamedTuple):
    """Each row of regular text."""

    ends: Numbers
    last_lines: Numbers
    widths: Numbers
    overquoted: Numbers
    """The indexes of rows that have more quotes than they need."""


def _records(data: bytes, quotes: Numbers, delimiter: str) -> _Records:
    breaks, delimiters = _find(data, _NEWLINE), _counter(data, ord(delimiter))
    ends, last_lines = breaks, np.arange(len(breaks))
    rows = np.searchsorted(breaks, quotes[::2])
    needed = breaks[rows] < quotes[1::2]
    if needed.any():  # a quoted cell has a line break
        last_lines = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
        ends = breaks[last_lines]
        rows = np.searchsorted(ends, quotes[::2])
    enclosed = np.diff(delimiters(quotes))[::2]
    widths = 1 + np.diff(delimiters(ends), prepend=0)
    np.subtract.at(widths, rows, enclosed)
    doubled = quotes[1:-1:2] + 1 == quotes[2::2]
    needed[:-1] |= doubled
    needed[1:] |= doubled
    return _Records(ends, last_lines, widths, rows[(enclosed == 0) & ~needed])


def row_stops(data: bytes, delimiter: str) -> Numbers:
    """The position after each row that a CSV writer wrote."""
    return _records(data, _find(data, _QUOTE), delimiter).ends + 1


def _parse(
    data: bytes, quotes: Numbers, names: list[str], delimiter: str, line: int
) -> tuple[Window, int]:
    ends, last_lines, widths, overquoted = _records(data, quotes, delimiter)
    starts = np.concatenate([[0], ends[:-1] + 1])
    lines = line + np.concatenate([[0], last_lines[:-1] + 1])
    fitting = (widths == len(names)) & (starts < ends)
    stops = ends + 1
    stops[overquoted] = stops[~fitting] = 0

    def row(index: Any) -> str:
        return data[starts[index] : ends[index]].decode()

    @cache
    def looks() -> list[set[Look]]:
        usual = [split(row(index), delimiter) for index in np.flatnonzero(fitting)[:200]]
        return [set(map(_look, set(column))) for column in zip(*usual, strict=True)]

    window, view = Window(pl.DataFrame(), lines, data), memoryview(data)
    # polars is told to skip this line. It would take a row that starts with `x^` for zlib.
    pieces: list[bytes | memoryview] = [b"\n"]
    copied = 0
    for index in np.flatnonzero(~fitting):
        cells = split(text := row(index), delimiter)
        reason = _noise(cells, names)
        pieces.append(view[copied : starts[index]])
        copied = ends[index] + 1
        counts = f"the header has {len(names)} cells, and this row {len(cells)}"
        if not reason and _lines_up(cells, len(names), looks):
            pieces.append(joined([(cells + [""] * len(names))[: len(names)]], delimiter).encode())
            window.reshaped.append(Aside(int(lines[index]), counts, text))
            fitting[index] = True
        else:
            window.rejected.append(Aside(int(lines[index]), reason or counts, text))

    schema = dict.fromkeys(names, pl.String)
    window.cells = pl.DataFrame(schema=schema)
    if fitting.any():
        body = b"".join([*pieces, view[copied:]])
        window.cells = pl.read_csv(
            body, has_header=False, skip_lines=1, separator=delimiter, schema=schema
        )
        if len(overquoted):
            window.cells = window.cells.select(pl.all().replace("", None))
    window.lines = lines[fitting]
    fitting[fitting] = _drop_noise(window, names, delimiter, starts[fitting])
    window.lines, window.spans = lines[fitting], Spans(delimiter, starts[fitting], stops[fitting])
    return window, int(last_lines[-1]) + 1


def _drop_noise(window: Window, names: list[str], delimiter: str, starts: Numbers) -> Numbers:
    """Set aside the blank rows and repeated headers that are as wide as the table."""
    name = pl.escape_regex(column_name(names[0])).replace("_", r"[\s_-]+")
    pattern = rf"(?i)^[\s\ufeff]*({name}|{_TOTAL}|{_COMMENT})?\s*$"
    keep = np.ones(len(window.cells), bool)
    numbered = np.frombuffer(window.text, np.uint8)[starts] - ord("0") < 10
    if numbered.all() and not name[:1].isdigit():
        return keep
    indexes = window.cells.to_series().str.contains(pattern).fill_null(True).arg_true()
    for index, row in zip(indexes, window.cells[indexes].fill_null("").rows(), strict=True):
        if reason := _noise(row, names):
            keep[index] = False
            window.rejected.append(Aside(int(window.lines[index]), reason, delimiter.join(row)))
    if not keep.all():
        window.cells = window.cells.filter(keep)
    return keep


def _noise(cells: Sequence[str], names: list[str]) -> str:
    filled = [(cell, name) for cell, name in zip(cells, names, strict=False) if cell.strip()]
    if not "".join(cells).strip():
        return BLANK
    in_shape = len(cells) == len(names) and (len(names) < 3 or len(filled) > 1)
    if not in_shape and re.match(_COMMENT, cells[0].lstrip()):
        return "a comment"
    sums = 1 < len(filled) < len(names) and not any(_look(cell)[1] for cell, _ in filled[1:])
    if sums and not cells[1].strip() and re.fullmatch(_TOTAL, cells[0].strip(), re.I):
        return "a row of totals"
    same = (column_name(cell.lstrip("\ufeff")) == column_name(name) for cell, name in filled)
    return "repeated header" if 2 * len(filled) > len(names) and all(same) else ""


def _look(cell: str) -> Look:
    return any(map(str.isdigit, cell)), any(map(str.isalpha, cell)), "@" in cell


def _lines_up(cells: list[str], width: int, usual: Callable[[], list[set[Look]]]) -> bool:
    """Whether a row differs from the header only in empty cells at its end."""
    if "".join(cells[width:]).strip() or len(cells) < min(2, width):
        return False
    if not (looks := usual()):
        return len(cells) > width
    fits = all(_look(cell) in look for cell, look in zip(cells, looks, strict=False) if cell)
    # If its last cell would suit the next column too, the gap could be anywhere in the row.
    after = looks[len(cells) :]
    return fits and not any(_look(cells[-1]) in look for look in after)
