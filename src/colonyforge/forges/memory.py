"""`ctx.memory`: a forge's notes to its later runs, kept as evidence."""

from typing import Any

from colonyforge.forges.holdings import plain
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Entry


class Memory:
    """Notes belong to one forge, caller and subject, so none passes from one person to another.

    A run that reads a note descends from it. A note that is no longer valid reads as absent.
    """

    awaits = True  # see BlockingContext

    def __init__(self, trail: Trail) -> None:
        self._trail = trail

    async def get(self, name: str, default: Any = None) -> Any:
        trail, call = self._trail, self._trail.call
        parents = await trail.parents()
        path = call.locate("remember", name)
        # Reading is a step, so that a resumed run sees what it saw the first time.
        if finished := call.run.recorded("memory", path):
            record, found = finished.record, finished.data
        else:
            note = call.run.ledger.latest(self._key(name))
            found = {"name": name}
            record = call.record("memory", parents)
            if note and note.state == "valid":
                found = note.data
                record.parents += (note.id,)
                record.valid_until = min(call.valid_until, note.record.valid_until or 0)
            await call.commit(Entry(record, {"data": found, "step": path}))
        trail.advance(record, record.parents)
        return plain(found["value"]) if "value" in found else default

    async def set(self, name: str, value: Any) -> None:
        """Of runs that set one name at the same time, the last wins."""
        trail, call = self._trail, self._trail.call
        parents = await trail.parents()
        note = {"name": name, "value": plain(value)}
        path = call.locate("note", note)
        if finished := call.run.recorded("memory", path):
            record = finished.record
        else:
            record = call.record("memory", parents)
            lookups = [self._key(name)] if call.run.mode.act else []
            await call.commit(Entry(record, {"data": note, "step": path}, lookups))
        trail.advance(record, record.parents)

    def _key(self, name: str) -> str:
        call, run = self._trail.call, self._trail.call.run
        owner = call.setting.colony, call.forge.name, run.caller, run.subject
        return run.ledger.key("memory", *owner, name)
