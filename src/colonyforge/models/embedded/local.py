"""The embedded engine as a transport, started by the first question."""

import asyncio
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from colonyforge.errors import ColonyError
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import Busy, Completion, Question, unavailable
from colonyforge.models.openai import OpenAITransport

if TYPE_CHECKING:
    from colonyforge.models.embedded.engine import Engine

_Running = tuple["Engine", OpenAITransport]


class LocalTransport:
    def __init__(self, source: str, context: int, slots: int) -> None:
        self.context = context
        self._source = source
        self._slots = slots
        self._lock = threading.Lock()
        self._starting: Future[_Running] | None = None
        self._running: _Running | None = None

    async def send(self, question: Question) -> Completion:
        engine, wire = running = self._running or await self._started()
        try:
            completion = await wire.send(question)
        except Busy, ColonyError:
            if engine.process.poll() is None:
                raise
            with self._lock:
                if self._running is running:
                    self._running = self._starting = None
            await wire.close()
            message = (
                "The embedded engine stopped, perhaps for lack of memory. Lower "
                "COLONY_MODEL_CONTEXT or COLONY_MODEL_CONCURRENCY, or use a smaller model."
            )
            raise Busy(unavailable(message, outage=True)) from None
        # The engine calls itself by a file path, which means nothing on another machine.
        completion.model = engine.name
        return completion

    async def close(self) -> None:
        if running := self._running:
            await running[1].close()

    async def _started(self) -> _Running:
        with self._lock:
            if (starting := self._starting) is None:
                starting = self._starting = Future()
                # A running future ignores cancellation, so one impatient caller stops no other.
                starting.set_running_or_notify_cancel()
                # A daemon, because exit would wait for an executor's thread to end its download.
                threading.Thread(target=self._start, args=[starting], daemon=True).start()
        try:
            return await asyncio.wrap_future(starting)
        except ColonyError as error:
            # Every waiter gets this error and adds details to it, so each needs its own.
            raise ColonyError(error.code, error.message, **error.details) from error.__cause__

    def _start(self, starting: Future[_Running]) -> None:
        try:
            from colonyforge.models.embedded.engine import start_engine

            engine = start_engine(self._source, context=self.context, slots=self._slots)
        except Exception as error:
            self._starting = None
            starting.set_exception(error)
            return
        self.context = engine.context
        connection = Connection(engine.base_url, engine.api_key, direct=True)
        self._running = running = engine, OpenAITransport(engine.name, connection, engine.context)
        starting.set_result(running)
