from typing import Literal

from pydantic import BaseModel

from colonyforge import Context, forge


class Ticket(BaseModel):
    topic: Literal["billing", "delivery", "login", "other"]


@forge(persistent="You sort a shop's support tickets.")
async def triage(ctx: Context, text: str) -> Ticket:
    """Say what a support ticket is about."""
    prompt = (
        "The topics are billing (charges, invoices, refunds), delivery (parcels, shipping), "
        f"login (passwords, accounts) and other.\n\nTicket: {text}\n\nWhat is its topic?"
    )
    return await ctx.ask(prompt, Ticket)
