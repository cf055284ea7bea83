"""What a server does between requests."""

import asyncio
import logging
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from colonyforge.errors import ColonyError
from colonyforge.forges.call import answer_key
from colonyforge.forges.run import BACKGROUND
from colonyforge.governance.alerts import alert
from colonyforge.governance.drift import Monitor
from colonyforge.governance.edits import Watch
from colonyforge.ledger import Evidence, uploads
from colonyforge.ledger.backlog import backlog
from colonyforge.router.access import Identity
from colonyforge.router.retention import Retention
from colonyforge.router.run_status import status
from colonyforge.router.runs import Runs
from colonyforge.runtime import Runtime

MAX_BACKLOG = 1_000_000

_PROBE_SECONDS, _LATE_SECONDS = 300, 120

log = logging.getLogger("colonyforge")


async def keep_up(runtime: Runtime, *, router: bool) -> None:
    """Runs until it is cancelled. A worker, or a colony apart, leaves some chores to the router."""
    chores = [
        every(1, runtime, _refresh_knowledge),
        every(5, runtime, _index),
        every(0.5, runtime, Watch()),
    ]
    if runtime.ledger.store.bucket():
        chores += [every(1, runtime, _check_backlog), every(1, runtime, _upload)]
        chores += [every(_PROBE_SECONDS, runtime, _probe_uploads)] if router else []
    if router:
        chores += [_pick_up_runs(runtime), _retain(runtime), every(5, runtime, Monitor())]
    await asyncio.gather(*chores)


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
            cause = str(error).partition(": ")[0]  # what follows may differ with every try
            if said != cause:
                log.error("%s", error, exc_info=not isinstance(error, ColonyError))
            said = cause
        await asyncio.sleep(seconds)


async def _refresh_knowledge(runtime: Runtime) -> None:
    """A changed file recalls what was cited from it, whether or not anyone searches again."""
    shelves = [colony.shelf for colony in runtime.project.colonies.values() if colony.shelf]
    await asyncio.gather(*(shelf.refresh(runtime.ledger) for shelf in shelves))


async def _index(runtime: Runtime) -> None:
    from colonyforge.ledger.search import catch_up

    await asyncio.to_thread(catch_up, runtime.ledger)


async def _upload(runtime: Runtime) -> None:
    """A request that stalls is given up after 30 seconds, and its batch is then sent again."""
    if bucket := runtime.ledger.store.bucket():
        await uploads.upload(runtime.ledger, bucket)


async def _check_backlog(runtime: Runtime) -> None:
    """Past the cap, runs under way finish and no new ones are taken on."""
    ledger, cap = runtime.ledger, int(os.environ.get("COLONY_PAYLOADS_BACKLOG") or MAX_BACKLOG)
    is_full = (await asyncio.to_thread(uploads.backlog, ledger)).records > cap
    reason = f"Over {cap:,} records wait to be uploaded. Check COLONY_PAYLOADS and its server."
    ledger.refusal = reason if is_full else ""


async def _probe_uploads(runtime: Runtime) -> None:
    waiting = await asyncio.to_thread(uploads.backlog, runtime.ledger)
    if waiting.seconds > _LATE_SECONDS:
        message = (
            f"{waiting.records:,} records have waited up to {waiting.seconds:.0f} s for upload."
        )
        await alert(runtime.models.pool, "upload_late", "", message, **waiting._asdict())


async def _retain(runtime: Runtime) -> None:
    retention = Retention(runtime.ledger, {})

    async def enforce(runtime: Runtime) -> None:
        nonlocal retention
        if retention.periods != runtime.project.retention:
            retention = Retention(runtime.ledger, runtime.project.retention)
        await retention.enforce(reason="Its retention period is over.")

    shortest = min(runtime.project.retention.values(), default=math.inf) / 1000
    await every(min(max(shortest / 2, 1), 600), runtime, enforce)


async def _pick_up_runs(runtime: Runtime) -> None:
    """Background runs that the last server did not finish."""
    ledger = runtime.ledger

    def unfinished() -> list[Evidence]:
        started = backlog(ledger, BACKGROUND, answer_key(""))
        return [first for first in started if status(ledger, first) in ("queued", "interrupted")]

    for first in await asyncio.to_thread(unfinished):
        with suppress(ColonyError):
            await Runs(runtime.router, Identity(first.record.caller, "caller")).carry_on(first)
