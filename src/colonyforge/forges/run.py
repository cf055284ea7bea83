"""A run: one request, with every call and step that it leads to."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.ledger import Evidence, Kind, Ledger, new_id, now
from colonyforge.ledger.recall import successor_key

if TYPE_CHECKING:
    from colonyforge.contracts import Contract
    from colonyforge.forges.call import Answer, Call
    from colonyforge.forges.strays import Started

RUNS = "runs:"
"""The lookup key of every run's first record."""

BACKGROUND = "background:"

_WATCH_SECONDS = 0.25

Dispatch = Callable[["Call", Any], Awaitable["Answer"]]
"""Takes a nested call, to a forge or an intent, through the router."""


class Description(NamedTuple):
    """A forge or an intent as the router would serve it."""

    name: str
    purpose: str
    input: Contract
    side_effects: bool
    repeatable: bool


class Usage(msgspec.Struct, gc=False):
    """What a run has cost."""

    model_calls: int = 0
    reused_steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def add(self, other: Usage) -> None:
        self.pay(other.model_calls, other.input_tokens, other.output_tokens)
        self.reused_steps += other.reused_steps

    def pay(self, calls: int, input_tokens: int, output_tokens: int) -> None:
        self.model_calls += calls
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens


@dataclass(frozen=True)
class Progress:
    """How far a stage of a run has come. `total` is None where it is not known."""

    run_id: str
    stage: str
    done: int
    total: int | None
    usage: Usage
    news: str = ""
    """Something to tell whoever is watching, without waiting for the answer."""


class Mode(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a run differs from an ordinary one. It is recorded, so it holds when the run resumes."""

    yes: str = ""
    """Who has approved every step in advance."""
    act: bool = True
    """False in a recomputation or a rehearsal: no side effect is started."""
    reuse: bool = True
    """False where the point is to hear from the model again."""
    rehearsal: bool = False
    """It serves nobody, so even a frozen colony takes it and no statistic counts it."""
    previous: str = ""
    """The first record of the run that this one does over."""
    overseen: dict[str, str] | None = None
    """The approval policy over each tool call under way, by its path. See `oversight`."""


ORDINARY = Mode()


class Workers(Protocol):
    """Other machines that can take over a run, or share its steps."""

    window: int

    async def serve(self, colony: str) -> bool: ...

    async def carry(self, first: Evidence) -> None: ...

    async def ask(self, call: Call, parents: Sequence[str], path: str, question: Any) -> Any: ...

    async def call(self, call: Call, shipment: Any) -> Any: ...


class Run:
    """What the calls of one attempt at a run share."""

    describe: Callable[[Any, str], Description]
    """Set by the router: what a forge or an intent is, as seen from a colony."""

    # Most runs leave these as they are, so they are not set for each.
    claim = ""
    """The idempotency key, hashed."""
    subject = ""
    """The person whom the data is about, hashed."""
    origin = ""
    """The file of a forge that belongs to no project, so that the run can be resumed."""
    hops = 0
    """How many routers the request has passed."""
    upstream = ""
    """The record, in another router's ledger, that this run works for."""
    held_elsewhere = False
    """This is part of an attempt whose lock another process holds."""
    mode = ORDINARY
    background = False
    workers: Workers | None = None
    spread = False
    """It has fanned out wider than this process can work, so workers share its steps."""
    approver: Callable[..., Any] | None = None
    task: asyncio.Task[Any] | None = None
    """The task to stop when the run is cancelled."""
    cancelled = False
    effects: Started | None = None
    on_progress: Callable[[Progress], None] | None = None
    _id = ""
    _lock = ""
    earlier_steps: dict[tuple[Kind, str], Evidence] | None = None

    def __init__(self, ledger: Ledger, caller: str, dispatch: Dispatch) -> None:
        self.ledger = ledger
        self.caller = caller
        self.dispatch = dispatch
        self.usage = Usage()
        self.began = now()

    @property
    def id(self) -> str:
        """The id of the run's first record."""
        if not self._id:
            self._id = new_id()
        return self._id

    @property
    def resumed(self) -> bool:
        return self.earlier_steps is not None

    def adopt(self, run_id: str, *, resume: bool, below: str = "") -> None:
        """Carry on a run that began elsewhere; with `resume`, from the steps in the ledger."""
        self._id = run_id
        if resume:
            # A page at a time, and without the prompts: between them they hold a whole long input.
            self.earlier_steps = {}
            for step in self.ledger.walk(f"run:{run_id}"):
                path = step.payload.get("step", "")
                if step.state in ("valid", "expired") and path.startswith(below):
                    step.payload.pop("messages", None)
                    self.earlier_steps.setdefault((step.record.kind, path), step)

    def has_steps_below(self, path: str) -> bool:
        return self.resumed and path in self._branches

    @cached_property
    def _branches(self) -> set[str]:
        paths = (path.split("/") for _, path in self.earlier_steps or ())
        return {"/".join(parts[:end]) for parts in paths for end in range(1, len(parts) + 1)}

    async def width(self, colony: str, own: int, total: int | None) -> int:
        """How many of `total` branches to have under way, where this process can work on `own`."""
        if self.workers and (total is None or total > own) and await self.workers.serve(colony):
            self.spread = True
            return max(own, self.workers.window)
        return own

    def recorded(self, kind: Kind, path: str) -> Evidence | None:
        """The step that an earlier attempt finished at `path`."""
        return self.earlier_steps.get((kind, path)) if self.earlier_steps else None

    @cached_property
    def previous(self) -> dict[tuple[Kind, str], Evidence]:
        """The steps of the run that this one does over, by kind and path."""
        steps = self.ledger.under(f"run:{self.mode.previous}") if self.mode.previous else []
        return {(step.record.kind, step.payload.get("step", "")): step for step in steps}

    async def hold(self) -> None:
        """Wait until no other attempt at this run is alive, in any process, and be the one."""
        if not (self._lock or self.held_elsewhere):
            name = self.claim or self.id
            await self.ledger.locks.acquire(name)
            self._lock = name
            self._watch_later()

    def _watch_later(self) -> None:
        asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)

    def _watch(self) -> None:
        """A commit would meet a cancellation too, but a step may take minutes."""
        if not (self._lock and self.task):
            return
        source = f"run:{self.id}"
        mark = None
        with suppress(ColonyError):  # an outage is for the next commit to meet
            self.ledger.locks.renew()
            mark = self.ledger.store.marks([source]).get(source)
        if mark and mark.time >= self.began:
            self.task.get_loop().call_soon_threadsafe(self._stop)
        else:
            self._watch_later()

    def _stop(self) -> None:
        if self._lock and self.task:
            self.cancelled = self.task.cancel()

    def release(self) -> None:
        self.task = None
        if self._lock:
            self.ledger.locks.release(self._lock)
            self._lock = ""

    def particulars(self) -> dict[str, Any]:
        """What the first record holds, besides the input, so that the run can be done again."""
        return {"subject": self.subject, "origin": self.origin, "mode": self.mode}

    def lookups(self) -> list[str]:
        """The keys that the first record can be found by."""
        previous = self.mode.previous
        keys = [self.subject, previous and successor_key(previous), BACKGROUND * self.background]
        return [key for key in keys if key]

    def report(self, stage: str, done: int = 0, total: int | None = None, news: str = "") -> None:
        if self.on_progress:
            self.on_progress(Progress(self.id, stage, done, total, self.usage, news))


def failure_key(run_id: str) -> str:
    """Finds the failures of a run's attempts."""
    return f"failure:{run_id}"
