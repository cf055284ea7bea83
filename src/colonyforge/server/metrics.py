"""What this process has served: as Prometheus metrics, and as a summary for the console.

A call only adds to plain numbers. Everything else is worked out when somebody asks. Label values
are the project's own names and our error codes, and never come from a caller.
"""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from time import perf_counter
from typing import Any, NamedTuple, get_args

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)

from colonyforge.errors import Code, ColonyError
from colonyforge.forges.call import Answer, Call
from colonyforge.governance import alerts, drift
from colonyforge.router.router import Attempt
from colonyforge.router.routes import Route
from colonyforge.runtime import Runtime

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_SERIES = 2000
"""Code can make forges without end. Past this many, new ones are counted as the intent `other`."""
WINDOW_SECONDS = 60

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.5, 5.0,
           10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 900.0)  # fmt: skip
_NOT_ERRORS = ("waiting", "cancelled", "declined")


class _Key(NamedTuple):
    colony: str
    intent: str
    caller: str
    """The colony that made the call, or "" for a request from outside."""


class _Tally:
    """Lanes add to it with no lock: the interpreter does not switch threads inside a plain `+=`."""

    __slots__ = ("buckets", "codes", "fallbacks", "input_tokens", "output_tokens", "seconds")

    def __init__(self) -> None:
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.codes: defaultdict[str, int] = defaultdict(int)
        self.seconds = 0.0
        self.fallbacks = self.input_tokens = self.output_tokens = 0

    def add(self, other: _Tally) -> None:
        # Codes first: a call adds to its bucket first, so they never outnumber the calls.
        for code, number in other.codes.copy().items():
            self.codes[code] += number
        self.buckets = [sum(pair) for pair in zip(self.buckets, other.buckets, strict=True)]
        self.seconds += other.seconds
        self.fallbacks += other.fallbacks
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens

    @property
    def calls(self) -> int:
        return sum(self.buckets)

    @property
    def errors(self) -> int:
        return sum(number for code, number in self.codes.items() if code not in _NOT_ERRORS)


class Metrics:
    """Counts every call of a runtime from now on, except rehearsals."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tallies: dict[tuple[str, str, str], _Tally] = {}
        # A series that starts at zero lets Prometheus see its first increase.
        self._rejections = {code: 0 for code in get_args(Code) if code != "waiting"}
        self._history: deque[tuple[float, dict[_Key, _Tally]]] = deque([(perf_counter(), {})])
        self._process = ProcessCollector(registry=None)
        runtime.router.attempt = self._counted(runtime.router.attempt)

    def _counted(self, attempt: Attempt) -> Attempt:
        tallies = self._tallies

        async def counted(call: Call, route: Route) -> Answer:
            run, parent = call.run, call.parent
            if run.mode.rehearsal:
                return await attempt(call, route)
            key = route.colony.name, route.intent, parent.setting.colony if parent else ""
            tally = tallies.get(key) or self._open(key)
            usage, code = run.usage, ""
            read, written, began = usage.input_tokens, usage.output_tokens, perf_counter()
            try:
                return await attempt(call, route)
            except BaseException as error:
                code = code_of(error)
                raise
            finally:
                took = perf_counter() - began
                tally.buckets[bisect_left(_BOUNDS, took)] += 1
                tally.seconds += took
                if code:
                    tally.codes[code] += 1
                if ">" in route.key:
                    tally.fallbacks += 1
                # A run's calls share one usage and may overlap, so only the outermost can tell.
                if not parent and (usage.input_tokens > read or usage.output_tokens > written):
                    tally.input_tokens += usage.input_tokens - read
                    tally.output_tokens += usage.output_tokens - written

        return counted

    def _open(self, key: tuple[str, str, str]) -> _Tally:
        if len(self._tallies) >= MAX_SERIES:
            key = key[0], "other", key[2]
        return self._tallies.setdefault(key, _Tally())

    def count_refusal(self, error: ColonyError) -> None:
        """Whether or not any colony saw the request."""
        if error.code in self._rejections:
            self._rejections[error.code] += 1

    def summary(self) -> dict[str, Any]:
        """Each colony's traffic, and who called whom, over the last `seconds`.

        That is about a minute for whoever keeps asking, and otherwise goes back to the last ask.
        """
        moment, history = perf_counter(), self._history
        current = _grouped(self._tallies, _Key._make)
        while len(history) > 1 and history[1][0] <= moment - WINDOW_SECONDS:
            history.popleft()
        since, earlier = history[0]
        if moment - history[-1][0] >= WINDOW_SECONDS / 12:
            history.append((moment, current))
        seconds = moment - since

        before = _grouped(earlier, lambda key: key.colony)
        totals = {name: _Tally() for name in self._runtime.project.colonies}
        colonies = {}
        for name, now in (totals | _grouped(current, lambda key: key.colony)).items():
            then = before.get(name) or _Tally()
            buckets = [new - old for new, old in zip(now.buckets, then.buckets, strict=True)]
            colonies[name] = {
                "calls": sum(buckets),
                "calls_per_s": sum(buckets) / seconds,
                "errors": now.errors - then.errors,
                "p50_ms": _quantile_ms(buckets, 0.5),
                "p95_ms": _quantile_ms(buckets, 0.95),
            }
        edges = [
            {"caller": caller or None, "colony": colony, "calls": calls}
            for (caller, colony), calls in (_edges(current) - _edges(earlier)).items()
        ]
        return {"seconds": seconds, "colonies": colonies, "edges": edges}

    async def scrape(self) -> bytes:
        """The text for Prometheus. It is most wanted when the ledger is stuck, so it goes on."""
        with suppress(ColonyError, TimeoutError):
            async with asyncio.timeout(1):  # an idle colony has not heard that it is frozen
                for colony in self._runtime.project.every_colony():
                    await self._runtime.router.control.sync(colony)
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        """This is a prometheus-client collector, so a program can add it to its own registry."""
        yield from self._traffic()
        yield from self._ledger()
        yield from self._governance()
        yield from self._process.collect()

    def _traffic(self) -> Iterator[Metric]:
        both = ["colony", "intent"]
        calls = CounterMetricFamily(
            "colony_calls", "Calls that ended, as ok or an error code.", labels=[*both, "outcome"]
        )
        latency = HistogramMetricFamily(
            "colony_call_duration_seconds", "From the contract check to the commit.", labels=both
        )
        tokens = CounterMetricFamily(
            "colony_tokens", "Tokens of requests, nested calls included.", labels=[*both, "kind"]
        )
        fallbacks = CounterMetricFamily(
            "colony_fallbacks", "Calls sent to this colony as a fallback.", labels=both
        )
        routes = self._runtime.project.routes.values()
        idle = {(route.colony.name, route.intent): _Tally() for route in routes}
        limits = [*map(str, _BOUNDS), "+Inf"]
        for names, tally in (idle | _grouped(self._tallies, lambda key: key[:2])).items():
            calls.add_metric([*names, "ok"], tally.calls - sum(tally.codes.values()))
            for code, number in tally.codes.items():
                calls.add_metric([*names, code], number)
            buckets = list(zip(limits, accumulate(tally.buckets), strict=True))
            latency.add_metric(names, buckets, tally.seconds)
            tokens.add_metric([*names, "input"], tally.input_tokens)
            tokens.add_metric([*names, "output"], tally.output_tokens)
            fallbacks.add_metric(names, tally.fallbacks)
        nested = CounterMetricFamily(
            "colony_nested_calls", "Calls that forges made.", labels=["caller", "colony"]
        )
        for edge, number in _edges(self._tallies).items():
            if edge[0]:
                nested.add_metric(edge, number)
        rejections = CounterMetricFamily(
            "colony_rejections", "Errors that POST /v1/execute answered with.", labels=["code"]
        )
        for code, number in self._rejections.items():
            rejections.add_metric([code], number)
        yield from (calls, latency, tokens, fallbacks, nested, rejections)

    def _ledger(self) -> Iterator[Metric]:
        pace = self._runtime.ledger.pace
        yield GaugeMetricFamily("colony_ledger_queue", "Writes not yet on disk.", pace.waiting)
        yield GaugeMetricFamily(
            "colony_ledger_lag_seconds", "How long the commit under way has taken.", pace.lag
        )
        yield SummaryMetricFamily(
            "colony_ledger_commit_seconds", "Commits and their time.", pace.commits, pace.seconds
        )

    def _governance(self) -> Iterator[Metric]:
        frozen = GaugeMetricFamily("colony_frozen", "1 while it is frozen.", labels=["colony"])
        states = {each.name: each.frozen for each in self._runtime.project.every_colony()}
        for name, state in states.items():
            frozen.add_metric([name], state)
        raised = CounterMetricFamily("colony_alerts", "Alerts raised.", labels=["kind", "colony"])
        for labels, number in dict(alerts.counts).items():
            raised.add_metric(labels, number)
        drifted = GaugeMetricFamily(
            "colony_style_drift_score", "Drift at the last check.", labels=["colony"]
        )
        with suppress(ColonyError):  # a damaged record must not hide the other metrics
            for name, score in drift.scores(self._runtime).items():
                drifted.add_metric([name], score)
        yield from (frozen, raised, drifted)


def code_of(error: BaseException) -> str:
    """What to call the way that a call ended, with none of its content."""
    if isinstance(error, ColonyError) and error.code in get_args(Code):
        return error.code
    return "cancelled" if isinstance(error, asyncio.CancelledError) else "forge_failed"


def _grouped[K](tallies: dict[Any, _Tally], by: Callable[[_Key], K]) -> dict[K, _Tally]:
    groups: defaultdict[K, _Tally] = defaultdict(_Tally)
    for key, tally in tallies.copy().items():
        groups[by(_Key(*key))].add(tally)
    return dict(groups)


def _edges(tallies: dict[Any, _Tally]) -> Counter[tuple[str, str]]:
    groups = _grouped(tallies, lambda key: (key.caller, key.colony))
    return Counter({edge: tally.calls for edge, tally in groups.items()})


def _quantile_ms(buckets: Iterable[int], share: float) -> float | None:
    """Interpolated within its bucket, as Prometheus does it."""
    below = [0, *accumulate(buckets)]
    if not (rank := share * below[-1]):
        return None
    edges = (0.0, *_BOUNDS, _BOUNDS[-1])
    upper = bisect_left(below, rank)
    part = (rank - below[upper - 1]) / (below[upper] - below[upper - 1])
    return 1000 * (edges[upper - 1] + part * (edges[upper] - edges[upper - 1]))
