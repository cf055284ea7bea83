"""The traffic that a serving process has seen."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakMethod

from colonyforge.api.operations import ANYONE, Session, operation
from colonyforge.errors import ColonyError
from colonyforge.runtime import Runtime

Summary = Callable[[], dict[str, Any]]
_Edges = dict[tuple[str | None, str], int]

_watched: WeakKeyDictionary[Runtime, tuple[WeakMethod[Summary], _Edges]] = WeakKeyDictionary()


def watch(runtime: Runtime, summary: Summary) -> None:
    """A server names the method that counts its calls."""
    _watched[runtime] = WeakMethod(summary), {}


@operation("GET", "/v1/traffic", ANYONE)
async def get_traffic(session: Session) -> dict[str, Any]:
    """Each colony's rate and latency in this process over the last `seconds`, and who calls whom.

    An edge with no calls was used earlier. A null `caller` is a request from outside.
    """
    counter, known = _watched.get(session.runtime, (lambda: None, {}))
    if (summary := counter()) is None:
        raise ColonyError("not_found", "Only a server counts traffic. Start `colony serve`.")
    recent = summary()
    calls = {(edge["caller"], edge["colony"]): edge["calls"] for edge in recent["edges"]}
    known.update(dict.fromkeys(calls, 0))
    edges = [
        {"caller": caller, "colony": colony, "calls": number}
        for (caller, colony), number in (known | calls).items()
    ]
    fallbacks = {
        (route.colony.name, other.colony.name): None
        for route in session.runtime.project.routes.values()
        for other in route.fallback
    }
    standing_in = [{"colony": colony, "fallback": other} for colony, other in fallbacks]
    return recent | {"edges": edges, "fallbacks": standing_in}
