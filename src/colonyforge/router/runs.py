"""What people do with runs: start, follow, approve, resume, cancel and settle."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import Any, Literal

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges import approval, effects
from colonyforge.forges.approval import Decision
from colonyforge.forges.call import answer_key, withdrawn
from colonyforge.forges.forge import Forge
from colonyforge.forges.loading import SCRIPT, load_target
from colonyforge.forges.run import RUNS, Mode
from colonyforge.ledger import Entry, Evidence, Record, Taken
from colonyforge.ledger.backlog import backlog
from colonyforge.ledger.search import readable_under
from colonyforge.ledger.writer import Transaction
from colonyforge.router import run_status
from colonyforge.router.access import LOCAL, Identity
from colonyforge.router.envelope import Outcome, Request
from colonyforge.router.router import Router
from colonyforge.router.understanding import UNDERSTAND

MAX_BACKGROUND_RUNS = 1024

_POLL_SECONDS = 0.1
Rows = list[dict[str, Any]]

log = logging.getLogger("colonyforge")


class Runs:
    """The runs that one identity may see. A call that took no step is only an answer."""

    def __init__(self, router: Router, viewer: Identity = LOCAL) -> None:
        self._router = router
        self._ledger = router.ledger
        self._viewer = viewer

    def list(self, status: str | None = None, limit: int = 50) -> Rows:
        """The latest runs, newest first. Those wanted may be few among millions."""
        ledger = self._ledger
        if status not in (None, "finished", "withdrawn"):
            unanswered = backlog(ledger, RUNS, answer_key(""))
            firsts: Iterator[Evidence] = (one for one in unanswered if self._may_see(one.record))
        elif self._viewer.role == "caller":
            firsts = readable_under(ledger, self._viewer, RUNS, "input")
        else:
            firsts = ledger.walk(RUNS, self._may_see)
        summaries = (run_status.summary(ledger, first) for first in firsts)
        return [*islice((run for run in summaries if status in (None, run["status"])), limit)]

    def show(self, run_id: str) -> dict[str, Any]:
        """A run with its input, and its answer or what stands in the way of one."""
        first = self.first(run_id)
        shown = run_status.summary(self._ledger, first) | run_status.obstacles(self._ledger, run_id)
        if self._viewer.may_read(first.record):
            shown |= {"input": first.data} | run_status.ending(self._ledger, run_id)
        return shown

    async def follow(self, run_id: str, after: int = -1) -> AsyncIterator[dict[str, Any]]:
        """Events: each `step` past the index `after`, `progress`, and at last the run's `end`."""
        first, progress, pause = self.first(run_id), None, _POLL_SECONDS / 20
        while True:
            live = run_status.status(self._ledger, first) in run_status.LIVE
            for step in self._ledger.under(f"run:{run_id}", after + 1):
                after = step.index
                if step.record.kind != "task":
                    yield {"event": "step"} | run_status.describe_step(step)
            if not live:
                yield {"event": "end"} | self.show(run_id)
                return
            latest = self._router.progress.get(run_id)
            if latest and latest is not progress and self._viewer.may_read(first.record):
                progress = latest
                yield {"event": "progress"} | msgspec.to_builtins(latest)
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _POLL_SECONDS)  # a short run's end is seen at once

    async def start(self, request: Request) -> str:
        """Check and record a request, and carry it out in the background. Returns the run's id."""
        self.check_room()
        first = await self._router.enqueue(request)
        await self.carry_on(first, request.target)
        return first.id

    def check_room(self) -> None:
        """Refuse further work for the background when there is too much."""
        if len(self._router.background) >= MAX_BACKGROUND_RUNS:
            message = f"{MAX_BACKGROUND_RUNS} runs are in the background already. Try again."
            raise ColonyError("rate_limited", message, retry_after=5)

    async def carry_on(self, first: Evidence, target: str | Forge[Any] | None = None) -> None:
        """Resume a run in the background. What becomes of it is in the ledger."""
        if (workers := self._router.workers) and not first.payload.get("origin"):
            await workers.carry(first)
            return
        request = self.request_of(first, target=target)
        progress, background = self._router.progress, self._router.background

        def note(report: Any) -> None:
            if report.stage:
                progress[first.id] = report

        async def work() -> None:
            try:
                await self.patiently(request, first)
            except ColonyError as error:
                log.info("Run %s stopped: %s", first.id, error.code)
            finally:
                progress.pop(first.id, None)

        request.on_progress = note
        task = asyncio.create_task(work())
        background.add(task)
        task.add_done_callback(background.discard)

    async def patiently(self, request: Request, first: Evidence | None = None) -> Outcome:
        """Execute, waiting out a colony's limits."""
        while True:
            try:
                return await self._router.execute(request, first)
            except ColonyError as error:
                if error.code != "rate_limited" or "run_id" in error.details:
                    raise
                await asyncio.sleep(error.details["retry_after"])

    async def resume(
        self, run_id: str, *, evidence: dict[str, str] | None = None, **options: Any
    ) -> Outcome:
        """Go on from the finished steps. `evidence` replaces any that has expired.

        `options` are `yes`, `approver` and `on_progress`, as for `Runtime.execute`.
        """
        first = self.own(run_id)
        if first.state in ("revoked", "erased"):
            raise withdrawn(first.state, "The input of this run")
        for evidence_id in (evidence or {}).values():
            self._viewer.read(self._ledger, evidence_id)
        request = self.request_of(first, evidence)
        if options.pop("yes", False):
            self._viewer.require("approver")
            request.mode = msgspec.structs.replace(request.mode, yes=self._viewer.name)
        return await self._router.execute(msgspec.structs.replace(request, **options), first)

    async def decide(self, run_id: str, decision: Decision, request: str | None = None) -> str:
        """Answer what a run is waiting for, without resuming it. Returns the decision's id."""
        self._viewer.require("approver")
        if (state := run_status.status(self._ledger, self.first(run_id))) == "cancelled":
            raise withdrawn(state, "The run")
        asked = _one(approval.undecided(self._ledger, run_id), request, "request")
        try:
            return await approval.decide(self._ledger, asked, decision, self._viewer.name, "manual")
        except Taken:
            raise ColonyError("idempotency_conflict", "Someone has just decided this.") from None

    async def cancel(self, run_id: str) -> None:
        """Stop a run, in whichever process it is. It keeps its steps, and can be resumed."""
        first = self.own(run_id)
        if self._ledger.latest(answer_key(run_id)):
            raise ColonyError("invalid_input", "This run has finished, so it cannot be cancelled.")
        source = f"run:{run_id}"
        record = self._step("cancellation", first)
        record.targets = (source,)

        def mark(transaction: Transaction) -> None:
            transaction.append([(Entry(record, {"data": None}), 0)])
            transaction.store.mark([source], "cancelled", record.time)

        await self._ledger.transact(mark)
        await asyncio.sleep(0.002)  # so that a resume begins later than the mark

    async def settle(
        self,
        run_id: str,
        *,
        happened: bool,
        result: Any = None,
        effect: str | None = None,
        reason: str = "",
    ) -> str:
        """Say what became of a side effect whose outcome is unknown. Returns the decision's id.

        If it happened, `result` stands as its answer. If not, resuming the run acts afresh.
        """
        self._viewer.require("approver")
        pending = _one(effects.unsettled(self._ledger, run_id), effect, "effect")
        if happened:
            self._check_result(pending, result)
        key = effects.key_of(pending)
        if not self._ledger.locks.try_acquire(key):
            message = f"'{pending.record.name}' is still acting. If it finishes, that settles it."
            raise ColonyError("outcome_unknown", message, run_id=run_id)
        try:
            still = _one(effects.unsettled(self._ledger, run_id), pending.id, "effect")
            record = self._step("decision", still)
            data = {"happened": happened, "result": result, "reason": reason}
            await self._ledger.append(
                Entry(record, {"data": data}, effects.closing_keys(still.id, key))
            )
        finally:
            self._ledger.locks.release(key)
        return record.id

    def first(self, run_id: str) -> Evidence:
        """The record that a run is named after."""
        first = self._ledger.find(run_id)
        if first is None or first.record.run != run_id:
            message = f"There is no run {run_id[:64]!r}. `colony runs list` shows the latest."
            raise ColonyError("not_found", message)
        return first if self._may_see(first.record) else self._viewer.read(self._ledger, run_id)

    def request_of(
        self,
        first: Evidence,
        evidence: dict[str, str] | None = None,
        target: str | Forge[Any] | None = None,
    ) -> Request:
        """The request behind a run's first record, or behind an answer that took no step."""
        record, payload = first.record, first.payload
        # The run stays its caller's, who was allowed its evidence when it began.
        request = Request(
            target or self._target(first),
            first.data if record.kind == "input" else payload["input"],
            Identity(record.caller, "admin"),
            record.version,
            payload.get("evidence", {}) | (evidence or {}),
            subject_key=payload.get("subject", ""),
            mode=msgspec.convert(payload.get("mode", {}), Mode),
            admitted=True,
        )
        if request.target is UNDERSTAND:
            request.within = self._router.project.colonies.get(record.colony)
        return request

    def _may_see(self, record: Record) -> bool:
        """An approver sees that a run exists and what it asks, but not its input or result."""
        return self._viewer.role == "approver" or self._viewer.may_read(record)

    def own(self, run_id: str) -> Evidence:
        """As `first`, for the run's caller or an admin."""
        first = self.first(run_id)
        if first.record.caller != self._viewer.name:
            self._viewer.require()
            self._viewer.read(self._ledger, run_id)
        return first

    def _step(self, kind: Literal["cancellation", "decision"], about: Evidence) -> Record:
        base, who = about.record, self._viewer.name
        return Record(
            kind, base.name, base.colony, who, (base.id,), run=base.run, policy=base.policy
        )

    def _target(self, first: Evidence) -> str | Forge[Any]:
        name, origin = first.record.name, first.payload.get("origin")
        if (name, origin) == (UNDERSTAND.name, SCRIPT):
            return UNDERSTAND
        intent = self._router.project.intents.get(name)
        if not origin or (intent and origin in (SCRIPT, intent.newest.forge.file)):
            return name
        # Loading a file runs it, which for a script could start the work a second time.
        if self._viewer != LOCAL or origin == SCRIPT:
            message = (
                f"'{name}' is not part of this project. Go on where it is defined, with "
                f"Runtime.open(forges=[{name}]) and runtime.runs.resume()."
            )
            raise ColonyError("not_found", message)
        return load_target(f"{origin}:{name}" if origin.endswith(".py") else origin)

    def _check_result(self, pending: Evidence, result: Any) -> None:
        """Where the forge is known, a wrong result is refused now and not at the next resume."""
        name = pending.record.name
        try:
            route = self._router.project.intent(name, within=pending.record.colony).newest
        except ColonyError:
            return
        for contract in filter(None, (route.forge.output, route.output)):
            contract.load(result, "invalid_input", f"The result given for '{name}'")


def _one(candidates: list[Evidence], named: str | None, noun: str) -> Evidence:
    found = [each for each in candidates if named in (None, each.id)]
    if not found:
        raise ColonyError("not_found", f"This run has no such {noun} left to decide.")
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise ColonyError("invalid_input", f"Name the {noun} to decide, one of: {ids}.")
    return found[0]
