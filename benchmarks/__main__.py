"""Measure goals. Each side runs in a new process with a new state folder, turn and turn about."""

import argparse
import asyncio
import inspect
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.goals import GOALS
from benchmarks.harness import python

QUIET_PEERS = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


def measure(side: str) -> float:
    # Not the temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as home:
        environment = os.environ | QUIET_PEERS | {"COLONY_HOME": str(Path(home).resolve())}
        printed = subprocess.check_output(python("benchmarks", "--side", side), env=environment)
    return float(printed.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("goals", nargs="*", default=list(GOALS), help=", ".join(GOALS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", help="run one module:function here, as for a profiler")
    options = parser.parse_args()
    if options.side:
        result = resolve_name(f"benchmarks.{options.side}")()
        print(asyncio.run(result) if inspect.iscoroutine(result) else result)
        return
    print("| | Work | Ours, a second | Peer | Peer, a second | Ratio | Goal |")
    print("|---|---|--:|---|--:|--:|--:|")
    for name in options.goals:
        goal = GOALS[name]
        rounds = [(measure(goal.ours), measure(goal.peer)) for _ in range(options.rounds)]
        ours, peer = map(statistics.median, zip(*rounds, strict=True))
        verdict = f"{goal.ratio:g}x" + ("" if ours / peer >= goal.ratio else ", missed")
        cells = [name, goal.work, f"{ours:,.0f}", goal.peer_name, f"{peer:,.0f}"]
        print("|", " | ".join([*cells, f"{ours / peer:.2f}x", verdict]), "|", flush=True)


main()
