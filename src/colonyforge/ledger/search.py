"""Finding evidence. The index proposes records; the ledger says who may read them as they stand."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from colonyforge.ledger.index import FIELDS, SHARD_SIZE, extend, readiness, tag, using
from colonyforge.ledger.index import catch_up as catch_up
from colonyforge.ledger.index import forget as forget
from colonyforge.ledger.ledger import Ledger, to_evidence
from colonyforge.ledger.records import Evidence, Policy, Record, State, decode_leaf, now
from colonyforge.ledger.words import phrases

_CANDIDATES = 128
_UNREADABLE = 2048  # records passed over before the index is turned to
_SEALED = Record("evidence", policy=Policy(roles=()))
_STATES = {
    "valid": "mark IS NULL AND (expires IS NULL OR expires > :now)",
    "expired": "mark IS NULL AND expires <= :now",
    "revoked": "mark = 'revoked'",
    "erased": "mark = 'erased'",
}


class Reader(Protocol):
    """The router's `Identity`, as this layer sees it."""

    @property
    def name(self) -> str: ...
    @property
    def role(self) -> str: ...
    def may_read(self, record: Record) -> bool: ...


@dataclass(frozen=True)
class Query:
    """Every part that is given must match. Times are in milliseconds; `until` is excluded."""

    text: str = ""
    colony: str | None = None
    name: str | None = None
    caller: str | None = None
    kind: str | None = None
    model: str | None = None
    state: State | None = None
    since: int | None = None
    until: int | None = None


def search(
    ledger: Ledger, reader: Reader, query: Query, before: int | None = None
) -> Iterator[Evidence]:
    """What matches below the index `before`, newest first. It blocks."""
    if query.text.strip() and not phrases(query.text):
        return
    size, match = ledger.store.size(), _match(reader, query)

    def propose(db: sqlite3.Connection, below: int) -> list[int] | None:
        # Under one lock, so that no shard is dropped between being checked and being read.
        return None if extend(db, ledger.store, size) else _candidates(db, match, query, below)

    below = size if before is None else min(before, size)
    while below:
        indexes = using(ledger, partial(propose, below=below))
        if indexes is None:
            continue
        for index in indexes:
            for evidence in ledger.read(index, 1):
                if reader.may_read(evidence.record) and _holds(query, evidence):
                    yield evidence
        below = indexes[-1] if len(indexes) == _CANDIDATES else 0


def readable_under(ledger: Ledger, reader: Reader, key: str, kind: str) -> Iterator[Evidence]:
    """The records under a lookup key, which are all of `kind`, newest first. It blocks.

    Whoever may read few of them is served by the index, unless that would mean waiting for it.
    """
    store, passed = ledger.store, 0
    before = store.size()
    while rows := store.last_linked(key, before, 32):
        for row in rows:
            if reader.may_read(decode_leaf(row.leaf)):
                yield to_evidence(row)
            elif (passed := passed + 1) == _UNREADABLE and readiness(ledger) == 1:
                for each in search(ledger, reader, Query(kind=kind), row.seq):
                    if (stored := store.row(each.id)) and key in (stored.lookups or "").split():
                        yield each
                return
        before = rows[-1].seq


def _holds(query: Query, evidence: Evidence) -> bool:
    """A record may have changed state since the index was read."""
    if query.text.strip() and evidence.state == "erased":
        return False
    return query.state in (None, evidence.state)


def _match(reader: Reader, query: Query) -> str:
    parts = [f"words : {phrase}" for phrase in phrases(query.text)]
    for field in FIELDS:
        if (value := getattr(query, field)) is not None:
            parts.append(f'tags : "{tag(field, value)}"')
    if not reader.may_read(_SEALED):  # else they may read everything
        grounds = [("caller", reader.name), ("reader", reader.name), ("reader", "*")]
        tags = [f'"{tag(*ground)}"' for ground in (*grounds, ("role", reader.role))]
        parts.append(f"tags : ({' OR '.join(tags)})")
    return " AND ".join(parts)


def _candidates(db: sqlite3.Connection, match: str, query: Query, below: int) -> list[int]:
    conditions = [_STATES[query.state]] if query.state else []
    if query.since is not None:
        conditions.append("time >= :since")
    if query.until is not None:
        conditions.append("time < :until")
    facts = " AND ".join(["seq >= :first AND seq < :below", *conditions])
    values = {"match": match, "now": now(), "since": query.since, "until": query.until}
    found: list[int] = []
    for number in range((below - 1) // SHARD_SIZE, -1, -1):
        first, shard = number * SHARD_SIZE, f"shard{number}"
        values |= {"first": first, "below": min(below, first + SHARD_SIZE)}
        select = f"SELECT seq FROM facts WHERE {facts} ORDER BY seq DESC"
        if match:
            # Ruling a shard out by its facts is far quicker than joining each of its matches.
            if conditions and not db.execute(f"{select} LIMIT 1", values).fetchall():
                continue
            select = f"""SELECT seq FROM {shard} CROSS JOIN facts ON seq = {shard}.rowid
                WHERE {shard} MATCH :match AND {facts} ORDER BY {shard}.rowid DESC"""
        rows = db.execute(f"{select} LIMIT {_CANDIDATES - len(found)}", values)
        found += [seq for (seq,) in rows]
        if len(found) == _CANDIDATES:
            break
    return found
