"""Runs."""

from typing import Any

from colonyforge.api.operations import ANYONE, Id, Limit, Session, operation
from colonyforge.router.runs import Runs, Status


def _runs(session: Session) -> Runs:
    return Runs(session.runtime.router, session.identity)


@operation("GET", "/v1/runs", ANYONE)
async def list_runs(
    session: Session, status: Status | None = None, limit: Limit = 50
) -> dict[str, Any]:
    """List the latest runs."""
    return {"runs": _runs(session).list(status, limit)}


@operation("GET", "/v1/runs/{id}", ANYONE)
async def get_run(session: Session, id: Id) -> dict[str, Any]:
    """Show a run's input, and its answer or what it is waiting for."""
    return _runs(session).show(id)


@operation("POST", "/v1/runs/{id}/resume", ("caller",))
async def resume_run(
    session: Session, id: Id, evidence: dict[str, str] | None = None
) -> dict[str, Any]:
    """Go on from the last finished step. `evidence` replaces any that has expired."""
    return (await _runs(session).resume(id, evidence=evidence)).envelope()


@operation("POST", "/v1/runs/{id}/cancel", ("caller",))
async def cancel_run(session: Session, id: Id) -> dict[str, Any]:
    """Stop a run. Its finished steps are kept."""
    await _runs(session).cancel(id)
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
    """Say what became of a side effect whose outcome is unknown."""
    options: Any = {"happened": happened, "result": result, "effect": effect, "reason": reason}
    return {"evidence_id": await _runs(session).settle(id, **options)}
