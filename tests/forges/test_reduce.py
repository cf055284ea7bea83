import pytest

from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.forges.reduce import reduce_to_fit


async def reduced(home, items, shorten, budget):
    """The items that are left, and every group that was combined."""
    groups = []

    async def combine(ctx, group):
        groups.append(tuple(group))
        return shorten(group)

    @forge
    async def tree(ctx: Context) -> list[str]:
        return await reduce_to_fit(ctx, combine, items, size=len, budget=budget)

    async with Runtime.open(home=home) as runtime:
        return (await runtime.execute(tree)).result, groups


def extent(group):
    return f"{group[0][:4]}-{group[-1][-4:]}"


ITEMS = [f"{number:04}-{number:04}" for number in range(0, 2000, 2)]


async def test_every_item_is_combined_in_order_until_the_rest_fits(tmp_path):
    left, groups = await reduced(tmp_path, ITEMS, extent, 90)
    assert len("".join(left)) <= 90
    assert left == sorted(left)
    assert extent(left) == "0000-1998"
    assert max(len("".join(group)) for group in groups) <= 90
    assert {item for group in groups for item in group} >= set(ITEMS)
    assert len(groups) < len(ITEMS) / 4


async def test_items_that_already_fit_are_left_alone(tmp_path):
    assert await reduced(tmp_path, ["a", "b"], extent, 2) == (["a", "b"], [])


async def test_an_inserted_item_changes_few_groups(tmp_path):
    _, before = await reduced(tmp_path, ITEMS, extent, 90)
    _, after = await reduced(tmp_path, sorted([*ITEMS, "0011-0011"]), extent, 90)
    assert 1 <= len(set(after) - set(before)) <= 8


async def test_a_round_that_does_not_shrink_stops_the_run_with_the_reason(tmp_path):
    with pytest.raises(ColonyError, match="not shrinking") as caught:
        await reduced(tmp_path, ITEMS, "".join, 90)
    assert caught.value.details["before"] == caught.value.details["after"] == 9000
