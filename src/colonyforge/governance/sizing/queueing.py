"""The latency that Poisson traffic sees, queueing included.

Simulated, because no formula gives the P95 for measured service times, several places in each
replica and a router that takes replicas in turn.
"""

from collections.abc import Sequence
from heapq import heapreplace

import numpy as np

_CALLS = 50_000


def p95(values: Sequence[float]) -> float:
    """The smallest of the values that 95% of them do not exceed."""
    return float(np.quantile(values, 0.95, method="inverted_cdf"))


class Queue:
    """One of `replicas` equal replicas. It serves `places` calls at once, first come first."""

    def __init__(self, latencies_ms: Sequence[float], places: int, replicas: int) -> None:
        # The same draws for every rate, so that latency never falls as the load rises. Each
        # latency occurs equally often, so that chance cannot thin the tail.
        random = np.random.default_rng(0)
        repeats = -(-max(_CALLS, 200 * places) // len(latencies_ms))
        self._service = random.permutation(np.tile(latencies_ms, repeats)).tolist()
        # A replica gets every nth arrival, so its gaps are sums of n exponential ones.
        self._arrivals = np.cumsum(random.gamma(replicas, size=len(self._service)))
        self._places = places

    def p95_ms(self, rate_per_s: float) -> float:
        """The P95 latency when all replicas together are sent this many calls a second."""
        free_at = [0.0] * self._places
        latencies = []
        arrivals = (self._arrivals * (1000 / rate_per_s)).tolist()
        for arrival, service in zip(arrivals, self._service, strict=True):
            latency = free_at[0] - arrival + service if free_at[0] > arrival else service
            heapreplace(free_at, arrival + latency)
            latencies.append(latency)
        return p95(latencies)

    def highest_rate(self, target_ms: float, ceiling: float) -> float:
        """The most calls a second, up to `ceiling`, that hold the target. It may be zero."""
        if self.p95_ms(ceiling) <= target_ms:
            return ceiling
        low, high = ceiling / 10_000, ceiling
        if self.p95_ms(low) > target_ms:
            return 0.0
        while high > low * 1.01:
            middle = (low * high) ** 0.5
            low, high = (middle, high) if self.p95_ms(middle) <= target_ms else (low, middle)
        return low
