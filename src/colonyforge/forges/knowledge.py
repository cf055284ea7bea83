"""`ctx.knowledge`: search the colony's documents and tables. Each hit is evidence."""

import asyncio
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Protocol

from colonyforge.ledger import Entry, Ledger

if TYPE_CHECKING:
    from colonyforge.forges.trail import Trail


@dataclass(frozen=True)
class Passage:
    """What a shelf finds: a part of a document, or a row of a table."""

    text: str
    file: str
    line: int
    score: float
    version_id: str
    """The record of the version of the file that it comes from."""
    row: dict[str, Any] | None = None


@dataclass(frozen=True)
class Hit:
    """A passage that a forge has been shown."""

    text: str
    file: str
    line: int
    score: float
    evidence_id: str
    row: dict[str, Any] | None = None


class Shelf(Protocol):
    """A colony's knowledge folder."""

    async def search(self, ledger: Ledger, query: str, limit: int) -> list[Passage]: ...


class Knowledge:
    awaits = True  # see BlockingContext

    def __init__(self, trail: Trail) -> None:
        self._trail = trail

    async def search(self, query: str, limit: int = 5) -> list[Hit]:
        """The passages that bear on `query`, best first; none if nothing does.

        Whatever follows from a hit is revoked when its file changes.
        """
        trail = self._trail
        call, shelf = trail.call, trail.call.setting.shelf
        parents = await trail.parents()
        path = call.locate("search", query, limit)
        # The search is recorded after its hits, so a resumed run finds all of them or none.
        if finished := call.run.recorded("knowledge", path):
            trail.advance(finished.record)
            return [Hit(**hit) for hit in finished.data["hits"]]

        passages = await shelf.search(call.run.ledger, query, limit) if shelf else []
        entries, hits = [], []
        for passage in passages:
            found = asdict(passage)
            record = call.record(
                "knowledge", [*parents, found.pop("version_id")], name=passage.file
            )
            entries.append(Entry(record, {"data": found}))
            hits.append(Hit(**found, evidence_id=record.id))
        await asyncio.gather(*map(call.commit, entries))
        record = call.record("knowledge", [hit.evidence_id for hit in hits] or parents)
        await call.commit(Entry(record, {"data": {"query": query, "hits": hits}, "step": path}))
        trail.advance(record, parents)
        return hits
