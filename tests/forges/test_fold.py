import asyncio

import pytest

from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.forges.fold import fold


async def folded(runtime, items, step=None, section=4):
    async def remember(ctx, memory, item):
        memory.append(item)
        return memory

    async def keep_apart(ctx, memories):
        return [item for memory in memories for item in ["|", *memory]]

    @forge
    async def sections(ctx: Context) -> list[str]:
        return await fold(
            ctx, step or remember, items, start=list, merge=keep_apart, section=section
        )

    result = (await runtime.execute(sections, {})).result
    return [part.split() for part in " ".join(result).split("|")[1:]]


ITEMS = [f"item{number}" for number in range(60)]


async def test_every_item_is_folded_once_and_in_order_within_bounded_sections(runtime):
    sections = await folded(runtime, ITEMS)
    assert [item for section in sections for item in section] == ITEMS
    assert max(map(len, sections)) == 4


async def test_no_items_merge_no_memories(runtime):
    assert await folded(runtime, []) == []


async def test_an_inserted_item_disturbs_only_the_sections_near_it(runtime):
    before = await folded(runtime, ITEMS)
    after = await folded(runtime, [*ITEMS[:5], "new", *ITEMS[5:]])
    assert len([section for section in after if section not in before]) <= 3


async def test_sections_run_at_the_same_time(scripted):
    both = asyncio.Barrier(2)

    async def meet(ctx, memory, item):
        await asyncio.wait_for(both.wait(), 30)
        return [item]

    async with Runtime.open(model=scripted([])) as runtime:
        assert await folded(runtime, ["a", "b"], meet, section=1) == [["a"], ["b"]]


async def test_an_empty_section_is_refused(runtime):
    with pytest.raises(ColonyError, match="at least one item"):
        await folded(runtime, ITEMS, section=0)
