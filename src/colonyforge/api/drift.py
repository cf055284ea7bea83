"""Whether colonies' outputs have drifted."""

import asyncio
from typing import Any

from colonyforge.api.operations import Limit, Name, Session, operation
from colonyforge.governance import drift
from colonyforge.governance.changes import Changes


@operation("GET", "/v1/drift", ("approver", "auditor"))
async def get_drift(
    session: Session, colony: Name | None = None, limit: Limit = 200
) -> dict[str, Any]:
    """A colony's drift and its last checks. Without `colony`, that of each under `colonies`."""
    if colony:
        return await _status(session, colony, limit)
    own = Changes(session.runtime).colonies
    return {"colonies": [await _status(session, name, limit) for name in own]}


@operation("POST", "/v1/drift/check", ("approver",))
async def check_drift(session: Session, colony: Name) -> dict[str, Any]:
    """Check a colony now. This runs its canaries, so it spends tokens and may freeze it."""
    await drift.Monitor().check(session.runtime, await Changes(session.runtime).colony(colony))
    return await _status(session, colony, 1)


async def _status(session: Session, name: str, limit: int) -> dict[str, Any]:
    colony = await Changes(session.runtime).colony(name)
    return await asyncio.to_thread(drift.status, session.ledger, colony, limit)
