"""Side effects that an earlier attempt started, and that this one has not come to again.

Code that builds its input from a clock or a random number asks for a different step each time, and
would act twice. So while an effect is astray, no other of its name may start.
"""

from collections.abc import Iterable, Iterator

from colonyforge.forges.call import Call
from colonyforge.ledger import Evidence


class Started:
    """A run's effects, each read once, under every call that it lies below."""

    def __init__(self) -> None:
        self.next_index = 0
        self._below: dict[str, dict[str, dict[str, Evidence]]] = {}
        """By a call's path, then by the path of its step, then by id."""

    def add(self, effects: Iterable[Evidence]) -> None:
        for effect in effects:
            path = effect.payload["step"]
            while path:
                parent = path.rpartition("/")[0]
                self._below.setdefault(parent, {}).setdefault(path, {})[effect.id] = effect
                path = parent
            self.next_index = effect.index + 1

    def unreached(self, call: Call) -> Iterator[Evidence]:
        """Those below steps that the callers of `call` have not taken."""
        top = call
        while caller := top.parent:
            steps = self._below.get(caller.path, {})
            for path in steps.keys() - caller.paths.taken - {top.path}:
                yield from list(steps[path].values())
            top = caller
        yield from map(call.run.ledger.get, top.strays)


def not_overtaking(call: Call, effects: list[Evidence]) -> list[Evidence]:
    """Leave out those that other branches started while this one was waiting for a person.

    None of them can be this call in another form, and they may lie too far ahead to be reached.
    """
    if not (effects and call.branch):
        return effects
    behind = _ancestors(call)
    waits = [
        range(behind[step.record.parents[0]].index, step.index)
        for step in behind.values()
        if step.record.verdict
    ]
    return [
        effect
        for effect in effects
        if effect.payload["branch"] == call.branch
        or not any(effect.index in wait for wait in waits)
    ]


def _ancestors(call: Call) -> dict[str, Evidence]:
    found: dict[str, Evidence] = {}
    waiting = [call.first_id, *call.parents]
    while waiting:
        step = None if (parent := waiting.pop()) in found else call.run.ledger.find(parent)
        if step and step.record.run == call.run.id:
            found[step.id] = step
            waiting += step.record.parents
    return found
