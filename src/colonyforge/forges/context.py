"""`ctx`: everything that a forge can do, each deed recorded as evidence."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges import asking, branching, calling, oversight
from colonyforge.forges.approval import Decision
from colonyforge.forges.durations import LIFE, EvidenceKind
from colonyforge.forges.forge import Forge
from colonyforge.forges.holdings import Holdings, plain
from colonyforge.forges.knowledge import Knowledge
from colonyforge.forges.memory import Memory
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Entry, now
from colonyforge.models.chat import Model, Question

if TYPE_CHECKING:
    from colonyforge.forges.blueprints.blueprint import Blueprint


Pack = Sequence[str] | None


class Context:
    """Given to a forge whose first parameter is `ctx`."""

    awaits = True  # see BlockingContext

    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self._call = trail.call

    @property
    def model(self) -> Model:
        """The colony's model: its `name`, `context` size and `concurrency`."""
        return self._call.setting.model

    @property
    def refusal_threshold(self) -> float:
        """The confidence under which the colony refuses a classification or a check."""
        return self._call.setting.refusal_threshold

    @property
    def evidence(self) -> Holdings:
        """The data of the evidence that this call holds, by name."""
        return Holdings(self._call.held)

    @property
    def knowledge(self) -> Knowledge:
        """The colony's documents and tables."""
        return Knowledge(self._trail)

    @property
    def memory(self) -> Memory:
        """This forge's notes, kept across runs."""
        return Memory(self._trail)

    @overload
    async def ask(self, prompt: str, **options: Any) -> str: ...
    @overload
    async def ask[T](self, prompt: str, returns: type[T], **options: Any) -> T: ...
    @overload
    async def ask(self, prompt: str, returns: Any, **options: Any) -> Any: ...
    async def ask(  # type: ignore[misc]
        self,
        prompt: str,
        returns: Any = str,
        *,
        persistent: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Any:
        """Ask the model for text, or for a value of a type or JSON Schema.

        The options stand in for the forge's persistent prompt and the colony's culture.
        """
        setting = self._call.setting
        messages = [{"role": "user", "content": prompt}]
        if persistent := self._call.forge.persistent if persistent is None else persistent:
            messages.insert(0, {"role": "system", "content": persistent})
        contract = None if returns is str else Contract.of(returns)
        question = Question(
            messages=messages,
            contract=contract,
            max_tokens=max_tokens or setting.max_tokens,
            temperature=setting.temperature if temperature is None else temperature,
        )
        value = (await asking.ask(self._trail, question)).value
        return contract.load(value, "invalid_output", "The model's reply") if contract else value

    @overload
    async def call[R](self, target: Forge[R], /, **params: Any) -> R: ...
    @overload
    async def call(self, target: str, /, **params: Any) -> Any: ...
    async def call(self, target: Forge[Any] | str, /, **params: Any) -> Any:
        """Call a forge for its typed result, or `intent` or `intent@v2` for its JSON result."""
        return await calling.call_forge(self._trail, target, params, None)

    @overload
    async def escalate[R](self, target: Forge[R], pack: Pack = None, /, **params: Any) -> R: ...
    @overload
    async def escalate(self, target: str, pack: Pack = None, /, **params: Any) -> Any: ...
    async def escalate(self, target: Forge[Any] | str, pack: Pack = None, /, **params: Any) -> Any:
        """Hand a decision to another colony, with the evidence named in `pack` or else all of it.

        That colony may read the pack once, and nothing else. Authority returns with its answer.
        """
        names = list(self._call.held if pack is None else pack)
        return await calling.call_forge(self._trail, target, params, self.evidence.select(names))

    async def approve(
        self, title: str, value: Any = None, shape: Any = None, *, kind: str = "step"
    ) -> Decision:
        """Put `value` to a person, under the forge's approval policy. An edit must fit `shape`.

        A rejection ends the run. Otherwise the decision is `approved`, with the `value` to go on
        with, or it is sent back with a `comment`.
        """
        contract = None if shape is None else Contract.of(shape)
        policy = self._call.forge.approval
        return await oversight.consent(self._trail, kind, title, plain(value), contract, policy)

    async def follow(self, blueprint: Blueprint, /, **values: Any) -> Any:
        """Carry out a blueprint, with `values` for its templates, and return its output."""
        from colonyforge.forges.blueprints.following import follow

        return await follow(self._trail, blueprint, values)

    async def record(self, name: str, data: Any, kind: EvidenceKind = "user_input") -> str:
        """Keep a finding as evidence, and hold it under `name`. Returns its id."""
        trail, call, data = self._trail, self._call, plain(data)
        parents = await trail.parents()
        path = call.locate("evidence", name, data, kind)
        finished = call.run.recorded("evidence", path)
        if finished and finished.state == "valid":
            record = finished.record
        else:
            until = min(call.valid_until, now() + LIFE[kind])
            record = call.record("evidence", parents, name=name, valid_until=until)
            await call.commit(Entry(record, {"data": data, "step": path}))
        trail.advance(record, record.parents)
        call.hold(name, record, data)
        return record.id

    def report(self, stage: str, done: int = 0, total: int | None = None, news: str = "") -> None:
        """Show how far the forge has come. `news` is printed at once, and is not recorded."""
        self._call.run.report(stage, done, total, news)

    async def classify(self, text: str, examples: Mapping[str, Sequence[str]]) -> str:
        """The label whose examples `text` is most like. It asks no chat model.

        Raises `intent_unclear` when the confidence is under the colony's refusal threshold.
        """
        from colonyforge.models.classifier import rank

        ranked = await asyncio.to_thread(rank, text, examples)
        return confident(ranked, self.refusal_threshold)

    async def map[T, R](
        self,
        function: Callable[[Context, T], Awaitable[R]],
        items: Iterable[T],
        *,
        label: str = "Working",
        concurrency: int | None = None,
    ) -> list[R]:
        """`function(ctx, item)` for each item, several at a time; results in the items' order.

        Items are drawn as they are needed. Each branch gets its own `ctx`, so its steps descend
        from no other branch. After a failure, those under way finish and no more start.
        """

        def branch(trail: Trail, item: T) -> Awaitable[R]:
            return function(Context(trail), item)

        return await branching.fan_out(self._trail, branch, items, label, concurrency)


def trail_of(ctx: Context) -> Trail:
    """For the forges that the product makes itself, which take steps of their own kinds."""
    return ctx._trail


def confident(ranked: Sequence[tuple[str, float]], threshold: float) -> str:
    """The best label, unless its confidence is under `threshold`."""
    if ranked and ranked[0][1] >= threshold:
        return ranked[0][0]
    candidates = [{"label": label, "confidence": round(score, 3)} for label, score in ranked[:3]]
    message = "It is not clear what this text asks for. Say more, or name the intent."
    raise ColonyError("intent_unclear", message, candidates=candidates, threshold=threshold)
