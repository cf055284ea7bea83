"""Runs, and the decisions that they wait for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from colonyforge.api.operations import ANYONE, Id, Limit, Session, operation
from colonyforge.errors import ColonyError
from colonyforge.forges import approval, effects
from colonyforge.forges.approval import Decision, Verdict
from colonyforge.ledger.backlog import backlog
from colonyforge.router import run_status
from colonyforge.router.access import LOCAL
from colonyforge.router.run_status import Status


@operation("GET", "/v1/runs", ANYONE)
async def list_runs(
    session: Session, status: Status | None = None, limit: Limit = 50
) -> dict[str, Any]:
    """List the latest runs."""
    return {"runs": await asyncio.to_thread(session.runs.list, status, limit)}


@operation("GET", "/v1/runs/{id}", ANYONE)
async def get_run(session: Session, id: Id) -> dict[str, Any]:
    """Show a run's input, and its answer or what it is waiting for."""
    return session.runs.show(id)


@operation("GET", "/v1/runs/{id}/events", ANYONE)
async def follow_run(
    session: Session, id: Id, after: Annotated[int, Field(ge=-1, le=2**53)] = -1
) -> AsyncIterator[dict[str, Any]]:
    """Server-sent events: each `step` past the index `after`, `progress`, and the run's `end`."""
    session.runs.first(id)  # a refusal must come before the stream starts
    return session.runs.follow(id, after)


@operation("GET", "/v1/inbox", ("approver",))
async def inbox(session: Session, limit: Limit = 100) -> dict[str, Any]:
    """What waits for a person: plans and tool calls, and side effects of unknown outcome."""
    ledger = session.ledger

    def gather() -> dict[str, Any]:
        requests = (
            request
            for request in backlog(ledger, approval.REQUESTS, "decided:")
            if run_status.status(ledger, ledger.get(request.record.run)) in ("waiting", "running")
        )
        unknown = (
            effect
            for effect in backlog(ledger, effects.EFFECTS, "settled:")
            if not ledger.locks.is_held(effects.key_of(effect))
        )
        return {
            "requests": list(map(run_status.describe_request, islice(requests, limit))),
            "unsettled": list(map(run_status.describe_effect, islice(unknown, limit))),
        }

    return await asyncio.to_thread(gather)


@operation("POST", "/v1/runs/{id}/approve", ("approver",))
async def decide_run(
    session: Session,
    id: Id,
    verdict: Verdict = "approve",
    value: Any = None,
    comment: Annotated[str, Field(max_length=10_000)] = "",
    request: Id | None = None,
) -> dict[str, Any]:
    """Approve, edit, reject or send back what a run waits for. A server then goes on with it."""
    if verdict == "approve" and value is not None:
        verdict = "edit"
    evidence_id = await session.runs.decide(id, Decision(verdict, value, comment), request)
    if session.identity != LOCAL:
        with suppress(ColonyError):  # a run of a program or a loose file is its owner's to resume
            await session.runs.carry_on(session.ledger.get(id))
    return {"run_id": id, "evidence_id": evidence_id}


@operation("POST", "/v1/runs/{id}/resume", ("caller",))
async def resume_run(
    session: Session,
    id: Id,
    evidence: dict[str, str] | None = None,
    yes: bool = False,
    background: bool = False,
) -> dict[str, Any]:
    """Go on from the last finished step. `evidence` replaces any that has expired."""
    if background and not (evidence or yes):
        session.runs.check_room()
        await session.runs.carry_on(session.runs.own(id))
        return {"status": "started", "run_id": id}
    return (await session.runs.resume(id, evidence=evidence, yes=yes)).envelope()


@operation("POST", "/v1/runs/{id}/cancel", ("caller",))
async def cancel_run(session: Session, id: Id) -> dict[str, Any]:
    """Stop a run. Its finished steps are kept."""
    await session.runs.cancel(id)
    return {"run_id": id, "status": "cancelled"}


@operation("POST", "/v1/runs/{id}/settle", ("approver",))
async def settle_run(
    session: Session,
    id: Id,
    happened: bool,
    result: Any = None,
    effect: Id | None = None,
    reason: str = "",
) -> dict[str, Any]:
    """Say what became of a side effect whose outcome is unknown. The run is not resumed."""
    options: Any = {"happened": happened, "result": result, "effect": effect, "reason": reason}
    return {"run_id": id, "evidence_id": await session.runs.settle(id, **options)}
