"""The memory of a survey: every line that may matter, in a temporary database on disk.

Nothing is evicted to keep memory flat, so no flood of noise can push out a slow attack, and the
order in which files are read does not matter.
"""

import math
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

ACTIONS = ("privilege", "persistence", "execution", "secrets", "tampering", "transfer")

HOSTILE = "kind IN ('failure', 'probe', 'miss', 'exploit')"

_INDEXES = {
    "by_address": "(address, kind, time, user)",
    "by_user": "(user, kind, time, address)",
    "by_both": "(address, user, kind, time) WHERE kind = 'login' OR kind = 'failure'",
}
# People who mistype try again at once. A failure that very many meet, who all get in at other
# times, and that strangers never meet, is some other fault in the words of a failed login.
_NOT_AT_LOGIN = """UPDATE events SET kind = 'other' WHERE kind = 'failure' AND pattern IN (
    WITH met AS (SELECT pattern, address, user, min(time) AS first FROM events NOT INDEXED
        WHERE kind = 'failure' AND address != '' GROUP BY pattern, address, user),
    fared AS MATERIALIZED (SELECT pattern,
        EXISTS (SELECT 1 FROM events WHERE address = met.address AND user = met.user
            AND kind = 'login') AS known,
        EXISTS (SELECT 1 FROM events WHERE address = met.address AND user = met.user
            AND kind = 'login' AND time BETWEEN first AND first + 120) AS retried FROM met)
    SELECT pattern FROM fared GROUP BY pattern
    HAVING sum(known) >= 20 AND avg(known) > 0.75 AND avg(retried) < 0.05)"""
# A gateway or a shared account has millions of events, too many to search again for each suspect.
# So these are worked out once: the columns to search by, and the rows.
_DIGESTS = {
    "first_from": (
        ["address, time"],
        """SELECT address, user, min(time) AS time, count(*) AS logins FROM events
        WHERE kind = 'login' GROUP BY address, user""",
    ),
    "first_to": (
        ["user, time"],
        """SELECT user, min(time) AS time, rowid AS event FROM events NOT INDEXED
        WHERE kind = 'login' AND host != '' GROUP BY user, host""",
    ),
    # Of the names tried there, most get in. That is not so where stolen passwords are tried.
    "gateways": (
        ["address"],
        """SELECT address FROM first_from GROUP BY address HAVING count(*) >= 5 AND 2 * count(*) >
        (SELECT count(DISTINCT user) FROM events
            WHERE address = first_from.address AND kind = 'failure')""",
    ),
    "strangers": (
        ["network, time", "user, kind, time"],
        f"""SELECT network(address) AS network, user, kind, time, rowid AS event
        FROM events NOT INDEXED WHERE {HOSTILE} AND address != ''
        AND address NOT IN (SELECT address FROM first_from)""",
    ),
}
_INSIDE = re.compile(r"10\.|127\.|169\.254\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|f[cde]\w\w:|$")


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
        self._db.create_function("network", 1, network)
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
        for name, columns in _INDEXES.items():
            self.query(f"CREATE INDEX IF NOT EXISTS {name} ON events {columns}")
        # Where a login is answered by a redirect, status 200 is the form shown again.
        self.query(
            """UPDATE events SET kind = 'failure' WHERE kind = 'login' AND cue = 'page'
            AND address IN (SELECT address FROM events NOT INDEXED WHERE kind = 'login'
                AND cue != 'accepted' GROUP BY address
                HAVING sum(cue = 'redirect') BETWEEN 1 AND sum(cue = 'page') / 8)"""
        )
        self.query(_NOT_AT_LOGIN)
        for name, (keys, rows) in _DIGESTS.items():
            self.query(f"DROP TABLE IF EXISTS {name}")
            self.query(f"CREATE TABLE {name} AS {rows}")
            for number, key in enumerate(keys):
                self.query(f"CREATE INDEX {name}_{number} ON {name} ({key})")

    def has_logged_in(self, user: str, address: str, before: float) -> bool:
        """From that address, or from anywhere if it is empty."""
        who, values = ("address = ? AND user = ?", [address]) if address else ("user = ?", [])
        sql = f"SELECT 1 FROM events WHERE {who} AND kind = 'login' AND time < ? LIMIT 1"
        return any(self.query(sql, *values, user, before))

    def is_shared(self, address: str, by: float = math.inf, accounts: int = 5) -> bool:
        """Whether it is a gateway, or so many accounts had logged in from it by then."""
        sql = """SELECT 1 FROM gateways WHERE address = ?1 UNION ALL
            SELECT * FROM (SELECT 1 FROM first_from WHERE address = ?1 AND time < ?2
                LIMIT 1 OFFSET ?3)"""
        return bool(address) and any(self.query(sql, address, by, accounts - 1))

    def by_strangers(self, condition: str, *values: Any) -> list[Event]:
        """The latest failures and probes of addresses that never got in."""
        chosen = f"SELECT event FROM strangers WHERE {condition} ORDER BY time DESC LIMIT 500"
        return self.where(f"rowid IN ({chosen})", *values)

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
