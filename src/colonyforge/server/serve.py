"""Run the application until a signal, then let the calls under way finish."""

import asyncio
import gc
import signal
import time
from collections.abc import Callable

from granian.constants import Interfaces
from granian.server.embed.asyncio import Server

from colonyforge.runtime import SHUTDOWN_SECONDS, Runtime
from colonyforge.server.app import App
from colonyforge.server.ports import answers
from colonyforge.upkeep import keep_up

MAX_CONNECTIONS = 16_384


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def serve(runtime: Runtime, host: str, port: int, on_ready: Callable[[], None]) -> None:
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
        own = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        while not (stop.is_set() or await answers(own, port)):
            await asyncio.sleep(0.005)
        gc.freeze()  # so that no collection walks all that was imported
        if not stop.is_set():
            on_ready()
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
