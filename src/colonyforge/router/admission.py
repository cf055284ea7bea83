"""What is settled before anything runs: who asks, under which key, with what input and evidence."""

import time
from typing import Any

from colonyforge.errors import ColonyError
from colonyforge.files.structured import check_nesting
from colonyforge.forges.call import Call
from colonyforge.forges.calling import MAX_DEPTH
from colonyforge.forges.loading import origin_of
from colonyforge.forges.run import Run
from colonyforge.router import access, handover, keys
from colonyforge.router.envelope import Request
from colonyforge.router.project import Project
from colonyforge.router.routes import Route


def admit(request: Request, route: Route, run: Run) -> Call:
    """The first call of a run."""
    ledger = run.ledger
    call = Call(run, request.input)
    call.local = request.caller.name == access.LOCAL.name and request.within is None
    if not isinstance(request.input, dict):
        message = "The input must be an object that holds the parameters by name."
        raise ColonyError("invalid_input", message)
    check_nesting(request.input, bytes(call.input))
    if request.evidence:
        call.evidence = access.gather(
            ledger, access.LOCAL if request.admitted else request.caller, request.evidence
        )
        call.parents = tuple({item.id: None for item in call.evidence.values()})
    if request.key is not None or (request.remote and route.forge.side_effects):
        run.claim = keys.claim(ledger, request, route)
    run.subject = ledger.key("subject", request.subject) if request.subject else request.subject_key
    run.mode, run.approver, run.on_progress = request.mode, request.approver, request.on_progress
    if request.timeout is not None:
        call.deadline = time.monotonic() + request.timeout
    if request.hops:
        if request.hops > MAX_DEPTH:
            message = f"The request has passed {MAX_DEPTH} routers. Check for endpoints in a loop."
            raise ColonyError("forge_failed", message)
        run.hops, run.upstream = request.hops, request.upstream
    if not isinstance(request.target, str):
        run.origin = origin_of(request.target)
    return call


def bind(call: Call, route: Route) -> Any:
    """Check the input, and make the call the route's. Returns the forge's parameters."""
    call.forge, call.intent, call.version = route.forge, route.intent, route.version.text
    call.setting, call.promises = route.colony.setting, route.promises
    if own := call.setting.policy:
        call.policy = access.overlap(call.policy, own) if call.depth or call.policy else own
    return route.parameters(call.params, call.local)


async def take_evidence(call: Call, route: Route, project: Project) -> None:
    """Give the call its evidence, and let the evidence's expiry and policy flow down to it."""
    if call.parent:
        call.valid_until = min(call.valid_until, call.parent.valid_until)
        offered = call.offered
        call.evidence = {name: offered[name] for name in route.evidence if name in offered}
    elif any(item.record.kind == "pack" for item in call.evidence.values()):
        await handover.unpack(call, route.colony.name)
    call.policy = access.narrowed(call.policy, call.evidence)  # first, for an error may quote it
    # Anyone can record anything under any name, but only a colony can give an answer.
    genuine = {
        name: item
        for name, item in call.evidence.items()
        if item.record.kind == "answer" or not (name in project.intents and name in route.evidence)
    }
    access.check_evidence(genuine, route.evidence, project.shapes, allow_expired=call.run.resumed)
    if call.handed_over:
        await handover.escalate(call, route.colony.name)
        call.policy = access.narrowed(call.policy, call.evidence)
    for item in call.evidence.values():
        call.valid_until = min(call.valid_until, item.record.valid_until or call.valid_until)
