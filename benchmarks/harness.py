"""What the benchmarks share: goals, load at a fixed concurrency, and servers on loopback."""

import asyncio
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SECONDS = 3.0
WARM_UP_SECONDS = 0.5
QUIET_PEERS = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
PAYLOAD = {"text": "The order was charged twice, and the customer wants one charge back."}


@dataclass(frozen=True)
class Goal:
    """Two measurements, each a `module:function` that returns a rate, and the ratio to reach."""

    work: str
    ours: str
    peer_name: str
    peer: str
    ratio: float


async def rate(call: Callable[[], Awaitable[object]], concurrency: int) -> float:
    """Finished calls a second, with `concurrency` callers that each wait for their answer."""

    async def caller(until: float) -> int:
        calls = 0
        while time.perf_counter() < until:
            await call()
            calls += 1
        return calls

    for seconds in (WARM_UP_SECONDS, SECONDS):
        began = time.perf_counter()
        calls = await asyncio.gather(*(caller(began + seconds) for _ in range(concurrency)))
    return sum(calls) / (time.perf_counter() - began)


@contextmanager
def folder_on_disk() -> Iterator[Path]:
    """Not in the temporary folder, which may be in memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        yield Path(folder).resolve()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command: list[str], port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of the block, which starts once `port` answers."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        else:
            raise RuntimeError(f"{command} did not start")
        yield process
    finally:
        process.terminate()
        process.wait()


def python(module: str, *args: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, args)]
