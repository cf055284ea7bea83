"""A colony's limits on rate and concurrency, with a bounded queue in front of them."""

import asyncio
import math
import threading
import time
from collections import deque
from contextlib import suppress

from colonyforge.colonies.settings import Limits
from colonyforge.errors import ColonyError
from colonyforge.ledger import Ledger


class Gate:
    """May be entered from any event loop. Whoever enters must leave."""

    def __init__(self, colony: str, limits: Limits) -> None:
        self._colony = colony
        self._rate = limits.rate_per_s
        self._free = limits.concurrency
        self._queue = 4 * limits.concurrency if limits.queue is None else limits.queue
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._lock = threading.Lock()
        # A bucket that holds one second's worth of calls, and starts full.
        self._burst = self._tokens = max(1.0, math.ceil(self._rate or 1))
        self._filled = time.monotonic()

    def enter(self, ledger: Ledger) -> asyncio.Future[None] | None:
        """Take a place. If there is none, returns the turn to `wait` for."""
        with self._lock:
            if not self._free and len(self._waiting) >= self._queue:
                raise self._refusal("is busy and its queue is full", 1)
            if self._rate:
                self._take_token(self._rate, ledger)
            if self._free:
                self._free -= 1
                return None
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            return turn

    async def wait(self, turn: asyncio.Future[None]) -> None:
        try:
            await turn
        except asyncio.CancelledError:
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

    def _take_token(self, rate: float, ledger: Ledger) -> None:
        if take_shared := getattr(ledger.store, "take_token", None):  # replicas share the rate
            if not take_shared(self._colony, rate, self._burst):
                raise self._refusal(f"takes {rate:g} calls a second", 1 / rate)
            return
        moment = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (moment - self._filled) * rate)
        self._filled = moment
        if self._tokens < 1:
            raise self._refusal(f"takes {rate:g} calls a second", (1 - self._tokens) / rate)
        self._tokens -= 1

    def _refusal(self, reason: str, wait: float) -> ColonyError:
        seconds = math.ceil(wait)
        message = f"Colony '{self._colony}' {reason}. Try again in {seconds} s."
        return ColonyError("rate_limited", message, retry_after=seconds)


def _admit(turn: asyncio.Future[None]) -> None:
    with suppress(asyncio.InvalidStateError):  # cancelled; `wait` passes the place on
        turn.set_result(None)
