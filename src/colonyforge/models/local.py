"""The embedded engine as a transport, started by the first question."""

import asyncio
import threading
from concurrent.futures import Future

from colonyforge.errors import ColonyError
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import Completion, Question
from colonyforge.models.openai import OpenAITransport


class LocalTransport:
    def __init__(self, source: str, context: int, slots: int) -> None:
        self.context = context
        self._source = source
        self._slots = slots
        self._lock = threading.Lock()
        self._starting: Future[OpenAITransport] | None = None
        self._wire: OpenAITransport | None = None

    async def send(self, question: Question) -> Completion:
        wire = self._wire or await self._started()
        completion = await wire.send(question)
        # The engine calls itself by a file path, which means nothing on another machine.
        completion.model = wire.model
        return completion

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()

    async def _started(self) -> OpenAITransport:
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

    def _start(self, starting: Future[OpenAITransport]) -> None:
        try:
            from colonyforge.models.engine import start_engine

            engine = start_engine(self._source, context=self.context, slots=self._slots)
        except Exception as error:
            self._starting = None
            starting.set_exception(error)
            return
        self.context = engine.context
        connection = Connection(engine.base_url, engine.api_key, direct=True)
        self._wire = OpenAITransport(engine.name, connection, engine.context)
        starting.set_result(self._wire)
