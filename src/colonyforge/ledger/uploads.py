"""Moving committed payloads to the bucket, in the order of the log.

A payload is freed only in the transaction that records its confirmed upload, so at every moment it
is safe in one place or both.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from colonyforge.errors import ColonyError
from colonyforge.ledger.bucket import STALL_SECONDS, Bucket
from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.records import Entry, Record, decode_leaf, now
from colonyforge.ledger.store import Row
from colonyforge.ledger.writer import Change, Transaction

_CURSOR = "uploaded"
_LOCK = "uploads"
_BATCH, _BATCH_BYTES = 1000, 64 * 2**20
# They hold no user's content, and tokens and change control must work while the bucket does not.
_STAYING = ("token", "config", "change", "revocation", "erasure", "cancellation", "upload")


class Backlog(NamedTuple):
    records: int
    seconds: float
    """The age of the oldest."""


def backlog(ledger: Ledger) -> Backlog:
    store = ledger.store
    cursor = int(store.kept(_CURSOR) or 0)
    oldest = next(store.rows(cursor, 1), None)
    age = (now() - decode_leaf(oldest.leaf).time) / 1000 if oldest else 0
    return Backlog(store.size() - cursor, age)


async def upload(ledger: Ledger, bucket: Bucket) -> int:
    """Upload until nothing is left, unless another process is doing so. Returns how many."""
    uploaded = 0
    while ledger.locks.try_acquire(_LOCK):
        try:
            start, end, rows, erased = await asyncio.to_thread(_next_batch, ledger)
            if start == end:
                break
            await bucket.put({row.id: row.local for row in rows})
            await bucket.delete(erased)  # in case the process that erased them could not
            await ledger.transact(_finish(bucket, start, end, rows))
            uploaded += len(rows)
        finally:
            ledger.locks.release(_LOCK)
        await asyncio.sleep(0.12 if end - start < _BATCH else 0)  # an erasure's turn at the lock
    return uploaded


async def remove(ledger: Ledger, bucket: Bucket, evidence_ids: Sequence[str]) -> None:
    """Delete the objects of erased records, once no upload of them can still be under way."""
    try:
        async with _turn(ledger):
            await bucket.delete(evidence_ids)
    except TimeoutError, ColonyError:
        message = (
            f"The content is erased from the ledger, but {bucket.url} cannot be reached. "
            "A running server or `colony ledger upload` will delete it there."
        )
        raise ColonyError("ledger_unavailable", message) from None


@asynccontextmanager
async def _turn(ledger: Ledger) -> AsyncIterator[None]:
    async with asyncio.timeout(2 * STALL_SECONDS):
        await ledger.locks.acquire(_LOCK)
    try:
        yield
    finally:
        ledger.locks.release(_LOCK)


def _next_batch(ledger: Ledger) -> tuple[int, int, list[Row], list[str]]:
    store = ledger.store
    start = end = int(store.kept(_CURSOR) or 0)
    rows, erased, room = [], [], _BATCH_BYTES
    for row in store.rows(start, _BATCH):
        end, record = row.seq + 1, decode_leaf(row.leaf)
        if record.kind == "erasure":
            erased += [brief.id for brief in store.descendants(record.targets)]
        elif record.kind not in _STAYING and row.mark != "erased" and not row.bucket:
            rows.append(row)
            if (room := room - len(row.local)) < 0:
                break
    return start, end, rows, erased


def _finish(bucket: Bucket, start: int, end: int, rows: list[Row]) -> Change:
    def change(transaction: Transaction) -> None:
        store = transaction.store
        if rows:
            data = {"bucket": bucket.url, "first": start, "last": end - 1, "payloads": len(rows)}
            transaction.append([(Entry(Record("upload"), {"data": data}), 0)])
            store.free([row.seq for row in rows], lookups=False)
        store.shrink(start, end)
        store.keep(_CURSOR, b"%d" % end)

    return change
