"""The ledger as a stream, and cursors into it.

Indexes are assigned inside the transaction that commits them, so a reader never sees a record
before an earlier one. A position is thus all that a consumer needs to miss and repeat nothing.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from colonyforge.errors import ColonyError
from colonyforge.ledger.index import anchor
from colonyforge.ledger.ledger import Ledger, to_evidence
from colonyforge.ledger.records import Evidence, decode_leaf, encode
from colonyforge.ledger.search import Query, Reader, search
from colonyforge.ledger.store import Row

START = "0"

_SCAN = 2048  # records looked at for one page, however few of them may be read
_PAGE_BYTES = 8 << 20


class Page(NamedTuple):
    records: list[Evidence]
    end: int
    """Every record below this index has been dealt with."""


def cursor_at(ledger: Ledger, position: int) -> str:
    """Names the place before the record at `position`, in this history only."""
    return f"{position}-{anchor(ledger.store, position)}" if position else START


def position_of(ledger: Ledger, cursor: str) -> int:
    if not re.fullmatch(r"0|[1-9][0-9]{0,17}-[0-9a-f]{16}", cursor):
        message = f"That is not a cursor. Send one from an earlier page, or {START} for the start."
        raise ColonyError("invalid_input", message)
    position = int(cursor.partition("-")[0])
    if cursor_at(ledger, position) != cursor:
        message = (
            "The cursor is from another ledger, or from records that a restore has undone. "
            "Start again, and skip the evidence ids that you have."
        )
        raise ColonyError("invalid_input", message)
    return position


def following(ledger: Ledger, reader: Reader, start: int, limit: int) -> Page:
    """The next records from the index `start`. A page may be empty though more follow."""
    return _page(ledger.store.rows(start, _SCAN), reader, limit, start)


def latest(ledger: Ledger, reader: Reader, count: int, limit: int) -> Page:
    """The first page of the last `count` records that the reader may read."""
    store = ledger.store
    size = store.size()
    start = max(0, size - _SCAN)
    rows = store.rows(start, size - start)
    found = [row.seq for row in rows if reader.may_read(decode_leaf(row.leaf))][::-1][:count]
    if len(found) < count and start:  # only a reader of few records needs the index
        earlier = search(ledger, reader, Query(), before=start)
        found += [each.index for each in islice(earlier, count - len(found))]
    page = _page((row for at in reversed(found) for row in store.rows(at, 1)), reader, limit, size)
    return page if len(page.records) < len(found) else Page(page.records, size)


def _page(rows: Iterable[Row], reader: Reader, limit: int, end: int) -> Page:
    records, room = [], _PAGE_BYTES
    for row in rows:
        end = row.seq + 1
        if reader.may_read(decode_leaf(row.leaf)):
            records.append(to_evidence(row))
            room -= len(row.leaf) + len(encode(records[-1].payload) if row.bucket else row.local)
            if len(records) == limit or room < 0:
                break
    return Page(records, end)


def outline(evidence: Evidence) -> dict[str, Any]:
    """A record as users see it, without anything that erasure would have to reach."""
    described = evidence.describe()
    del described["data"], described["details"]
    return described
