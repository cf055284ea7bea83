"""A call of another forge as a step. It goes through the router like any other call."""

from collections.abc import Mapping
from typing import Any

from colonyforge.errors import ColonyError, Waiting
from colonyforge.forges import oversight
from colonyforge.forges.call import Call
from colonyforge.forges.forge import Forge
from colonyforge.forges.holdings import plain
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Evidence

MAX_DEPTH = 16


async def call_forge(
    trail: Trail,
    target: Forge[Any] | str,
    params: Any,
    pack: Mapping[str, Evidence] | None,
    *,
    from_model: bool = False,
    path: str = "",
    label: str = "",
) -> Any:
    """For a model's call, the caller has seen to approval, and may have taken the `path`."""
    outer = trail.call
    name = target if isinstance(target, str) else target.name
    if outer.depth >= MAX_DEPTH:
        message = (
            f"'{outer.intent}' calls '{name}' more than {MAX_DEPTH} forges deep. "
            "Check for forges that call each other without end."
        )
        raise ColonyError("forge_failed", message, max_depth=MAX_DEPTH)
    if not from_model and (policy := oversight.policy_over(outer)):
        called = outer.run.describe(target, outer.setting.colony)
        params = await oversight.clear(trail, called, plain(params), policy)
    parents = await trail.parents()
    call = Call(outer.run, plain(params), tuple(parents))
    call.parent, call.depth, call.branch = outer, outer.depth + 1, outer.branch + trail.branch
    call.path = path or outer.locate(name, call.input)
    if label:
        call.notes = {"label": label}
    call.deadline, call.inside, call.policy = outer.deadline, outer.inside, outer.policy
    call.local = outer.local and not from_model
    call.offered, call.handed_over = (outer.held, False) if pack is None else (pack, True)
    try:
        answer = await outer.run.dispatch(call, target)
    except BaseException as error:
        call = call.successor or call
        call.over = True
        outer.paths.release(call.path)
        if isinstance(error, Waiting):
            trail.pause = error
        # The caller may use the error, so it stands on the same steps, unless it is that they fell.
        elif tips := [tip for tip in call.tips if outer.run.ledger.state(tip) != "revoked"]:
            trail.tips.update(dict.fromkeys(tips))
            outer.valid_until = min(outer.valid_until, call.valid_until)
        raise
    trail.advance(answer.record, () if outer.run.resumed else parents)
    outer.hold(answer.record.name, answer.record, plain(answer.result))
    return answer.result if isinstance(target, str) else target.output.typed(answer.result)
