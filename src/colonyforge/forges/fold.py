"""Carry a memory from each item to the next, without making a long input one serial chain."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.split import pack, rank


async def fold[Memory, Item](
    ctx: Context,
    step: Callable[[Context, Memory, Item], Awaitable[Memory]],
    items: Sequence[Item],
    *,
    start: Callable[[], Memory],
    merge: Callable[[Context, list[Memory]], Awaitable[Memory]],
    section: int = 8,
    key: Callable[[Item], str] = str,
    label: str = "Reading",
) -> Memory:
    """`memory = await step(ctx, memory, item)` for each item in turn, a section at a time.

    Sections hold at most `section` items, run concurrently, and each begins with a fresh `start()`.
    `merge` then gets their memories in order, even if there is only one, or none. Sections are cut
    by each item's `key`, not by position, so a changed item disturbs only the sections near it.
    """
    if section < 1:
        raise ColonyError("invalid_input", "A section holds at least one item. Raise `section`.")
    done = 0

    async def through(ctx: Context, run: range) -> Memory:
        nonlocal done
        memory = start()
        for index in run:
            memory = await step(ctx, memory, items[index])
            await asyncio.sleep(0)  # a resumed step awaits nothing, and would hold up live ones
            done += 1
            ctx.report(label, done, len(items))
        return memory

    runs = pack([1] * len(items), [rank(key(item)) for item in items], section)
    ctx.report(label, 0, len(items))
    # With no label, `map` leaves the progress to be counted in items and not in sections.
    return await merge(ctx, await ctx.map(through, runs, label=""))
