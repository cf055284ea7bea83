"""Rows a second through `clean` once its rules are known, and through polars alone."""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path

ROWS = 1_000_000


def _orders() -> Path:
    """A million orders of 500 customers. About one row in twenty has a wrong cell."""
    chance = random.Random(0)

    def word() -> str:
        return "".join(chance.choices("abcdefghilmnoprstu", k=9)).title()

    towns = [f"{word()},{chance.randrange(10**5):05}" for _ in range(80)]
    customers = [f"C{n},{word()} {word()},{chance.choice(towns)}" for n in range(500)]
    products = [f'"{word()}, {word()}"' if n % 10 == 0 else word() for n in range(200)]
    path = Path(os.environ["COLONY_HOME"], "orders.csv")
    with path.open("w") as file:
        file.write("order,customer,name,town,postcode,product,day,weight_kg,price\n")
        for order in range(ROWS):
            customer, price = chance.choice(customers), chance.randrange(100, 50_000) / 100
            day = f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
            weight = str(chance.randint(1, 40))
            match chance.randrange(80):
                case 0:
                    weight += " kg"
                case 1:
                    weight = "N/A"
                case 2:
                    day = day.replace("-", "/")
                case 3:
                    customer = customer[:-9] + customer[-8:]  # a letter of the town is lost
            file.write(f"{order},{customer},{chance.choice(products)},{day},{weight},{price}\n")
    return path


def _rate(work: Callable[[], object]) -> float:
    work()  # for us, this run learns the rules
    began = time.perf_counter()
    work()
    return ROWS / (time.perf_counter() - began)


def ours() -> float:
    import colonyforge

    path = _orders()

    def work() -> None:
        result = colonyforge.run("clean", file=str(path), out=f"{path}.out.csv").result
        assert result["kept"] + result["repaired"] == ROWS
        assert result["repaired"] > ROWS / 25

    return _rate(work)


def polars() -> float:
    import polars as pl

    path = _orders()
    return _rate(lambda: pl.read_csv(path).write_csv(f"{path}.out.csv"))
