"""The store for one machine: a SQLite file, synced at every commit."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from colonyforge.errors import ColonyError
from colonyforge.ledger.store import (
    BUSY_SECONDS,
    FORMAT_VERSION,
    MIGRATIONS,
    Store,
    as_array,
    still_on_disk,
    unavailable,
)

_TYPES = {"integer": "INTEGER", "text": "TEXT", "bytes": "BLOB", "by_key": "WITHOUT ROWID"}
# Errors that one entry can cause, such as an id that is in use or a value that cannot be stored.
_ENTRY_FAULTS = (sqlite3.IntegrityError, sqlite3.DataError, OverflowError, UnicodeError)
# Errors that outlast their cause until the connection is closed. After a failed unlock SQLite waits
# for its own lock, and after a failed open it settles for reading.
_LASTING_FAULTS = (sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY)
# More rows than fit in the pages that SQLite may rearrange when a row shrinks.
_NEIGHBOURS = 500
_MAX_ROWS, _ROW_STEP = 512, 16


class SqliteStore(Store):
    _each = "json_each(?)"
    # Cast, because whoever edits the file may have left text where bytes belong.
    _columns = """records.seq, id, expires, CAST(hashes AS BLOB), CAST(leaf AS BLOB),
        CAST(lookups AS TEXT), CAST(payload AS BLOB)"""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.where = str(path)
        self._stale = False
        self._in_use = threading.RLock()  # closing under another thread's query crashes Python
        self.db = self._connect()

    def twin(self) -> Self:
        return type(self)(self.path)

    def close(self) -> None:
        with self._in_use:
            self.db.close()

    def prepare(self) -> None:
        if self._version() == FORMAT_VERSION:
            return
        self._enter_wal_mode()
        with self.transaction():
            for statements in MIGRATIONS[self._version() :]:
                for statement in statements:
                    self.db.execute(statement.format(**_TYPES))
            self.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        if self._stale:
            self.db, self._stale = self._connect(), False
        self._run("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            yield
            self._run("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):  # after some errors SQLite has rolled back already
                self._run("ROLLBACK")
            raise

    def append(self, records: Sequence[Any], links: Sequence[Any], size: int) -> None:
        self._insert("records", 7, records)
        self._insert("links", 2, links)
        self.db.execute("UPDATE head SET size = ?", (size,))

    def free(self, seqs: Sequence[int], *, lookups: bool) -> None:
        """They are overwritten at the same length.

        A row that shrank would have SQLite move its neighbours about, and leave stale copies of
        them that no later erasure could reach.
        """
        also = ", lookups = iif(lookups IS NULL, NULL, printf('%*s', length(lookups), ''))"
        query = f"UPDATE records SET payload = zeroblob(length(payload)){also * lookups}"
        self._run(f"{query} WHERE {self._among()}", as_array(seqs))

    def shrink(self, start: int, end: int) -> None:
        """Only so far behind the uploads that no neighbour holds content any more."""
        query = """UPDATE records SET payload = x'' WHERE seq >= ? AND seq < ?
            AND substr(payload, 1, 16) = zeroblob(16)"""
        self._run(query, start - _NEIGHBOURS, end - _NEIGHBOURS)

    def scrub(self, seconds: float = BUSY_SECONDS) -> None:
        """Empty the write-ahead log, which holds earlier versions of pages."""
        give_up = time.monotonic() + seconds
        # Writers wait while this waits for readers, so it never waits long at a time.
        with closing(sqlite3.connect(self.path, timeout=0.1)) as db:
            db.execute("PRAGMA fullfsync = ON")
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > give_up:
                    raise still_on_disk()
                time.sleep(0.05)

    def damage(self) -> list[str]:
        return [found for (found,) in self._run("PRAGMA integrity_check(10)") if found != "ok"]

    def recover(self, error: Exception) -> ColonyError:
        if getattr(error, "sqlite_errorcode", None) in _LASTING_FAULTS:
            self.db.close()
            self._stale = True
        failure = unavailable(self.path.parent, error)
        failure.details["entry"] = isinstance(error, _ENTRY_FAULTS)
        return failure

    def _run(self, query: str, *values: Any) -> list[Any]:
        with self._in_use:
            return self.db.execute(query, values).fetchall()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # macOS needs this to reach the disk
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA temp_store = MEMORY")  # no content in stray temporary files
        return db

    def _version(self) -> int:
        return self._check_version(self._one("PRAGMA user_version"))

    def _enter_wal_mode(self) -> None:
        # SQLite does not wait for this lock, and several processes may be creating the file.
        give_up = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._run("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def _insert(self, table: str, width: int, values: Sequence[Any]) -> None:
        # Each statement gives up the GIL and must win it back, as executemany would for each row.
        # Rows are padded to a few lengths, so that their statements stay compiled.
        for start in range(0, len(values), _MAX_ROWS * width):
            part = values[start : start + _MAX_ROWS * width]
            count = len(part) // width
            spare = -count % _ROW_STEP if count > _ROW_STEP else 0
            statement = _insert_statement(table, width, count + spare)
            self.db.execute(statement, [*part, *[0] * (spare * width), count])


@cache
def _insert_statement(table: str, width: int, count: int) -> str:
    # A failure rolls back the whole batch, which spares SQLite a journal for each statement.
    rows = ",".join([f"({','.join('?' * width)})"] * count)
    return f"INSERT OR ROLLBACK INTO {table} SELECT * FROM (VALUES {rows}) LIMIT ?"
