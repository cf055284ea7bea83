"""Runs as the ledger tells them: list, inspect, resume, cancel and settle."""

from collections.abc import Callable
from typing import Any, Literal

from colonyforge.errors import ColonyError
from colonyforge.forges import effects
from colonyforge.forges.call import answer_key, withdrawn
from colonyforge.forges.forge import Forge
from colonyforge.forges.loading import SCRIPT, load_target
from colonyforge.forges.run import RUNS, Progress, failure_key
from colonyforge.ledger import Entry, Evidence, Record, format_time
from colonyforge.ledger.writer import Transaction
from colonyforge.router.access import LOCAL, Identity
from colonyforge.router.envelope import Outcome, Request
from colonyforge.router.router import Router
from colonyforge.router.understanding import UNDERSTAND

Status = Literal[
    "running", "finished", "failed", "interrupted", "cancelled", "outcome_unknown", "withdrawn"
]


class Runs:
    """The runs that one identity may see. A call that took no step is only an answer."""

    def __init__(self, router: Router, viewer: Identity = LOCAL) -> None:
        self._router = router
        self._ledger = router.ledger
        self._viewer = viewer

    def list(self, status: str | None = None, limit: int = 50) -> list[dict[str, Any]]:
        """The latest runs, newest first."""
        found: list[dict[str, Any]] = []
        for first in self._ledger.walk(RUNS, self._viewer.may_read):
            if status in (None, self.status(first)):
                found.append(self._summary(first))
                if len(found) >= limit:
                    break
        return found

    def show(self, run_id: str) -> dict[str, Any]:
        """A run with its input, and its answer or what stands in the way of one."""
        first = self.first(run_id)
        shown = self._summary(first) | {"input": first.data}
        if answer := self._ledger.latest(answer_key(run_id)):
            usage = answer.payload.get("usage")
            shown |= {"result": answer.data, "evidence_id": answer.id, "usage": usage}
        elif failure := self._ledger.latest(failure_key(run_id)):
            shown["error"] = failure.data
        shown["unsettled"] = [
            {"evidence_id": effect.id, "intent": effect.record.name, "input": effect.data}
            for effect in effects.unsettled(self._ledger, run_id)
        ]
        return shown

    def status(self, first: Evidence) -> Status:
        ledger = self._ledger
        if first.state in ("revoked", "erased"):
            return "withdrawn"
        if answer := ledger.latest(answer_key(first.id)):
            return "withdrawn" if answer.state in ("revoked", "erased") else "finished"
        pending = effects.unsettled(ledger, first.id)
        locks = [first.payload["key"] or first.id, *map(effects.key_of, pending)]
        if any(map(ledger.locks.is_held, locks)):
            return "running"
        if pending:
            return "outcome_unknown"
        last = ledger.latest(f"run:{first.id}")
        if last and last.record.kind == "failure":
            return "cancelled" if last.data and last.data["code"] == "cancelled" else "failed"
        return "cancelled" if last and last.record.kind == "cancellation" else "interrupted"

    async def resume(
        self,
        run_id: str,
        *,
        evidence: dict[str, str] | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Outcome:
        """Go on from the finished steps. `evidence` replaces any that has expired."""
        first = self._own(run_id)
        if first.state in ("revoked", "erased"):
            raise withdrawn(first.state, "The input of this run")
        for evidence_id in (evidence or {}).values():
            self._viewer.read(self._ledger, evidence_id)
        # The run stays its caller's, who was allowed its evidence when it began.
        request = Request(
            self._target(first),
            first.data,
            Identity(first.record.caller, "admin"),
            first.record.version,
            first.payload["evidence"] | (evidence or {}),
            on_progress=on_progress,
        )
        if request.target is UNDERSTAND:
            request.within = self._router.project.colonies.get(first.record.colony)
        return await self._router.execute(request, first)

    async def cancel(self, run_id: str) -> None:
        """Stop a run at its next step, in whichever process it is. It can be resumed."""
        first = self._own(run_id)
        if self._ledger.latest(answer_key(run_id)):
            raise ColonyError("invalid_input", "This run has finished, so it cannot be cancelled.")
        source = f"run:{run_id}"
        record = self._step("cancellation", first)
        record.targets = (source,)

        def mark(transaction: Transaction) -> None:
            transaction.append([(Entry(record, {"data": None}), 0)])
            transaction.store.mark([source], "cancelled", record.time)

        await self._ledger.transact(mark)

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
        pending = self._pending(run_id, effect)
        if happened:
            self._check_result(pending, result)
        key = effects.key_of(pending)
        if not self._ledger.locks.try_acquire(key):
            message = f"'{pending.record.name}' is still acting. If it finishes, that settles it."
            raise ColonyError("outcome_unknown", message, run_id=run_id)
        try:
            record = self._step("decision", self._pending(run_id, pending.id))
            data = {"happened": happened, "result": result, "reason": reason}
            await self._ledger.append(Entry(record, {"data": data}, [key]))
        finally:
            self._ledger.locks.release(key)
        return record.id

    def first(self, run_id: str) -> Evidence:
        """The record that a run is named after."""
        first = self._ledger.find(run_id)
        if first is None or first.record.run != run_id:
            message = f"There is no run {run_id[:64]!r}. `colony runs list` shows the latest."
            raise ColonyError("not_found", message)
        return self._viewer.read(self._ledger, run_id)

    def _own(self, run_id: str) -> Evidence:
        first = self.first(run_id)
        if first.record.caller != self._viewer.name:
            self._viewer.require()
        return first

    def _summary(self, first: Evidence) -> dict[str, Any]:
        record = first.record
        return {
            "run_id": first.id,
            "status": self.status(first),
            "intent": record.name,
            "colony": record.colony,
            "caller": record.caller,
            "started": format_time(record.time),
        }

    def _step(self, kind: Literal["cancellation", "decision"], about: Evidence) -> Record:
        base, who = about.record, self._viewer.name
        return Record(
            kind, base.name, base.colony, who, (base.id,), run=base.run, policy=base.policy
        )

    def _target(self, first: Evidence) -> str | Forge[Any]:
        name, origin = first.record.name, first.payload["origin"]
        if (name, origin) == (UNDERSTAND.name, SCRIPT):
            return UNDERSTAND
        intent = self._router.project.intents.get(name)
        if not origin or (intent and origin in (SCRIPT, intent.newest.forge.file)):
            return name
        # Loading a file runs it, which for a script could start the work a second time.
        if self._viewer != LOCAL or origin == SCRIPT:
            message = (
                f"'{name}' is not part of this project. Resume it where it is defined, with "
                f"Runtime.open(forges=[{name}]) and runtime.runs.resume()."
            )
            raise ColonyError("not_found", message)
        return load_target(f"{origin}:{name}" if origin.endswith(".py") else origin)

    def _pending(self, run_id: str, effect: str | None) -> Evidence:
        unsettled = effects.unsettled(self._ledger, run_id)
        pending = [found for found in unsettled if effect in (None, found.id)]
        if not pending:
            raise ColonyError("not_found", "This run has no such side effect left to settle.")
        if len(pending) > 1:
            ids = ", ".join(found.id for found in pending)
            raise ColonyError("invalid_input", f"Name the effect to settle, one of: {ids}.")
        return pending[0]

    def _check_result(self, pending: Evidence, result: Any) -> None:
        """Where the forge is known, a wrong result is refused now and not at the next resume."""
        name = pending.record.name
        try:
            intent = self._router.project.intent(name, within=pending.record.colony)
        except ColonyError:
            return
        intent.newest.forge.output.load(result, "invalid_input", f"The result given for '{name}'")
