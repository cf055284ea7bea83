"""A colony's limits on rate and concurrency, with a bounded queue in front of them."""

import asyncio
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress

from colonyforge.colonies.settings import Limits
from colonyforge.errors import ColonyError
from colonyforge.forges.call import Call
from colonyforge.ledger import Ledger


class Waits:
    """Which colonies hold a place while they queue for another, among the gates of one process."""

    def __init__(self) -> None:
        self._edges: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def queued(self, holders: frozenset[str], wanted: str) -> Iterator[None]:
        """Refuses the call that would close a circle, in which nobody could ever move."""
        edges = Counter((holder, wanted) for holder in holders)
        with self._lock:
            ahead = {wanted}
            while further := {end for start, end in self._edges if start in ahead} - ahead:
                ahead |= further
            if circle := ahead & holders:
                message = (
                    f"Colonies '{min(circle)}' and '{wanted}' are both full, and each waits for "
                    "the other. Try again, or raise their `concurrency`."
                )
                raise ColonyError("rate_limited", message, retry_after=1)
            self._edges += edges
        try:
            yield
        finally:
            with self._lock:
                self._edges -= edges


class Gate:
    """May be entered from any event loop. Whoever enters must leave."""

    def __init__(self, colony: str, limits: Limits, waits: Waits) -> None:
        self._colony = colony
        self._waits = waits
        self._rate = limits.rate_per_s
        self._free = limits.concurrency
        self._queue = 4 * limits.concurrency if limits.queue is None else limits.queue
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._lock = threading.Lock()
        # A bucket that holds one second's worth of calls, and starts full.
        self._burst = self._tokens = max(1.0, math.ceil(self._rate or 1))
        self._filled = time.monotonic()

    def enter(self, call: Call) -> Awaitable[None] | None:
        """Take a place. If there is none yet, returns what to wait for.

        A call from a map or a plan waits for as long as it takes: its run has been admitted, and
        has only so many calls under way.
        """
        with self._lock:
            if not self._free and len(self._waiting) >= self._queue and not call.branch:
                raise self._refusal("is busy and its queue is full", 1)
            if self._rate and (delay := self._take_token(self._rate, call.run.ledger)):
                if not call.branch:
                    raise self._refusal(f"takes {self._rate:g} calls a second", delay)
                return self._pace(self._rate, delay, call)
            return self._take_place(call)

    def _take_place(self, call: Call) -> Awaitable[None] | None:
        if self._free:
            self._free -= 1
            return None
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        return self._wait(turn, call)

    async def _pace(self, rate: float, delay: float, call: Call) -> None:
        while delay:
            await asyncio.sleep(delay)
            with self._lock:
                delay = self._take_token(rate, call.run.ledger)
        with self._lock:
            waiting = self._take_place(call)
        if waiting:
            await waiting

    async def _wait(self, turn: asyncio.Future[None], call: Call) -> None:
        try:
            with self._waits.queued(call.inside, self._colony):
                await turn
        except asyncio.CancelledError, ColonyError:
            with self._lock:
                if turn in self._waiting:
                    self._waiting.remove(turn)
                    raise
            self.leave()  # the place was handed over just now, so pass it on
            raise

    def leave(self) -> None:
        with self._lock:
            if not self._waiting:
                self._free += 1
                return
            turn = self._waiting.popleft()
        turn.get_loop().call_soon_threadsafe(_admit, turn)

    def _take_token(self, rate: float, ledger: Ledger) -> float:
        """0, or else the seconds until there may be one."""
        if take_shared := getattr(ledger.store, "take_token", None):  # replicas share the rate
            return 0 if take_shared(self._colony, rate, self._burst) else 1 / rate
        moment = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (moment - self._filled) * rate)
        self._filled = moment
        if self._tokens < 1:
            return (1 - self._tokens) / rate
        self._tokens -= 1
        return 0

    def _refusal(self, reason: str, wait: float) -> ColonyError:
        seconds = math.ceil(wait)
        message = f"Colony '{self._colony}' {reason}. Try again in {seconds} s."
        return ColonyError("rate_limited", message, retry_after=seconds)


def _admit(turn: asyncio.Future[None]) -> None:
    with suppress(asyncio.InvalidStateError):  # cancelled; `_wait` passes the place on
        turn.set_result(None)
