from colonyforge import Context, forge


@forge
async def can_order(ctx: Context, item: str, quantity: int) -> dict:
    """Say whether the warehouse can fill an order."""
    in_stock = await ctx.call("stock", item=item)
    return {"possible": quantity <= in_stock, "in_stock": in_stock}
