"""Listing and executing intents."""

from typing import Annotated, Any

import msgspec
from pydantic import AwareDatetime, BaseModel, Field

from colonyforge.api.operations import ANYONE, Id, Name, Session, operation
from colonyforge.errors import ColonyError
from colonyforge.forges.run import Mode
from colonyforge.router.access import LOCAL
from colonyforge.router.envelope import Request
from colonyforge.router.facts import record_fact
from colonyforge.router.understanding import interpret, understand

MAX_FREE_TEXT = 20_000


class Attachment(BaseModel, extra="forbid"):
    """Evidence sent whole, as another router sends it."""

    data: Any
    valid_until: AwareDatetime | None = None


@operation("GET", "/v1/intents", ANYONE)
async def list_intents(session: Session) -> dict[str, Any]:
    """List the intents, each with its versions and its newest contracts."""
    only = session.runtime.placement.only
    described = [intent.describe() for intent in session.runtime.project.catalogue()]
    return {"intents": [each for each in described if only in (None, *each["colonies"])]}


@operation("POST", "/v1/estimate", ("caller",))
async def estimate(
    session: Session, intent: str, input: dict[str, Any], version: str | None = None
) -> dict[str, Any]:
    """The model calls and tokens that a run is expected to take. It asks no model."""
    request = Request(intent, input, session.identity, version)
    return {"usage": msgspec.to_builtins(await session.runtime.router.estimate(request))}


@operation("POST", "/v1/execute", ("caller",))
async def execute(
    session: Session,
    intent: str | None = None,
    input: dict[str, Any] | None = None,
    text: Annotated[str, Field(max_length=MAX_FREE_TEXT)] | None = None,
    version: Annotated[str, Field(max_length=100)] | None = None,
    subject: str | None = None,
    evidence: Annotated[dict[str, str], Field(max_length=100)] | None = None,
    attachments: Annotated[dict[Name, Attachment], Field(max_length=100)] | None = None,
    key: str | None = None,
    timeout_ms: Annotated[float, Field(gt=0, le=1e9)] | None = None,
    background: bool = False,
    yes: bool = False,
    upstream: Id | None = None,
    hops: Annotated[int, Field(ge=0, le=1000)] = 0,
) -> dict[str, Any]:
    """Run an intent on an input, or whichever intent some free text asks for.

    With `background` the answer is 202 and the run's id. `yes` approves every step; admins only.
    """
    if (intent is None) == (text is None) or (text is not None and input is not None):
        raise ColonyError("invalid_input", "Send either `intent` with `input`, or `text`.")
    caller = session.identity
    for name, attached in (attachments or {}).items():
        evidence = evidence or {}
        notes: Any = {"valid_until": attached.valid_until, "subject": subject}
        evidence[name] = await record_fact(
            session.ledger, caller.name, name, attached.data, origin=evidence.get(name), **notes
        )
    timeout = timeout_ms and timeout_ms / 1000
    request = Request(intent or "", input or {}, caller, version, evidence, subject, key, timeout)
    request.remote, request.upstream, request.hops = caller is not LOCAL, upstream or "", hops
    if yes:
        caller.require("approver")
        request.mode = Mode(yes=caller.name)
    router = session.runtime.router
    if background:
        if text is not None:
            await interpret(router, text, request)
        return {"status": "started", "run_id": await session.runs.start(request)}
    outcome = await (router.execute(request) if text is None else understand(router, text, request))
    return outcome.envelope()
