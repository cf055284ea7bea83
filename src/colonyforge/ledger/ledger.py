"""The ledger of one state folder: append to it, and read evidence back."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import blake2b, sha256
from pathlib import Path
from typing import Any, cast
from weakref import WeakSet

import msgspec

from colonyforge.errors import ColonyError, require_extra
from colonyforge.ledger.locks import Locks, NamedLocks
from colonyforge.ledger.records import (
    SALT_SIZE,
    Entry,
    Evidence,
    Record,
    State,
    decode_leaf,
    encode,
    new_id,
    now,
)
from colonyforge.ledger.sqlite import SqliteStore
from colonyforge.ledger.store import BUCKET, MOVED, Row, Store, unavailable
from colonyforge.ledger.writer import Pace, Transaction, Writer

LEDGER_FILE = "ledger.db"

_ERASING = "erasing-"
_NEW_WORK = ("evidence", "input", "answer")
_END = 2**62


class Ledger:
    """Safe to share among threads and event loops, and to open from several processes.

    Writes are asynchronous. Reads are not: they never wait for a writer.
    """

    def __init__(self, home: Path) -> None:
        """It lies in `home`, unless COLONY_LEDGER names a database."""
        self.home = home
        self.refusal = ""
        """Why no new work is taken on for now, if there is a reason."""
        self._local = threading.local()
        self._readers: WeakSet[Store] = WeakSet()
        with ExitStack() as undo:
            try:
                _create_home(home)
                # First, so that no restore can begin.
                self.local_locks = undo.enter_context(closing(Locks.open(home / "locks")))
                store, self.locks = self._open_store()
                undo.callback(store.close)
                store.prepare()
                self._secret = store.kept("secret", os.urandom(32)) or b""
                _check_place(store)
                self._finish_erasures(store)
            except (OSError, sqlite3.Error) as error:
                raise unavailable(home, error) from None
            undo.pop_all()
        self._twin = store.twin
        self._writer = Writer(store)

    def _open_store(self) -> tuple[Store, NamedLocks]:
        if url := os.environ.get("COLONY_LEDGER"):
            require_extra("cluster", "psycopg", "A ledger in PostgreSQL")
            from colonyforge.ledger.postgres import AdvisoryLocks, PostgresStore

            return PostgresStore(url), AdvisoryLocks(url)
        if not (path := self.home / LEDGER_FILE).exists():
            # Only SQLite may open the file: closing any other descriptor would drop its locks.
            with closing(sqlite3.connect(path)):
                path.chmod(0o600)
        return SqliteStore(path), self.local_locks

    def close(self) -> None:
        self._local = threading.local()
        for reader in list(self._readers):
            reader.close()
        self._writer.close()
        self.locks.close()
        self.local_locks.close()

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Leave a note for the length of an erasure. If it is cut short, the next opener scrubs."""
        (note := self.home / f"{_ERASING}{new_id()}").touch()
        yield
        note.unlink(missing_ok=True)

    def _finish_erasures(self, store: Store) -> None:
        for note in self.home.glob(f"{_ERASING}*"):
            with suppress(ColonyError):  # a reader is in the way, so the note stays
                store.scrub(seconds=1)
                note.unlink(missing_ok=True)

    def append(self, entry: Entry, began: int = 0) -> asyncio.Future[str]:
        """Resolves once the entry is on disk: to "", or to the mark that it inherited.

        `began` is when the work behind it started, if earlier than the entry. Raises `Taken` if
        another record holds its claim. Appending an entry again does no harm.
        """
        if (
            self.refusal
            and entry.record.kind in _NEW_WORK
            and entry.record.run in ("", entry.record.id)
        ):
            raise ColonyError("ledger_unavailable", self.refusal)
        return self._writer.submit((entry, began or entry.record.time))

    def transact[T](self, change: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Run `change` in a transaction of its own."""
        return self._writer.submit(change)

    @property
    def pace(self) -> Pace:
        return self._writer.pace

    @property
    def store(self) -> Store:
        """This thread's connection for reading."""
        try:
            return cast(Store, self._local.store)
        except AttributeError:
            store = self._local.store = self._twin()
            self._readers.add(store)
            return store

    def find(self, evidence_id: str) -> Evidence | None:
        row = self.store.row(evidence_id) if evidence_id.isprintable() else None
        return to_evidence(row) if row else None

    def get(self, evidence_id: str) -> Evidence:
        if evidence := self.find(evidence_id):
            return evidence
        message = f"There is no evidence with the id {evidence_id[:64]!r} in this ledger."
        raise ColonyError("not_found", message)

    def state(self, evidence_id: str) -> State | None:
        """Whether a record may be used now, or None if there is no such record."""
        status = self.store.status(evidence_id) if evidence_id.isprintable() else None
        return _state(*status) if status else None

    def under(self, source: str, start: int = 0) -> list[Evidence]:
        """The records linked to a parent, run, lookup key or claim, from the index `start`."""
        return _to_evidence_all(self.store.linked(source, start))

    def latest(self, source: str) -> Evidence | None:
        rows = self.store.last_linked(source, _END, 1)
        return to_evidence(rows[0]) if rows else None

    def walk(
        self, source: str, wanted: Callable[[Record], bool] = lambda _: True
    ) -> Iterator[Evidence]:
        """As `under`, but newest first and a page at a time."""
        before = _END
        while rows := self.store.last_linked(source, before, 32):
            yield from _to_evidence_all([row for row in rows if wanted(decode_leaf(row.leaf))])
            before = rows[-1].seq

    def read(self, start: int = 0, limit: int = -1) -> list[Evidence]:
        """Records in order, from the index `start`."""
        return _to_evidence_all(list(self.store.rows(start, limit)))

    def key(self, *parts: Any) -> str:
        """A lookup key that gives nothing away about `parts` without this ledger's secret."""
        return "#" + blake2b(encode(parts), key=self._secret, digest_size=16).hexdigest()


def to_evidence(row: Row) -> Evidence:
    """Decode a row. A payload is only ever handed out if it matches its fingerprint."""
    try:
        record = decode_leaf(row.leaf)
        state = _state(record.valid_until, row.mark)
        if state == "erased":
            return Evidence(row.seq, record, state, {})
        if sha256(stored := row.payload).hexdigest() == record.fingerprint:
            payload = msgspec.json.decode(memoryview(stored)[SALT_SIZE:])
            return Evidence(row.seq, record, state, payload, row.bucket.url if row.bucket else "")
    except msgspec.DecodeError:
        pass
    message = f"Evidence {row.id} has been altered or damaged. Run `colony ledger verify`."
    raise ColonyError("ledger_unavailable", message)


def _state(expires: int | None, mark: str | None) -> State:
    if mark:
        return cast(State, mark)
    return "expired" if expires is not None and expires <= now() else "valid"


def _create_home(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(home.iterdir()):  # a folder that holds other things is not ours to hide
        home.chmod(home.stat().st_mode & 0o700)
        (home / ".gitignore").write_text("*\n")


def _check_place(store: Store) -> None:
    """A ledger remembers where it has gone and where its payloads are, so neither can be split."""
    if moved := store.kept(MOVED):
        message = f"This ledger has moved to {moved.decode()}. Set COLONY_LEDGER."
        raise ColonyError("ledger_unavailable", message)
    if url := os.environ.get("COLONY_PAYLOADS"):
        from colonyforge.ledger.bucket import open_bucket

        wanted = open_bucket(url).url.encode()
        if (known := store.kept(BUCKET, wanted) or b"") != wanted:
            message = f"This ledger's payloads are in {known.decode()}. Correct COLONY_PAYLOADS."
            raise ColonyError("ledger_unavailable", message)


def _to_evidence_all(rows: list[Row]) -> list[Evidence]:
    if sum(row.bucket is not None for row in rows) < 4:
        return list(map(to_evidence, rows))
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(to_evidence, rows))
