"""`ctx`: everything that a forge can do, each deed recorded as evidence."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sized
from typing import Any, TypeVar, overload

from pydantic_core import to_jsonable_python

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges import asking
from colonyforge.forges.call import Call
from colonyforge.forges.forge import Forge
from colonyforge.forges.trail import Trail
from colonyforge.models.chat import Model, Question

T = TypeVar("T")
R = TypeVar("R")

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
        """Call a forge for its typed result, or an intent by name for its JSON result."""
        outer = self._call
        name = target if isinstance(target, str) else target.name
        if outer.depth >= MAX_DEPTH:
            message = (
                f"'{outer.intent}' calls '{name}' more than {MAX_DEPTH} forges deep. "
                "Check for forges that call each other without end."
            )
            raise ColonyError("forge_failed", message, max_depth=MAX_DEPTH)
        parents = await self._trail.parents()
        call = Call(outer.run, plain(params), outer.evidence, tuple(parents))
        call.parent, call.depth, call.path = outer, outer.depth + 1, outer.locate(name, call.input)
        call.deadline, call.inside, call.policy = outer.deadline, outer.inside, outer.policy
        try:
            answer = await outer.run.dispatch(call, target)
        except BaseException:
            outer.paths.discard(call.path)  # to call it again is to retry this same step
            raise
        self._trail.advance(answer.record, () if outer.run.resumed else parents)
        if isinstance(target, str):
            return answer.result
        return target.output.typed(answer.result)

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

        async def work() -> None:
            try:
                while not failures and (drawn := next(waiting, None)):
                    branch = Trail(self._call, origin)
                    try:
                        results[drawn[0]] = await function(Context(branch), drawn[1])
                    finally:
                        trail.merge([branch], origin)
                    run.report(label, len(results), total)
            except Exception as error:
                failures.append(error)

        run.report(label, 0, total)
        workers = concurrency or self.model.concurrency
        await asyncio.gather(*(work() for _ in range(min(workers, total or workers))))
        if failures:
            raise failures[0]
        return [results[index] for index in range(len(results))]


def plain(value: Any) -> Any:
    """A copy of a Python value as JSON: models, dataclasses, dates and enums included."""
    try:
        return to_jsonable_python(value)
    except (ValueError, TypeError) as error:
        raise ColonyError("invalid_input", f"The input is not JSON: {error}.") from None
