"""`ctx`: everything that a forge can do, each deed recorded as evidence."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, TypeVar, overload

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError, Waiting
from colonyforge.forges import asking, oversight
from colonyforge.forges.approval import Decision
from colonyforge.forges.call import Call
from colonyforge.forges.durations import LIFE, EvidenceKind
from colonyforge.forges.forge import Forge
from colonyforge.forges.holdings import Holdings, plain
from colonyforge.forges.knowledge import Knowledge
from colonyforge.forges.memory import Memory
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Entry, Evidence, now
from colonyforge.models.chat import Model, Question

if TYPE_CHECKING:
    from colonyforge.forges.blueprint import Blueprint

T = TypeVar("T")
R = TypeVar("R")

Pack = Sequence[str] | None

MAX_DEPTH = 16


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
    async def ask(self, prompt: str, returns: type[T], **options: Any) -> T: ...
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
    async def call(self, target: Forge[R], /, **params: Any) -> R: ...
    @overload
    async def call(self, target: str, /, **params: Any) -> Any: ...
    async def call(self, target: Forge[Any] | str, /, **params: Any) -> Any:
        """Call a forge for its typed result, or `intent` or `intent@v2` for its JSON result."""
        return await self._dispatch(target, params, None)

    @overload
    async def escalate(self, target: Forge[R], pack: Pack = None, /, **params: Any) -> R: ...
    @overload
    async def escalate(self, target: str, pack: Pack = None, /, **params: Any) -> Any: ...
    async def escalate(self, target: Forge[Any] | str, pack: Pack = None, /, **params: Any) -> Any:
        """Hand a decision to another colony, with the evidence named in `pack` or else all of it.

        That colony may read the pack once, and nothing else. Authority returns with its answer.
        """
        names = list(self._call.held if pack is None else pack)
        return await self._dispatch(target, params, self.evidence.select(names))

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

    async def follow(self, blueprint: "Blueprint", /, **values: Any) -> Any:
        """Carry out a blueprint, with `values` for its templates, and return its output."""
        from colonyforge.forges.following import follow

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
        return confident(ranked, self._call.setting.refusal_threshold)

    async def map(
        self,
        function: Callable[["Context", T], Awaitable[R]],
        items: Iterable[T],
        *,
        label: str = "Working",
        concurrency: int | None = None,
    ) -> list[R]:
        """`function(ctx, item)` for each item, several at a time; results in the items' order.

        Items are drawn as they are needed. Each branch gets its own `ctx`, so its steps descend
        from no other branch. After a failure, those under way finish and no more start.
        """
        trail, run = self._trail, self._call.run
        origin = await trail.parents()
        total = len(items) if isinstance(items, Sized) else None
        waiting = enumerate(items)
        results: dict[int, R] = {}
        failures: list[Exception] = []
        pauses: list[Exception] = []

        async def work() -> None:
            try:
                while not failures and (drawn := next(waiting, None)):
                    branch = Trail(self._call, origin)
                    try:
                        results[drawn[0]] = await function(Context(branch), drawn[1])
                    except Waiting as pause:  # the others go on, so that all ask at once
                        pauses.append(pause)
                    finally:
                        trail.merge([branch], origin)
                    run.report(label, len(results), total)
            except Exception as error:
                failures.append(error)

        run.report(label, 0, total)
        workers = concurrency or await run.width(
            self._call.setting.colony, self.model.concurrency, total
        )
        await asyncio.gather(*(work() for _ in range(min(workers, total or workers))))
        if failures or pauses:
            raise (failures or pauses)[0]
        return [results[index] for index in range(len(results))]

    async def _dispatch(
        self,
        target: Forge[Any] | str,
        params: Any,
        pack: Mapping[str, Evidence] | None,
        *,
        from_model: bool = False,
        path: str = "",
        label: str = "",
    ) -> Any:
        """For a model's call, the caller has seen to approval, and may have taken the `path`."""
        outer = self._call
        name = target if isinstance(target, str) else target.name
        if outer.depth >= MAX_DEPTH:
            message = (
                f"'{outer.intent}' calls '{name}' more than {MAX_DEPTH} forges deep. "
                "Check for forges that call each other without end."
            )
            raise ColonyError("forge_failed", message, max_depth=MAX_DEPTH)
        if not from_model and (policy := oversight.policy_over(outer)):
            called = outer.run.describe(target, outer.setting.colony)
            params = await oversight.clear(self._trail, called, plain(params), policy)
        parents = await self._trail.parents()
        call = Call(outer.run, plain(params), tuple(parents))
        call.parent, call.depth = outer, outer.depth + 1
        call.path = path or outer.locate(name, call.input)
        if label:
            call.notes = {"label": label}
        call.deadline, call.inside, call.policy = outer.deadline, outer.inside, outer.policy
        call.local = outer.local and not from_model
        call.offered, call.handed_over = (outer.held, False) if pack is None else (pack, True)
        try:
            answer = await outer.run.dispatch(call, target)
        except BaseException:
            outer.paths.discard(call.path)  # to call it again is to retry this same step
            raise
        self._trail.advance(answer.record, () if outer.run.resumed else parents)
        outer.hold(answer.record.name, answer.record, plain(answer.result))
        return answer.result if isinstance(target, str) else target.output.typed(answer.result)


def confident(ranked: Sequence[tuple[str, float]], threshold: float) -> str:
    """The best label, unless its confidence is under `threshold`."""
    if ranked and ranked[0][1] >= threshold:
        return ranked[0][0]
    candidates = [{"label": label, "confidence": round(score, 3)} for label, score in ranked[:3]]
    message = "It is not clear what this text asks for. Say more, or name the intent."
    raise ColonyError("intent_unclear", message, candidates=candidates, threshold=threshold)
