"""The line to a colony of this project that runs in a process of its own.

Calls share one WebSocket per event loop, and those that are ready together share a message. When
the line drops, the colony abandons its calls, and their callers are told at once.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from colonyforge.http import Pool
from colonyforge.ledger import Ledger
from colonyforge.router.endpoint import unreachable
from colonyforge.router.shipping import Delivery, Shipment

PATH = "/v1/calls"

_HEARTBEAT_SECONDS = 20
_MAX_BATCH = 256

# A call's number, and its shipment or, to abandon it, None.
decode_shipments = msgspec.json.Decoder(list[tuple[int, Shipment | None]]).decode
_decode_deliveries = msgspec.json.Decoder(list[tuple[int, Delivery]]).decode


def password(ledger: Ledger) -> str:
    """Only a process that can read the same ledger knows this."""
    return ledger.key("apart")[1:]


class Outbox:
    """Sends what has gathered since it last sent."""

    def __init__(self) -> None:
        self._items: asyncio.Queue[Any] = asyncio.Queue()
        self.put = self._items.put_nowait

    async def flush_to(self, send: Callable[[bytes], Awaitable[Any]]) -> None:
        items = self._items
        while True:
            batch = [await items.get()]
            batch += [items.get_nowait() for _ in range(min(items.qsize(), _MAX_BATCH))]
            await send(msgspec.json.encode(batch))


class Lines:
    """Every line that this process has open."""

    def __init__(self, ledger: Ledger, pool: Pool) -> None:
        self._headers = {"Authorization": f"Bearer {password(ledger)}"}
        self._pool = pool
        self._open: dict[tuple[str, asyncio.AbstractEventLoop], _Line] = {}

    async def send(self, url: str, colony: str, shipment: Shipment) -> Delivery:
        place = url, asyncio.get_running_loop()
        line = self._open.get(place)
        if line is None or line.task.done():
            line = self._open[place] = _Line(url, colony, self._headers, self._pool)
        number = next(line.numbers)
        delivery: asyncio.Future[Delivery] = place[1].create_future()
        line.waiting[number] = delivery
        line.outbox.put((number, shipment))
        try:
            return await delivery
        except asyncio.CancelledError:
            line.outbox.put((number, None))
            raise
        finally:
            del line.waiting[number]

    async def close(self) -> None:
        """Closes the current loop's lines."""
        for place in list(self._open):
            if place[1] is asyncio.get_running_loop():
                self._open.pop(place).task.cancel()


class _Line:
    def __init__(self, url: str, colony: str, headers: dict[str, str], pool: Pool) -> None:
        self.numbers = itertools.count()
        self.waiting: dict[int, asyncio.Future[Delivery]] = {}
        self.outbox = Outbox()
        self.task = asyncio.create_task(self._keep(url, colony, headers, pool))

    async def _keep(self, url: str, colony: str, headers: dict[str, str], pool: Pool) -> None:
        import aiohttp

        address = url.removesuffix("/").removesuffix("/v1/execute") + PATH
        reason = "it cannot be reached"
        try:
            session = await pool.session()
            options: Any = {"headers": headers, "max_msg_size": 0, "heartbeat": _HEARTBEAT_SECONDS}
            async with session.ws_connect(address, **options) as socket:
                reason = "its process stopped"
                sending = asyncio.create_task(self.outbox.flush_to(socket.send_bytes))
                try:
                    while (message := await socket.receive()).type == aiohttp.WSMsgType.BINARY:
                        self._deliver(message.data)
                finally:
                    sending.cancel()
                    sending.add_done_callback(lambda task: task.cancelled() or task.exception())
        except aiohttp.WSServerHandshakeError:
            reason = "it does not share this ledger, so it needs a `token_env` in router.yaml"
        except aiohttp.ClientError, OSError:
            pass
        finally:
            # The ledger knows whether a call had begun to act, so any may be offered again.
            for delivery in self.waiting.values():
                with suppress(asyncio.InvalidStateError):
                    delivery.set_exception(unreachable(colony, reason, True, True))

    def _deliver(self, message: bytes) -> None:
        for number, delivery in _decode_deliveries(message):
            if (waiter := self.waiting.get(number)) and not waiter.done():
                waiter.set_result(delivery)
