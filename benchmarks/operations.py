"""Milliseconds for each operation on evidence, runs and colonies, through each interface.

It is timed on a small ledger, and again once that has grown to a million records.
"""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from benchmarks.project import Project, milliseconds, served
from colonyforge.api import OPERATIONS, Session

SIZES = (1_000, 1_000_000)
_CALLERS = 256


class Case(NamedTuple):
    """`{id}` stands for a run's answer, and `{run}` for that run."""

    request: str
    args: dict[str, Any]
    command: str
    page: str = ""
    resource: str = ""


_PREVIEW = {"reason": "timing", "dry_run": True}
CASES = {
    "List intents": Case("GET /v1/intents", {}, "list", "/"),
    "Record a fact": Case("POST /v1/evidence", {"name": "n", "data": 1}, "ledger record n 1"),
    "Show a record": Case(
        "GET /v1/evidence/{id}",
        {"id": "{id}"},
        "ledger show {id}",
        "/evidence/{id}",
        "colony://evidence/{id}",
    ),
    "Lineage": Case("GET /v1/evidence/{id}/lineage", {"id": "{id}"}, "ledger lineage {id}"),
    "Receipt": Case(
        "GET /v1/evidence/{id}/receipt",
        {"id": "{id}"},
        "ledger receipt {id}",
        "/evidence/{id}/receipt",
    ),
    "Search": Case(
        "GET /v1/evidence", {"text": "order"}, "ledger search order", "/evidence?text=order"
    ),
    "Tail": Case("GET /v1/feed", {"last": 20}, "ledger tail"),
    "Preview a revocation": Case(
        "POST /v1/evidence/{id}/revoke",
        {"id": "{run}", **_PREVIEW},
        "ledger revoke {run} --reason timing --dry-run",
        "/evidence/{run}/revoke",
    ),
    "Preview an erasure": Case(
        "POST /v1/erase",
        {"subject": "someone", **_PREVIEW},
        "ledger erase --subject someone --reason timing --dry-run",
    ),
    "List runs": Case("GET /v1/runs", {}, "runs list", "/runs"),
    "List failed runs": Case("GET /v1/runs", {"status": "failed"}, "runs list --status failed"),
    "Show a run": Case("GET /v1/runs/{id}", {"id": "{run}"}, "runs show {run}", "/runs/{run}"),
    "Inbox": Case("GET /v1/inbox", {}, "runs list --status waiting", "/inbox"),
    "Configuration": Case(
        "GET /v1/config", {"colony": "echo"}, "config show echo", "/colonies/echo"
    ),
    "Its history": Case("GET /v1/config/history", {}, "config history"),
    "Drift": Case("GET /v1/drift", {}, "drift"),
    "Replay 20 calls": Case(
        "POST /v1/replay",
        {"colony": "echo", "changes": {"temperature": 0.5}, "limit": 20},
        "replay --colony echo --set temperature=0.5 --limit 20",
    ),
}


async def grow(project: Project, records: int) -> None:
    """Runs of three records each, and then their search index."""
    runtime = project.runtime

    async def caller() -> None:
        while (size := runtime.ledger.store.size()) < records:
            await runtime.execute("relay", {"text": f"The order {size} was charged twice."})

    await asyncio.gather(*(caller() for _ in range(_CALLERS)))
    await project.client.request("GET", "/v1/evidence", text="order")


def ways(
    project: Project, case: Case, ids: dict[str, str]
) -> list[Callable[[], Awaitable[Any]] | None]:
    method, path = case.request.split()
    [operation] = [each for each in OPERATIONS if (each.method, each.path) == (method, path)]
    args = {
        name: value.format(**ids) if isinstance(value, str) else value
        for name, value in case.args.items()
    }

    async def page() -> None:
        (await project.console.get(case.page.format(**ids))).raise_for_status()

    return [
        partial(operation, Session(project.runtime), **args),
        partial(project.client.request, method, path, **args),
        partial(project.tools.read_resource, case.resource.format(**ids))
        if case.resource
        else None,
        page if case.page else None,
        partial(project.command, *shlex.split(case.command.format(**ids))),
    ]


async def main() -> None:
    rows: dict[str, list[list[str]]] = {name: [[] for _ in range(5)] for name in CASES}
    async with served() as project:
        answer = await project.runtime.execute("relay", {"text": "first"}, subject="someone")
        run = project.runtime.ledger.get(answer.evidence_id).record.run
        for size in SIZES:
            await grow(project, size)
            for name, case in CASES.items():
                timed = ways(project, case, {"id": answer.evidence_id, "run": run})
                for cell, way in zip(rows[name], timed, strict=True):
                    if way:
                        cell.append(f"{median([await milliseconds(way) for _ in range(3)]):,.0f}")
    print("| Milliseconds | Python | HTTP | MCP | Console | CLI |\n|---|" + "--:|" * 5)
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(" / ".join(cell) for cell in cells), "|")


if __name__ == "__main__":
    asyncio.run(main())
