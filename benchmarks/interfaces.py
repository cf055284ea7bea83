"""Seconds for each feature through each interface, on inputs of three sizes.

The model is an instant mock, so only our own time counts. Every input is new, so none is reused.
"""

import asyncio
import itertools
import os
import random
import re
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from uuid import uuid4

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from benchmarks.clean import orders
from benchmarks.harness import folder_on_disk, free_port, python, serving
from benchmarks.logs_scenes import FORMATS, Scene
from benchmarks.over_http import ECHO
from colonyforge import Client, Runtime

STORY = (Path(__file__).parents[1] / "examples/story.txt").read_text()

Input = dict[str, str]
Interface = Callable[[str, Input], Awaitable[object]]

_seeds = itertools.count()


def prose(size: int) -> Input:
    sentences, chance = re.findall(r"[A-Z][^.\n]+\.", STORY), random.Random(next(_seeds))
    paragraphs = (" ".join(chance.sample(sentences, 5)) for _ in range(size // 100))
    return {"text": "\n\n".join(paragraphs)[:size]}


def claim(size: int) -> Input:
    text = prose(size)["text"]
    return {"text": text, "claim": f"Indeed, {text.partition('.')[0]}."}


def log(size: int) -> Input:
    lines = Scene(next(iter(FORMATS)), size // 100, next(_seeds))
    return {"text": "\n".join(lines)}


def table(size: int) -> Input:
    return {"text": orders(next(_seeds) % 12 + 1, size // 75).read_text()}


FEATURES = {"echo": prose, "summarize": prose, "factcheck": claim, "logs": log, "clean": table}
SIZES = (2_000, 100_000, 1_000_000)


async def interfaces(stack: AsyncExitStack, project: Path) -> dict[str, Interface]:
    runtime = await stack.enter_async_context(Runtime.open(project))
    token, port = await runtime.tokens.create("timing", "caller", by="local"), free_port()
    stack.enter_context(serving(python("colonyforge", "serve", project, "--port", port), port))
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
    client = await stack.enter_async_context(Client(url, token))
    http = httpx2.AsyncClient(base_url=url, headers=headers, trust_env=False, timeout=300)
    await stack.enter_async_context(http)
    transport = streamable_http_client(f"{url}/mcp", http_client=http)
    tools = await stack.enter_async_context(mcp.Client(transport))
    page = await http.post("/sign-in", data={"token": token}, follow_redirects=True)
    csrf = re.findall(r'name="csrf" value="(\w+)"', page.text)[0]

    async def command(intent: str, given: Input) -> None:
        flags = [f"--{name}={value}" for name, value in given.items() if name != "text"]
        line = python("colonyforge", "run", intent, "--file", "-", "--json", *flags)
        subprocess.run(
            line, input=given["text"], cwd=project, text=True, check=True, capture_output=True
        )

    async def tool(intent: str, given: Input) -> None:
        result = await tools.call_tool(intent, given)
        assert not result.is_error, result.content

    async def console(intent: str, given: Input) -> None:
        """From sending the form to having the page with the result."""
        fields = {f"input.{name}": value for name, value in given.items()}
        fields |= {"csrf": csrf, "key": uuid4().hex}
        parts = {name: (None, value) for name, value in fields.items()}
        place = (await http.post(f"/forges/{intent}", files=parts)).headers["location"]
        events = client.stream("/v1/runs/{id}/events", id=place.rpartition("/")[2])
        assert [event async for event in events][-1]["status"] == "finished"
        (await http.get(place)).raise_for_status()

    return {
        "Python": runtime.execute,
        "HTTP": client.execute,
        "MCP": tool,
        "Console": console,
        "CLI": command,
    }


async def main(home: Path) -> None:
    (forges := home / "project/colonies/echo/forges").mkdir(parents=True)
    (forges / "echo.py").write_text(ECHO)
    async with AsyncExitStack() as stack:
        port = free_port()
        stack.enter_context(serving(python("benchmarks.summaries_mock", port), port))
        os.environ |= {
            "COLONY_HOME": str(home),
            "COLONY_MODEL": "openai:mock",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
        }
        ways = await interfaces(stack, home / "project")
        print("| Milliseconds | Input |", " | ".join(ways), "|")
        print("|---|" + "--:|" * (len(ways) + 1))
        for (intent, make), size in itertools.product(FEATURES.items(), SIZES):
            cells = []
            for way in ways.values():
                seconds = []
                for _ in range(3 if size == SIZES[0] else 1):  # the median leaves out the imports
                    given = make(size)
                    began = time.perf_counter()
                    await way(intent, given)
                    seconds.append(time.perf_counter() - began)
                cells.append(f"{1000 * median(seconds):,.0f}")
            print(f"| {intent} | {size // 1000:,} kB |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with folder_on_disk() as folder:
        asyncio.run(main(folder))
