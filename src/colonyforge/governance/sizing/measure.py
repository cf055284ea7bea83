"""Rehearse real requests, and measure what they take. No side effect is started."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.files import read_source, read_text
from colonyforge.governance.candidate import REPLAY, rehearsal
from colonyforge.governance.sizing.capacity import Figures
from colonyforge.governance.sizing.resources import Watch
from colonyforge.ledger import Evidence, Ledger
from colonyforge.ledger.records import decode_leaf
from colonyforge.router.envelope import Request
from colonyforge.router.placement import Placement
from colonyforge.router.router import Router
from colonyforge.router.routes import Route
from colonyforge.router.runs import Runs
from colonyforge.runtime import Runtime

MAX_SEARCHED = 1_000_000

_FAILURES_ALLOWED = 0.05
"""With any more, the P95 would be a failure."""


@dataclass(frozen=True)
class Measurement:
    colony: str
    figures: Figures
    distinct: int
    """How many different requests there were. They are repeated to make up the count."""
    failures: dict[str, int]


def read_inputs(path: Path) -> list[dict[str, Any]]:
    """The inputs in a file: a JSON or YAML list, or one JSON object a line."""
    inputs: list[Any]
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        value = read_source(path).value
        inputs = value if isinstance(value, list) else [value]
    else:
        inputs = []
        for number, line in enumerate(read_text(path).split("\n"), 1):
            try:
                inputs += [msgspec.json.decode(line, type=dict)] if line.strip() else []
            except (ValueError, RecursionError) as error:
                message = f"{path}:{number}: {error}. Put one JSON object on each line."
                raise ColonyError("invalid_input", message) from None
    if not inputs or not all(isinstance(each, dict) for each in inputs):
        message = f"{path} must hold inputs: objects with the parameters by name."
        raise ColonyError("invalid_input", message)
    return inputs


async def measure(
    runtime: Runtime,
    intent: str,
    inputs: Sequence[dict[str, Any]] | None = None,
    *,
    version: str | None = None,
    evidence: dict[str, str] | None = None,
    count: int = 1000,
    concurrency: int = 1,
    on_progress: Callable[[int], None] | None = None,
) -> Measurement:
    """Run `count` requests: the inputs, or else the latest that the ledger has answers to."""
    router = _unlimited(runtime, concurrency)
    replicas = router.project.intent(intent).choose(version)
    _require_harmless(replicas)
    route = replicas[0]
    if inputs is None:
        requests = list(islice(_recorded(router, route), count))
    else:
        requests = [Request(intent, each, evidence=evidence, mode=rehearsal()) for each in inputs]
    if not requests:
        message = (
            f"The ledger has no answered request for '{intent}' whose evidence is still valid. "
            "Give some inputs with --requests FILE."
        )
        raise ColonyError("not_found", message)

    latencies: list[float] = []
    failures: Counter[str] = Counter()
    waiting = islice(cycle(requests), count)

    async def rehearse(request: Request) -> float:
        request = msgspec.structs.replace(request, caller=REPLAY, version=version)
        began = time.perf_counter()
        try:
            await router.execute(request)
        except ColonyError as error:
            if error.code != "waiting":
                raise
            await Runs(router).cancel(error.details["run_id"])  # nobody is to be asked
            message = f"'{intent}' stops to ask a person, so it cannot be measured. Give figures."
            raise ColonyError("cancelled", message) from None
        return 1000 * (time.perf_counter() - began)

    async def work() -> None:
        for request in waiting:
            try:
                latencies.append(await rehearse(request))
            except ColonyError as error:
                failures[error.code] += 1
                if error.code == "cancelled":
                    raise
                if failures.total() > _FAILURES_ALLOWED * count:
                    message = f"Over 5% of the requests failed, so there is no P95. Last: {error}"
                    raise ColonyError(error.code, message, **error.details) from None
            if on_progress:
                on_progress(len(latencies) + failures.total())

    # The first call loads models and opens connections. If it fails, it will fail again below.
    with suppress(ColonyError):
        await rehearse(requests[0])
    with Watch() as watch:
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(work())
        except* ColonyError as errors:
            raise errors.exceptions[0] from None
    figures = Figures(
        latencies_ms=latencies,
        cpu_percent=watch.cpu_percent,
        memory_mb=watch.memory_mb,
        gpu_memory_mb=watch.gpu_memory_mb,
        card_gb=watch.card_gb,
        concurrency=min(concurrency, count),
    )
    distinct = {msgspec.json.encode(each.input, order="sorted") for each in requests[:count]}
    return Measurement(route.colony.name, figures, len(distinct), dict(failures))


def _unlimited(runtime: Runtime, concurrency: int) -> Router:
    """A router over a copy of the project, less whatever would hide a colony's own speed."""
    router = Router(runtime.load_project(), runtime.ledger, Placement(runtime.models.pool))
    for colony in router.project.every_colony():
        colony.proposed = True
        approved = router.control.overrides(colony.name) if colony.folder else {}
        colony.override(approved)
        places = max(concurrency, colony.file.limits.concurrency)
        colony.override(approved | {"limits.rate_per_s": None, "limits.concurrency": places})
    for route in router.project.routes.values():
        route.timeout, route.apart, route.fallback = None, None, []
    return router


def _require_harmless(replicas: list[Route]) -> None:
    for route in replicas:
        if route.forge.side_effects:
            reason = "it has side effects, which are never repeated"
        elif not route.forge.repeatable:
            reason = (
                f"the endpoint of colony '{route.colony.name}' may have side effects. "
                "If it has none, say `side_effects: false` in router.yaml"
            )
        else:
            continue
        message = f"'{route.intent}' cannot be measured: {reason}. Or give --p95-ms and the rest."
        raise ColonyError("forbidden", message)


def _recorded(router: Router, route: Route) -> Iterator[Request]:
    """The requests that a route has answered, newest first, if they could be sent again."""
    ledger = router.ledger
    for answer in _answers(ledger, route):
        if answer.state not in ("valid", "expired") or "step" in answer.payload:
            continue
        first = ledger.get(answer.payload["input_id"]) if "input_id" in answer.payload else answer
        if first.state not in ("valid", "expired"):
            continue
        request = Runs(router).request_of(first, target=route.intent)
        states = {ledger.state(each) for each in (request.evidence or {}).values()}
        if not request.mode.rehearsal and states <= {"valid"}:
            request.mode = rehearsal(first.id)
            yield request


def _answers(ledger: Ledger, route: Route) -> Iterator[Evidence]:
    wanted = ("answer", route.intent, route.version.text)
    for row in ledger.store.latest_rows(MAX_SEARCHED):
        record = decode_leaf(row.leaf)
        if (record.kind, record.name, record.version) == wanted:
            yield ledger.get(row.id)
