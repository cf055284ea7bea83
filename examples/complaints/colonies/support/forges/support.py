from typing import Annotated

from pydantic import Field

from colonyforge import Context, forge

from ._replies import Reply, language, reply
from .refund import refund


@forge
async def double_charge(
    ctx: Context, text: str, order_id: Annotated[str, Field(pattern=r"^ORD-\d+$")]
) -> Reply:
    """A customer says that an order was charged twice."""
    for hit in await ctx.knowledge.search(order_id):
        if hit.row and hit.row["order_id"] == order_id:
            return Reply(outcome="answered", message=hit.row[language(text)])

    # Arbitration gets the claim, and not the customer's words.
    await ctx.record("claim", {"order_id": order_id})
    ruling = await ctx.escalate("arbitrate", ["claim"])
    if ruling["finding"] != "duplicate":
        return reply(ruling["finding"], text, order=order_id)

    paid = await ctx.call(refund)
    outcome = "refunded" if paid.now else "already_refunded"
    return reply(outcome, text, order=order_id, amount=f"{(paid.now or paid.before) / 100:.2f}")


@forge
async def question(ctx: Context, text: str) -> Reply:
    """A customer asks about the shop's delivery, returns or other terms."""
    hits = [hit for hit in await ctx.knowledge.search(text) if hit.file == "help.md"]
    if not hits:
        return reply("no_answer", text)
    return reply("answered", text, quote=hits[0].text.split("\n\n")[-1])  # without its heading
