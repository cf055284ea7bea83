"""Choosing and running canaries: fixed inputs, on which a change of topic has no effect."""

import asyncio
from collections.abc import Iterable
from typing import Any

import msgspec

from colonyforge.colonies.colony import Colony
from colonyforge.errors import ColonyError, nearest
from colonyforge.forges.durations import milliseconds
from colonyforge.forges.forge import Forge
from colonyforge.forges.run import Progress, failure_key
from colonyforge.governance.candidate import rehearsal
from colonyforge.governance.drift import journal
from colonyforge.governance.drift.journal import DRIFT, usable
from colonyforge.governance.drift.looks import LEAST, Outputs
from colonyforge.governance.drift.replies import RunIds, pair
from colonyforge.ledger import Evidence, Ledger, encode, now
from colonyforge.router.envelope import Request
from colonyforge.runtime import Runtime

PINNED, BASELINE_RUNS, CHECK_RUNS = 10, 120, 100

_SPENT = "The canaries used up `drift.canary_tokens`."
_NO_CANARIES = "No input can be a canary. Declare some, or raise `drift.canary_tokens`."
_DECLARED = "declared "
_SECONDS_PER_RUN = 600
_BAD_REPLIES = ("invalid_output", "model_truncated", "model_refused")
_OUTAGES = ("model_unavailable", "colony_unavailable", "ledger_unavailable", "timeout")


class Canaries:
    """One colony's canaries, for the length of one check and within its budget."""

    def __init__(self, runtime: Runtime, colony: Colony) -> None:
        self.tokens = 0
        self.problem = ""
        """Why some runs are missing. It is recorded, so it holds no content."""
        self.cut_short = False
        """Runs are missing for a reason that may pass."""
        self._runtime, self._ledger, self._colony = runtime, runtime.ledger, colony
        self._budget = colony.file.drift.canary_tokens
        self._allowance = 0

    def stored(self) -> tuple[int, RunIds]:
        """Where the last baseline began, and what erasure and revocation have left of it."""
        last = self._ledger.latest(journal.key("canaries", self._colony.name))
        if not (last and usable(last)):
            return -1, {}
        left = {
            canary: [run for run in runs if self._ledger.state(run) in ("valid", "expired")]
            for canary, runs in last.data["run_ids"].items()
            if usable(self._ledger.find(canary))
        }
        return last.data["since"], left

    async def take_baseline(self, since: int, samples: Iterable[Evidence]) -> None:
        """Run the declared canaries, or else the ones pinned so far and more from `samples`."""
        declared, requests = self._colony.file.drift.canaries, self._declared()
        if not requests:
            inputs = [*self.stored()[1], *(each.payload.get("input_id", "") for each in samples)]
            requests = await asyncio.to_thread(self._pin, inputs)
        runs = await self._run(requests, BASELINE_RUNS)
        # A declared canary's input is in the ledger once it has run.
        runs = {(ids[0] if name.startswith(_DECLARED) else name): ids for name, ids in runs.items()}
        if sum(len(ids) for ids in runs.values() if len(ids) > 1) >= LEAST:
            data = {"since": since, "run_ids": runs}
            await journal.write(self._ledger, "canaries", self._colony.name, data)
        elif not (self.problem and (requests or declared)):
            self.problem = _NO_CANARIES

    async def ask_again(self, baseline: RunIds) -> tuple[Outputs, Outputs]:
        """The outputs then and now."""
        requests = {name: found for name in baseline if (found := self._request(name))}
        runs = await self._run(requests, CHECK_RUNS)
        return await asyncio.to_thread(pair, self._ledger, self._colony.name, baseline, runs)

    def _declared(self) -> dict[str, Request]:
        requests = {}
        for number, canary in enumerate(self._colony.file.drift.canaries):
            if forge := self._forge(canary.intent):
                request = Request(forge, canary.input, evidence=canary.evidence)
                requests[f"{_DECLARED}{number}"] = _rehearsal(request, "")
            else:
                hint = nearest(canary.intent, {forge.name for forge in self._colony.forges})
                self.problem = f"Canary {number + 1} names no intent that can be repeated. {hint}"
        return requests

    def _pin(self, input_ids: Iterable[str]) -> dict[str, Request]:
        """Different inputs, each of which the budget can run often enough."""
        pinned: dict[bytes, tuple[str, Request]] = {}
        lasting = now() + 2 * milliseconds(self._colony.file.drift.canaries_every)
        affordable = self._budget / (2 * LEAST)
        for input_id in input_ids:
            if len(pinned) == PINNED or not (request := self._request(input_id)):
                continue
            first = self._ledger.get(input_id).record
            identity = encode([first.name, request.input])
            given = map(self._ledger.get, (request.evidence or {}).values())
            lasts = all((each.record.valid_until or lasting) >= lasting for each in given)
            # Run alone, a nested call would lose the stricter policy that its caller gave it.
            private = first.id != first.run and first.policy != self._colony.setting.policy
            cost = _cost(self._ledger, first.run)
            if identity not in pinned and lasts and not private and cost <= affordable:
                pinned[identity] = input_id, request
        return dict(pinned.values())

    def _request(self, input_id: str) -> Request | None:
        first = self._ledger.find(input_id)
        if not (first and usable(first)):
            return None
        if not (forge := self._forge(first.record.name, first.record.version)):
            return None
        # Erasing `previous` erases whatever has done it over.
        return _rehearsal(self._runtime.runs.request_of(first, target=forge), first.record.run)

    def _forge(self, intent: str, version: str = "") -> Forge[Any] | None:
        """This colony's own, whoever else serves the intent: that version, or else its newest."""
        routes = [
            route
            for route in self._runtime.project.routes.values()
            if (route.colony.name, route.intent) == (self._colony.name, intent)
            and route.forge.repeatable
            and not route.forge.side_effects
        ]
        routes.sort(key=lambda route: (route.version.text == version, route.version))
        return routes[-1].forge if routes else None

    async def _run(self, requests: dict[str, Request], total: int) -> RunIds:
        """One at a time and in turn, so that callers keep their places and each gets its share."""
        waiting, runs = dict(requests), dict[str, list[str]]()
        self._allowance = self.tokens + self._budget
        for turn in range(total):
            if not waiting or self.tokens >= self._allowance:
                break
            name = list(waiting)[turn % len(waiting)]
            if run_id := await self._run_one(waiting[name]):
                runs.setdefault(name, []).append(run_id)
            else:
                del waiting[name]
        if self.tokens >= self._allowance:
            self.cut_short, self.problem = True, _SPENT
        return runs

    async def _run_one(self, request: Request) -> str:
        """The run's id, or "" if it says nothing about the model. An outage is raised."""
        request = msgspec.structs.replace(request, on_progress=self._stop_at_budget)
        try:
            outcome = await self._runtime.runs.patiently(request)
        except ColonyError as error:
            run_id: str = error.details.get("run_id", "")
            failure = self._ledger.latest(failure_key(run_id))
            usage = failure.payload.get("usage", {}) if failure else {}
            self.tokens += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
            if error.code in _OUTAGES:
                raise
            if error.code in _BAD_REPLIES:
                return run_id
            self.cut_short |= error.code == "forge_failed"
            self.problem = f"A canary was left out: {error.code}."
            return ""
        self.tokens += outcome.usage.input_tokens + outcome.usage.output_tokens
        if outcome.colony != self._colony.name:
            raise ColonyError("colony_unavailable", "A fallback answered in the colony's place.")
        return self._ledger.get(outcome.evidence_id).record.run if outcome.usage.model_calls else ""

    def _stop_at_budget(self, progress: Progress) -> None:
        usage = progress.usage
        if self.tokens + usage.input_tokens + usage.output_tokens > self._allowance:
            raise ColonyError("cancelled", _SPENT)


def _rehearsal(request: Request, previous: str) -> Request:
    request.caller, request.version, request.timeout = DRIFT, None, _SECONDS_PER_RUN
    request.mode = rehearsal(previous)
    request.approver = lambda _: False  # no person is asked on a canary's behalf
    return request


def _cost(ledger: Ledger, run_id: str) -> int:
    """A reused reply was free, so this can be too low. The budget still holds."""
    return sum(sum(step.payload.get("tokens", ())) for step in ledger.under(f"run:{run_id}"))
