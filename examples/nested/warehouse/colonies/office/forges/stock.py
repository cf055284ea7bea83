from colonyforge import Context, forge


@forge(valid_for="5m")
async def stock(ctx: Context, item: str) -> int:
    """Count an item across both halls."""
    return await ctx.call("count_north", item=item) + await ctx.call("count_south", item=item)
