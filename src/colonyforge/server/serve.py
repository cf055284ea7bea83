"""Run the application until a signal, then let the calls under way finish."""

import asyncio
import gc
import logging
import signal
import socket
import time
from collections.abc import Callable, Coroutine
from typing import Any

from granian.constants import Interfaces
from granian.server.embed.asyncio import Server

from colonyforge.errors import ColonyError
from colonyforge.runtime import SHUTDOWN_SECONDS, Runtime
from colonyforge.server.app import App
from colonyforge.upkeep import keep_up

MAX_CONNECTIONS = 16_384

log = logging.getLogger("colonyforge")


def claim_port(host: str, port: int) -> tuple[str, int]:
    """The address to bind, and a port that is free: `port`, or any if that is 0.

    Checked here because the server would happily share a port with another of its kind.
    """
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as probe:
            return probe.getsockname()[0], probe.getsockname()[1]
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        message = f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
        raise ColonyError("colony_unavailable", message) from None


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def serve(
    runtime: Runtime, host: str, port: int, on_ready: Callable[[App], Coroutine[Any, Any, None]]
) -> None:
    stop = stop_signal()
    async with runtime:
        await runtime.adopt(runtime.project)
        app = App(runtime)
        server = Server(
            app,
            host,
            port,
            interface=Interfaces.ASGINL,
            backlog=4096,
            backpressure=MAX_CONNECTIONS,
            log_enabled=False,
        )
        serving = asyncio.create_task(server.serve())
        serving.add_done_callback(lambda _: stop.set())
        upkeep = asyncio.create_task(keep_up(runtime, router=not runtime.placement.only))
        await asyncio.sleep(0.01)  # it is listening once it has had a turn
        # Calls make many short-lived objects and hardly any cycles. Collecting after every 700,
        # and walking all that was imported, would take a fifth of the server's time.
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)
        await on_ready(app)
        await stop.wait()

        app.stopping = True
        upkeep.cancel()
        server.stop()  # type: ignore[no-untyped-call]
        give_up = time.monotonic() + SHUTDOWN_SECONDS
        while app.busy and time.monotonic() < give_up:
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.1)  # for the last answers to leave
        if serving.done():
            serving.result()
