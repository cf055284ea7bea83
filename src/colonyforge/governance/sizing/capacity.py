"""From an intent's figures and a target to replicas, cores, GPUs and a rate limit."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from pydantic import BaseModel, Field

from colonyforge.errors import ColonyError
from colonyforge.governance.sizing.queueing import Queue, p95

MAX_REPLICAS = 10_000
MAX_CONCURRENCY = 1024

_PEAK_LOAD = 0.8
_MARGIN = 0.9
"""The share of the simulated limit that is offered, for the error in any sample of latencies."""
_USUAL_SLACK = 1.25
_CURVE_POINTS = 16

Positive = Annotated[float, Field(ge=1e-6, le=1e9)]
Amount = Annotated[float, Field(ge=0, le=1e9)]


class Figures(BaseModel, extra="forbid", frozen=True):
    """One replica at work on `concurrency` calls at once."""

    latencies_ms: list[Positive] = Field(min_length=1)
    """Where only the P95 is known, every call is taken to last that long."""
    cpu_percent: Amount
    """100 is one core."""
    memory_mb: Amount = 0
    gpu_memory_mb: Amount = 0
    card_gb: Positive | None = None
    concurrency: int = Field(default=1, ge=1, le=MAX_CONCURRENCY)

    @property
    def p95_ms(self) -> float:
        return p95(self.latencies_ms)


class Target(BaseModel, extra="forbid", frozen=True):
    """By default a quarter more than the unloaded P95, from one replica."""

    p95_ms: Positive | None = None
    rate_per_s: Positive | None = None
    headroom_percent: float = Field(default=20, ge=0, le=99)
    cpu_percent: float = Field(default=80, ge=1, le=100)


@dataclass(frozen=True)
class Capacity:
    """Totals over all replicas, but for `limits` and `replica_memory_mb`."""

    target_p95_ms: float
    replicas: int
    gpus: int
    cores: int
    replica_memory_mb: int
    peak_per_s: float
    """What the replicas can get through, whatever the wait."""
    safe_per_s: float
    """The Poisson load at which the target still holds."""
    limits: dict[str, float]
    """For colony.yaml."""
    curve: list[tuple[float, float]]
    """Calls a second, and the P95 in milliseconds at that load."""


def size(figures: Figures, target: Target) -> Capacity:
    """The fewest replicas that hold the target, and what each of them needs."""
    unloaded, mean = figures.p95_ms, fmean(figures.latencies_ms)
    target_ms = target.p95_ms or _USUAL_SLACK * unloaded
    if target_ms < unloaded:
        raise _impossible(target_ms, f"the P95 is {unloaded:.4g} ms even with no queue")
    usable = 1 - target.headroom_percent / 100
    gpus = _gpus(figures, usable)
    # A few very slow calls can lift the mean above the P95.
    peak = _PEAK_LOAD * figures.concurrency * 1000 / max(unloaded, mean)

    replicas = _replicas(figures, target_ms, target.rate_per_s, peak) if target.rate_per_s else 1
    queue = Queue(figures.latencies_ms, figures.concurrency, replicas)
    if not (highest := queue.highest_rate(target_ms, peak * replicas)):
        reason = f"it is so close to the unloaded {unloaded:.4g} ms that any queueing breaks it"
        raise _impossible(target_ms, reason)
    safe = _rounded_down(_MARGIN * highest / replicas)

    busy = figures.cpu_percent / 100
    cpu_seconds = busy * mean / 1000 / figures.concurrency
    # With fewer cores than were busy during the measurement, its latencies would not hold.
    cores = max(1, _ceil(peak * cpu_seconds / (target.cpu_percent / 100)), _ceil(busy))
    limits = {
        "rate_per_s": safe,
        "concurrency": figures.concurrency,
        "queue": _ceil(figures.concurrency * target_ms / mean),
        "cpus": cores,
    }
    rates = [peak * replicas * step / _CURVE_POINTS for step in range(1, _CURVE_POINTS + 1)]
    safe_in_all = round(safe * replicas, 12)
    return Capacity(
        target_ms,
        replicas,
        gpus * replicas,
        cores * replicas,
        _ceil(figures.memory_mb / usable),
        peak * replicas,
        safe_in_all,
        limits | {"gpus": gpus} if gpus else limits,
        [(rate, queue.p95_ms(rate)) for rate in sorted({*rates, safe_in_all})],
    )


def _gpus(figures: Figures, usable: float) -> int:
    """For one replica. A model that spans cards is no faster for it."""
    if not figures.gpu_memory_mb:
        return 0
    if figures.card_gb is None:
        raise ColonyError("invalid_input", "Give the size of one GPU's memory with --card-gb.")
    return max(1, _ceil(figures.gpu_memory_mb / (figures.card_gb * 1024 * usable)))


def _replicas(figures: Figures, target_ms: float, rate: float, peak: float) -> int:
    # The search for the limit and its rounding may each lose 1%.
    load = 1.03 * rate / _MARGIN

    def enough(replicas: int) -> bool:
        queue = Queue(figures.latencies_ms, figures.concurrency, replicas)
        return load <= peak * replicas and queue.p95_ms(load) <= target_ms

    if not enough(MAX_REPLICAS):
        reason = f"{rate:g} calls a second would need more than {MAX_REPLICAS:,} replicas"
        raise _impossible(target_ms, reason)
    too_few, plenty = 0, MAX_REPLICAS
    while plenty - too_few > 1:
        middle = (too_few + plenty) // 2
        too_few, plenty = (too_few, middle) if enough(middle) else (middle, plenty)
    return plenty


def _impossible(target_ms: float, reason: str) -> ColonyError:
    message = (
        f"A P95 of {target_ms:g} ms cannot be held: {reason}. "
        "Raise --target-ms, or use a faster model or machine."
    )
    return ColonyError("invalid_input", message)


def _ceil(value: float) -> int:
    """1.0000000000000002 cores are one core."""
    return math.ceil(round(value, 9))


def _rounded_down(value: float) -> float:
    """To three significant digits."""
    digits = 2 - math.floor(math.log10(value))
    return round(math.floor(value * 10.0**digits) / 10.0**digits, digits)
