"""Colonies' configuration, and changes to it."""

import asyncio
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from colonyforge.api.operations import ANYONE, Id, Limit, Name, Reason, Session, operation
from colonyforge.colonies.control import HISTORY
from colonyforge.governance.changes import Changes, Terms, require_colony
from colonyforge.ledger import Evidence, format_time

Approver = Annotated[str, Field(min_length=1, max_length=100, pattern=r"\S")]


@operation("GET", "/v1/colonies", ANYONE)
async def list_colonies(session: Session) -> dict[str, Any]:
    """List the colonies, each with its intents and whether it is frozen."""
    project, listed = session.runtime.project, {}
    for colony in project.every_colony():
        await session.runtime.router.control.sync(colony)
        routes = [route for route in project.routes.values() if route.colony.name == colony.name]
        listed[colony.name] = {
            "colony": colony.name,
            "description": colony.file.description,
            "own": colony.folder is not None,
            "frozen": colony.frozen,
            "config": colony.setting.config,
            "intents": sorted({route.intent for route in routes} & project.intents.keys()),
        }
    return {"colonies": list(listed.values())}


@operation("GET", "/v1/config", ANYONE)
async def get_config(session: Session, colony: Name) -> dict[str, Any]:
    """A colony's configuration as it is now. `overrides` are approved changes to its file."""
    found = await Changes(session.runtime).colony(colony)
    state: dict[str, Any] = {
        "config": found.setting.config,
        "overrides": found.overrides,
        "frozen": found.frozen,
    }
    if session.identity.role == "caller":  # canaries are inputs, which may be a real person's
        state["drift"] = found.file.drift.model_dump(exclude={"canaries"})
    return found.configuration | state


@operation("PUT", "/v1/config", ("caller", "approver"), 202)
async def propose_change(
    session: Session,
    colony: Name,
    changes: Annotated[dict[str, Any], Field(min_length=1)],
    change_reason: Reason,
    approver_id: Approver,
    config: Id | None = None,
) -> dict[str, Any]:
    """Propose a change. It takes effect when the named approver, someone else, approves it.

    With `config`, it is refused unless that is still the colony's configuration.
    """
    desk, terms = Changes(session.runtime), Terms(session.identity, approver_id, change_reason)
    return desk.describe(desk.get(await desk.propose(colony, changes, terms, config)))


@operation("GET", "/v1/config/changes", ("approver", "auditor"))
async def list_changes(session: Session, limit: Limit = 100) -> dict[str, Any]:
    """The changes that wait for a decision."""
    return {"changes": await asyncio.to_thread(Changes(session.runtime).pending, limit)}


@operation("GET", "/v1/config/changes/{id}", ANYONE)
async def get_change(session: Session, id: Id) -> dict[str, Any]:
    """A change with its status, its differences and its replay report."""
    desk = Changes(session.runtime)
    change = desk.get(id)
    if change.record.caller != session.identity.name:
        session.identity.require("approver", "auditor")
    described = desk.describe(change)
    return described | {"replay": None} if session.identity.role == "caller" else described


@operation("POST", "/v1/config/changes/{id}/approve", ("approver",))
async def approve_change(session: Session, id: Id) -> dict[str, Any]:
    """Apply a change, unless the configuration has moved since it was made."""
    evidence_id = await Changes(session.runtime).approve(id, session.identity)
    return {"change_id": id, "status": "applied", "evidence_id": evidence_id}


@operation("POST", "/v1/config/changes/{id}/reject", ("caller", "approver"))
async def reject_change(session: Session, id: Id, reason: Reason) -> dict[str, Any]:
    """Refuse a change, or withdraw one's own."""
    evidence_id = await Changes(session.runtime).reject(id, session.identity, reason)
    return {"change_id": id, "status": "rejected", "evidence_id": evidence_id}


@operation("POST", "/v1/config/changes/{id}/rollback", ("caller", "approver"), 202)
async def roll_back_change(
    session: Session, id: Id, change_reason: Reason, approver_id: Approver
) -> dict[str, Any]:
    """Propose to undo an applied change. That needs approval like any other."""
    desk, terms = Changes(session.runtime), Terms(session.identity, approver_id, change_reason)
    return desk.describe(desk.get(await desk.propose_rollback(id, terms)))


@operation("GET", "/v1/config/history", ("approver", "auditor"))
async def config_history(
    session: Session,
    colony: str | None = None,
    parameter: str | None = None,
    approver: str | None = None,
    limit: Limit = 100,
) -> dict[str, Any]:
    """Every applied change, noticed edit and freeze, newest first."""

    def matches(change: Evidence) -> bool:
        names = [each["parameter"] for each in change.data["differences"]]
        return (
            colony in (None, change.record.colony, *change.data.get("colonies", ()))
            and approver in (None, change.data["approver"])
            and (parameter is None or any(parameter in name for name in names))
        )

    def describe(change: Evidence) -> dict[str, Any]:
        record = change.record
        about = {"evidence_id": record.id, "change_id": next(iter(record.parents), None)}
        where = {
            "event": record.name,
            "colony": record.colony,
            "timestamp": format_time(record.time),
        }
        return {**about, **where, **change.data}

    found = islice(filter(matches, session.ledger.walk(HISTORY)), limit)
    return {"history": await asyncio.to_thread(lambda: list(map(describe, found)))}


@operation("POST", "/v1/colonies/{name}/freeze", ("approver",))
async def freeze(session: Session, name: Name, reason: Reason) -> dict[str, Any]:
    """Make a colony refuse every call."""
    return await _set_frozen(session, name, True, reason)


@operation("POST", "/v1/colonies/{name}/unfreeze", ("approver",))
async def unfreeze(session: Session, name: Name, reason: Reason) -> dict[str, Any]:
    """Let a frozen colony answer again."""
    return await _set_frozen(session, name, False, reason)


async def _set_frozen(session: Session, name: str, frozen: bool, reason: str) -> dict[str, Any]:
    require_colony(session.runtime, name)
    control, by = session.runtime.router.control, session.identity.name
    evidence_id = await control.set_frozen(name, frozen, by=by, reason=reason)
    return {"colony": name, "frozen": frozen, "evidence_id": evidence_id}
