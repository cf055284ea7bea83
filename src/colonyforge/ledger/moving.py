"""Moving a ledger from one store to another, byte for byte, so that old receipts still verify."""

from itertools import batched

from colonyforge.errors import ColonyError
from colonyforge.ledger.audit import Audit, audit
from colonyforge.ledger.keys import KEPT_KEY
from colonyforge.ledger.store import MOVED, Store

_BATCH = 2000


def move(source: Store, target: Store, signing_key: bytes | None) -> Audit:
    """Copy everything into the empty `target` in one transaction, and verify the copy in it."""
    target.prepare()
    with source.transaction(), target.transaction():
        if target.size():
            message = f"The ledger in {target.where} is not empty. Name a new database."
            raise ColonyError("invalid_input", message)
        size, rows, links = source.size(), source.rows(), source.links()
        for batch in batched(rows, _BATCH, strict=False):
            target.append([value for row in batch for value in row[:7]], [], size)
        for pairs in batched(links, 10 * _BATCH, strict=False):
            target.append([], [value for pair in pairs for value in pair], size)
        groups: dict[tuple[str, int], list[str]] = {}
        for marked, mark in source.marks().items():
            groups.setdefault(mark, []).append(marked)
        for mark_, sources in groups.items():
            target.mark(sources, *mark_)
        kept = source.all_kept() | ({KEPT_KEY: signing_key} if signing_key else {})
        for name, value in kept.items():
            target.keep(name, value)

        copy = audit(target, in_transaction=True)
        if copy.problems or copy.root != source.frontier(size).root():
            problem = next(iter(copy.problems), "The roots differ.")
            message = f"The copy does not verify, so nothing was moved. {problem}"
            raise ColonyError("ledger_unavailable", message)
        source.keep(MOVED, target.where.encode())
    return copy
