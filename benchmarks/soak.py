"""A server under mixed errors, timeouts and dropped clients, and under ten times its capacity."""

import argparse
import asyncio
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import free_port, python, serving
from colonyforge import Client, ColonyError
from colonyforge.testing import Scripted, ScriptedModel

FILES = {
    "colonies/mixed/forges/mixed.py": """
import asyncio
from colonyforge import Context, forge

@forge
async def echo(text: str) -> str:
    return text

@forge
def broken(text: str) -> str:
    raise ValueError(text)

@forge
async def slow(text: str) -> str:
    return await asyncio.sleep(0.2, text)

@forge(side_effects=True)
async def act(text: str) -> str:
    return await asyncio.sleep(0.05, text)

@forge
async def ask(ctx: Context, text: str) -> str:
    return await ctx.call("narrow", text=await ctx.ask(text))

@forge
async def wait(ctx: Context, text: str) -> bool:
    return (await ctx.approve(text)).approved
""",
    "colonies/narrow/colony.yaml": "limits: {concurrency: 4}",
    "colonies/narrow/forges/narrow.py": """
import asyncio
from colonyforge import forge

@forge
async def narrow(text: str) -> str:
    return await asyncio.sleep(0.04, text)
""",
}
CAPACITY = 100
"""Calls a second that `narrow` can take: four at a time, of 40 ms each."""
INTENTS = ["echo"] * 6 + ["broken", "slow", "act", "ask", "ask", "wait", "nothing"]


@contextmanager
def served() -> Iterator[tuple[int, str, psutil.Process]]:
    """A server's port, a token, and its process."""
    replies = ["fine"] * 5 + [
        Scripted(status=400),
        Scripted(drop=True),
        Scripted("late", delay=0.3),
    ]

    def reply(request: dict[str, Any]) -> Any:
        model.requests.clear(), model.request_headers.clear()
        return random.choice(replies)

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(reply) as model:
        for name, text in FILES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        os.environ |= model.env | {"COLONY_HOME": f"{folder}/state"}
        token = subprocess.check_output(python("colonyforge", "token", "create", "soak"), text=True)
        port = free_port()
        with serving(python("colonyforge", "serve", folder, "--port", port), port) as process:
            yield port, token.strip(), psutil.Process(process.pid)


async def call(client: Client, intent: str, **options: Any) -> str:
    try:
        await client.execute(intent, {"text": os.urandom(100).hex()}, **options)
    except ColonyError as error:
        return error.code
    return "ok"


async def hang_up(port: int, token: str) -> str:
    """In the middle of the body, or while the call is running."""
    body = b'{"intent": "slow", "input": {"text": "x"}}'
    head = f"POST /v1/execute HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
    _, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + random.choice([body, body[:9]])
    )
    await asyncio.sleep(0.02)
    writer.transport.abort()
    return "dropped"


async def soak(seconds: float) -> None:
    with served() as (port, token, server):
        outcomes: Counter[str] = Counter()
        end = time.monotonic() + seconds

        async def caller(client: Client) -> None:
            while time.monotonic() < end:
                if random.random() < 0.1:
                    outcomes[await hang_up(port, token)] += 1
                timeout = random.choice([None, None, 0.02, 0.1])
                key = os.urandom(8).hex()
                outcomes[await call(client, random.choice(INTENTS), timeout=timeout, key=key)] += 1
                await asyncio.sleep(0.05)

        async with Client(f"http://127.0.0.1:{port}", token) as client:
            callers = asyncio.gather(*(caller(client) for _ in range(8)))
            for step in range(1, 11):
                await asyncio.sleep(seconds / 10)
                megabytes, files = server.memory_info().rss / 2**20, server.num_fds()
                print(
                    f"{step * seconds / 600:5.1f} min: {megabytes:.0f} MB, {files} open files",
                    flush=True,
                )
            await callers
        print(dict(outcomes))


async def overload(seconds: float) -> None:
    with served() as (port, token, _):
        async with Client(f"http://127.0.0.1:{port}", token) as client:

            async def timed() -> tuple[str, float]:
                began = time.perf_counter()
                return await call(client, "narrow"), time.perf_counter() - began

            for share in (0.5, 10, 0.5):
                began, tasks = time.monotonic(), []
                while (elapsed := time.monotonic() - began) < seconds:
                    due = int(elapsed * share * CAPACITY) - len(tasks)
                    tasks += [asyncio.create_task(timed()) for _ in range(due)]
                    await asyncio.sleep(0.005)
                results = await asyncio.gather(*tasks)
                for code in sorted({code for code, _ in results}):
                    waits = [wait * 1000 for each, wait in results if each == code]
                    rate, median = len(waits) / seconds, statistics.median(waits)
                    print(f"{share:g}x: {code} {rate:.0f}/s, median {median:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--overload", action="store_true")
    options = parser.parse_args()
    asyncio.run(overload(10) if options.overload else soak(options.minutes * 60))
