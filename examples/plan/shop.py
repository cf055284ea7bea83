"""The two tools of restock.yaml. Orders are appended to orders.txt in the working folder."""

from pathlib import Path

from colonyforge import forge

STOCK = {"coffee": 4, "tea": 35, "sugar": 12}


def check_stock(item: str) -> str:
    """Say how many bags of an item are in stock."""
    if item.lower() not in STOCK:
        raise ValueError(f"the shop has only {', '.join(STOCK)}")
    return f"{STOCK[item.lower()]} bags of {item} are in stock."


@forge(side_effects=True)
def place_order(item: str, bags: int) -> str:
    """Order bags of an item from the supplier."""
    with Path("orders.txt").open("a", encoding="utf-8") as orders:
        orders.write(f"{bags} {item}\n")
    return f"Ordered {bags} bags of {item}."
