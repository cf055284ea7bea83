"""How many outputs it takes to catch a change, how often an alarm is false, and what it costs.

Trials draw from the pools that `benchmarks.drift_pools` has made, so they share outputs.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.drift_pools import CONDITIONS, FILE, QUESTIONS, Pools
from colonyforge import Runtime
from colonyforge.governance.drift import Monitor, looks
from colonyforge.governance.drift.canaries import BASELINE_RUNS, CHECK_RUNS
from colonyforge.governance.drift.traffic import SIDE
from colonyforge.models import embeddings
from colonyforge.testing import ScriptedModel

THRESHOLD = 0.15
CANARY_LOOKS, TRAFFIC_LOOKS = 7, 168
TRIALS = 20

chance = random.Random(0)


def shuffled(pool: list[list[str | None]]) -> dict[str, list[str | None]]:
    return {str(number): chance.sample(each, len(each)) for number, each in enumerate(pool)}


def draw(pool: looks.Outputs, count: int) -> looks.Outputs:
    return {name: chance.sample(each, count // QUESTIONS) for name, each in pool.items()}


def split(pools: Pools, count: int) -> tuple[looks.Outputs, looks.Outputs]:
    """A baseline of unchanged outputs, and the unchanged outputs that are not in it."""
    pool, each = shuffled(pools["unchanged"]), count // QUESTIONS
    return {n: x[:each] for n, x in pool.items()}, {n: x[each:] for n, x in pool.items()}


def look(before: looks.Outputs, after: looks.Outputs, level: float, threshold: float) -> bool:
    found = looks.look(before, after, level, threshold, chance.getrandbits(32))
    assert found
    return found.shifted


def freezes(baseline: looks.Outputs, pool: looks.Outputs, count: int, earlier: int) -> bool:
    level = looks.level_of(earlier, CANARY_LOOKS, looks.CANARY_FALSE_ALARMS)
    return look(baseline, draw(pool, count), level, THRESHOLD) and look(
        baseline, draw(pool, count), looks.CONFIRMATION_LEVEL, 0
    )


def alerts(baseline: looks.Outputs, pool: looks.Outputs, count: int) -> bool:
    """As live traffic, where nothing says which outputs answer the same question."""
    sides = baseline, draw(pool, count)
    before, after = ({"": [x for each in side.values() for x in each if x]} for side in sides)
    level = looks.level_of(0, TRAFFIC_LOOKS, looks.TRAFFIC_FALSE_ALARMS)
    return look(before, after, level, THRESHOLD)


def quality() -> None:
    pools: Pools = json.loads(FILE.read_bytes())
    print({name: sum(map(len, pool)) for name, pool in pools.items()})
    counts = (20, 40, 60, CHECK_RUNS)
    print(f"Of {TRIALS} trials: freezes at {counts} canary outputs; alerts at {SIDE} live outputs")
    for name in list(CONDITIONS)[1:]:
        pool = shuffled(pools[name])
        cells = [
            sum(
                freezes(split(pools, BASELINE_RUNS)[0], pool, count, trial % CANARY_LOOKS)
                for trial in range(TRIALS)
            )
            for count in (() if name == "other topic" else counts)
        ]
        live = sum(alerts(split(pools, SIDE)[0], pool, SIDE) for _ in range(TRIALS))
        print(name, cells, live, flush=True)
    frozen = 0
    for _ in range(100):
        baseline, rest = split(pools, BASELINE_RUNS)
        frozen += any(freezes(baseline, rest, CHECK_RUNS, day) for day in range(CANARY_LOOKS))
    print(f"Unchanged: {frozen} of 100 windows of {CANARY_LOOKS} looks froze")
    print(f"Unchanged: {sum(alerts(*split(pools, SIDE), SIDE) for _ in range(100))} of 100 alerted")


async def overhead(folder: Path) -> None:
    """The chore's CPU seconds against those of the calls that it samples, at the default rate."""
    forges = folder / "colonies/desk/forges"
    forges.mkdir(parents=True)
    (forges / "ask.yaml").write_text("name: ask\nprompt: '{{ text }}'\n")
    (forges / "echo.py").write_text(
        "from colonyforge import forge\n@forge\nasync def echo(text: str) -> str:\n return text\n"
    )
    (forges.parent / "colony.yaml").write_text("drift: {canary_tokens: 0}\n")
    with ScriptedModel(lambda _: "Your card is on its way.") as model:
        async with Runtime.open(folder, model=model, home=folder / "state") as runtime:
            for intent, rounds in (("echo", 400), ("ask", 40)):
                monitor, serving, sampling = Monitor(), 0.0, 0.0
                for _ in range(2):
                    began = time.thread_time()  # leaves out the mock and the ledger's writer
                    for _ in range(rounds):
                        calls = (runtime.execute(intent, {"text": "Hello"}) for _ in range(64))
                        await asyncio.gather(*calls)
                    serving += time.thread_time() - began
                    began = time.process_time()
                    await monitor(runtime)
                    sampling += time.process_time() - began
                print(f"{intent}: {sampling:.3f} s of sampling for {serving:.1f} s of calls")

    pools: Pools = json.loads(FILE.read_bytes())
    for what in ("first", "later"):
        began = time.process_time()
        alerts(*split(pools, SIDE), SIDE)
        print(f"A {what} look at traffic: {time.process_time() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overhead", action="store_true")
    if parser.parse_args().overhead:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(overhead(Path(folder)))
        return
    real = embeddings.embed
    once = cache(lambda text, model: real([text], model)[0])
    with patch.object(
        embeddings, "embed", lambda xs, model: np.array([once(x, model) for x in xs])
    ):
        quality()


if __name__ == "__main__":
    main()
