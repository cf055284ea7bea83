from colonyforge import ColonyError, Context, forge


@forge
async def tax_due(ctx: Context, goods: str, net: float) -> float:
    """The tax on a sale, at the rate in this colony's knowledge."""
    for hit in await ctx.knowledge.search(goods):
        if hit.row and hit.row["goods"] == goods:
            return round(net * float(hit.row["percent"]) / 100, 2)
    raise ColonyError("invalid_input", f"There is no rate for {goods}. Add one to rates.csv.")
