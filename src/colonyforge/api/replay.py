"""Replaying recorded traffic against a proposed change."""

from typing import Any

from colonyforge.api.operations import Id, Limit, Name, Session, operation
from colonyforge.errors import ColonyError
from colonyforge.governance.replay import replay_change, replay_settings


@operation("POST", "/v1/replay", ("approver",))
async def replay(
    session: Session,
    change_id: Id | None = None,
    colony: Name | None = None,
    changes: dict[str, Any] | None = None,
    intent: Name | None = None,
    limit: Limit = 100,
) -> dict[str, Any]:
    """Run the latest traffic again, with side effects off, on a pending change or on `changes`."""
    runtime, viewer = session.runtime, session.identity
    if not change_id:
        return await replay_settings(
            runtime, changes or {}, viewer, colony=colony, intent=intent, limit=limit
        )
    if colony or changes:
        message = (
            "A pending change is replayed exactly as proposed. Give it, or settings, not both."
        )
        raise ColonyError("invalid_input", message)
    return await replay_change(runtime, change_id, viewer, intent=intent, limit=limit)
