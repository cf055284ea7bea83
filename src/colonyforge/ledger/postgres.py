"""The store for many machines: PostgreSQL.

A writer locks the one row of `head` and numbers its batch from there. A sequence would be quicker,
but it leaves gaps, and a leaf index can have none.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict

from colonyforge.errors import ColonyError, redact
from colonyforge.ledger.locks import NamedLocks, number_of
from colonyforge.ledger.store import (
    BUSY_SECONDS,
    FORMAT_VERSION,
    MIGRATIONS,
    Outage,
    Store,
    as_array,
    still_on_disk,
)

_TYPES = {"integer": "BIGINT", "text": 'TEXT COLLATE "C"', "bytes": "BYTEA", "by_key": ""}
_SESSION = f"""
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    -- A machine that vanishes must soon lose its locks, that on the head above all.
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET lock_timeout = '{BUSY_SECONDS}s';
    -- Every statement goes by a key, whatever the planner thought while the tables were small.
    SET enable_seqscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off; SET jit = off
"""
_APPEND = """
    WITH new_records AS (INSERT INTO records SELECT * FROM unnest(
            ?::bigint[], ?::text[], ?::bigint[], ?::bytea[], ?::bytea[], ?::text[], ?::bytea[])),
        new_links AS (INSERT INTO links SELECT * FROM unnest(?::text[], ?::bigint[]))
    UPDATE head SET size = ?
"""
# To rewrite a table holds up every reader and writer, so it is done only while that is brief.
_REWRITE_BYTES = 64 * 2**20
_LONG_READS = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()
    AND backend_type IS DISTINCT FROM 'autovacuum worker' AND age(backend_xmin) > age(?::text::xid)
"""
_IS_SAMPLED = """
    SELECT 1 FROM pg_attribute WHERE attrelid = 'records'::regclass AND attname = 'payload'
    AND attstattarget IS DISTINCT FROM 0
"""
# The generic cell rate algorithm: `due` is when the bucket will be full again.
_TAKE = """
    INSERT INTO rates AS old VALUES (?, extract(epoch FROM clock_timestamp()) + ?)
    ON CONFLICT (name) DO UPDATE SET due = greatest(old.due + ?, excluded.due)
    WHERE old.due + ? - excluded.due <= ? RETURNING 1
"""


class PostgresStore(Store):
    """It connects when it is first used, and again whenever the connection has been lost."""

    is_shared = True
    _each = (
        """(SELECT item COLLATE "C" AS value FROM json_array_elements_text(?::json) item) items"""
    )
    _columns = "records.seq, id, expires, hashes, leaf, lookups, payload"

    def __init__(self, url: str) -> None:
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:
            parts = {}
        if not (parts and url.startswith(("postgres://", "postgresql://"))):
            message = "COLONY_LEDGER must be a URL such as postgresql://USER:PASSWORD@HOST/NAME."
            raise ColonyError("invalid_input", message)
        self.where = f"PostgreSQL at {parts.get('host', 'localhost')}/{parts.get('dbname', '')}"
        self._url = url
        self._options: Any = {"connect_timeout": 3, "tcp_user_timeout": 15_000} | {
            name: parts[name] for name in ("connect_timeout", "tcp_user_timeout") if name in parts
        }
        self._db: psycopg.Connection[Any] | None = None
        self._in_transaction = False

    def twin(self) -> Self:
        return type(self)(self._url)

    def close(self) -> None:
        if db := self._db:
            self._db = None
            db.close()

    def __del__(self) -> None:
        with suppress(AttributeError):
            self.close()

    def prepare(self) -> None:
        if self._version() == FORMAT_VERSION:
            return
        with self._within("BEGIN", "SELECT pg_advisory_xact_lock(-1)"):
            if not (version := self._version()):
                self._run("CREATE TABLE format AS SELECT 0 AS version")
                self._run("CREATE UNLOGGED TABLE rates (name TEXT PRIMARY KEY, due FLOAT8)")
            for statements in MIGRATIONS[version:]:
                for statement in statements:
                    self._run(statement.format(**_TYPES))
            self._run("UPDATE format SET version = ?", FORMAT_VERSION)

    def transaction(self, *, write: bool = True) -> Any:
        if write:
            return self._within(
                "BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT FROM head FOR UPDATE"
            )
        return self._within("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def append(self, records: Sequence[Any], links: Sequence[Any], size: int) -> None:
        columns = [*(records[column::7] for column in range(7)), links[::2], links[1::2]]
        self._run(_APPEND, *columns, size)

    def free(self, seqs: Sequence[int], *, lookups: bool) -> None:
        query = (
            f"UPDATE records SET payload = ''{', lookups = NULL' * lookups} WHERE {self._among()}"
        )
        self._run(query, as_array(seqs))

    def scrub(self, seconds: float = BUSY_SECONDS) -> None:
        """Remove the rows as they were, and the planner's samples of them. Only the owner may."""
        owner = (
            "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'records'::regclass"
        )
        if not self._one(owner):
            return
        give_up = time.monotonic() + seconds
        erased_by = self._one("SELECT xid(pg_snapshot_xmax(pg_current_snapshot()))::text")
        while self._run(_LONG_READS, erased_by):  # PostgreSQL keeps whatever they can still see
            if time.monotonic() > give_up:
                raise still_on_disk()
            time.sleep(0.05)
        if self._run(_IS_SAMPLED):  # naming the type again drops the samples taken so far
            unsample = (
                "ALTER TABLE records ALTER payload TYPE BYTEA, ALTER payload SET STATISTICS 0"
            )
            while not self._run_alone(unsample):
                if time.monotonic() > give_up:
                    raise still_on_disk()
                time.sleep(0.5)
        is_small = self._one("SELECT pg_total_relation_size('records')") <= _REWRITE_BYTES
        if not (is_small and self._run_alone("VACUUM FULL records")):
            self._run("VACUUM (INDEX_CLEANUP OFF) records")

    def _run_alone(self, statement: str) -> bool:
        """Everyone queues behind a statement that waits for the table, so it soon gives up."""
        with closing(self.twin()) as twin, suppress(ColonyError):
            twin._run("SET lock_timeout = '1s'")
            twin._run(statement)
            return True
        return False

    def take_token(self, name: str, rate: float, burst: float) -> bool:
        """One call's worth from a bucket that every replica shares."""
        cost = 1 / rate
        return bool(self._run(_TAKE, name, cost, cost, cost, (burst - 1) * cost))

    def recover(self, error: Exception) -> ColonyError:
        reason = redact(str(error)).strip().partition("\n")[0]
        message = f"Cannot use the ledger in {self.where}: {reason}. Check COLONY_LEDGER."
        if isinstance(error, psycopg.OperationalError) and (self._db is None or self._db.closed):
            return Outage("ledger_unavailable", message)
        one_entry = isinstance(error, psycopg.DataError | psycopg.IntegrityError | UnicodeError)
        return ColonyError("ledger_unavailable", message, entry=one_entry)

    def _run(self, query: str, *values: Any) -> list[Any]:
        if any(type(value) is str and "\0" in value for value in values):
            return []  # PostgreSQL cannot hold such a key, so nothing has it
        for is_last_try in (self._in_transaction or self._db is None, True):
            try:
                cursor = self._connected().execute(_translate(query), values or None, binary=True)
                return cursor.fetchall() if cursor.description is not None else []
            except psycopg.Error as error:
                failure = self.recover(error)
                # An idle connection may have died long ago, and outside a transaction nothing
                # that is done here minds being done twice.
                if is_last_try or not isinstance(failure, Outage):
                    raise failure from None
        raise AssertionError

    def _connected(self) -> psycopg.Connection[Any]:
        if self._db is None or (self._db.closed and not self._in_transaction):
            self._db = None
            db = psycopg.connect(self._url, autocommit=True, **self._options)
            db.execute(_SESSION)
            self._db = db
            self._on_connect()
        return self._db

    def _on_connect(self) -> None:
        pass

    @contextmanager
    def _within(self, begin: str, *first: str) -> Iterator[None]:
        self._run(begin)
        self._in_transaction = True
        try:
            for statement in first:
                self._run(statement)
            yield
            self._run("COMMIT")
        except BaseException:
            with suppress(ColonyError):
                self._run("ROLLBACK")
            raise
        finally:
            self._in_transaction = False

    def _version(self) -> int:
        query = "SELECT 1 FROM pg_tables WHERE tablename = 'format' AND schemaname = current_schema"
        if not self._run(query):
            return 0
        return self._check_version(self._one("SELECT version FROM format"))


class AdvisoryLocks(PostgresStore, NamedLocks):
    """Locks of one session, so PostgreSQL frees them when this process or its machine is gone.

    A restart of the database frees them too, and they are taken again on reconnecting. Meanwhile a
    second attempt at a run may begin; the claims in the ledger still let only one act or answer.
    """

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._held: set[str] = set()
        self._guard = threading.RLock()

    def try_acquire(self, name: str) -> bool:
        with self._guard:
            if name in self._held or not self._call("pg_try_advisory_lock", name):
                return False
            self._held.add(name)
            return True

    def release(self, name: str) -> None:
        with self._guard, suppress(ColonyError):
            if name in self._held:
                self._held.remove(name)
                self._call("pg_advisory_unlock", name)

    def is_held(self, name: str) -> bool:
        query = """SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND classid = ?::bigint::oid
            AND objid = ?::bigint::oid
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        with self._guard:
            return name in self._held or bool(self._run(query, *divmod(number_of(name), 2**32)))

    def renew(self) -> None:
        with self._guard:
            if self._held:
                self._run("SELECT 1")

    def _on_connect(self) -> None:
        for name in self._held:
            self._call("pg_try_advisory_lock", name)

    def _call(self, function: str, name: str) -> bool:
        return bool(self._one(f"SELECT {function}(?::bigint)", number_of(name)))


@lru_cache(maxsize=256)
def _translate(query: str) -> Any:
    return query.replace("?", "%b")
