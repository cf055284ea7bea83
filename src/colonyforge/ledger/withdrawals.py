"""Carrying revocations and erasures over to an earlier copy of a ledger, which a restore undoes."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

from colonyforge.ledger import recall
from colonyforge.ledger.ledger import LEDGER_FILE, Ledger
from colonyforge.ledger.sqlite import SqliteStore

_REASON = "It was withdrawn after the backup that this ledger was restored from."


def repeat_withdrawals(later: Path, earlier: Path) -> int | None:
    """Withdraw in one state folder what the other has. How many, or None if it cannot be read."""
    if not (later / LEDGER_FILE).exists():
        return None
    try:
        with closing(SqliteStore(later / LEDGER_FILE)) as store:
            marks = store.marks()
    except sqlite3.Error:
        return None

    async def repeat(ledger: Ledger) -> int:
        count = 0
        for state, withdraw in (("revoked", recall.revoke), ("erased", recall.erase)):
            marked = (source for source, mark in marks.items() if mark.state == state)
            if ids := [
                each for each in marked if ledger.state(each) not in (None, state, "erased")
            ]:
                count += len((await withdraw(ledger, ids, by="local", reason=_REASON)).affected)
        return count

    with closing(Ledger(earlier)) as ledger:
        return asyncio.run(repeat(ledger))
