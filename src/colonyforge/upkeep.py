"""What a server does between requests."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from colonyforge.errors import ColonyError
from colonyforge.runtime import Runtime

log = logging.getLogger("colonyforge")


async def keep_up(runtime: Runtime) -> None:
    """Runs until it is cancelled."""
    await asyncio.gather(every(1, runtime, _refresh_knowledge))


async def every(
    seconds: float, runtime: Runtime, chore: Callable[[Runtime], Awaitable[object]]
) -> None:
    """A chore that fails is logged, once for each cause, and tried again."""
    said = ""
    while True:
        try:
            await chore(runtime)
            said = ""
        except Exception as error:
            if said != str(error):
                log.error("%s", error, exc_info=not isinstance(error, ColonyError))
            said = str(error)
        await asyncio.sleep(seconds)


async def _refresh_knowledge(runtime: Runtime) -> None:
    """A changed file recalls what was cited from it, whether or not anyone searches again."""
    shelves = [colony.shelf for colony in runtime.project.colonies.values() if colony.shelf]
    await asyncio.gather(*(shelf.refresh(runtime.ledger) for shelf in shelves))
