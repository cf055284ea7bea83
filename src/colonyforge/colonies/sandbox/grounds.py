"""What an answer is checked against: the request's evidence and the colony's knowledge."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from colonyforge.colonies.sandbox.statements import statements
from colonyforge.forges.call import Call
from colonyforge.forges.knowledge import Knowledge
from colonyforge.forges.split import Span
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Evidence

_HITS_PER_CLAIM = 3
_LONGEST_QUERY = 1000


@dataclass(frozen=True)
class Ground:
    text: str
    origin: dict[str, Any]
    records: Sequence[str] = ()


class Grounds:
    """Several texts as one, with the way back from a place in it."""

    def __init__(self, parts: Sequence[Ground]) -> None:
        self._parts = parts
        self.text = "\n\n".join(part.text for part in parts)
        self.records = [name for part in parts for name in part.records]

    def cite(self, span: Span) -> dict[str, Any]:
        end = 0
        for part in self._parts:
            end += len(part.text) + 2
            if span.start < end:
                break
        return part.origin | {"quote": span.of(self.text)}


async def gather(trail: Trail, queries: Sequence[str]) -> Grounds:
    """Neither the input nor what the forge itself recorded counts: nobody vouches for those."""
    parts = [
        await asyncio.to_thread(_ground, evidence.data, {"evidence_id": evidence.id, "name": name})
        for name, evidence in dict(_evidence(trail.call)).items()
    ]
    if trail.call.setting.shelf:
        found: dict[tuple[str, str], Ground] = {}
        for query in dict.fromkeys(query[:_LONGEST_QUERY] for query in queries if query):
            for hit in await Knowledge(trail).search(query, _HITS_PER_CLAIM):
                origin = {"evidence_id": hit.evidence_id, "file": hit.file, "line": hit.line}
                ground = Ground(hit.text, origin) if hit.row is None else _ground([hit.row], origin)
                found.setdefault((hit.file, hit.text), ground)
        parts += found.values()
    return Grounds(parts)


def _evidence(call: Call) -> Iterator[tuple[str, Evidence]]:
    """A step within the colony serves the same request as its caller."""
    if call.parent and call.parent.setting.colony == call.setting.colony:
        yield from _evidence(call.parent)
        # Its own evidence is what its caller held, and the caller may have made that up.
        return
    yield from call.evidence.items()


def _ground(data: Any, origin: dict[str, Any]) -> Ground:
    stated = statements(data if isinstance(data, dict | list) else {origin["name"]: data})
    text = "\n\n".join(statement.text for statement in stated)
    # A row that is known by a small number cannot be told from a quantity.
    records = {one.record for one in stated if not (one.record.isdigit() and len(one.record) < 4)}
    return Ground(text, origin, sorted(records))
