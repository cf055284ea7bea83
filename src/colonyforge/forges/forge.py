"""`@forge`: a typed function becomes a checked, recorded unit of work."""

import inspect
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import (
    Any,
    Literal,
    NoReturn,
    TypedDict,
    Unpack,
    overload,
)

from colonyforge.contracts import Contract
from colonyforge.contracts.signatures import Signature, hints_of, parameters_of
from colonyforge.contracts.versions import HINT, Version
from colonyforge.errors import ColonyError, nearest
from colonyforge.files.structured import located
from colonyforge.forges.blocking import in_thread, start
from colonyforge.forges.durations import Duration, milliseconds

# In a JSON Schema `\w` is ASCII, so the letters of other scripts are spelt out.
_LETTER = r"\w\u00c0-\u1fff\u3040-\ud7a3"
NAME_PATTERN = rf"^[{_LETTER}][{_LETTER}.-]{{0,99}}$"


class Options(TypedDict, total=False):
    """What `@forge(...)` takes. `Forge` describes each."""

    name: str
    description: str
    version: str
    persistent: str
    examples: Sequence[str]
    evidence: Sequence[str]
    constraints: Mapping[str, Callable[[Any], bool]]
    side_effects: bool
    reconcile: Callable[..., Any]
    estimate: Callable[..., Any]
    reuse: bool
    valid_for: Duration
    approval: Literal["manual", "auto", "model"]


@dataclass(frozen=True, eq=False)
class Forge[R]:
    """Parameters in, a schema-checked value out."""

    function: Callable[..., Any]
    name: str
    description: str = ""
    version: str = ""
    """Unless it or router.yaml gives one, a forge is v1."""
    persistent: str = ""
    """Sent with every model call that this forge makes."""
    examples: Sequence[str] = ()
    """Free text that asks for this forge."""
    evidence: Sequence[str] = ()
    """The names of the evidence that a call must bring."""
    constraints: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    """Conditions that the output must meet, each under a sentence that states it."""
    side_effects: bool = False
    """The forge changes the world, so it runs at most once."""
    reconcile: Callable[..., Any] | None = None
    """Called like the forge when its outcome is unknown: the result if it acted, else None."""
    estimate: Callable[..., Any] | None = None
    """Given the model and the forge's parameters, the `Usage` that a run is expected to have."""
    reuse: bool = False
    """Model replies may be taken from the same caller's earlier runs."""
    valid_for: Duration = "1y"
    approval: Literal["manual", "auto", "model"] = "manual"
    """Who decides what it asks to have approved: a person, nobody, or a reviewer first."""
    repeatable: bool = True
    """False for something outside that has not said that it is free of side effects."""
    schemas: tuple[Contract, Contract] | None = None
    """Input and output, for a function that takes (ctx, params) and has no hints to read."""
    intents: Mapping[str, Callable[[str], ColonyError]] = field(default_factory=dict)
    """Those that it is known to call, each with how to report a fault where it is named."""
    file: str = ""
    line: int = 1

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME_PATTERN, self.name):
            raise self._fault("a name is letters, digits, '_', '-' and '.'.")
        if self.version and not Version.parse(self.version):
            raise self._fault(f"{self.version!r} is not a version. {HINT}")
        if isinstance(self.evidence, str):
            raise self._fault(f"evidence is a list of names: write [{self.evidence!r}].")
        if self.approval not in ("manual", "auto", "model"):
            raise self._fault("approval is manual, auto or model.")
        if self.reconcile and not self.side_effects:
            raise self._fault("reconcile needs side_effects=True.")

    def __call__(self, *args: Any, **params: Any) -> NoReturn:
        raise TypeError(
            f"A forge is not called directly. Use `await ctx.call({self.name}, ...)` in a forge, "
            f"and `colonyforge.run({self.name}, ...)` or a Runtime elsewhere."
        )

    def __repr__(self) -> str:
        return f"<forge {self.name}>"

    # Hints are read on first use, when names defined further down the module exist.
    @cached_property
    def input(self) -> Contract:
        return self.schemas[0] if self.schemas else self._signature.contract

    @cached_property
    def output(self) -> Contract:
        if self.schemas:
            return self.schemas[1]
        returns = self._hints.get("return", Any)
        with self._locating():
            return Contract.of(returns, "serialization")

    @cached_property
    def life(self) -> int:
        """How long an answer is valid, in milliseconds."""
        try:
            return milliseconds(self.valid_for)
        except ValueError as error:
            raise self._fault(f"valid_for: {error}.") from None

    @cached_property
    def takes_context(self) -> bool:
        first = next((parameter.name for parameter in parameters_of(self.function)), "")
        annotation = getattr(self._hints.get(first), "__name__", "")
        return bool(self.schemas) or first == "ctx" or annotation in ("Context", "BlockingContext")

    def start(self, context: Any, params: Any, *, reconcile: bool = False) -> Awaitable[Any]:
        """Run the function on loaded parameters. A plain `def` gets a thread of its own."""
        function, is_async = self.function, self._is_async
        if reconcile and self.reconcile:
            function, is_async = self.reconcile, inspect.iscoroutinefunction(self.reconcile)
        args = [context] if self.takes_context else []
        if self.schemas:
            args.append(params)
            named = {}
        else:
            named = self._signature.arguments(params)
        started: Awaitable[Any]
        started = function(*args, **named) if is_async else in_thread(function, args, named)
        return started

    async def expected_usage(self, model: Any, params: Any) -> Any:
        """What `estimate` makes of loaded parameters."""
        if self.estimate is None:
            raise ColonyError("invalid_input", f"'{self.name}' cannot tell its cost beforehand.")
        if self.schemas:
            return await start(self.estimate, model, params)
        return await start(self.estimate, model, **self._signature.arguments(params))

    @cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        with self._locating():
            return {} if self.schemas else hints_of(self.function)

    @cached_property
    def _signature(self) -> Signature:
        skip = int(self.takes_context)
        with self._locating():
            return Signature(self.function, self.name, skip)

    @contextmanager
    def _locating(self) -> Iterator[None]:
        try:
            yield
        except ColonyError as error:
            raise self._fault(error.message) from None

    def _fault(self, message: str) -> ColonyError:
        return located(Path(self.file), self.line, f"forge '{self.name}': {message}")


class _Decorator:
    def __init__(self, options: Options) -> None:
        for option in options.keys() - Options.__annotations__.keys():
            hint = nearest(option, Options.__annotations__)
            raise ColonyError("invalid_project", f"@forge has no option '{option}'. {hint}")
        self.options = options

    @overload
    def __call__[R](self, function: Callable[..., Coroutine[Any, Any, R]]) -> Forge[R]: ...
    @overload
    def __call__[R](self, function: Callable[..., R]) -> Forge[R]: ...
    def __call__(self, function: Callable[..., Any]) -> Forge[Any]:
        given: Options = {"name": function.__name__, "description": inspect.getdoc(function) or ""}
        code = inspect.unwrap(function).__code__
        options = given | self.options
        return Forge(function, **options, file=code.co_filename, line=code.co_firstlineno)


@overload
def forge[R](function: Callable[..., Coroutine[Any, Any, R]], /) -> Forge[R]: ...
@overload
def forge[R](function: Callable[..., R], /) -> Forge[R]: ...
@overload
def forge(**options: Unpack[Options]) -> _Decorator: ...
def forge(function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
    """Make a forge of a function. Its hints are the contract; its docstring describes it.

    A first parameter `ctx` receives the `Context`.
    """
    decorator = _Decorator(options)
    return decorator(function) if function else decorator
