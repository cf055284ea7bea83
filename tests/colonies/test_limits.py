import asyncio
import time

import pytest

from colonyforge import ColonyError, Runtime

CALLER = """
import asyncio
from colonyforge import Context, forge

@forge
async def {name}(ctx: Context, onward: bool) -> str:
    await asyncio.sleep(0.05)
    return await ctx.call("{other}", onward=False) if onward else "{name}"

@forge
async def many_{other}(ctx: Context, count: int) -> list[str]:
    return await ctx.map(lambda ctx, _: ctx.call("{other}", onward=False), range(count))
"""


@pytest.fixture
def ring(write):
    def ring(names, limits):
        for name, other in zip(names, [*names[1:], names[0]], strict=True):
            write(f"colonies/{name}/forges/f.py", CALLER.format(name=name, other=other))
            write(f"colonies/{name}/colony.yaml", f"limits: {limits}")

    return ring


@pytest.mark.parametrize("names", ["ab", "abc"])
async def test_full_colonies_that_call_one_another_do_not_wait_for_ever(ring, names):
    ring(names, "{concurrency: 1}")
    async with Runtime.open() as runtime, asyncio.timeout(20):
        for name in names:
            await runtime.execute(name, {"onward": True})
        calls = (runtime.execute(name, {"onward": True}) for name in names)
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        [refusal] = [outcome for outcome in outcomes if isinstance(outcome, ColonyError)]
        assert (refusal.code, "waits for the other" in refusal.message) == ("rate_limited", True)
        for name in names:
            await runtime.execute(name, {"onward": True})


async def test_a_map_waits_for_a_colony_whose_queue_is_full(ring, scripted):
    ring("ab", "{concurrency: 1, queue: 0}")
    async with Runtime.open(model=scripted([])) as runtime:
        assert (await runtime.execute("many_b", {"count": 5})).result == ["b"] * 5


async def test_a_map_keeps_to_the_rate_of_the_colony_that_it_calls(ring, scripted):
    ring("ab", "{rate_per_s: 10}")
    async with Runtime.open(model=scripted([])) as runtime:
        began = time.monotonic()
        assert (await runtime.execute("many_b", {"count": 16})).result == ["b"] * 16
        assert time.monotonic() - began >= 0.6
