"""The same work on many items, several at a time, each in a branch of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sized

from colonyforge.errors import Waiting
from colonyforge.forges.trail import Trail


async def fan_out[T, R](
    trail: Trail,
    function: Callable[[Trail, T], Awaitable[R]],
    items: Iterable[T],
    label: str,
    concurrency: int | None,
) -> list[R]:
    """See `Context.map`."""
    if concurrency is not None and concurrency < 0:
        raise ValueError("concurrency cannot be negative")
    call, run = trail.call, trail.call.run
    origin = await trail.parents()
    total = len(items) if isinstance(items, Sized) else None
    waiting = enumerate(items)
    results: dict[int, R] = {}
    failures: list[Exception] = []
    pauses: list[Exception] = []

    async def work() -> None:
        try:
            while not failures and (drawn := next(waiting, None)):
                call.check_wanted()
                branch = Trail(call, origin, f"{trail.branch}/{drawn[0]}")
                try:
                    results[drawn[0]] = await function(branch, drawn[1])
                except Waiting as pause:  # the others go on, so that all ask at once
                    pauses.append(pause)
                finally:
                    trail.merge([branch], origin)
                run.report(label, len(results), total)
        except Exception as error:
            failures.append(error)

    run.report(label, 0, total)
    workers = concurrency or await run.width(
        call.setting.colony, call.setting.model.concurrency, total
    )
    await asyncio.gather(*(work() for _ in range(min(workers, total or workers))))
    if failures or pauses:
        raise (failures or pauses)[0]
    return [results[index] for index in range(len(results))]
