"""Milliseconds for each built-in through each interface, on inputs of four sizes.

The model is an instant mock, so only our own time counts. Every input is new, so none is reused.
"""

import asyncio
import itertools
import random
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.clean import orders
from benchmarks.logs_scenes import FORMATS, Scene
from benchmarks.project import Project, milliseconds, served
from colonyforge.library.clean.output import MAX_RETURNED_BYTES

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


FEATURES = {
    "echo": prose,
    "summarize": prose,
    "relations": prose,
    "factcheck": claim,
    "logs": log,
    "clean": table,
}
SIZES = (2_000, 100_000, 1_000_000, 9_000_000)


def interfaces(project: Project) -> dict[str, Interface]:
    async def command(intent: str, given: Input) -> None:
        flags = [f"--{name}={value}" for name, value in given.items() if name != "text"]
        await project.command("run", intent, "--file", "-", "--json", *flags, stdin=given["text"])

    async def tool(intent: str, given: Input) -> None:
        result = await project.tools.call_tool(intent, given)
        assert not result.is_error, result.content

    async def console(intent: str, given: Input) -> None:
        """From sending the form to having the page with the result."""
        fields = {f"input.{name}": value for name, value in given.items()}
        fields |= {"csrf": project.csrf, "key": uuid4().hex}
        parts = {name: (None, value) for name, value in fields.items()}
        place = (await project.console.post(f"/forges/{intent}", files=parts)).headers["location"]
        events = project.client.stream("/v1/runs/{id}/events", id=place.rpartition("/")[2])
        assert [event async for event in events][-1]["status"] == "finished"
        (await project.console.get(place)).raise_for_status()

    return {
        "Python": project.runtime.execute,
        "HTTP": project.client.execute,
        "MCP": tool,
        "Console": console,
        "CLI": command,
    }


async def main() -> None:
    async with served() as project:
        ways = interfaces(project)
        print("| Milliseconds | Input |", " | ".join(ways), "|")
        print("|---|" + "--:|" * (len(ways) + 1))
        for (intent, make), size in itertools.product(FEATURES.items(), SIZES):
            if intent == "clean" and size > MAX_RETURNED_BYTES:
                continue  # only a local caller can name a file for the result
            cells = []
            for way in ways.values():
                tries = range(3 if size == SIZES[0] else 1)  # the median leaves out the imports
                times = [await milliseconds(partial(way, intent, make(size))) for _ in tries]
                cells.append(f"{median(times):,.0f}")
            print(f"| {intent} | {size // 1000:,} kB |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
