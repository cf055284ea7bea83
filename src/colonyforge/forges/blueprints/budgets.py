"""Limits on what following a blueprint may spend. The ledger carries the count across a resume."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from colonyforge.errors import ColonyError
from colonyforge.forges.blocking import start
from colonyforge.forges.call import Call
from colonyforge.forges.durations import Duration, seconds
from colonyforge.forges.run import Run

TURNS_PER_TASK = 20

_SHORTEST_WATCH = 0.02


@dataclass(frozen=True)
class Budget:
    """Limits for a whole blueprint. Without `steps`, each task may take TURNS_PER_TASK turns."""

    steps: int | None = None
    """The blueprint's own model calls."""
    tokens: int | None = None
    """Tokens in and out, those of its tools included. No call starts once they are spent."""
    time: Duration | None = None
    """Time at work. Waiting for a person does not count."""

    def __post_init__(self) -> None:
        for name, limit in (("steps", self.steps), ("tokens", self.tokens)):
            if limit is not None and (not isinstance(limit, int) or limit < 1):
                message = f"The budget of {name} must be a whole number above zero."
                raise ColonyError("invalid_project", message, at=[name])
        try:
            seconds(self.time or 0)
        except ValueError as error:
            message = f"The budget of time: {error}."
            raise ColonyError("invalid_project", message, at=["time"]) from None


class Meter:
    """What the steps below one path have spent, in this attempt and in earlier ones."""

    def __init__(self, call: Call, budget: Budget) -> None:
        self._call = call
        self._budget = budget
        self._steps = self._tokens = self._unread = 0
        self._earlier_seconds = 0.0
        if call.run.resumed:
            self._read_ledger()
        self._clock = time.monotonic if budget.time is None else _WorkClock.of(call.run).read
        self._began = self._clock() - self._earlier_seconds

    @property
    def seconds(self) -> float:
        return self._clock() - self._began

    @contextmanager
    def step(self) -> Iterator[None]:
        """A resumed run comes past its finished steps again, so they are counted here too."""
        self._steps += 1
        if self._budget.steps and self._steps > self._budget.steps:
            raise self._spent("steps", f"{self._budget.steps} steps")
        try:
            yield
        except ColonyError:  # a request that the server turned down is no step
            self._steps -= 1
            raise

    def check_turns(self, turns: int) -> None:
        if not self._budget.steps and turns >= TURNS_PER_TASK:
            raise self._spent("steps", f"{TURNS_PER_TASK} steps for one task")

    def check_before_paying(self) -> None:
        self._time_left()
        if self._budget.tokens:
            self._read_ledger()
            if self._tokens >= self._budget.tokens:
                raise self._spent("tokens", f"{self._budget.tokens:,} tokens")

    async def in_time[T](self, work: Coroutine[Any, Any, T]) -> T:
        if self._budget.time is None:
            return await work
        task = asyncio.create_task(work)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=max(self._time_left(), _SHORTEST_WATCH))
            return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _time_left(self) -> float:
        allowed = math.inf if self._budget.time is None else seconds(self._budget.time)
        if (left := allowed - self.seconds) <= 0:
            raise self._spent("time", f"{allowed:g} s")
        return left

    def _read_ledger(self) -> None:
        run, below = self._call.run, f"{self._call.path}/"
        for step in run.ledger.under(f"run:{run.id}", self._unread):
            self._unread = step.index + 1
            if step.record.kind == "reply" and step.payload.get("step", "").startswith(below):
                self._tokens += sum(step.payload["tokens"])
                self._earlier_seconds = max(self._earlier_seconds, step.payload.get("seconds", 0))

    def _spent(self, name: str, amount: str) -> ColonyError:
        message = (
            f"'{self._call.intent}' has used its budget of {amount}. "
            f"Raise `{name}` in its budget, then resume the run."
        )
        return ColonyError("timeout" if name == "time" else "forge_failed", message, budget=name)


class _WorkClock:
    """Stands still while the run's approver is being asked, at whatever depth."""

    def __init__(self, approver: Callable[..., Any] | None) -> None:
        self._approver = approver
        self._questions = 0
        self._stopped_at = self._idle = 0.0

    @classmethod
    def of(cls, run: Run) -> _WorkClock:
        if isinstance(installed := getattr(run.approver, "__self__", None), cls):
            return installed
        clock = cls(run.approver)
        if run.approver:
            run.approver = clock.ask
        return clock

    def read(self) -> float:
        return (self._stopped_at if self._questions else time.monotonic()) - self._idle

    async def ask(self, proposal: Any) -> Any:
        assert self._approver
        if not self._questions:
            self._stopped_at = time.monotonic()
        self._questions += 1
        try:
            return await start(self._approver, proposal)
        finally:
            self._questions -= 1
            if not self._questions:
                self._idle += time.monotonic() - self._stopped_at
