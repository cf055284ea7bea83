from colonyforge import Context, forge


@forge
async def report(ctx: Context, sales: dict[str, float]) -> str:
    """A quarter's tax report, built on the tax colony's answers."""
    due = [await ctx.call("tax_due", goods=goods, net=net) for goods, net in sales.items()]
    return f"Tax due on {' and '.join(sales)}: {sum(due):.2f}"
