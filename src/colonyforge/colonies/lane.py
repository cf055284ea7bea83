"""A thread and event loop for one colony, so that code that blocks holds up no other."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any
from weakref import WeakKeyDictionary

import uvloop


class _Mailbox:
    """Work for a loop from other threads. However much is posted, the loop is woken once."""

    def __init__(self) -> None:
        self._letters: deque[tuple[Any, ...]] = deque()
        self._rung = False

    def post(self, loop: asyncio.AbstractEventLoop, *letter: Any) -> None:
        self._letters.append(letter)
        if not self._rung:
            self._rung = True
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(self._open)

    def _open(self) -> None:
        self._rung = False
        while self._letters:
            function, *args = self._letters.popleft()
            function(*args)


_mailboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox] = WeakKeyDictionary()


def _post(loop: asyncio.AbstractEventLoop, *letter: Any) -> None:
    (_mailboxes.get(loop) or _mailboxes.setdefault(loop, _Mailbox())).post(loop, *letter)


class Lane:
    def __init__(self, name: str) -> None:
        self._loop = uvloop.new_event_loop()
        self._tasks: dict[asyncio.Future[Any], asyncio.Task[None]] = {}
        threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()

    async def run[T](self, function: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> T:
        """Await `function(*args)` on the lane. A cancelled caller does not wait for it to stop."""
        loop = asyncio.get_running_loop()
        if loop is self._loop:
            return await function(*args)
        outcome: asyncio.Future[T] = loop.create_future()
        _post(self._loop, self._start, outcome, function, args, copy_context())
        try:
            return await outcome
        except asyncio.CancelledError:
            _post(self._loop, self._cancel, outcome)
            raise

    def stop(self) -> None:
        _post(self._loop, self._loop.stop)

    def _start(
        self,
        outcome: asyncio.Future[Any],
        function: Callable[..., Any],
        args: Any,
        context: Context,
    ) -> None:
        if not outcome.cancelled():
            work = self._work(outcome, function, args)
            self._tasks[outcome] = self._loop.create_task(work, context=context)

    async def _work(
        self, outcome: asyncio.Future[Any], function: Callable[..., Any], args: Any
    ) -> None:
        try:
            letter = outcome.set_result, await function(*args)
        except asyncio.CancelledError:
            letter = outcome.cancel, None  # type: ignore[assignment]
        except Exception as error:
            letter = outcome.set_exception, error
        del self._tasks[outcome]
        _post(outcome.get_loop(), _settle, outcome, *letter)

    def _cancel(self, outcome: asyncio.Future[Any]) -> None:
        if task := self._tasks.get(outcome):
            task.add_done_callback(lambda _: self._tasks.pop(outcome, None))  # if it never began
            task.cancel()


def _settle(outcome: asyncio.Future[Any], method: Callable[[Any], Any], value: Any) -> None:
    if not outcome.done():
        method(value)
