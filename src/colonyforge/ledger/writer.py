"""Group commit: one thread turns whatever is waiting into one synced transaction."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple
from weakref import WeakSet

from colonyforge.errors import ColonyError
from colonyforge.ledger.proofs.merkle import Frontier
from colonyforge.ledger.records import Entry, Record
from colonyforge.ledger.store import Mark, Outage, Store

_MAX_BATCH = 4096
_SEVERITY = ["", "cancelled", "revoked", "erased"]
_OUTAGE_SECONDS = 20

Append = tuple[Entry, int]
"""An entry, and the time at which the work behind it began."""

Change = Callable[["Transaction"], Any]
_Job = tuple[Append | Change, asyncio.Future[Any]]


class Taken(Exception):
    """Another record holds the claim."""


class Pace(NamedTuple):
    """How well the writer keeps up."""

    waiting: int
    """Writes that are queued or being committed."""
    lag: float
    """The seconds that the commit under way has taken so far."""
    commits: int
    seconds: float
    """The time that all commits took."""


class Transaction:
    """The ledger, while no other writer in any process can touch it."""

    def __init__(self, store: Store, frontier: Frontier) -> None:
        self.store = store
        self.frontier = frontier
        self.written: dict[str, Entry] = {}

    def append(self, batch: Sequence[Append]) -> list[str | Taken]:
        """Append entries. Each gets "", the mark that it inherited, or `Taken`.

        Work whose source was withdrawn meanwhile is still recorded, for it did happen, but it is
        born withdrawn.
        """
        sources = [entry.record.sources() for entry, _ in batch]
        originals = [entry.record.copy_of for entry, _ in batch if entry.record.copy_of]
        distinct = set(originals).union(*sources)
        marks = self.store.marks(distinct) if distinct else {}
        claims = [claim for entry, _ in batch for claim in entry.claims]
        taken = self.store.taken(claims) if claims else set()

        frontier, written = self.frontier, self.written
        outcomes: list[str | Taken] = []
        rows: list[Any] = []
        links: list[Any] = []
        for (entry, began), keys in zip(batch, sources, strict=True):
            record = entry.record
            state = _inherited(record, keys, marks, began) if marks else ""
            if entry.stored or record.id in written:  # steps that share a first record
                outcomes.append(state)
                continue
            if entry.claims:
                if not taken.isdisjoint(entry.claims):
                    outcomes.append(Taken())
                    continue
                taken.update(entry.claims)
                keys += [claim for claim in entry.claims if claim not in keys]

            payload, lookups = entry.payload, entry.lookups
            if state in ("revoked", "erased"):
                marks[record.id] = Mark(state, record.time)
                self.store.mark([record.id], state, record.time)
                if state == "erased":
                    payload, lookups = b"", ()
            seq = frontier.size
            kept = None
            if lookups:
                keys += lookups
                kept = " ".join(lookups)
            for key in keys:
                links += key, seq
            # sqlite3 binds a bytearray directly, but searches for an adapter for each `bytes`.
            hashes, leaf = bytearray(frontier.append(entry.leaf_hash)), bytearray(entry.leaf)
            rows += seq, record.id, record.valid_until, hashes, leaf, kept, bytearray(payload)
            written[record.id] = entry
            outcomes.append(state)
        self.store.append(rows, links, frontier.size)
        return outcomes


def _inherited(record: Record, sources: list[str], marks: dict[str, Mark], began: int) -> str:
    """A parent's mark is for ever. One on a run, model or configuration spares later work."""
    if (original := marks.get(record.copy_of)) and original.state == "revoked":
        # A revocation is timed before it commits. A run that began in between still saw the reply
        # as valid, so its copy is as old as the reply, whatever the clock says.
        copied = (f"copy:{record.copy_of}", f"model:{record.model}")
        lasting = (*record.parents, *copied)
    else:
        lasting = record.parents
    states = [
        mark.state
        for source in sources
        if (mark := marks.get(source)) and (mark.time >= began or source in lasting)
    ]
    return max(states, key=_SEVERITY.index, default="")


class Writer:
    """Serves any number of event loops. A future completes only after its commit is on disk."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._frontier: Frontier | None = None
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._closed = False
        self._in_hand, self._began = 0, 0.0
        self._commits, self._seconds = 0, 0.0
        self._gate = threading.Lock()  # a job that slipped in after the stop would wait for ever
        self._thread = threading.Thread(target=self._serve, name="ledger", daemon=True)
        self._thread.start()
        _writers.add(self)

    @property
    def pace(self) -> Pace:
        in_hand = self._in_hand
        lag = time.monotonic() - self._began if in_hand else 0.0
        return Pace(self._jobs.qsize() + in_hand, lag, self._commits, self._seconds)

    def submit(self, work: Append | Change) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        with self._gate:
            if self._closed:
                message = "The ledger is closed, or was opened before a fork. Open a new Runtime."
                raise ColonyError("ledger_unavailable", message)
            self._jobs.put((work, future))
        return future

    def close(self) -> None:
        """Commit what is waiting, then stop."""
        with self._gate:
            if self._closed:
                return
            self._closed = True
            self._jobs.put(None)
        self._thread.join()
        self._store.close()

    def _serve(self) -> None:
        jobs = self._jobs
        while True:
            taken = [jobs.get()]
            taken += [jobs.get() for _ in range(min(jobs.qsize(), _MAX_BATCH))]
            self._began = time.monotonic()
            self._in_hand = len(taken)
            appends: list[Any] = [job for job in taken if job and type(job[0]) is tuple]
            if appends:
                self._append(appends)
            if len(appends) < len(taken):
                for work, future in filter(None, taken):
                    if callable(work):
                        _deliver([future], [self._commit(work)])
                if None in taken:
                    return
            self._in_hand = 0
            self._commits += 1
            self._seconds += time.monotonic() - self._began

    def _append(self, jobs: list[tuple[Append, asyncio.Future[Any]]]) -> None:
        batch, futures = zip(*jobs, strict=True)
        outcomes = self._commit(lambda transaction: transaction.append(batch))
        if isinstance(outcomes, ColonyError):
            if len(jobs) > 1 and outcomes.details.get("entry"):
                # Callers who merely shared a commit with a bad entry do not fail with it.
                self._append(jobs[: len(jobs) // 2])
                self._append(jobs[len(jobs) // 2 :])
                return
            outcomes = [ColonyError(outcomes.code, outcomes.message) for _ in futures]
        _deliver(futures, outcomes)

    def _commit(self, change: Change) -> Any:
        """The result of `change` once it is durable, or the error that undid it.

        It outlasts a short outage, so that the outcome of a side effect is not lost to one.
        """
        store, give_up = self._store, time.monotonic() + _OUTAGE_SECONDS
        doubtful: Transaction | None = None  # its commit was sent, and no reply came
        while True:
            frontier, self._frontier = self._frontier, None  # a failure leaves it ahead of the disk
            try:
                with store.transaction():
                    if not (doubtful and any(map(store.status, islice(doubtful.written, 1)))):
                        size, doubtful = store.size(), None
                        if frontier is None or frontier.size != size:  # another process has written
                            frontier = store.frontier(size)
                        transaction = Transaction(store, frontier)
                        result, doubtful = change(transaction), transaction
                break
            except Outage as outage:
                if self._closed or time.monotonic() > give_up:
                    return outage
                time.sleep(0.2)
            except ColonyError as error:
                return error
            except Exception as error:
                return store.recover(error)
        self._frontier = frontier
        for entry in transaction.written.values():
            entry.stored = True
        return result


def _disown_writers() -> None:
    """A forked child has no writer thread, so its appends would wait for ever."""
    for writer in _writers:
        writer._gate, writer._closed = threading.Lock(), True


_writers = WeakSet[Writer]()
os.register_at_fork(after_in_child=_disown_writers)


def _deliver(futures: Sequence[asyncio.Future[Any]], outcomes: Sequence[Any]) -> None:
    for loop in {future.get_loop() for future in futures}:
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            loop.call_soon_threadsafe(_resolve, loop, futures, outcomes)


def _resolve(
    loop: asyncio.AbstractEventLoop, futures: Sequence[asyncio.Future[Any]], outcomes: Sequence[Any]
) -> None:
    for future, outcome in zip(futures, outcomes, strict=True):
        if future.get_loop() is not loop or future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
