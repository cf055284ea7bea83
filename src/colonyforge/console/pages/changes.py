"""A change to a configuration: proposing, replaying, deciding and undoing it."""

from typing import Any

from starlette.responses import Response

from colonyforge.api import config, replay
from colonyforge.console.site import Pages, Visit, go
from colonyforge.errors import ColonyError

pages = Pages()


@pages.get("/changes/{id}")
async def change(visit: Visit, id: str) -> Response:
    return await visit.show("change", change=await visit.ask(config.get_change, id=id))


@pages.post("/changes/{id}/approve", change)
async def approve(visit: Visit, id: str) -> Response:
    await visit.ask(config.approve_change, id=id)
    return go("changes", id, done="applied")


@pages.post("/changes/{id}/reject", change)
async def reject(visit: Visit, id: str) -> Response:
    await visit.ask(config.reject_change, id=id, reason=visit.entered.text("reason"))
    return go("changes", id, done="reject")


@pages.post("/changes/{id}/replay", change)
async def try_on_traffic(visit: Visit, id: str) -> Response:
    await visit.ask(replay.replay, change_id=id)
    return go("changes", id, done="replayed")


@pages.post("/changes/{id}/rollback", change)
async def roll_back(visit: Visit, id: str) -> Response:
    return _proposed(await visit.ask(config.roll_back_change, id=id, **_terms(visit)))


def _terms(visit: Visit) -> dict[str, Any]:
    """The reason and the approver, which every form that proposes a change asks for."""
    reason, approver = (visit.entered.text(name).strip() for name in ("reason", "approver"))
    if not (reason and approver):
        raise ColonyError("invalid_input", "Say why, and name who should approve it.")
    return {"change_reason": reason, "approver_id": approver}


async def propose(visit: Visit, colony: str, changes: dict[str, Any]) -> Response:
    """A form names the configuration that filled it in, or it would undo what was changed since."""
    terms = _terms(visit) | {"config": visit.entered.text("config") or None}
    return _proposed(
        await visit.ask(config.propose_change, colony=colony, changes=changes, **terms)
    )


def _proposed(change: dict[str, Any]) -> Response:
    done = "applied" if change["status"] == "applied" else "proposed"
    return go("changes", change["change_id"], done=done)
