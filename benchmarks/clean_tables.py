"""`clean` beside polars on tables of other kinds than the goal's, once their rules are known."""

import csv
import json
import os
import random
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

import colonyforge

ROWS = 500_000
_LEARNED_FROM = 50_000
_ROUNDS = 3

chance = random.Random(0)
WORDS = ["".join(chance.choices("abcdefghilmnoprstu", k=7)) for _ in range(2000)]
SCHEMA = {
    "properties": {
        "name": {"type": "string", "minLength": 1},
        "email": {"type": "string", "format": "email"},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "joined": {"type": "string", "format": "date"},
    }
}


def person(number: int) -> dict[str, Any]:
    name, town, fault = chance.choices(WORDS, k=2), chance.choice(WORDS[:60]), chance.randrange(100)
    return {
        "id": number,
        "name": " " * (fault == 0) + " ".join(name).title(),
        "email": f"{name[0]}{number}@example.com",
        "town": town.upper() if fault == 1 else town.title(),
        "age": "N/A" if fault == 2 else chance.randint(18, 90),
        "balance": round(chance.uniform(0, 9999), 2),
        "joined": str(date(2020, 1, 1) + timedelta(chance.randrange(1500))),
    }


def event(number: int) -> dict[str, Any]:
    at = datetime(2024, 1, 1) + timedelta(seconds=7 * number)
    return {"id": chance.randbytes(16).hex(), "at": at.isoformat(), "level": chance.random()}


def review(number: int) -> dict[str, Any]:
    ending = chance.choice([".", ", too.", ' "quoted"', "\nand a second line"])
    return {"id": number, "text": " ".join(chance.choices(WORDS, k=10)) + ending}


def payment(number: int) -> dict[str, Any]:
    amount = f"{chance.uniform(1, 9999):.2f}".replace(".", ",")
    return {"id": number, "payee": chance.choice(WORDS[:60]), "amount": amount}


TABLES: dict[str, tuple[Callable[[int], dict[str, Any]], dict[str, Any]]] = {
    "People, 3% of them with an error": (person, {}),
    "The same, with a schema": (person, {"schema": SCHEMA}),
    "The same, with every cell quoted": (person, {"quoting": csv.QUOTE_ALL}),
    "The same, written as JSON lines": (person, {"out": ".jsonl"}),
    "The same, read and written as JSON lines": (person, {"in": ".jsonl", "out": ".jsonl"}),
    "Events, with no value repeated": (event, {}),
    "Reviews, with quotes and line breaks": (review, {}),
    "Payments, each with a decimal comma to repair": (payment, {"delimiter": ";"}),
}


def write(path: Path, rows: list[dict[str, Any]], how: dict[str, Any]) -> None:
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            dialect = {key: how[key] for key in ("quoting", "delimiter") if key in how}
            writer = csv.writer(file, lineterminator="\n", **dialect)
            writer.writerows([rows[0], *(row.values() for row in rows)])


def compare(make: Callable[[int], dict[str, Any]], how: dict[str, Any], folder: str) -> list[float]:
    """Our seconds, and the peer's."""
    source = Path(folder, "in" + how.get("in", ".csv"))
    out = Path(folder, "out" + how.get("out", ".csv"))

    def ours() -> None:
        colonyforge.run("clean", file=str(source), out=str(out), schema=how.get("schema"))

    def peer() -> None:
        if "in" in how:
            table = pl.read_ndjson(source, infer_schema_length=1000)
        else:
            table = pl.read_csv(source, infer_schema=False, separator=how.get("delimiter", ","))
        (table.write_ndjson if "out" in how else table.write_csv)(out)

    def seconds(work: Callable[[], None]) -> float:
        out.unlink()
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    write(source, list(map(make, range(_LEARNED_FROM))), how)
    ours()
    write(source, list(map(make, range(ROWS, 2 * ROWS))), how)
    rounds = [(seconds(ours), seconds(peer)) for _ in range(_ROUNDS)]
    return [median(side) for side in zip(*rounds, strict=True)]


def main() -> None:
    print("| Table | Rows a second | Of polars |\n|---|--:|--:|")
    for title, (make, how) in TABLES.items():
        with TemporaryDirectory() as folder:
            os.environ["COLONY_HOME"] = folder
            ours, peer = compare(make, how, folder)
        print(f"| {title} | {round(ROWS / ours, -3):,.0f} | {peer / ours:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
