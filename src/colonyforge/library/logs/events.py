"""The memory of a survey: every line that may matter, in a temporary database on disk.

Nothing is evicted to keep memory flat, so no flood of noise can push out a slow attack, and the
order in which files are read does not matter.
"""

import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

ACTIONS = ("privilege", "persistence", "execution", "secrets", "tampering", "transfer")

_INSIDE = re.compile(r"10\.|127\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|f[cde]\w\w:|$")


class Event(NamedTuple):
    """Events sort by time, and then by where they were read. An unknown name is empty."""

    time: float
    source: int
    line: int
    kind: str
    grave: bool
    cue: str
    address: str
    user: str
    host: str
    pattern: int
    times: int
    stamp: str
    text: str

    @property
    def doer(self) -> str:
        return self.user or self.address or self.host


def is_outside(address: str) -> bool:
    return not _INSIDE.match(address)


def network(address: str) -> str:
    """What an address has in common with its neighbours."""
    return ":".join(address.split(":")[:3]) if ":" in address else address.rpartition(".")[0]


def attempts(failures: Iterable[Event]) -> int:
    """How many tries these lines tell of, given that a server may write several for each."""
    told, echoes = 0, dict[int, int]()
    for event in failures:
        if event.cue == "echo":
            echoes[event.pattern] = echoes.get(event.pattern, 0) + event.times
        else:
            told += event.times
    return told or max(echoes.values(), default=0)


class Events:
    def __init__(self) -> None:
        # SQLite unlinks a nameless database as it opens it, so not even a crash leaves it behind.
        self._db = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._open = threading.Lock()  # a cancelled run closes it while a thread may be at work
        self.query("PRAGMA journal_mode = OFF")
        self.query("PRAGMA cache_size = -16000")
        self.query(f"CREATE TABLE events ({', '.join(Event._fields)})")
        self.query("BEGIN")

    def add(self, rows: Iterable[tuple[Any, ...]]) -> None:
        slots = ", ".join("?" * len(Event._fields))
        with self._open:
            self._db.executemany(f"INSERT INTO events VALUES ({slots})", rows)

    def add_years(self, years: int) -> None:
        shifted = "strftime('%s', time, 'unixepoch', ?) + time - CAST(time AS INT)"
        self.query(f"UPDATE events SET time = {shifted}", f"{years:+} years")

    def prepare(self) -> None:
        """Call before searching. Indexes are far cheaper to build late than to keep up."""
        self.query("CREATE INDEX IF NOT EXISTS by_address ON events (address, kind, time, user)")
        self.query("CREATE INDEX IF NOT EXISTS by_user ON events (user, kind, time, address)")
        # Where a login is answered by a redirect, status 200 is the form shown again.
        self.query(
            """UPDATE events SET kind = 'failure' WHERE kind = 'login' AND cue = 'page'
            AND address IN (SELECT address FROM events NOT INDEXED WHERE kind = 'login'
                AND cue != 'accepted' GROUP BY address
                HAVING sum(cue = 'redirect') BETWEEN 1 AND sum(cue = 'page') / 8)"""
        )

    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        with self._open:
            return self._rows(self._db.execute(sql, values))

    def where(self, condition: str, *values: Any, limit: int = 2000) -> list[Event]:
        """The latest events that meet a condition, in order."""
        sql = f"SELECT * FROM events WHERE {condition} ORDER BY time DESC LIMIT {limit}"
        return sorted(map(Event._make, self.query(sql, *values)))

    def close(self) -> None:
        self._db.interrupt()
        with self._open:
            self._db.close()

    def _rows(self, cursor: sqlite3.Cursor) -> Iterator[Any]:
        while True:
            with self._open:
                rows = cursor.fetchmany(1000)
            if not rows:
                return
            yield from rows
