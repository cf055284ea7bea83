"""What the ledger says about a run. Nothing else keeps track of runs."""

from typing import Any, Literal

from colonyforge.forges import approval, effects
from colonyforge.forges.call import answer_key
from colonyforge.forges.run import failure_key
from colonyforge.ledger import Evidence, Ledger, format_time, now

Status = Literal[
    "queued",
    "running",
    "waiting",
    "finished",
    "failed",
    "interrupted",
    "cancelled",
    "outcome_unknown",
    "withdrawn",
]

LIVE = ("queued", "running")
_PICK_UP_MS = 30_000


def status(ledger: Ledger, first: Evidence) -> Status:
    """`first` is the record that the run is named after."""
    pending = effects.unsettled(ledger, first.id)
    locks = [first.payload.get("key") or first.id, *map(effects.key_of, pending)]
    # Read before the answer, since a run that finishes writes that and then lets go.
    alive = any(map(ledger.locks.is_held, locks))
    if answer := ledger.latest(answer_key(first.id)):
        return "withdrawn" if answer.state in ("revoked", "erased") else "finished"
    last = ledger.latest(f"run:{first.id}") or first
    if first.state in ("revoked", "erased"):
        return "withdrawn"
    if alive:
        return "running"
    if pending:
        return "outcome_unknown"
    if last.record.kind == "cancellation":
        return "cancelled"
    if last.record.kind == "failure":
        return "cancelled" if last.data and last.data["code"] == "cancelled" else "failed"
    if approval.undecided(ledger, first.id):
        return "waiting"
    if first.payload["background"] == "workers":  # Temporal gives it out again
        return "queued"
    handed_on = last.record.kind == "decision" or (
        last.id == first.id and first.payload["background"]
    )
    return "queued" if handed_on and now() - last.record.time < _PICK_UP_MS else "interrupted"


def summary(ledger: Ledger, first: Evidence) -> dict[str, Any]:
    """A run without its content."""
    record = first.record
    return {
        "run_id": first.id,
        "status": status(ledger, first),
        "intent": record.name,
        "colony": record.colony,
        "caller": record.caller,
        "started": format_time(record.time),
    }


def obstacles(ledger: Ledger, run_id: str) -> dict[str, Any]:
    """What a person must decide before the run can go on."""
    return {
        "requests": list(map(describe_request, approval.undecided(ledger, run_id))),
        "unsettled": list(map(describe_effect, effects.unsettled(ledger, run_id))),
    }


def ending(ledger: Ledger, run_id: str) -> dict[str, Any]:
    """The answer, or the last attempt's error."""
    if answer := ledger.latest(answer_key(run_id)):
        result = answer.data if answer.state in ("valid", "expired") else None
        return {"result": result, "evidence_id": answer.id, "usage": answer.payload.get("usage")}
    failure = ledger.latest(failure_key(run_id))
    return {"error": failure.data, "usage": failure.payload["usage"]} if failure else {}


def describe_request(request: Evidence) -> dict[str, Any]:
    return {**_about(request), **request.data, "schema": request.payload["schema"]}


def describe_effect(effect: Evidence) -> dict[str, Any]:
    return _about(effect) | {"input": effect.data}


def describe_step(step: Evidence) -> dict[str, Any]:
    """Enough to follow a run by. The content is in the record."""
    described = _about(step) | {"index": step.index, "kind": step.record.kind}
    described["depth"] = step.payload.get("step", "").count("/")
    return described | {
        key: step.payload[key] for key in ("tokens", "label") if key in step.payload
    }


def _about(step: Evidence) -> dict[str, Any]:
    record = step.record
    return {
        "evidence_id": step.id,
        "run_id": record.run,
        "intent": record.name,
        "colony": record.colony,
        "caller": record.caller,
        "timestamp": format_time(record.time),
    }
