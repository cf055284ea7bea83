from pydantic import BaseModel
from shop import database

from colonyforge import Context, forge


class Paid(BaseModel):
    """Cents refunded on this ruling, and on earlier ones."""

    now: int = 0
    before: int = 0


def paid(ctx: Context) -> Paid | None:
    """What the shop's books say. After a crash, this settles whether the refund was made."""
    ruling, ruling_id = ctx.evidence["arbitrate"], ctx.evidence.id("arbitrate")
    with database() as shop:
        query = "SELECT * FROM refunds WHERE payment_id = ?"
        rows = [shop.execute(query, [payment]).fetchone() for payment in ruling["duplicates"]]
    if None in rows:
        return None
    now = sum(row["cents"] for row in rows if row["arbitration_id"] == ruling_id)
    return Paid(now=now, before=sum(row["cents"] for row in rows) - now)


@forge(side_effects=True, evidence=["arbitrate"], reconcile=paid)
def refund(ctx: Context) -> Paid:
    """Refund the payments that arbitration found to be duplicates, and annotate the order."""
    ruling, ruling_id = ctx.evidence["arbitrate"], ctx.evidence.id("arbitrate")
    with database() as shop:
        inserted = shop.executemany(
            "INSERT OR IGNORE INTO refunds SELECT id, cents, ? FROM payments WHERE id = ?",
            [(ruling_id, payment) for payment in ruling["duplicates"]],
        )
        if inserted.rowcount:
            query = "UPDATE orders SET arbitration_id = ? WHERE id = ?"
            shop.execute(query, [ruling_id, ruling["order_id"]])
    return paid(ctx)
