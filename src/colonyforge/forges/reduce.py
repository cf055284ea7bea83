"""Combine more items than one model call can hold, as a tree."""

from collections.abc import Awaitable, Callable, Sequence

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.split import pack, rank

# A round that keeps more than this would need dozens of further rounds, each paid for.
_MOST_KEPT = 0.9


async def reduce_to_fit[Item](
    ctx: Context,
    combine: Callable[[Context, list[Item]], Awaitable[Item]],
    items: Sequence[Item],
    *,
    size: Callable[[Item], int],
    budget: int,
    key: Callable[[Item], str] = str,
    label: str = "Combining",
) -> list[Item]:
    """Combine neighbours, round after round, until the items together fit `budget`.

    The last call is left to the caller, because it usually asks for something different from the
    others. A round's groups run concurrently, and each fits `budget` unless it is a single item
    that is too large. Groups are cut by each item's `key`, not by position, so a changed item
    disturbs only the groups above it.
    """
    level = list(items)
    sizes = [size(item) for item in level]
    while (before := sum(sizes)) > budget:
        runs = pack(sizes, [rank(key(item)) for item in level], budget)
        level = await ctx.map(combine, [level[run.start : run.stop] for run in runs], label=label)
        sizes = [size(item) for item in level]
        if (after := sum(sizes)) > max(budget, _MOST_KEPT * before):
            raise ColonyError(
                "forge_failed",
                f"{label} is not shrinking the input: a round took it from {before} to {after} "
                f"tokens, and {budget} fit. Ask for shorter results, or use a larger context.",
                before=before,
                after=after,
                budget=budget,
            )
    return level
