"""Cut a knowledge file into the pieces that a search can return."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from colonyforge.colonies.knowledge.terms import identifier, is_code
from colonyforge.files.documents import document_text
from colonyforge.files.tables import TABLE_SUFFIXES, Row, table_rows
from colonyforge.forges.split import chunks
from colonyforge.ledger import encode

PASSAGE_TOKENS = 256

_BLOCK = re.compile(r"^#{1,6} .*|^(?:(?!#{1,6} )[^\S\n]*\S.*\n?)+", re.M)
_HEADING = re.compile(r"(#{1,6}) (.*)")
_CLOSED = re.compile(r"[.!。！…][\"'”’」)）*_]*$")
_KEY_COLUMN = re.compile(r"(^|_)(id|no|nr|number|code|sku|key|ref|zip)\.?$|号|码|#")


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    line: int
    topic: str
    """The file's name, and the headings or the sheet that the piece is under."""
    row: dict[str, Any] | None = None
    keys: tuple[str, ...] = ()
    """The identifiers that name this row."""


def cut(data: bytes, name: str, shown_as: str) -> tuple[str, list[Piece]]:
    """A digest of what the file says, whatever its encoding or line ends, and its pieces."""
    path = PurePath(name)
    topic = str(path.with_suffix(""))
    if path.suffix.lower() in TABLE_SUFFIXES:
        rows = table_rows(data, shown_as)
        return sha256(encode(rows)).hexdigest(), list(_row_pieces(rows, topic))
    text = document_text(data, shown_as).rstrip()
    return sha256(encode(text)).hexdigest(), list(_text_pieces(text, topic))


def _row_pieces(rows: list[Row], topic: str) -> Iterator[Piece]:
    tables = [{key: _text(value) for key, value in row.values.items()} for row in rows]
    repeats = Counter(
        (row.sheet, next(iter(cells.values()), "")) for row, cells in zip(rows, tables, strict=True)
    )
    for row, cells in zip(rows, tables, strict=True):
        # A price or a count also equals a number in a query, but does not name its row.
        keys = [
            key
            for index, (column, cell) in enumerate(cells.items())
            if (key := identifier(cell))
            and (
                is_code(key)
                or _KEY_COLUMN.search(column)
                or (index == 0 and repeats[row.sheet, cell] == 1)
            )
        ]
        text = "\n".join(f"{column}: {cell}" for column, cell in cells.items() if cell)
        yield Piece(text, row.line, f"{topic} {row.sheet}", row.values, tuple(keys))


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else encode(value).decode()


def _text_pieces(text: str, topic: str) -> Iterator[Piece]:
    line, counted = 1, 0
    for start, end, headings in _paragraphs(text):
        body = text[start:end]
        for span in chunks(body, PASSAGE_TOKENS) if len(body) > PASSAGE_TOKENS else [(0, None)]:
            if passage := body[span[0] : span[1]].strip():
                offset = start + body.index(passage, span[0])
                line += text.count("\n", counted, offset)
                counted = offset
                yield Piece(passage, line, f"{topic} {headings}")


def _paragraphs(text: str) -> Iterator[tuple[int, int, str]]:
    """Each paragraph's span and headings. A title, question or lead-in joins what follows it."""
    headings: dict[int, str] = {}
    start, end, only_headings = None, 0, True
    for block in _BLOCK.finditer(text):
        heading = _HEADING.match(block[0])
        if heading and start is not None and not only_headings:
            yield start, end, " ".join(headings.values())
            start = None
        if start is None:
            start, only_headings = block.start(), True
        end = block.end()
        if heading:
            level = len(heading[1])
            headings = {above: title for above, title in headings.items() if above < level}
            headings[level] = heading[2][:200]
            continue
        only_headings = False
        if _CLOSED.search(block[0].rstrip()[-8:]) or len(block[0]) > PASSAGE_TOKENS:
            yield start, end, " ".join(headings.values())
            start = None
    if start is not None:
        yield start, end, " ".join(headings.values())
