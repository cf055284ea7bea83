"""The search index: a cache of the ledger, in a file of its own that may be deleted when idle.

FTS5 cannot delete a row without leaving its words behind. So the records are split into shards of
one table each, and erasure drops whole tables, which secure_delete overwrites.

Invariant: the ledger is only read for indexing under the index's lock. What an indexer read before
an erasure is therefore in the file by the time `forget` gets the lock.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from hashlib import blake2b

from colonyforge.errors import ColonyError
from colonyforge.ledger.ledger import Ledger, to_evidence
from colonyforge.ledger.records import Evidence, Policy, Record, encode
from colonyforge.ledger.store import BUSY_SECONDS, Store, unavailable
from colonyforge.ledger.words import content, spaced

INDEX_FILE = "search.db"
SHARD_SIZE = 16_384
FIELDS = ("colony", "name", "caller", "kind", "model")

_FORMAT = 1  # a file of any other is rebuilt
_STEP_RECORDS = 4096  # with the next, bounds how long the lock is held
_STEP_BYTES = 8 << 20
_QUICK_BACKLOG = 2 * SHARD_SIZE  # so that a busy ledger's index counts as ready
_TABLES = [
    # Changes of status below `met` have been applied. `anchor` identifies the ledger at `size`.
    "CREATE TABLE head (met INTEGER, size INTEGER, anchor TEXT)",
    "INSERT INTO head VALUES (0, 0, '')",
    # A shard holds its records below `next`, none read before the ledger had the size `since`.
    "CREATE TABLE shards (number INTEGER PRIMARY KEY, next INTEGER, since INTEGER)",
    "CREATE TABLE facts (seq INTEGER PRIMARY KEY, time INTEGER, expires INTEGER, mark TEXT)",
    f"PRAGMA user_version = {_FORMAT}",
]


def catch_up(ledger: Ledger) -> None:
    """Index what is new and honour erasures, if anyone has ever searched. It blocks."""
    if (ledger.home / INDEX_FILE).exists():
        size = ledger.store.size()
        while using(ledger, lambda db: extend(db, ledger.store, size)):
            pass


def readiness(ledger: Ledger) -> float:
    """1 if a search would be quick, else the share that is indexed. It blocks, but not for long.

    It begins the index, so that `catch_up` goes on with it.
    """
    size = ledger.store.size()

    def count(db: sqlite3.Connection) -> int:
        extend(db, ledger.store, size)
        return sum(stop - number * SHARD_SIZE for number, stop in _filled(db).items())

    indexed = using(ledger, count)
    return 1.0 if size - indexed <= _QUICK_BACKLOG else indexed / size


def forget(ledger: Ledger, indexes: Iterable[int]) -> None:
    """Destroy the words of the records at `indexes`, once their erasure has committed."""
    shards = {index // SHARD_SIZE for index in indexes}
    if shards and (ledger.home / INDEX_FILE).exists():
        using(ledger, lambda db: _drop(db, shards))


def using[T](ledger: Ledger, work: Callable[[sqlite3.Connection], T]) -> T:
    """Do `work` in one transaction, alone, on an index that is sound and is this ledger's."""
    path = ledger.home / INDEX_FILE
    try:
        with _locked(ledger):
            try:
                return _transact(ledger, work)
            except _Foreign, sqlite3.DatabaseError:
                path.with_name(f"{INDEX_FILE}-journal").unlink(missing_ok=True)
                path.unlink(missing_ok=True)
                return _transact(ledger, work)
    except (OSError, sqlite3.Error) as error:
        raise unavailable(path, error) from None


class _Foreign(Exception):
    """The index was made by another release, or from a history that the ledger no longer has."""


def _transact[T](ledger: Ledger, work: Callable[[sqlite3.Connection], T]) -> T:
    path = ledger.home / INDEX_FILE
    if not path.exists():
        path.touch(0o600)
    # The default journal is deleted at commit, where a write-ahead log would keep old pages.
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("BEGIN")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version not in (0, _FORMAT):
            raise _Foreign
        for statement in () if version else _TABLES:
            db.execute(statement)
        size, expected = db.execute("SELECT size, anchor FROM head").fetchone()
        if anchor(ledger.store, size) != expected:
            raise _Foreign
        result = work(db)
        db.execute("COMMIT")
        return result


@contextmanager
def _locked(ledger: Ledger) -> Iterator[None]:
    """Whoever waits holds the turn, so that a long build cannot keep an erasure out."""
    give_up = time.monotonic() + BUSY_SECONDS

    def acquire(name: str) -> None:
        while not ledger.local_locks.try_acquire(name):
            if time.monotonic() > give_up:
                raise ColonyError("ledger_unavailable", "The search index is busy. Try again.")
            time.sleep(0.002)

    acquire("search:turn")
    try:
        acquire("search:index")
    finally:
        ledger.local_locks.release("search:turn")
    try:
        yield
    finally:
        ledger.local_locks.release("search:index")


def anchor(store: Store, size: int) -> str | None:
    """Tells this history of `size` records from any other, or None if the ledger is shorter."""
    if size > store.size():
        return None
    return store.node(0, size - 1)[:8].hex() if size else ""


def extend(db: sqlite3.Connection, store: Store, size: int) -> bool:
    """Index some more of the first `size` records. False if none was missing."""
    filled = _filled(db)
    for number, first in enumerate(range(0, size, SHARD_SIZE)):
        start, stop = filled.get(number, first), min(first + SHARD_SIZE, size)
        if start < stop:
            break
    else:
        return False
    if number not in filled:
        db.execute("INSERT INTO shards VALUES (?, ?, ?)", (number, first, store.size()))
        db.execute(
            f"""CREATE VIRTUAL TABLE shard{number} USING fts5(tags, words, content = '',
            columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2')"""
        )
    batch = _read(store, start, stop)
    db.executemany(
        f"INSERT INTO shard{number} (rowid, tags, words) VALUES (?, ?, ?)",
        [(each.index, _tags(each.record), spaced(content(each))) for each in batch],
    )
    db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)", map(_facts, batch))
    stop = batch[-1].index + 1
    db.execute("UPDATE shards SET next = ? WHERE number = ?", (stop, number))
    (met,) = db.execute("SELECT met FROM head").fetchone()
    for each in batch:
        if each.index >= met and each.record.kind in ("revocation", "erasure"):
            _honour(db, store, each)
    size = store.size()
    head = (max(met, stop), size, anchor(store, size))
    db.execute("UPDATE head SET met = ?, size = ?, anchor = ?", head)
    return True


def _filled(db: sqlite3.Connection) -> dict[int, int]:
    return dict(db.execute("SELECT number, next FROM shards"))


def _read(store: Store, start: int, stop: int) -> list[Evidence]:
    batch, room = [], _STEP_BYTES
    for row in store.rows(start, min(stop - start, _STEP_RECORDS)):
        batch.append(to_evidence(row))
        if (room := room - len(encode(batch[-1].payload) if row.bucket else row.local)) < 0:
            break
    if not batch:
        message = f"Record {start} of the ledger is missing. Run `colony ledger verify`."
        raise ColonyError("ledger_unavailable", message)
    return batch


def _honour(db: sqlite3.Connection, store: Store, change: Evidence) -> None:
    """Apply a revocation or an erasure to the shards that were begun before it."""
    begun = db.execute("SELECT number FROM shards WHERE since <= ?", (change.index,))
    if not (stale := {number for (number,) in begun}):
        return
    fallen = store.descendants(change.record.targets)
    if change.record.kind == "erasure":
        _drop(db, stale & {brief.seq // SHARD_SIZE for brief in fallen})
        return
    marks = store.marks([brief.id for brief in fallen])
    changed = [(marks[brief.id].state, brief.seq) for brief in fallen if brief.id in marks]
    db.executemany("UPDATE facts SET mark = ? WHERE seq = ?", changed)


def _drop(db: sqlite3.Connection, shards: Iterable[int]) -> None:
    for number in shards:
        db.execute(f"DROP TABLE IF EXISTS shard{number}")
        db.execute("DELETE FROM shards WHERE number = ?", (number,))


def _facts(evidence: Evidence) -> tuple[int, int, int | None, str | None]:
    mark = None if evidence.state in ("valid", "expired") else evidence.state
    return evidence.index, evidence.record.time, evidence.record.valid_until, mark


def _tags(record: Record) -> str:
    """Fields and readers are words too, so one lookup finds the few records that have them all."""
    policy = record.policy or Policy()
    tags = [tag(field, getattr(record, field)) for field in FIELDS]
    tags += [tag("reader", name) for name in policy.readers]
    tags += [tag("role", role) for role in policy.roles]
    return " ".join(tags)


@lru_cache(maxsize=4096)
def tag(field: str, value: str) -> str:
    """One word, whatever the value. It ends in a digit so that it is not stemmed."""
    return blake2b(f"{field}:{value}".encode(), digest_size=8).hexdigest() + "0"
