"""The ledger's tables in SQLite, and every statement that reads or writes them."""

import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.ledger.merkle import HASH_SIZE

BUSY_SECONDS = 60

# Append only: a released step never changes. A file's user_version counts the steps it has had.
_MIGRATIONS = [
    [
        # `seq` is the leaf index. `payload` starts with its salt. `hashes` is what the leaf
        # completed in the tree. `expires` repeats the leaf's valid_until for quick checks.
        """CREATE TABLE records (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, expires INTEGER,
            hashes BLOB NOT NULL, leaf BLOB NOT NULL, lookups TEXT, payload BLOB NOT NULL)""",
        # From a parent, run, model, configuration or lookup key to the records under it.
        "CREATE TABLE links (source TEXT, seq INTEGER, PRIMARY KEY (source, seq)) WITHOUT ROWID",
        # The outcome of status records, already spread to descendants.
        "CREATE TABLE marks (source TEXT PRIMARY KEY, state TEXT, time INTEGER) WITHOUT ROWID",
        "CREATE TABLE head (size INTEGER NOT NULL, secret BLOB NOT NULL)",
        "INSERT INTO head VALUES (0, :secret)",
    ],
]
FORMAT_VERSION = len(_MIGRATIONS)


class Row(NamedTuple):
    seq: int
    id: str
    expires: int | None
    hashes: bytes
    leaf: bytes
    lookups: str | None
    payload: bytes
    mark: str | None


class Brief(NamedTuple):
    seq: int
    id: str
    leaf: bytes
    lookups: str | None


class Mark(NamedTuple):
    state: str
    time: int


_ROWS = """SELECT records.seq, id, expires, CAST(hashes AS BLOB), CAST(leaf AS BLOB),
    CAST(lookups AS TEXT), CAST(payload AS BLOB), state
    FROM {} LEFT JOIN marks ON marks.source = records.id """
_RECORDS = _ROWS.format("records")
_LINKED = _ROWS.format("links JOIN records USING (seq)") + "WHERE links.source = ? "
_EACH = "(SELECT value FROM json_each(?))"


class Store:
    """One connection, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.db = sqlite3.connect(
            path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self.db.execute("PRAGMA synchronous = FULL")
        self.db.execute("PRAGMA fullfsync = ON")  # macOS needs this to reach the disk
        self.db.execute("PRAGMA secure_delete = ON")
        self.db.execute("PRAGMA temp_store = MEMORY")  # no content in stray temporary files

    def close(self) -> None:
        self.db.close()

    def prepare(self) -> None:
        """Bring a new or older file up to this release's format."""
        if self._version() == FORMAT_VERSION:
            return
        self._enter_wal_mode()
        with self.transaction():
            for statements in _MIGRATIONS[self._version() :]:
                for statement in statements:
                    self.db.execute(statement, {"secret": os.urandom(32)})
            self.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _version(self) -> int:
        version: int = self._one("PRAGMA user_version")
        if version > FORMAT_VERSION:
            message = f"{self.path} has the later format {version}. Upgrade colonyforge."
            raise ColonyError("ledger_unavailable", message)
        return version

    def _enter_wal_mode(self) -> None:
        # SQLite does not wait for this lock, and several processes may be creating the file.
        give_up = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self.db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """IMMEDIATE excludes every other writer, in any process; DEFERRED is a stable view."""
        self.db.execute(f"BEGIN {mode}")
        try:
            yield
            self.db.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):  # after some errors SQLite has rolled back already
                self.db.execute("ROLLBACK")
            raise

    def damage(self) -> list[str]:
        """What the database itself finds wrong, such as an index that misses a row."""
        return [
            found for (found,) in self.db.execute("PRAGMA integrity_check(10)") if found != "ok"
        ]

    def size(self) -> int:
        size: int = self._one("SELECT size FROM head")
        return size

    def secret(self) -> bytes:
        secret: bytes = self._one("SELECT secret FROM head")
        return secret

    def node(self, level: int, index: int) -> bytes:
        seq = ((index + 1) << level) - 1
        hashes = self._one("SELECT CAST(hashes AS BLOB) FROM records WHERE seq = ?", seq) or b""
        node: bytes = hashes[level * HASH_SIZE : (level + 1) * HASH_SIZE]
        if len(node) != HASH_SIZE:
            message = f"Record {seq} of the ledger is damaged. Run `colony ledger verify`."
            raise ColonyError("ledger_unavailable", message)
        return node

    def row(self, record_id: str) -> Row | None:
        return next(self._rows(_RECORDS + "WHERE id = ? LIMIT 1", record_id), None)

    def status(self, record_id: str) -> tuple[int | None, str | None] | None:
        """A record's expiry and mark, without reading the record."""
        query = "SELECT expires, state FROM records LEFT JOIN marks ON source = id WHERE id = ?"
        found = self.db.execute(query, (record_id,)).fetchone()
        return cast("tuple[int | None, str | None] | None", found)

    def rows(self, start: int = 0, limit: int = -1) -> Iterator[Row]:
        return self._rows(_RECORDS + "WHERE seq >= ? ORDER BY seq LIMIT ?", start, limit)

    def linked(self, source: str, start: int = 0) -> Iterator[Row]:
        return self._rows(_LINKED + "AND links.seq >= ? ORDER BY links.seq", source, start)

    def last_linked(self, source: str, before: int, limit: int, unless: str = "") -> Iterator[Row]:
        query, values = _LINKED + "AND links.seq < ? ", [source, before]
        if unless:
            query += "AND NOT EXISTS (SELECT 1 FROM links later WHERE later.source = ? || id) "
            values.append(unless)
        return self._rows(query + "ORDER BY links.seq DESC LIMIT ?", *values, limit)

    def links(self) -> Iterator[tuple[str, int]]:
        return self.db.execute("SELECT source, seq FROM links")

    def taken(self, claims: Collection[str]) -> set[str]:
        query = f"SELECT source FROM links WHERE source IN {_EACH}"
        return {source for (source,) in self.db.execute(query, (_array(claims),))}

    def marks(self, sources: Collection[str] | None = None) -> dict[str, Mark]:
        """The marks on `sources`, or all of them."""
        if sources is None:
            found = self.db.execute("SELECT * FROM marks")
        else:
            query = f"SELECT * FROM marks WHERE source IN {_EACH}"
            found = self.db.execute(query, (_array(sources),))
        return {source: Mark(state, when) for source, state, when in found}

    def mark(self, sources: Collection[str], state: str, when: int) -> None:
        """Erased is final: no later mark replaces it."""
        self.db.execute(
            """INSERT INTO marks SELECT value, ?, ? FROM json_each(?) WHERE true
            ON CONFLICT DO UPDATE SET state = excluded.state, time = excluded.time
            WHERE state != 'erased'""",
            (state, when, _array(sources)),
        )

    def descendants(self, sources: Collection[str]) -> list[Brief]:
        """The records among `sources`, and all those below any source, in order."""
        query = """WITH RECURSIVE fallen(source) AS (
                SELECT value FROM json_each(?)
                UNION SELECT id FROM fallen JOIN links USING (source) JOIN records USING (seq))
            SELECT seq, id, leaf, lookups FROM fallen CROSS JOIN records ON id = source"""
        return sorted(map(Brief._make, self.db.execute(query, (_array(sources),))))

    def unlink(self, keys: Collection[str]) -> None:
        self.db.execute(f"DELETE FROM links WHERE source IN {_EACH}", (_array(keys),))

    def blank(self, records: Sequence[Brief]) -> None:
        """Destroy payloads, salts and lookup keys.

        They are overwritten at the same length. A row that shrank would have SQLite move its
        neighbours about, and leave stale copies of them that no later erasure could reach.
        """
        links = [(key, brief.seq) for brief in records for key in (brief.lookups or "").split()]
        self.db.executemany("DELETE FROM links WHERE source = ? AND seq = ?", links)
        self.db.execute(
            f"""UPDATE records SET payload = zeroblob(length(payload)),
                lookups = iif(lookups IS NULL, NULL, printf('%*s', length(lookups), ''))
            WHERE seq IN {_EACH}""",
            (_array([brief.seq for brief in records]),),
        )

    def scrub(self, seconds: float = BUSY_SECONDS) -> None:
        """Empty the write-ahead log, which holds earlier versions of pages."""
        give_up = time.monotonic() + seconds
        # Writers wait while this waits for readers, so it never waits long at a time.
        with closing(sqlite3.connect(self.path, timeout=0.1)) as db:
            db.execute("PRAGMA fullfsync = ON")
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > give_up:
                    message = (
                        "The content is erased, but a long read such as a backup keeps an old "
                        "copy on disk. Erase again once it has finished."
                    )
                    raise ColonyError("ledger_unavailable", message)
                time.sleep(0.05)

    def append(self, records: Sequence[Any], links: Sequence[Any], size: int) -> None:
        """Insert rows, each table's given as one flat list of values, and move the head."""
        self._insert("records", 7, records)
        self._insert("links", 2, links)
        self.db.execute("UPDATE head SET size = ?", (size,))

    def _insert(self, table: str, width: int, values: Sequence[Any]) -> None:
        # executemany would give up and win back the GIL for every row. Statements of 2^k rows
        # do so a few times per batch, and are few enough to stay compiled.
        start = 0
        while rows := (len(values) - start) // width:
            count = min(1 << rows.bit_length() - 1, 512)
            end = start + count * width
            self.db.execute(_insert_statement(table, width, count), values[start:end])
            start = end

    def _rows(self, query: str, *values: Any) -> Iterator[Row]:
        return map(Row._make, self.db.execute(query, values))

    def _one(self, query: str, *values: Any) -> Any:
        found = self.db.execute(query, values).fetchone()
        return found[0] if found else None


@cache
def _insert_statement(table: str, width: int, count: int) -> str:
    # A failure rolls back the whole batch, which spares SQLite a journal for each statement.
    row = f"({','.join('?' * width)})"
    return f"INSERT OR ROLLBACK INTO {table} VALUES {','.join([row] * count)}"


def _array(items: Collection[str] | Collection[int]) -> str:
    return msgspec.json.encode(items).decode()


def unavailable(path: Path, error: Exception) -> ColonyError:
    """Why the ledger cannot be used, and what to do."""
    reason = getattr(error, "strerror", None) or error
    fix = "Free some space or fix its permissions, or set COLONY_HOME to a writable folder."
    if type(error) is sqlite3.DatabaseError:
        fix = "Run `colony ledger verify`, and restore a backup if it is damaged."
    return ColonyError("ledger_unavailable", f"Cannot use the ledger in {path}: {reason}. {fix}")
