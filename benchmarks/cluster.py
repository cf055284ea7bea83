"""The cluster under faults, its speed-up with workers, and its appends a second.

It needs `postgres`, `weed` and `temporal` on PATH, and starts them on loopback.
"""

import argparse
import asyncio
import itertools
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness import PAYLOAD, free_port, python, rate
from benchmarks.services import S3, Postgres, Temporal, until
from colonyforge import Client, ColonyError, Runtime
from colonyforge.ledger import Entry, Ledger, Record, uploads
from colonyforge.ledger.audit import audit
from colonyforge.testing import Scripted, ScriptedModel

FORGES = """
import os
from colonyforge import Context, forge

@forge
async def echo(text: str) -> str:
    return text

def was_paid(order):
    return order in open("paid").read().split() or None

@forge(side_effects=True, reconcile=was_paid)
def pay(order: str) -> bool:
    with open("paid", "a") as file:
        print(order, file=file)
    return True

@forge
async def read(ctx: Context, text: str) -> str:
    return await ctx.ask(text)

@forge
async def job(ctx: Context, name: str, chunks: int, nested=False, ask_first=False) -> int:
    if ask_first:
        await ctx.approve("Go?")
    step = (lambda ctx, text: ctx.call(read, text=text)) if nested else Context.ask
    replies = await ctx.map(step, [f"{name} {number}" for number in range(chunks)])
    await ctx.call(pay, order=name)
    return len(set(replies))
"""


class Cluster:
    """Routers and workers of one project. Each has a state folder of its own, as on a machine."""

    def __init__(self, folder: Path, model: ScriptedModel) -> None:
        self.folder = folder
        self.model = model
        self.processes: list[subprocess.Popen[str]] = []
        (folder / "colonies/shop/forges").mkdir(parents=True)
        (folder / "colonies/shop/forges/shop.py").write_text(FORGES)
        (folder / "paid").touch()

    def start(self, *args: object) -> subprocess.Popen[str]:
        home = {"COLONY_HOME": str(self.folder / f"machine{len(self.processes)}")}
        environment = os.environ | self.model.env | home
        process = subprocess.Popen(
            python("colonyforge", *args),
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.processes.append(process)
        return process

    def routers(self, count: int) -> list[str]:
        ports = [free_port() for _ in range(count)]
        _wait_for([self.start("serve", "--port", port) for port in ports])
        return [f"http://127.0.0.1:{port}" for port in ports]

    def workers(self, count: int) -> None:
        _wait_for([self.start("worker", "--colony", "shop") for _ in range(count)])

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.communicate()


def _wait_for(processes: list[subprocess.Popen[str]]) -> None:
    for process in processes:
        if not (process.stdout and process.stdout.readline()):
            raise RuntimeError(f"{process.args} did not start")


@contextmanager
def cluster(latency: float, concurrency: int) -> Iterator[Cluster]:
    """With a model that repeats its prompt after `latency` seconds."""

    def reply(request: dict[str, Any]) -> Scripted:
        return Scripted(request["messages"][-1]["content"], delay=latency)

    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(reply, concurrency=concurrency) as model,
        closing(Cluster(Path(folder), model)) as running,
    ):
        yield running


async def finish(client: Client, run_id: str, seconds: float = 300) -> dict[str, Any]:
    """A run as it stands once nobody is working on it."""
    async with asyncio.timeout(seconds):
        while True:
            try:
                run = await client.request("GET", "/v1/runs/{id}", id=run_id)
                if run["status"] not in ("queued", "running"):
                    return run
            except ColonyError as error:
                if error.code != "ledger_unavailable":
                    raise
            await asyncio.sleep(0.2)


async def chaos(postgres: Postgres, s3: S3, s3_down_seconds: float) -> dict[str, int]:
    """Load two routers and three workers, break one of everything, and check what is left."""
    with cluster(latency=0.1, concurrency=2) as running:
        urls = running.routers(2)
        running.workers(3)
        async with (
            Runtime(None, home=running.folder / "observer") as runtime,
            AsyncExitStack() as stack,
        ):
            token = await runtime.tokens.create("load", "caller", by="local")
            clients = [await stack.enter_async_context(Client(url, token)) for url in urls]
            acknowledged: list[str] = []
            runs: dict[str, str] = {}

            async def send(**body: Any) -> dict[str, Any]:
                """As a client would: the same key, to whichever router answers."""
                for client in itertools.islice(itertools.cycle(clients), 2000):
                    try:
                        return await client.request("POST", "/v1/execute", **body)
                    except ColonyError as error:
                        if not error.code.endswith("_unavailable"):
                            raise
                        await asyncio.sleep(0.1)
                raise TimeoutError("No router answered.")

            async def quick_calls() -> None:
                while not faults.done():
                    acknowledged.append((await send(intent="echo", input=PAYLOAD))["evidence_id"])
                    await asyncio.sleep(0.05)

            async def long_runs() -> None:
                while not faults.done():
                    name = f"order{len(runs)}"
                    job = {"name": name, "chunks": 6, "nested": len(runs) % 2 == 1}
                    runs[name] = (await send(intent="job", input=job, key=name, background=True))[
                        "run_id"
                    ]
                    await asyncio.sleep(1)

            def break_things() -> None:
                until(lambda: len(running.model.requests) > 8)
                running.processes[-1].kill()  # a worker
                s3.stop()
                s3_back_at = time.monotonic() + s3_down_seconds
                time.sleep(1)
                running.processes[0].kill()  # a router
                time.sleep(1)
                postgres.stop()
                postgres.start()
                time.sleep(max(0, s3_back_at - time.monotonic()))
                s3.start()

            faults = asyncio.ensure_future(asyncio.to_thread(break_things))
            await asyncio.gather(faults, long_runs(), *(quick_calls() for _ in range(3)))
            ended = [await finish(clients[1], run_id) for run_id in runs.values()]
            ledger = runtime.ledger
            await asyncio.to_thread(until, lambda: not uploads.backlog(ledger).records)

            assert [(run["status"], run.get("result"), run.get("error")) for run in ended] == [
                ("finished", 6, None)
            ] * len(runs), ended
            assert all(ledger.get(each).data == PAYLOAD["text"] for each in acknowledged)
            assert Counter((running.folder / "paid").read_text().split()) == Counter(list(runs))
            checked = await asyncio.to_thread(lambda: audit(ledger.store))
            assert not checked.problems, checked.problems
            asked_again = len(running.model.requests) - 6 * len(runs)
    return {
        "runs": len(runs),
        "quick calls": len(acknowledged),
        "records": checked.size,
        "questions asked again": asked_again,
    }


async def timed_job(workers: int, chunks: int, latency: float, concurrency: int) -> float:
    """The seconds that one background run takes."""
    with cluster(latency, concurrency) as running:
        (url,) = running.routers(1)
        running.workers(workers)
        async with Runtime(None, home=running.folder / "observer") as runtime:
            token = await runtime.tokens.create("load", "caller", by="local")
        async with Client(url, token) as client:
            began, job = time.monotonic(), {"name": "timed", "chunks": chunks}
            started = await client.request(
                "POST", "/v1/execute", intent="job", input=job, background=True
            )
            assert (await finish(client, started["run_id"], 3600))["result"] == chunks
            return time.monotonic() - began


async def append_rate() -> float:
    with tempfile.TemporaryDirectory() as home, closing(Ledger(Path(home))) as ledger:
        return await rate(lambda: ledger.append(Entry(Record("evidence"), {"data": PAYLOAD})), 256)


def appends(writers: int) -> float:
    command = python("benchmarks", "--side", "cluster:append_rate")
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(writers)]
    return sum(float(process.communicate()[0]) for process in processes)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("what", choices=["chaos", "workers", "large", "appends"])
    what = parser.parse_args().what
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        os.environ |= postgres.environment()
        if what == "appends":
            for writers in (1, 2, 4):
                os.environ |= postgres.environment()
                print(f"{writers} writing processes: {appends(writers):,.0f} appends a second")
            return
        os.environ |= stack.enter_context(Temporal()).environment()
        if what == "chaos":
            os.environ |= (s3 := stack.enter_context(S3())).environment()
            print("Nothing was lost or repeated:", asyncio.run(chaos(postgres, s3, 60)))
        elif what == "large":
            print(f"10,000 chunks took {asyncio.run(timed_job(3, 10_000, 0, 16)):.0f} s")
        else:
            seconds = []
            for workers in (1, 3):
                os.environ |= postgres.environment()
                seconds.append(asyncio.run(timed_job(workers, 120, 2, 4)))
            one, three = seconds
            print(f"One worker {one:.1f} s, three {three:.1f} s: {one / three:.2f}x")


if __name__ == "__main__":
    main()
