"""Plain `def` code, run on a thread so that it holds up no other call."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

# Threads start on demand. Colonies bound their own concurrency; a small pool here would let one
# colony starve another, and a forge wait for ever on the thread that its own callee needs.
_threads = ThreadPoolExecutor(max_workers=4096, thread_name_prefix="forge")


class BlockingContext:
    """The `ctx` of a plain `def` forge: the same as `Context`, with nothing to await."""

    def __init__(self, context: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._context = context
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._context, name)
        if getattr(member, "awaits", False):
            return BlockingContext(member, self._loop)
        if not inspect.iscoroutinefunction(member):
            return member

        def wait(*args: Any, **named: Any) -> Any:
            # A function that blocking code hands over, as to `map`, is blocking code too.
            args = tuple(partial(start, arg) if inspect.isroutine(arg) else arg for arg in args)
            return asyncio.run_coroutine_threadsafe(member(*args, **named), self._loop).result()

        return wait


def in_thread(
    function: Callable[..., Any], args: Sequence[Any], named: dict[str, Any]
) -> Awaitable[Any]:
    """Call `function` on a thread. An argument that is marked `awaits` is made blocking."""
    loop = asyncio.get_running_loop()
    args = [BlockingContext(arg, loop) if getattr(arg, "awaits", False) else arg for arg in args]

    def call() -> Any:
        try:
            return function(*args, **named)
        except StopIteration as error:  # a future cannot hold this one, and would never finish
            raise RuntimeError("StopIteration") from error

    return loop.run_in_executor(_threads, call)


def start(function: Callable[..., Any], /, *args: Any, **named: Any) -> Awaitable[Any]:
    """Call a user's function, whether it is `async def` or `def`."""
    if inspect.iscoroutinefunction(function):
        started: Awaitable[Any] = function(*args, **named)
        return started
    return in_thread(function, args, named)
