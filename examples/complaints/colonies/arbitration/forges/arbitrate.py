from datetime import datetime, timedelta
from itertools import combinations
from typing import Literal

from pydantic import BaseModel
from shop import database

from colonyforge import Context, forge

WINDOW = timedelta(seconds=5)

Finding = Literal[
    "duplicate", "far_apart", "other_address", "other_amount", "single_payment", "unknown_order"
]


class Payment(BaseModel):
    id: int
    cents: int
    paid_at: datetime
    address: str


class Ruling(BaseModel):
    order_id: str
    finding: Finding
    duplicates: list[int] = []


@forge
def arbitrate(ctx: Context) -> Ruling:
    """Rule on an escalated evidence pack."""
    order_id = ctx.evidence["claim"]["order_id"]
    with database() as shop:
        query = "SELECT * FROM payments WHERE order_id = ? ORDER BY paid_at, id"
        payments = [Payment(**row) for row in shop.execute(query, [order_id])]
    ctx.record("payments", payments)  # the ruling descends from the rows that it read

    close = [(a, b) for a, b in combinations(payments, 2) if b.paid_at - a.paid_at < WINDOW]
    same_address = [(a, b) for a, b in close if a.address == b.address]
    if duplicates := {b.id for a, b in same_address if a.cents == b.cents}:
        return Ruling(order_id=order_id, finding="duplicate", duplicates=sorted(duplicates))
    if same_address:
        return Ruling(order_id=order_id, finding="other_amount")
    if close:
        return Ruling(order_id=order_id, finding="other_address")
    if len(payments) > 1:
        return Ruling(order_id=order_id, finding="far_apart")
    return Ruling(order_id=order_id, finding="single_payment" if payments else "unknown_order")
