"""A key names one run: the same key joins it, resumes it, or returns its answer."""

import asyncio
import time
from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges import effects
from colonyforge.forges.call import Call, answer_key, withdrawn
from colonyforge.ledger import Evidence, Ledger
from colonyforge.router.envelope import MAX_KEY_LENGTH, Request
from colonyforge.router.routes import Route


def claim(ledger: Ledger, request: Request, route: Route) -> str:
    """The request's key, scoped to its caller and intent."""
    if request.key is None:
        message = (
            f"'{route.intent}' has side effects, so it needs an Idempotency-Key header. "
            "Send the same key with every retry."
        )
        raise ColonyError("invalid_input", message)
    if not 0 < len(request.key) <= MAX_KEY_LENGTH:
        message = f"An idempotency key has 1 to {MAX_KEY_LENGTH} characters."
        raise ColonyError("invalid_input", message)
    return ledger.key("key", request.caller.name, request.key_scope or route.intent, request.key)


async def join(call: Call, route: Route, first: Evidence | None) -> Evidence | None:
    """Wait for any live attempt at the run. Returns its answer, or readies `call` to go on."""
    run, ledger = call.run, call.run.ledger
    if first:
        run.claim, run.subject = first.payload["key"], first.payload["subject"]
        run.adopt(first.id, resume=False)
    elif first := ledger.latest(run.claim):
        _check_same(call, first)  # a conflict need not wait
    await _hold(call, route)
    if not (first := ledger.latest(run.claim) if run.claim else first and ledger.get(first.id)):
        return None
    _check_same(call, first)
    answer = answer_of(ledger, first)
    if answer is None:
        run.adopt(first.id, resume=True)
    elif answer.state in ("revoked", "erased"):
        raise withdrawn(answer.state, "The answer under this key")
    return answer


def same_run(call: Call) -> Evidence:
    """The first record under the call's key, which must be of the same request."""
    first = call.run.ledger.latest(call.run.claim)
    assert first
    _check_same(call, first)
    if first.record.kind != "input":
        message = "This key has been answered already. Send it without `background` for the answer."
        raise ColonyError("idempotency_conflict", message, evidence_id=first.id)
    return first


def input_of(first: Evidence) -> Any:
    """A run's first record is its input, or an answer that holds the input too."""
    return first.data if first.record.kind == "input" else first.payload["input"]


def answer_of(ledger: Ledger, first: Evidence) -> Evidence | None:
    return first if first.record.kind == "answer" else ledger.latest(answer_key(first.id))


async def _hold(call: Call, route: Route) -> None:
    allowed = [route.timeout, call.deadline and call.deadline - time.monotonic()]
    try:
        async with asyncio.timeout(min(filter(None, allowed), default=None)):
            await call.run.hold()
    except TimeoutError:
        first = call.run.ledger.latest(call.run.claim)
        if first and (pending := effects.unsettled(call.run.ledger, first.id)):
            raise effects.unknown(pending[0].record.name, first.id) from None
        message = "The run under this key is still going. Try again with the same key."
        raise ColonyError("timeout", message) from None


def _check_same(call: Call, first: Evidence) -> None:
    if first.state in ("revoked", "erased"):
        raise withdrawn(first.state, "The run under this key")
    if _canonical(input_of(first)) != _canonical(call.params):
        raise _conflict("other input")
    ledger = call.run.ledger
    given: dict[str, Evidence] = {}
    for name, item in call.evidence.items():
        members = item.data["evidence"] if item.record.kind == "pack" and item.data else None
        given |= {n: ledger.get(found) for n, found in members.items()} if members else {name: item}
    used: dict[str, str] = first.payload.get("evidence", {})
    if used.keys() != given.keys():
        raise _conflict("other evidence")
    for name, evidence_id in used.items():
        old = ledger.get(evidence_id)
        # A retry may record the same facts again, and must replace those that have expired.
        if old.state != "expired" and _canonical(old.data) != _canonical(given[name].data):
            raise _conflict("other evidence")


def _canonical(value: object) -> bytes:
    """Compared as text, because in Python `True == 1`."""
    return msgspec.json.encode(value, order="sorted")


def _conflict(difference: str) -> ColonyError:
    message = f"This key was first used with {difference}. Use a new key for a new request."
    return ColonyError("idempotency_conflict", message)
