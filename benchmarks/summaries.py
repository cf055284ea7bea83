"""S8 and S9: summarising a novel on a mock model, and again after a one-paragraph edit.

    COLONY_TEST_DATA=FOLDER python -m benchmarks.summaries

Each side runs in a new process, with chunks of about the same size. The peers keep no record, so
their figure for S9 is what a perfect prompt cache would leave them to ask.
"""

import argparse
import asyncio
import json
import math
import operator
import os
import resource
import statistics
import subprocess
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

from benchmarks.harness import QUIET_PEERS, folder_on_disk, free_port, python, serving

CONCURRENCY = 16
CHUNK_BYTES = 11_400  # what ours average on the novel
PROMPT = "Summarise this text in at most 250 words.\n\n"
EDIT = "A stranger came to the door that evening, asked the way to the mill, and went on. "

Side = AsyncIterator[Callable[[str], Awaitable[Any]]]


@asynccontextmanager
async def ours() -> Side:
    from colonyforge import Runtime

    async def summarize(text: str) -> None:
        result = (await runtime.execute("summarize", {"text": text})).result
        assert result["coverage"] == 1 and "roundx" in result["summary"], result["note"]

    with folder_on_disk() as home:
        async with Runtime.open(model="openai:mock", home=home) as runtime:
            yield summarize


@asynccontextmanager
async def langgraph() -> Side:
    """Tuned: no checkpointer, the bare SDK, sizes in characters, and every round in parallel."""
    from langchain_text_splitters import RecursiveCharacterTextSplitter
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send
    from openai import AsyncOpenAI

    class State(TypedDict):
        notes: Annotated[list[str], operator.add]
        combined: int
        waiting: list[str]

    async def write(text: str) -> dict[str, Any]:
        messages = [{"role": "user", "content": PROMPT + text}]
        reply = await client.chat.completions.create(model="mock", messages=messages)
        return {"notes": [reply.choices[0].message.content]}

    async def collect(state: State) -> dict[str, Any]:
        notes = state["notes"][state["combined"] :]
        groups = splitter.split_text("\n\n".join(notes)) if len(notes) > 1 else []
        return {"combined": len(state["notes"]), "waiting": groups}

    def spread(state: State) -> Any:
        return [Send("write", text) for text in state["waiting"]] or END

    async def summarize(text: str) -> Any:
        state = {"waiting": splitter.split_text(text), "combined": 0}
        return await graph.ainvoke(state, {"max_concurrency": CONCURRENCY})

    splitter = RecursiveCharacterTextSplitter(chunk_size=CHUNK_BYTES + 400, chunk_overlap=0)
    builder = StateGraph(State).add_node(write).add_node(collect).add_edge("write", "collect")
    builder.add_conditional_edges(START, spread).add_conditional_edges("collect", spread)
    graph = builder.compile()
    async with AsyncOpenAI() as client:
        yield summarize


@asynccontextmanager
async def llamaindex() -> Side:
    """It sends a whole round at once, so its connections are what is limited."""
    import httpx
    from llama_index.core.response_synthesizers import TreeSummarize
    from llama_index.llms.openai_like import OpenAILike

    limits = httpx.Limits(max_connections=CONCURRENCY)
    async with httpx.AsyncClient(limits=limits, timeout=None) as client:
        model = OpenAILike(
            model="mock",
            api_base=os.environ["OPENAI_BASE_URL"],
            is_chat_model=True,
            context_window=CHUNK_BYTES // 4 + 500,
            max_tokens=256,
            timeout=3600,
            async_http_client=client,
        )
        tree = TreeSummarize(llm=model, use_async=True)
        yield lambda text: tree.aget_response(PROMPT, [text])


SIDES = {"Colonyforge": ours, "LangGraph, tuned": langgraph, "LlamaIndex": llamaindex}


def counts(next_latency: float) -> dict[str, float]:
    url = os.environ["OPENAI_BASE_URL"].removesuffix("v1") + f"reset?latency={next_latency}"
    with urllib.request.urlopen(url) as answer:
        return json.load(answer)


async def measure(side: str, text: str, latency: float, edits: int) -> dict[str, Any]:
    async with SIDES[side]() as summarize:
        await summarize(text[len(text) // 2 :][:2000])  # imports and connections
        counts(latency)
        began, cpu = time.perf_counter(), time.process_time()
        await summarize(text)
        row: dict[str, Any] = {"seconds": time.perf_counter() - began}
        row |= {"cpu": time.process_time() - cpu, "again": []} | counts(0)
        row["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        for edit in range(edits):
            place = text.index("\n\n", len(text) * (2 * edit + 1) // (2 * edits)) + 2
            await summarize(text[:place] + EDIT * 3 + text[place:])
            row["again"].append(counts(0)["calls" if SIDES[side] is ours else "unseen"])
    return row


def run(side: str, options: argparse.Namespace) -> dict[str, Any]:
    port = free_port()
    environment = os.environ | QUIET_PEERS | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    environment |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "mock"}
    environment["COLONY_MODEL_CONCURRENCY"] = str(CONCURRENCY)
    settings = ["--file", options.file, "--latency", options.latency, "--edits", options.edits]
    with serving(python("benchmarks.summaries_mock", port), port):
        command = python("benchmarks.summaries", *settings, "--side", side)
        return json.loads(subprocess.check_output(command, env=environment))


def report(options: argparse.Namespace) -> None:
    print(
        "| | Chunks | Calls | Tokens | Seconds | Of the bound | CPU s | MB | Calls after an edit |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    goals = []
    for side in list(SIDES)[: 1 if options.alone else None]:
        row = run(side, options)
        bound = (math.ceil(row["calls"] / CONCURRENCY) + row["depth"] - 1) * options.latency
        slowness = row["seconds"] / bound if bound else math.nan  # an instant model sets no bound
        shares = [calls / row["calls"] for calls in row["again"]]
        print(
            f"| {side} | {row['chunks']} | {row['calls']} | {row['tokens']:,} "
            f"| {row['seconds']:.1f} | {f'{slowness:.2f}x' if bound else '-'} | {row['cpu']:.1f} "
            f"| {row['megabytes']:.0f} | {statistics.mean(shares):.1%}, "
            f"at worst {max(shares):.1%} |",
            flush=True,
        )
        goals = goals or [
            ("S8, time against the bound", slowness, 1.05),
            ("S8, calls for each chunk", row["calls"] / row["chunks"], 1.25),
            ("S9, percent of the calls after an edit, at worst", 100 * max(shares), 3),
        ]
    print()
    for name, reached, most in (goal for goal in goals if not math.isnan(goal[1])):
        print(f"- {name}: {reached:.2f}, goal {most:g}, {'met' if reached <= most else 'missed'}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.summaries", description=__doc__)
    novel = Path(os.environ.get("COLONY_TEST_DATA", ""), "texts", "en", "les_miserables.txt")
    parser.add_argument("--file", type=Path, default=novel)
    parser.add_argument("--latency", type=float, default=1.0, help="seconds for each call")
    parser.add_argument("--edits", type=int, default=5, help="how many places to try")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.file.is_file():
        parser.error("set COLONY_TEST_DATA to the folder of public evaluation data, or give --file")
    if options.latency < 0 or options.edits < 1:
        parser.error("--latency is at least 0, and --edits at least 1")
    if not options.side:
        report(options)
        return
    text = options.file.read_text(encoding="utf-8")
    print(json.dumps(asyncio.run(measure(options.side, text, options.latency, options.edits))))


if __name__ == "__main__":
    main()
