"""Rows a second through `clean` once its rules are known, and through polars alone.

The rules are learned from one month's orders, and timed on another's.
"""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path

ROWS = 1_000_000
_LEARNED_FROM = 50_000


def orders(month: int, rows: int) -> Path:
    """Orders of 500 customers and some new ones. One row in twenty is wrong; a few are broken."""
    shop, chance = random.Random(0), random.Random(month)

    def word() -> str:
        return "".join(shop.choices("abcdefghilmnoprstu", k=9)).title()

    towns = [(word(), f"{shop.randrange(10**5):05}") for _ in range(80)]
    customers = [(f"C{n}", f"{word()} {word()}", *shop.choice(towns)) for n in range(500)]
    products = [f'"{word()}, {word()}"' if n % 10 == 0 else word() for n in range(200)]
    path = Path(os.environ["COLONY_HOME"], f"orders-{month}.csv")
    with path.open("w") as file:
        file.write("order,customer,name,town,postcode,product,day,weight_kg,price\n")
        for order in range(month * ROWS, month * ROWS + rows):
            customer, name, town, postcode = chance.choice(customers)
            if chance.randrange(2000) == 0:
                customer, name = f"N{order}", f"{word()} {word()}"
            price = str(chance.randrange(100, 50_000) / 100)
            day = f"2024-{month:02}-{chance.randint(1, 28):02}"
            weight = str(chance.randint(1, 40))
            match chance.randrange(140):
                case 0:
                    weight += " kg"
                case 1:
                    weight = "N/A"
                case 2:
                    day = day.replace("-", "/")
                case 3:
                    lost = chance.randrange(1, 8)
                    town = town[:lost] + town[lost + 1 :]
                case 4:
                    town = town.upper()
                case 5:
                    name += " "
                case 6:
                    price = f"${price}"
                case 7 if chance.random() < 0.02:
                    price += ",stray"
            cells = (customer, name, town, postcode, chance.choice(products), day, weight, price)
            file.write(f"{order},{','.join(cells)}\n")
    return path


def _ours(rows: int) -> Callable[[], object]:
    import colonyforge

    earlier, path = orders(1, _LEARNED_FROM), orders(2, rows)
    colonyforge.run("clean", file=str(earlier), out=f"{earlier}.out.csv")

    def work() -> None:
        result = colonyforge.run("clean", file=str(path), out=f"{path}.out.csv").result
        assert result["read"] == rows
        assert result["repaired"] > 0.95 * rows / 20

    return work


def _polars(rows: int) -> Callable[[], object]:
    import polars as pl

    path = orders(2, rows)

    def work() -> None:
        # As text: inferred types would drop the zeros of a postcode, and fail at `6 kg`.
        table = pl.read_csv(path, infer_schema=False, truncate_ragged_lines=True)
        table.write_csv(f"{path}.out.csv")

    work()  # our side has been through polars once too
    return work


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def ours() -> float:
    return ROWS / _seconds(_ours(ROWS))


def polars() -> float:
    return ROWS / _seconds(_polars(ROWS))
