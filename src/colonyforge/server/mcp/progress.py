"""Telling a client how far its call has come, which also keeps its timeout from running out."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from colonyforge.forges.run import Progress
from colonyforge.router.envelope import WATCHER

_LOOK_SECONDS, _QUIET_SECONDS = 0.25, 5

Send = Callable[[float, None, str], Awaitable[None]]


@asynccontextmanager
async def reporting(send: Send) -> AsyncIterator[None]:
    """Report each new stage of the runs that begin in the block, or else that they go on.

    The figure must rise, and each stage counts from nothing, so it is the seconds that have passed.
    """
    stage = "Working"

    def note(progress: Progress) -> None:  # on the colony's thread
        nonlocal stage
        if progress.stage:
            out_of = f"/{progress.total:,}" if progress.total else ""
            stage = f"{progress.stage} {progress.done:,}{out_of}"

    async def relay() -> None:
        began = sent_at = time.monotonic()
        sent = ""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if stage != sent or time.monotonic() - sent_at >= _QUIET_SECONDS:
                sent, sent_at = stage, time.monotonic()
                await send(round(sent_at - began, 2), None, sent)

    token, relaying = WATCHER.set(note), asyncio.create_task(relay())
    try:
        yield
    finally:
        WATCHER.reset(token)
        relaying.cancel()
        await asyncio.gather(relaying, return_exceptions=True)
