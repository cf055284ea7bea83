"""Actions: alternatives of an output, tagged by a constant `@action`, each with a callback."""

from collections.abc import Callable, Mapping
from typing import Any

from colonyforge.contracts import Contract, resolve
from colonyforge.errors import ColonyError, nearest
from colonyforge.forges import oversight
from colonyforge.forges.approval import ApprovalPolicy
from colonyforge.forges.blueprints.tools import Target, as_target, dispatch, wire_name
from colonyforge.forges.trail import Trail

TAG = "@action"


def attach(
    callbacks: Mapping[str, Target | Callable[..., Any]], output: Contract | None
) -> dict[str, Target]:
    """The callbacks as forges, so that each runs as a recorded step."""
    tags = _alternatives(output) if output else {}
    targets = {}
    for tag, callback in callbacks.items():
        if tag not in tags:
            message = f"No alternative of the output has the {TAG} '{tag}'. {nearest(tag, tags)}"
            raise ColonyError("invalid_project", message, at=[tag])
        nameless = getattr(callback, "__name__", "") == "<lambda>"
        targets[tag] = as_target(callback, **({"name": f"on_{wire_name(tag)}"} if nameless else {}))
    return targets


async def act(
    trail: Trail, target: Target, value: dict[str, Any], output: Contract, policy: ApprovalPolicy
) -> Any:
    """A callback takes the fields that it names, or the whole action in its only parameter."""
    call = trail.call
    called = call.run.describe(target, call.setting.colony)
    takes, offered = called.input.fields, {*value, *_alternatives(output)[value[TAG]]}
    if len(takes) == 1 and offered.isdisjoint(takes):
        params = dict.fromkeys(takes, value)
    else:
        params = {name: item for name, item in value.items() if name in takes}
    params = await oversight.clear(trail, called, params, policy)
    path = call.locate(called.name, params)
    return await dispatch(trail, target, params, policy, value[TAG], path)


def _alternatives(output: Contract) -> dict[str, list[str]]:
    """The fields of each tagged alternative."""
    root = resolve(output.schema, output.schema)
    found = {}
    for option in root.get("oneOf") or root.get("anyOf") or [root]:
        fields = resolve(option, output.schema).get("properties", {})
        tag = resolve(fields.get(TAG, {}), output.schema)
        for name in [tag["const"]] if "const" in tag else tag.get("enum", []):
            found[str(name)] = list(fields)
    return found
