"""Measure goals. Each side runs in a new process with a new state folder, turn and turn about."""

import argparse
import asyncio
import inspect
import os
import subprocess
from pkgutil import resolve_name

from benchmarks import report
from benchmarks.goals import GOALS
from benchmarks.harness import QUIET_PEERS, folder_on_disk, python


def measure(side: str) -> float:
    with folder_on_disk() as home:
        environment = os.environ | QUIET_PEERS | {"COLONY_HOME": str(home)}
        printed = subprocess.check_output(python("benchmarks", "--side", side), env=environment)
    return float(printed.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "goals", nargs="*", default=[*GOALS, "S8"], help=f"{', '.join(GOALS)}, S8 (with S9)"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="put the results in the docs")
    parser.add_argument("--side", help="run one module:function here, as for a profiler")
    options = parser.parse_args()
    if options.side:
        result = resolve_name(f"benchmarks.{options.side}")()
        print(asyncio.run(result) if inspect.iscoroutine(result) else result)
        return
    results = []
    for name in options.goals:
        if goal := GOALS.get(name):
            rounds = [(measure(goal.ours), measure(goal.peer)) for _ in range(options.rounds)]
            results.append(report.Result(name, goal, rounds))
            print(results[-1].row(), flush=True)
    summaries = ""
    if "S8" in options.goals:
        print(summaries := subprocess.check_output(python("benchmarks.summaries"), text=True))
    if options.write:
        report.write(results, summaries)


main()
