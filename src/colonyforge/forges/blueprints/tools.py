"""The tools that a model may call. Each is a forge or an intent, so a call takes the one path."""

import asyncio
import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges import calling, effects, oversight
from colonyforge.forges.approval import ApprovalPolicy
from colonyforge.forges.call import Call
from colonyforge.forges.forge import Forge, forge
from colonyforge.forges.holdings import plain
from colonyforge.forges.run import Description
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Entry
from colonyforge.models.chat import ToolSpec

Target = Forge[Any] | str

# These are about the run and not about the tool, so a model must not talk its way round them.
_ENDS_THE_TASK = {
    *("outcome_unknown", "waiting", "declined", "cancelled", "timeout"),
    *("evidence_stale", "evidence_revoked", "evidence_erased"),
    *("ledger_unavailable", "model_unavailable", "invalid_project"),
}


class Outcome(NamedTuple):
    """How a tool call went."""

    result: Any = None
    error: str = ""
    edited: Any = None
    """The arguments that a person put in place of the model's."""


def as_target(tool: Target | Callable[..., Any], **options: Any) -> Target:
    """A plain function becomes a forge. A fault in its hints shows now."""
    if isinstance(tool, str | Forge):
        return tool
    if not (inspect.isfunction(inspect.unwrap(tool)) or inspect.ismethod(tool)):
        message = f"{tool!r:.80} is not a tool. Give a function, a forge or an intent's name."
        raise ColonyError("invalid_project", message)
    made: Forge[Any] = forge(**options)(tool)
    _ = made.input, made.output
    return made


def wire_name(name: str) -> str:
    """Providers allow only these characters in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]


class Toolbox:
    """Shared by the tasks of one blueprint, so that none repeats another's side effect."""

    def __init__(self, call: Call, targets: Sequence[Target], policy: ApprovalPolicy) -> None:
        self._policy = policy
        self._tools: dict[str, tuple[Target, Description]] = {}
        for target in targets:
            called = call.run.describe(target, call.setting.colony)
            name = wire_name(called.name)
            if name in self._tools:
                name = f"{name}_{len(self._tools)}"
            self._tools[name] = target, called
        self.specs = [
            ToolSpec(name, called.purpose, called.input)
            for name, (_, called) in self._tools.items()
        ]
        self._turns: defaultdict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._acted: dict[bytes, tuple[Outcome, list[str]]] = {}
        self._stopped: dict[bytes, ColonyError] = {}

    def readers_named(self, text: str) -> list[ToolSpec]:
        """The tools without side effects that `text` mentions."""
        words = set(re.findall(r"[A-Za-z0-9_-]+", text))
        named = [spec for spec in self.specs if spec.name in words]
        return [spec for spec in named if not oversight.may_act(self._tools[spec.name][1])]

    async def use(self, trail: Trail, name: str, arguments: Any, label: str) -> Outcome:
        """Call a tool. What the model could put right comes back as the outcome's `error`."""
        target, called = self._tools[name]
        if problems := called.input.problems(arguments):
            return Outcome(error=f"Wrong arguments: {'; '.join(problems)}")
        key = _sameness(name, called, arguments)
        async with self._turns[key]:
            if key in self._stopped:
                raise self._stopped[key]
            try:
                if key not in self._acted:
                    arguments = await oversight.clear(trail, called, arguments, self._policy)
                keys = [key, _sameness(name, called, arguments)]
                if earlier := self._acted.get(keys[0]) or self._acted.get(keys[1]):
                    trail.tips.update(dict.fromkeys(earlier[1]))
                    return earlier[0]
                outcome, acted = await self._attempt(trail, target, called, arguments, label)
            except ColonyError as error:
                if error.code == "forge_failed" and "comment" in error.details:
                    return Outcome(error=error.message)
                self._stopped[key] = error
                raise
            if keys[1] != key:
                outcome = outcome._replace(edited=arguments)
            if acted:
                self._acted |= dict.fromkeys(keys, (outcome, list(trail.tips)))
            return outcome

    async def _attempt(
        self, trail: Trail, target: Target, called: Description, arguments: Any, label: str
    ) -> tuple[Outcome, bool]:
        """The outcome, and whether the world may have changed."""
        call, run = trail.call, trail.call.run
        path = call.locate(called.name, arguments)
        # A failure is a step too, or a resumed run could take another turn from here.
        if failed := run.recorded("evidence", path):
            trail.advance(failed.record, failed.record.parents)
            outcome = Outcome(error=failed.data["error"])
        else:
            try:
                result = await dispatch(trail, target, arguments, self._policy, label, path)
                outcome = Outcome(plain(result))
            except ColonyError as error:
                call.paths.taken.add(path)
                _check_model_may_hear(call, path, error)
                outcome = Outcome(error=error.message)
                data = {"tool": called.name, "arguments": arguments, "error": error.message}
                await note(trail, path, data, label)
        return outcome, not called.repeatable or bool(effects.started_in(run.ledger, run.id, path))


async def dispatch(
    trail: Trail, target: Target, arguments: Any, policy: ApprovalPolicy, label: str, path: str
) -> Any:
    """Make a call that a model chose, and that has been cleared."""
    with oversight.overseeing(trail.call.run, path, policy):
        return await calling.call_forge(
            trail, target, arguments, None, from_model=True, path=path, label=label
        )


async def note(trail: Trail, path: str, data: Any, label: str) -> None:
    """Record a step that is neither a reply nor a call."""
    call = trail.call
    if finished := call.run.recorded("evidence", path):
        record = finished.record
    else:
        record = call.record("evidence", await trail.parents(), name=f"{call.intent}:step")
        await call.commit(Entry(record, {"data": data, "step": path, "label": label}))
    trail.advance(record, record.parents)


def _check_model_may_hear(call: Call, path: str, error: ColonyError) -> None:
    if error.code in _ENDS_THE_TASK or error.details.get("repeatable") is False:
        raise error
    if pending := effects.unsettled(call.run.ledger, call.run.id, path):
        unknown = effects.unknown(pending[0].record.name, call.run.id)
        raise ColonyError(unknown.code, f"{error}\n{unknown}", **unknown.details) from error


def _sameness(name: str, called: Description, arguments: Any) -> bytes:
    """Equal for calls that differ only in the order of keys, or in spelling out a default."""
    defaults = {
        field: schema["default"]
        for field, schema in called.input.fields.items()
        if isinstance(schema, dict) and "default" in schema
    }
    given = defaults | arguments if isinstance(arguments, dict) else arguments
    return msgspec.json.encode([name, _whole(given)], order="sorted")


def _whole(value: Any) -> Any:
    """5.0 is 5."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
