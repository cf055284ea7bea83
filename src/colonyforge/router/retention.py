"""Erasure on request and by age, which are one mechanism."""

import asyncio
from collections.abc import Mapping, Sequence

from colonyforge.ledger import Ledger, now, recall, uploads
from colonyforge.ledger.recall import Recall
from colonyforge.ledger.records import decode_leaf

_BATCH = 5000


async def erase(
    ledger: Ledger, sources: Sequence[str], *, by: str, reason: str, dry_run: bool = False
) -> Recall:
    """Erase from the ledger, and then from the search index and the bucket."""
    from colonyforge.ledger.search import forget

    async def work() -> Recall:
        erased = await recall.erase(ledger, sources, by=by, reason=reason, dry_run=dry_run)
        if not dry_run:
            await asyncio.to_thread(forget, ledger, erased.indexes)
            if bucket := ledger.store.bucket():
                await uploads.remove(ledger, bucket, [record.id for record in erased.affected])
        return erased

    return await asyncio.shield(work())  # half an erasure would leave copies behind


class Retention:
    """Erases runs and facts that are older than their period, with all that derives from them.

    `periods` are in milliseconds by colony; the one under "" holds for everything else.
    """

    def __init__(self, ledger: Ledger, periods: Mapping[str, int]) -> None:
        self.periods = periods
        self._ledger = ledger
        self._cursors = dict.fromkeys(periods, 0)

    async def enforce(self, *, by: str = "retention", reason: str, dry_run: bool = False) -> Recall:
        total = Recall(None, [], [])
        for colony in self.periods:
            while True:
                due, cursor = await asyncio.to_thread(self._due, colony)
                if due:
                    batch = await erase(self._ledger, due, by=by, reason=reason, dry_run=dry_run)
                    total.affected.extend(batch.affected)
                if cursor == self._cursors[colony]:
                    break
                self._cursors[colony] = cursor
        return total

    def _due(self, colony: str) -> tuple[list[str], int]:
        """The next of them that are due, and where to go on from. The log is in time order."""
        limit, cursor, due = now() - self.periods[colony], self._cursors[colony], []
        for row in self._ledger.store.rows(cursor, _BATCH):
            record = decode_leaf(row.leaf)
            if record.time > limit:
                break
            cursor = row.seq + 1
            governing = record.colony if record.colony in self.periods else ""
            is_root = record.kind in ("evidence", "input", "answer") and record.run in ("", row.id)
            if is_root and governing == colony and row.mark != "erased":
                due.append(row.id)
        return due, cursor
