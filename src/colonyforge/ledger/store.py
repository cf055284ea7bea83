"""The ledger's tables, and the statements on them that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.ledger.proofs.merkle import HASH_SIZE, Frontier
from colonyforge.ledger.records import SALT_SIZE

if TYPE_CHECKING:
    from colonyforge.ledger.bucket import Bucket

BUSY_SECONDS = 60
BUCKET = "bucket"
"""The name under which the address of uploaded payloads is kept."""

MOVED = "moved"
"""Kept in a ledger that has been moved: where to. It then refuses to open, for it would fork."""

# Append only: a released step never changes. A ledger's format version counts the steps it has had.
MIGRATIONS = [
    [
        # `seq` is the leaf index. `payload` starts with its salt. `hashes` is what the leaf
        # completed in the tree. `expires` repeats the leaf's valid_until for quick checks.
        """CREATE TABLE records (
            seq {integer} PRIMARY KEY, id {text} NOT NULL UNIQUE, expires {integer},
            hashes {bytes} NOT NULL, leaf {bytes} NOT NULL, lookups {text},
            payload {bytes} NOT NULL)""",
        # From a parent, run, model, configuration or lookup key to the records under it.
        "CREATE TABLE links (source {text}, seq {integer}, PRIMARY KEY (source, seq)) {by_key}",
        # The outcome of status records, already spread to descendants.
        "CREATE TABLE marks (source {text} PRIMARY KEY, state {text}, time {integer}) {by_key}",
        "CREATE TABLE head (size {integer} NOT NULL)",
        "INSERT INTO head VALUES (0)",
        # Secrets and cursors, which are not evidence.
        "CREATE TABLE kept (name {text} PRIMARY KEY, value {bytes} NOT NULL)",
    ],
]
FORMAT_VERSION = len(MIGRATIONS)

_PAGE = 512
_NO_SALT = bytes(SALT_SIZE)


class Row(NamedTuple):
    seq: int
    id: str
    expires: int | None
    hashes: bytes
    leaf: bytes
    lookups: str | None
    local: bytes
    """What the database holds of the payload: nothing, once it is erased or uploaded."""
    mark: str | None
    bucket: Bucket | None = None
    """Where the payload is, if it has been uploaded."""

    @property
    def payload(self) -> bytes:
        return self.bucket.get(self.id) if self.bucket else self.local


class Brief(NamedTuple):
    seq: int
    id: str
    leaf: bytes
    lookups: str | None


class Mark(NamedTuple):
    state: str
    time: int


class Outage(ColonyError):
    """The database is out of reach for now. Whether a commit went through is not known."""


class Store(ABC):
    """One connection, for one thread at a time."""

    is_shared = False
    """Whether machines other than this one may be using it."""
    where: str
    """For messages. It holds no password."""
    _each: str
    """The items of a parameter that is a JSON array, as a table with the column `value`."""
    _columns: str

    @abstractmethod
    def twin(self) -> Self:
        """Another connection to the same ledger."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def prepare(self) -> None:
        """Bring a new or older ledger up to this release's format."""

    @abstractmethod
    def transaction(self, *, write: bool = True) -> AbstractContextManager[None]:
        """Writing excludes every other writer, in any process. Reading is of one moment."""

    @abstractmethod
    def append(self, records: Sequence[Any], links: Sequence[Any], size: int) -> None:
        """Insert rows, each table's given as one flat list of values, and move the head."""

    @abstractmethod
    def free(self, seqs: Sequence[int], *, lookups: bool) -> None:
        """Destroy the local payloads of these records, with their salts."""

    @abstractmethod
    def recover(self, error: Exception) -> ColonyError:
        """Make ready for the next commit after a failed one, and say what went wrong.

        `details["entry"]` is true if one bad entry may be to blame.
        """

    @abstractmethod
    def _run(self, query: str, *values: Any) -> list[Any]:
        """The rows of a statement whose parameters are written `?`."""

    def scrub(self, seconds: float = BUSY_SECONDS) -> None:  # noqa: B027
        """Get rid of older copies of what was erased, as far as the database allows."""

    def shrink(self, start: int, end: int) -> None:  # noqa: B027
        """Give back the room of payloads that were freed, where `free` does not."""

    def damage(self) -> list[str]:
        """What the database itself finds wrong, such as an index that misses a row."""
        return []

    def size(self) -> int:
        return int(self._one("SELECT size FROM head"))

    def kept(self, name: str, default: bytes | None = None) -> bytes | None:
        """A kept value. The first `default` that anyone gives becomes the value."""
        value: bytes | None = self._one("SELECT value FROM kept WHERE name = ?", name)
        if value is None and default is not None:
            self._run("INSERT INTO kept VALUES (?, ?) ON CONFLICT DO NOTHING", name, default)
            return self.kept(name)
        return value

    def keep(self, name: str, value: bytes) -> None:
        query = "INSERT INTO kept VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = ?"
        self._run(query, name, value, value)

    def all_kept(self) -> dict[str, bytes]:
        return dict(self._run("SELECT name, value FROM kept"))

    def bucket(self) -> Bucket | None:
        if not (url := self.kept(BUCKET)):
            return None
        from colonyforge.ledger.bucket import open_bucket

        return open_bucket(url.decode())

    def node(self, level: int, index: int) -> bytes:
        return self._nodes([(level, index)])[0]

    def frontier(self, size: int) -> Frontier:
        levels = [level for level in reversed(range(size.bit_length())) if size >> level & 1]
        return Frontier(size, self._nodes([(level, (size >> level) - 1) for level in levels]))

    def row(self, record_id: str) -> Row | None:
        return next(iter(self._rows("records", "id = ?", record_id)), None)

    def status(self, record_id: str) -> tuple[int | None, str | None] | None:
        """A record's expiry and mark, without reading the record."""
        query = "SELECT expires, state FROM records LEFT JOIN marks ON source = id WHERE id = ?"
        found = self._run(query, record_id)
        return cast("tuple[int | None, str | None]", found[0]) if found else None

    def rows(self, start: int = 0, limit: int = -1) -> Iterator[Row]:
        """In order, a page at a time. Pages start small, since a payload may be a whole book."""
        page = 4
        while limit:
            wanted = page if limit < 0 else min(page, limit)
            found = self._rows("records", "seq >= ? ORDER BY seq LIMIT ?", start, wanted)
            yield from found
            if len(found) < wanted:
                return
            start, limit = found[-1].seq + 1, limit - wanted if limit > 0 else limit
            is_light = sum(len(row.local) for row in found) < 2**22
            page = min(page * 4, _PAGE) if is_light else max(page // 4, 1)

    def latest_rows(self, most: int) -> Iterator[Row]:
        """Up to `most` of the last records, newest first."""
        size = self.size()
        for end in range(size, max(0, size - most), -_PAGE):
            start = max(0, end - _PAGE)
            yield from reversed(list(self.rows(start, end - start)))

    def linked(self, source: str, start: int = 0) -> list[Row]:
        condition = "links.source = ? AND links.seq >= ? ORDER BY links.seq"
        return self._rows("links JOIN records USING (seq)", condition, source, start)

    def last_linked(self, source: str, before: int, limit: int) -> list[Row]:
        condition = "links.source = ? AND links.seq < ? ORDER BY links.seq DESC LIMIT ?"
        return self._rows("links JOIN records USING (seq)", condition, source, before, limit)

    def unclosed(self, source: str, closing: str, start: int, end: int) -> list[str]:
        """The ids under `source` in a range of indexes, with nothing under `closing` and the id."""
        query = """SELECT id FROM links JOIN records USING (seq)
            WHERE links.source = ? AND links.seq >= ? AND links.seq < ?
            AND NOT EXISTS (SELECT 1 FROM links later WHERE later.source = ? || id)
            ORDER BY links.seq"""
        return [found for (found,) in self._run(query, source, start, end, closing)]

    def children(self, source: str) -> Iterator[Brief]:
        """As `linked`, but a page at a time and without payloads."""
        query = f"""SELECT records.seq, id, leaf, lookups FROM links JOIN records USING (seq)
            WHERE links.source = ? AND links.seq > ? ORDER BY links.seq LIMIT {_PAGE}"""
        after = -1
        while True:
            found = self._run(query, source, after)
            yield from map(Brief._make, found)
            if len(found) < _PAGE:
                return
            after = found[-1][0]

    def links(self) -> Iterator[tuple[str, int]]:
        query = (
            "SELECT source, seq FROM links WHERE (source, seq) > (?, ?) ORDER BY 1, 2 LIMIT 9999"
        )
        after = "", -(2**63)
        while found := self._run(query, *after):
            yield from found
            after = found[-1]

    def taken(self, claims: Collection[str]) -> set[str]:
        query = f"""SELECT value FROM {self._each}
            WHERE EXISTS (SELECT 1 FROM links WHERE source = value)"""
        return {source for (source,) in self._run(query, as_array(claims))}

    def marks(self, sources: Collection[str] | None = None) -> dict[str, Mark]:
        """The marks on `sources`, or all of them."""
        if sources is None:
            found = self._run("SELECT * FROM marks")
        elif len(sources) == 1:  # as for most commits, whose only source is a configuration
            found = self._run("SELECT * FROM marks WHERE source = ?", *sources)
        else:
            query = f"SELECT * FROM marks WHERE source IN (SELECT value FROM {self._each})"
            found = self._run(query, as_array(sources))
        return {source: Mark(state, when) for source, state, when in found}

    def mark(self, sources: Collection[str], state: str, when: int) -> None:
        """Erased is final: no later mark replaces it."""
        query = f"""INSERT INTO marks SELECT value, ?, ? FROM {self._each} WHERE true
            ON CONFLICT (source) DO UPDATE SET state = excluded.state, time = excluded.time
            WHERE marks.state != 'erased'"""
        self._run(query, state, when, as_array(sorted(set(sources))))

    def descendants(self, sources: Collection[str]) -> list[Brief]:
        """The records among `sources`, and all those below any source, in order."""
        query = f"""WITH RECURSIVE fallen(source) AS (
                SELECT value FROM {self._each}
                UNION SELECT id FROM fallen JOIN links USING (source) JOIN records USING (seq))
            SELECT seq, id, leaf, lookups FROM fallen CROSS JOIN records WHERE id = source"""
        return sorted(map(Brief._make, self._run(query, as_array(sources))))

    def unlink(self, keys: Collection[str]) -> None:
        query = f"DELETE FROM links WHERE source IN (SELECT value FROM {self._each})"
        self._run(query, as_array(keys))

    def blank(self, records: Sequence[Brief]) -> None:
        """Destroy payloads, salts and lookup keys."""
        seqs: dict[str, list[int]] = {}
        for brief in records:
            for key in (brief.lookups or "").split():
                seqs.setdefault(key, []).append(brief.seq)
        for key, linked in seqs.items():
            self._run(
                f"DELETE FROM links WHERE source = ? AND {self._among()}", key, as_array(linked)
            )
        self.free([brief.seq for brief in records], lookups=True)

    def _among(self) -> str:
        return f"seq IN (SELECT CAST(value AS BIGINT) FROM {self._each})"

    def _nodes(self, places: Sequence[tuple[int, int]]) -> list[bytes]:
        seqs = [((index + 1) << level) - 1 for level, index in places]
        query = f"SELECT seq, hashes FROM records WHERE seq IN ({','.join('?' * len(seqs))})"
        stored = dict(self._run(query, *seqs)) if seqs else {}
        nodes = []
        for seq, (level, _) in zip(seqs, places, strict=True):
            nodes.append(stored.get(seq, b"")[level * HASH_SIZE : (level + 1) * HASH_SIZE])
            if not isinstance(nodes[-1], bytes) or len(nodes[-1]) != HASH_SIZE:
                message = f"Record {seq} of the ledger is damaged. Run `colony ledger verify`."
                raise ColonyError("ledger_unavailable", message)
        return nodes

    def _rows(self, tables: str, condition: str, *values: Any) -> list[Row]:
        query = f"SELECT {self._columns}, state FROM {tables} LEFT JOIN marks ON marks.source = id "
        rows = [Row(*found) for found in self._run(f"{query} WHERE {condition}", *values)]
        if any(map(_is_away, rows)) and (bucket := self.bucket()):
            return [row._replace(bucket=bucket) if _is_away(row) else row for row in rows]
        return rows

    def _one(self, query: str, *values: Any) -> Any:
        found = self._run(query, *values)
        return found[0][0] if found else None

    def _check_version(self, version: int) -> int:
        if version > FORMAT_VERSION:
            message = f"{self.where} has the later format {version}. Upgrade colonyforge."
            raise ColonyError("ledger_unavailable", message)
        return version


def _is_away(row: Row) -> bool:
    return row.mark != "erased" and _NO_SALT.startswith(row.local[:SALT_SIZE])


def as_array(items: Collection[str] | Collection[int]) -> str:
    return msgspec.json.encode(items).decode()


def still_on_disk() -> ColonyError:
    message = (
        "The content is erased, but a long read such as a backup keeps an old copy on disk. "
        "Erase again once it has finished."
    )
    return ColonyError("ledger_unavailable", message)


def unavailable(path: Path, error: Exception) -> ColonyError:
    """Why the state folder cannot be used, and what to do."""
    reason = getattr(error, "strerror", None) or error
    fix = "Free some space or fix its permissions, or set COLONY_HOME to a writable folder."
    if type(error).__name__ == "DatabaseError":
        fix = "Run `colony ledger verify`, and restore a backup if it is damaged."
    return ColonyError("ledger_unavailable", f"Cannot use the ledger in {path}: {reason}. {fix}")
