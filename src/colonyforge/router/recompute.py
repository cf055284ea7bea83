"""Bring revoked answers up to date, redoing only what the revocation touched."""

import asyncio
from collections import defaultdict
from typing import Any

from colonyforge.errors import ColonyError
from colonyforge.forges import effects
from colonyforge.forges.call import answer_key
from colonyforge.forges.run import Mode
from colonyforge.ledger import Evidence, Ledger
from colonyforge.ledger.recall import REVOCATIONS, successor_key
from colonyforge.ledger.records import decode_leaf
from colonyforge.router.access import is_rehearsal
from colonyforge.router.runs import Runs

_AT_ONCE = 16


async def recompute(
    runs: Runs, ledger: Ledger, about: str | None = None, replacement: str | None = None
) -> dict[str, Any]:
    """Recompute what fell with a revocation or a piece of evidence, or else with any revocation.

    No side effect is repeated. Those that were done on revoked evidence are listed for a person.
    """
    replacements = {
        target: revocation.data["replacement"]
        for revocation in ledger.under(REVOCATIONS)
        for target in revocation.record.targets
        if revocation.data["replacement"]
    }
    targets = _targets(ledger, about)
    if replacement:
        ledger.get(replacement)
        replacements |= dict.fromkeys(targets, replacement)
    fallen = await asyncio.to_thread(lambda: ledger.store.descendants(targets))
    records = [decode_leaf(brief.leaf) for brief in fallen]
    job = _Job(runs, ledger, replacements)
    for record in records:
        if record.kind == "answer" and ledger.state(record.id) == "revoked":
            job.consider(ledger.get(record.id))
    try:
        answers = [await task for task in job.tasks.values()]
    finally:
        for task in job.tasks.values():
            task.cancel()
    acted = {record.run: None for record in records if record.kind == "effect"}
    done = [effect for run_id in acted for effect in effects.started_in(ledger, run_id)]
    return {
        "answers": answers,
        "for_a_person": [
            {"evidence_id": effect.id, "intent": effect.record.name, "input": effect.data}
            for effect in done
            if effect.state == "revoked"
        ],
    }


def _targets(ledger: Ledger, about: str | None) -> list[str]:
    if about is None:
        return [target for each in ledger.under(REVOCATIONS) for target in each.record.targets]
    found = ledger.get(about)
    if found.record.kind == "revocation":
        return list(found.record.targets)
    if found.state != "revoked":
        message = (
            f"Evidence {about} is {found.state}. Revoke it first, with `colony ledger revoke`."
        )
        raise ColonyError("invalid_input", message)
    return [about]


class _Job:
    """Runs are redone side by side, each after the runs whose answers it was given."""

    def __init__(self, runs: Runs, ledger: Ledger, replacements: dict[str, str]) -> None:
        self.tasks: dict[str, asyncio.Task[dict[str, Any]]] = {}
        self._runs = runs
        self._ledger = ledger
        self._replacements = replacements
        self._slots = asyncio.Semaphore(_AT_ONCE)

    def consider(self, answer: Evidence) -> None:
        """Only a run's own answer counts. Those of its nested calls are redone with it."""
        if "step" not in answer.payload and not is_rehearsal(answer.record):
            first = self._ledger.get(answer.record.run) if answer.record.run else answer
            self.tasks[first.id] = asyncio.create_task(self._redo(first, answer))

    async def _redo(self, first: Evidence, old: Evidence) -> dict[str, Any]:
        record = old.record
        report = {"intent": record.name, "caller": record.caller, "old_id": old.id, "old": old.data}
        try:
            if old.id in self._replacements:
                new = self._ledger.get(self._replacements[old.id])
            else:
                new = _answer_after(self._ledger, first.id) or await self._run_again(first)
        except ColonyError as error:
            return report | {"status": "not_recomputed", "reason": error.message}
        if new.state == "revoked":  # its successor fell in turn, and is in this job or the next
            return report | {"status": "superseded", "new_id": new.id}
        status = "unchanged" if new.data == old.data else "changed"
        return report | {"status": status, "new_id": new.id, "new": new.data}

    async def _run_again(self, first: Evidence) -> Evidence:
        given: dict[str, str] = first.payload.get("evidence", {})
        evidence = {name: await self._current(name, found) for name, found in given.items()}
        request = self._runs.request_of(first, evidence)
        request.mode = Mode(previous=first.id, act=False)
        async with self._slots:
            outcome = await self._runs.patiently(request)
        return self._ledger.get(outcome.evidence_id)

    async def _current(self, name: str, evidence_id: str) -> str:
        """What now stands in the place of a piece of evidence."""
        seen = set()
        while (item := self._ledger.get(evidence_id)).state == "revoked" and item.id not in seen:
            seen.add(item.id)
            if task := self.tasks.get(item.record.run or item.id):
                await task
            evidence_id = self._replacements.get(item.id) or self._counterpart(item) or item.id
        if item.state == "revoked":
            message = f"Its evidence '{name}' has no replacement. Name one with --with."
            raise ColonyError("evidence_revoked", message)
        return item.id

    def _counterpart(self, item: Evidence) -> str | None:
        """The record that holds the same place in the run that took over from `item`'s."""
        ledger, old_run = self._ledger, item.record.run
        if (new := _answer_after(ledger, old_run or item.id)) is None:
            return None
        if "step" not in item.payload:
            return new.id
        alike = defaultdict(list)
        for run_id in (old_run, new.record.run):
            for step in ledger.under(f"run:{run_id}"):
                same = (step.record.kind, step.record.name) == (item.record.kind, item.record.name)
                if same and "step" in step.payload:
                    alike[run_id].append(step.id)
        # With several of one name there is no telling which is which, and no guess is made.
        return (
            alike[new.record.run][0]
            if len(alike[old_run]) == len(alike[new.record.run]) == 1
            else None
        )


def _answer_after(ledger: Ledger, first_id: str) -> Evidence | None:
    """The answer of the latest run that has taken over from this one."""
    for first in reversed(ledger.under(successor_key(first_id))):
        if not is_rehearsal(first.record) and (
            answer := first
            if first.record.kind == "answer"
            else ledger.latest(answer_key(first.id))
        ):
            return answer
    return None
