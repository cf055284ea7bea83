"""What the ledger's jobs cost as it grows. Times are on the clock, with CPU time in brackets."""

import argparse
import asyncio
import inspect
import random
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from typing import Any

from benchmarks.harness import PAYLOAD, folder_on_disk
from benchmarks.ledger import answer, fill
from colonyforge.ledger import Ledger
from colonyforge.ledger.audit import audit
from colonyforge.ledger.issuing import issue_receipt
from colonyforge.ledger.ledger import LEDGER_FILE
from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.recall import erase, revoke
from colonyforge.ledger.search import Query, search
from colonyforge.router.access import LOCAL

SMALL = 10


async def measure(ledger: Ledger, size: int, descendants: int) -> dict[str, str]:
    """Every job's result is checked, so that none is quick because it did nothing."""
    cells: dict[str, str] = {}

    async def timed(name: str, job: Callable[[], Any], repeats: int = 1) -> Any:
        began, cpu = time.perf_counter(), time.process_time()
        for _ in range(repeats):
            if inspect.isawaitable(result := job()):
                result = await result
        spent = (time.perf_counter() - began, time.process_time() - cpu)
        cells[name] = "{:,.2f} ms ({:,.2f})".format(*(1000 * each / repeats for each in spent))
        return result

    async def family(children: int) -> str:
        await ledger.append(source := answer())
        await fill(ledger, children, partial(answer, source.record.id))
        return source.record.id

    numbers = count()
    began, cpu = time.perf_counter(), time.process_time()
    ids = await fill(ledger, size, lambda: answer(data=PAYLOAD | {"order": f"n{next(numbers)}"}))
    rates = (size / (time.perf_counter() - began), size / (time.process_time() - cpu))
    cells["Appends a second"] = "{:,.0f} ({:,.0f})".format(*rates)
    store, chance = ledger.store, random.Random(0)
    store.scrub()
    cells["Bytes a record"] = f"{(ledger.home / LEDGER_FILE).stat().st_size / size:,.0f}"

    root = merkle.root(size, store.node)

    def prove() -> None:
        index = chance.randrange(size)
        proof = merkle.prove_inclusion(index, size, store.node)
        assert merkle.check_inclusion(store.node(0, index), index, size, proof, root)

    def receipt() -> dict[str, Any]:
        return issue_receipt(ledger, chance.choice(ids), may_read=bool, description_key=str)

    def find() -> None:
        number = chance.randrange(size)
        assert [hit.id for hit in search(ledger, LOCAL, Query(f"n{number}"))] == [ids[number]]

    await timed("Making and checking an inclusion proof", prove, 200)
    receipt()  # makes the key
    assert (await timed("A receipt", receipt, 20))["state"] == "valid"
    assert (await timed("Verifying everything", lambda: audit(store))).problems == []
    await timed("The first search, which builds the index", find)
    await timed("A search for a rare word", find, 20)
    jobs = [(revoke, SMALL), (erase, SMALL), (revoke, descendants)]
    for job, children in jobs:
        work = partial(job, ledger, [await family(children)], by="local", reason="benchmark")
        name = f"`{job.__name__}` with {children:,} descendants"
        assert len((await timed(name, work)).affected) == children + 1
        if children == SMALL:
            await timed(f"The next search after `{job.__name__}`", find)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ledger_scale", description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--descendants", type=int, default=100_000)
    options = parser.parse_args()
    columns = []
    for size in options.sizes:
        with (
            folder_on_disk() as home,
            closing(Ledger(home)) as ledger,
        ):
            columns.append(asyncio.run(measure(ledger, size, options.descendants)))
    print("| Clock (CPU) |", " | ".join(f"{size:,} records" for size in options.sizes), "|")
    print("|---|" + "--:|" * len(columns))
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")


if __name__ == "__main__":
    main()
