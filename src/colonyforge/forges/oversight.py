"""A side effect that a model sets off is approved first, however deep in a tool it lies.

The tool calls under way are noted in the run's mode, which travels with a call to another process.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges.approval import ApprovalPolicy, Decision, seek
from colonyforge.forges.call import Call
from colonyforge.forges.run import Description, Run
from colonyforge.forges.trail import Trail

_STRICTEST_FIRST: tuple[ApprovalPolicy, ...] = ("manual", "model", "auto")


async def consent(
    trail: Trail,
    kind: str,
    title: str,
    value: Any,
    contract: Contract | None,
    policy: ApprovalPolicy,
) -> Decision:
    """As `seek`, but a rejection ends the run."""
    decision = await seek(trail, kind, title, value, contract, policy)
    if decision.verdict == "reject":
        why = f" {decision.comment}" if decision.comment else ""
        raise ColonyError("declined", f"A person rejected this: {title}{why}")
    return decision


def may_act(called: Description) -> bool:
    return called.side_effects or not called.repeatable


async def clear(trail: Trail, called: Description, params: Any, policy: ApprovalPolicy) -> Any:
    """The parameters to make a call with. If a person sends it back, the error has `comment`."""
    # A recomputation starts no side effect, so it has none to ask about.
    if not (may_act(called) and trail.call.run.mode.act):
        return params
    title = f"Call '{called.name}', which has side effects?"
    decision = await consent(trail, "tool", title, params, called.input, policy)
    if not decision.approved:
        message = f"A person sent the call of '{called.name}' back: {decision.comment}"
        raise ColonyError("forge_failed", message, comment=decision.comment)
    return decision.value


@contextmanager
def overseeing(run: Run, path: str, policy: ApprovalPolicy) -> Iterator[None]:
    """Side effects below `path` need approval under `policy`."""
    if (overseen := run.mode.overseen) is None:
        overseen = {}
        run.mode = replace(run.mode, overseen=overseen)
    overseen[path] = policy
    try:
        yield
    finally:
        del overseen[path]


def policy_over(call: Call, own: ApprovalPolicy | None = None) -> ApprovalPolicy | None:
    """The strictest of `own` and the policies of the tool calls that `call` is part of."""
    if not (overseen := call.run.mode.overseen) or _within_effect(call):
        return own
    above = [policy for path, policy in list(overseen.items()) if _below(call.path, path)]
    return next((policy for policy in _STRICTEST_FIRST if policy in (own, *above)), None)


def _below(path: str, other: str) -> bool:
    return f"{path}/".startswith(f"{other}/")


def _within_effect(call: Call | None) -> bool:
    """Approving a forge that has side effects covers whatever it calls."""
    return call is not None and (call.forge.side_effects or _within_effect(call.parent))
