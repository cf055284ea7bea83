"""Revoking and erasing. Both spread to every descendant in the transaction that records them.

From that commit on, a record's own mark is all that any process needs to read, and the writer hands
the mark on to whatever is appended under a marked source.
"""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.records import Entry, Record, decode_leaf, format_time
from colonyforge.ledger.store import Brief, Store
from colonyforge.ledger.writer import Transaction

REVOCATIONS = "revocations:"

_SUCCESSOR = "redone:"


@dataclass(frozen=True)
class Recall:
    """What fell, or in a dry run would fall."""

    evidence_id: str | None
    """The record of the revocation or erasure."""
    affected: list[Record]
    indexes: list[int]
    truncated: bool = False
    """Whether a dry run stopped short, so that more may fall."""

    def describe(self) -> dict[str, Any]:
        """With each answer that fell and who had received it, and the side effects already done."""
        return {
            "evidence_id": self.evidence_id,
            "affected": [record.id for record in self.affected],
            "answers": [_brief(record) for record in self.affected if record.kind == "answer"],
            "effects": [_brief(record) for record in self.affected if record.kind == "effect"],
        }


async def revoke(
    ledger: Ledger,
    sources: Sequence[str],
    *,
    by: str,
    reason: str,
    replacement: str | None = None,
    dry_run: bool = False,
    reach: int | None = None,
) -> Recall:
    """Revoke evidence ids, `model:NAME` or `config:DIGEST`, and all that derives from them.

    `replacement` is the evidence that recomputing should use in place of what was revoked.
    A dry run follows at most `reach` links.
    """

    def aim(store: Store) -> list[str]:
        targets = list(sources)
        for record in _records(store, sources):
            if record.kind == "reply":  # a reply and its reused copies are one and the same
                original = record.copy_of or record.id
                targets += [original, f"copy:{original}"]
            elif record.kind == "answer" and record.run:  # no recomputing from the same replies
                targets.append(f"replies:{record.run}")
        return list(dict.fromkeys(targets))

    def rehearse() -> Recall:
        store = ledger.store
        if reach is None:
            return _outcome(None, store.descendants(aim(store)))
        return _sample(store, aim(store), reach)

    def apply(transaction: Transaction) -> Recall:
        store = transaction.store
        targets = aim(store)
        fallen = store.descendants(targets)
        # Running a revoked answer's forge again must not rebuild it from the same replies.
        for record in _records(store, sources):
            if record.kind == "answer" and record.run:
                steps = list(store.linked(f"run:{record.run}"))
                replies = [step for step in steps if decode_leaf(step.leaf).kind == "reply"]
                store.unlink([key for step in replies for key in (step.lookups or "").split()])
        payload = {"reason": reason, "replacement": replacement}
        return _record(transaction, "revocation", targets, fallen, by, payload)

    if dry_run:
        return await asyncio.to_thread(rehearse)
    return await ledger.transact(apply)


async def erase(
    ledger: Ledger, sources: Sequence[str], *, by: str, reason: str, dry_run: bool = False
) -> Recall:
    """Erase evidence ids, or what lookup keys find, with every copy of their content.

    A step's content is also in the input and the other steps of its run, so the run goes whole.
    """

    def find(store: Store) -> tuple[list[str], list[Brief]]:
        keys = [source for source in sources if source.startswith("#")]
        seeds = [decode_leaf(row.leaf) for key in keys for row in store.linked(key)]
        seeds += _records(store, sources)
        targets = dict.fromkeys(record.run or record.id for record in seeds)
        for target in list(targets):
            targets |= dict.fromkeys(_predecessors(store, target))
        while True:  # a run that was done over holds a copy of the first one's input
            fallen = store.descendants(list(targets))
            keys = list(store.taken([successor_key(brief.id) for brief in fallen]))
            successors = {row.id for key in keys for row in store.linked(key)} - targets.keys()
            if not successors:
                return list(targets), fallen
            targets |= dict.fromkeys(sorted(successors))

    def apply(transaction: Transaction) -> Recall:
        targets, fallen = find(transaction.store)
        transaction.store.blank(fallen)
        return _record(transaction, "erasure", targets, fallen, by, {"reason": reason})

    if dry_run:
        return await asyncio.to_thread(lambda: _outcome(None, find(ledger.store)[1]))
    with ledger.erasing():
        recall = await ledger.transact(apply)
        await asyncio.to_thread(lambda: ledger.store.scrub())
    return recall


def successor_key(first_id: str) -> str:
    """Finds the runs that did a run over."""
    return f"{_SUCCESSOR}{first_id}"


def _predecessors(store: Store, first_id: str) -> Iterator[str]:
    row = store.row(first_id)
    for key in (row.lookups or "").split() if row else ():
        if key.startswith(_SUCCESSOR):
            yield (earlier := key.removeprefix(_SUCCESSOR))
            yield from _predecessors(store, earlier)


def _record(
    transaction: Transaction,
    kind: Literal["revocation", "erasure"],
    targets: list[str],
    fallen: list[Brief],
    by: str,
    data: dict[str, Any],
) -> Recall:
    entry = Entry(Record(kind, caller=by, targets=tuple(targets)), {"data": data}, [f"{kind}s:"])
    transaction.append([(entry, 0)])
    state = "revoked" if kind == "revocation" else "erased"
    transaction.store.mark([*targets, *(brief.id for brief in fallen)], state, entry.record.time)
    return _outcome(entry.record.id, fallen)


def _sample(store: Store, targets: list[str], reach: int) -> Recall:
    """Depth first, so that even a small part of a large fall shows answers and side effects."""
    rows = filter(None, map(store.row, targets))
    fallen = {row.id: Brief(row.seq, row.id, row.leaf, row.lookups) for row in rows}
    stack = list(map(store.children, targets))
    while stack:
        if (brief := next(stack[-1], None)) is None:
            stack.pop()
        elif (reach := reach - 1) < 0:
            break
        elif brief.id not in fallen:
            fallen[brief.id] = brief
            stack.append(store.children(brief.id))
    return _outcome(None, sorted(fallen.values()), truncated=bool(stack))


def _outcome(evidence_id: str | None, fallen: list[Brief], truncated: bool = False) -> Recall:
    records = [decode_leaf(brief.leaf) for brief in fallen]
    return Recall(evidence_id, records, [brief.seq for brief in fallen], truncated)


def _records(store: Store, ids: Sequence[str]) -> list[Record]:
    return [decode_leaf(row.leaf) for row in map(store.row, ids) if row]


def _brief(record: Record) -> dict[str, Any]:
    return {
        "evidence_id": record.id,
        "intent": record.name,
        "colony": record.colony,
        "caller": record.caller,
        "run": record.run or None,
        "timestamp": format_time(record.time),
    }
