"""Check a whole ledger, and name whatever was edited, removed or reordered."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec

from colonyforge.ledger.proofs.merkle import HASH_SIZE, Frontier, hash_leaf
from colonyforge.ledger.proofs.notes import Checkpoint
from colonyforge.ledger.records import Record, decode_leaf
from colonyforge.ledger.store import Row, Store

MAX_PROBLEMS = 100

_MARK_OF = {"revocation": "revoked", "erasure": "erased"}
_DERIVED = ("run:", "config:", "model:", "copy:")


@dataclass
class Audit:
    """What a check of the ledger found."""

    size: int = 0
    root: bytes = b""
    erased: int = 0
    problems: list[str] = field(default_factory=list)


def audit(
    store: Store,
    checkpoints: Mapping[str, Checkpoint] | None = None,
    *,
    in_transaction: bool = False,
) -> Audit:
    """Recompute every fingerprint, the tree, the lineage index and the marks from the leaves.

    Whoever edits a ledger can recompute its hashes too. Only earlier `checkpoints`, given by what
    to call them, show that.
    """
    result = Audit()
    try:
        with nullcontext() if in_transaction else store.transaction(write=False):
            for problem in _Walk(store, result, checkpoints or {}).problems():
                result.problems.append(problem)
                if len(result.problems) == MAX_PROBLEMS:
                    break
    except sqlite3.Error as error:
        result.problems.append(f"The ledger's file is damaged: {error}.")
    return result


class _Walk:
    def __init__(self, store: Store, result: Audit, checkpoints: Mapping[str, Checkpoint]) -> None:
        self.store = store
        self.checkpoints = checkpoints
        self.result = result
        self.marks = store.marks()
        self.ordered: dict[str, str] = {}  # the marks that status records ask for
        self.unexplained: dict[str, str] = {}  # marked records that inherit no mark
        self.links = 0  # a sum of hashes, so that comparing the index needs no memory

    def problems(self) -> Iterator[str]:
        self.result.size = self.store.size()
        frontier = Frontier()
        signed_sizes = {checkpoint.size for checkpoint in self.checkpoints.values()}
        roots = {0: frontier.root()}
        expected = 0
        for row in self.store.rows(start=-(2**63)):
            if row.seq != expected:
                yield _missing(expected, row.seq, f", before {row.id}")
            expected = row.seq + 1
            leaf_hash = hash_leaf(row.leaf)
            completed = frontier.append(leaf_hash)
            if frontier.size in signed_sizes:
                roots[frontier.size] = frontier.root()
            name = f"Record {row.seq} ({row.id})"
            if leaf_hash != row.hashes[:HASH_SIZE]:
                yield f"{name} was edited or moved: it does not match its hash."
            elif completed != row.hashes and not self.result.problems:
                # After one fault the hashes above it differ too, which is no further news.
                first = row.seq + 1 - (1 << _first_difference(completed, row.hashes))
                yield f"{name} does not fit the tree: records {first} to it were moved or replaced."
            yield from (f"{name} {fault}." for fault in self.check_record(row))
        if expected < self.result.size:
            yield _missing(expected, self.result.size, ", at the end")
        elif expected > self.result.size:
            yield f"Records from {self.result.size} on were not added by a commit."
        self.result.root = frontier.root()
        yield from self.check_history(roots, frontier.size)
        yield from self.check_marks()
        yield from (f"The ledger's file is damaged: {fault}." for fault in self.store.damage())
        if not self.result.problems and self.links != self.indexed_links():
            yield "The lineage index was edited: it does not match the records' parents."

    def check_history(self, roots: dict[int, bytes], size: int) -> Iterator[str]:
        intact = 0
        for name, checkpoint in sorted(self.checkpoints.items(), key=lambda pair: pair[1].size):
            if checkpoint.size > size:
                yield (
                    f"The ledger was cut: {name} covers {checkpoint.size:,} records, and only "
                    f"{size:,} are left."
                )
            elif roots[checkpoint.size] != checkpoint.root:
                first, last = min(intact, checkpoint.size - 1), checkpoint.size - 1
                yield f"History was rewritten: records {first} to {last} do not match {name}."
            else:
                intact = checkpoint.size

    def check_record(self, row: Row) -> Iterator[str]:
        try:
            record = decode_leaf(row.leaf)
        except msgspec.DecodeError, UnicodeDecodeError:
            yield "cannot be read"
            return
        if (record.id, record.valid_until) != (row.id, row.expires):
            yield "has an id or expiry that differs from its leaf"
        if row.mark == "erased":
            self.result.erased += 1
            if row.local.strip(b"\0"):
                yield "is marked erased but still has a payload"
        elif sha256(row.payload).hexdigest() != record.fingerprint:
            yield "has a payload that was edited or removed"
        sources = record.sources()
        self.links += sum(hash((source, row.seq)) for source in sources)
        if state := _MARK_OF.get(record.kind):
            for target in record.targets:
                if self.ordered.get(target) != "erased":
                    self.ordered[target] = state
        if self.marks:
            yield from self.check_inheritance(record, sources, row.mark)

    def check_inheritance(
        self, record: Record, sources: list[str], mark: str | None
    ) -> Iterator[str]:
        above = {source: self.marks[source] for source in sources if source in self.marks}
        if mark and mark not in (found.state for found in above.values()):
            self.unexplained[record.id] = mark
        for source, found in above.items():
            binds = source in record.parents or record.time < found.time
            if binds and found.state != "cancelled" and mark not in (found.state, "erased"):
                yield f"is not marked {found.state}, though its source {source} is"

    def check_marks(self) -> Iterator[str]:
        for source, state in self.ordered.items():
            if source not in self.marks or self.marks[source].state not in (state, "erased"):
                yield f"{source} was {state}, but the mark has been removed."
        for source, state in self.unexplained.items():
            if self.ordered.get(source) != state:
                yield f"{source} is marked {state}, but no record says so."

    def indexed_links(self) -> int:
        return sum(hash(link) for link in self.store.links() if _comes_from_leaf(link[0]))


def _comes_from_leaf(source: str) -> bool:
    """Lookup keys and claims do not: they start with `#` or have a prefix of their own."""
    return source.startswith(_DERIVED) or not (source.startswith("#") or ":" in source)


def _missing(start: int, end: int, where: str) -> str:
    which = f"Record {start} was" if end == start + 1 else f"Records {start} to {end - 1} were"
    return f"{which} removed{where}."


def _first_difference(computed: bytes, stored: bytes) -> int:
    """The lowest level at which two lists of completed hashes differ."""
    pairs = enumerate(zip(computed, stored, strict=False))
    return next((at // HASH_SIZE for at, (ours, theirs) in pairs if ours != theirs), 0)
