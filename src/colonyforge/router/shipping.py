"""Sending a checked call to another process of the same project.

Both ends share the ledger, so the call travels as ids and its steps join the same run. That is why
a colony behaves the same apart as it does in the router's process.
"""

import time
from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges import effects
from colonyforge.forges.call import Answer, Call
from colonyforge.forges.run import ORDINARY, Dispatch, Mode, Run, Usage
from colonyforge.ledger import Ledger, Policy, Record
from colonyforge.router.routes import Route


class Shipment(msgspec.Struct, array_like=True, gc=False):
    route: str
    input: msgspec.Raw
    caller: str
    run_id: str
    resumed: bool
    began: int
    claim: str
    subject: str
    hops: int
    mode: Mode | None
    path: str
    depth: int
    parents: tuple[str, ...]
    evidence: dict[str, str]
    seconds_left: float | None
    inside: frozenset[str]
    policy: Policy | None
    valid_until: int
    returns_to: str
    local: bool
    spread: bool
    strays: list[str]
    branch: str


class Delivery(msgspec.Struct, array_like=True, gc=False):
    """The answer or the error, and what it cost."""

    usage: Usage
    started: bool
    result: Any = None
    record: Record | None = None
    error: dict[str, Any] | None = None
    tips: tuple[str, ...] = ()


async def pack(call: Call, route: Route) -> Shipment:
    run = call.run
    if not call.depth:
        await run.hold()
    strays = await effects.find_strays(call) if call.depth else []
    return Shipment(
        route.key,
        call.input,
        run.caller,
        run.id,
        bool(call.first_id) or run.has_steps_below(call.path),
        run.began,
        run.claim,
        run.subject,
        run.hops,
        None if run.mode == ORDINARY else run.mode,
        call.path,
        call.depth,
        call.parents,
        {name: item.id for name, item in call.evidence.items()},
        call.deadline and call.deadline - time.monotonic(),
        call.inside,
        call.policy,
        call.valid_until,
        call.returns_to,
        call.local,
        run.spread,
        [effect.id for effect in strays],
        call.branch,
    )


def unpack(shipment: Shipment, ledger: Ledger, dispatch: Dispatch) -> Call:
    run = Run(ledger, shipment.caller, dispatch)
    run.adopt(shipment.run_id, resume=shipment.resumed, below=shipment.path)
    run.began, run.claim, run.subject = shipment.began, shipment.claim, shipment.subject
    run.hops, run.mode, run.held_elsewhere = shipment.hops, shipment.mode or ORDINARY, True
    run.spread = shipment.spread
    call = Call(run, msgspec.json.decode(shipment.input), shipment.parents)
    call.path, call.depth, call.inside = shipment.path, shipment.depth, shipment.inside
    call.policy, call.valid_until = shipment.policy, shipment.valid_until
    call.returns_to, call.local, call.strays = shipment.returns_to, shipment.local, shipment.strays
    call.branch = shipment.branch
    if shipment.evidence:
        call.evidence = {name: ledger.get(found) for name, found in shipment.evidence.items()}
    if shipment.seconds_left is not None:
        call.deadline = time.monotonic() + shipment.seconds_left
    return call


def accept(call: Call, delivery: Delivery) -> Answer:
    """Take what came back as if it had happened here."""
    call.run.usage.add(delivery.usage)
    call.started, call.tips = delivery.started, delivery.tips
    if delivery.record is None:
        raise ColonyError.from_envelope(delivery.error or {}) or AssertionError(delivery)
    return Answer(delivery.result, delivery.record)
