"""Running recorded traffic again on a candidate, and reporting the difference."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from colonyforge.colonies.snapshot import Snapshot
from colonyforge.errors import ColonyError, nearest
from colonyforge.forges.run import Usage, failure_key
from colonyforge.governance.candidate import REPLAY, candidate, rehearsal
from colonyforge.governance.changes import Changes, replay_key, requested_values, require_colony
from colonyforge.ledger import Entry, Evidence, Ledger, Record
from colonyforge.ledger.recall import erase
from colonyforge.ledger.records import decode_leaf
from colonyforge.router.access import LOCAL, Identity, is_rehearsal
from colonyforge.router.keys import answer_of, input_of
from colonyforge.router.project import BUILT_IN, LOOSE
from colonyforge.router.router import Router
from colonyforge.router.runs import Runs
from colonyforge.router.understanding import UNDERSTAND
from colonyforge.runtime import Runtime

MAX_SEARCHED = 500_000
"""How far back in the ledger traffic is looked for, in records."""

_AT_ONCE = 4
_COSTS = ("model_calls", "input_tokens", "output_tokens")
# These errors say nothing about the candidate.
_SKIPPED = {
    "declined": "side_effects",
    "waiting": "needs_a_person",
    "evidence_revoked": "revoked",
    "evidence_erased": "erased",
    "evidence_stale": "expired_hand_over",
}


@dataclass
class _Result:
    """What became of one run. `verdict` is same, changed, broke or skipped."""

    first: Evidence
    verdict: str
    reason: str | None = None
    before: Evidence | None = None
    after: Evidence | None = None
    error: str | None = None
    costs: tuple[Usage, Usage] = field(default_factory=lambda: (Usage(), Usage()))

    def describe(self, viewer: Identity | None) -> dict[str, Any]:
        """Ids and codes, and content only for a viewer who may read it."""
        row = {
            "run_id": self.first.id,
            "intent": self.first.record.name,
            "verdict": self.verdict,
            "reason": self.reason,
            "before_id": self.before and self.before.id,
            "after_id": self.after and self.after.id,
        }
        shown = filter(None, (self.first, self.before, self.after))
        if viewer and self.before and all(viewer.may_read(each.record) for each in shown):
            ending = {"error": self.error} if self.error else {"after": _value(self.after)}
            return row | {"before": _value(self.before), **ending}
        return row


async def replay_change(
    runtime: Runtime, change_id: str, viewer: Identity, *, intent: str | None, limit: int
) -> dict[str, Any]:
    """Try a pending change, and leave the report where its approver sees it."""
    desk = Changes(runtime)
    change = desk.get(change_id)
    if (status := desk.describe(change)["status"]) != "pending":
        raise ColonyError("config_conflict", f"This change is {status}. Propose it again.")
    name, payload = change.record.colony, change.payload
    if name:
        trial = candidate(runtime, overrides={name: payload["overrides"]}, files=payload["files"])
    else:
        trial = candidate(runtime, base=await asyncio.to_thread(Snapshot.take, runtime.root))
    async with trial as router:
        if not name and router.project.snapshot.digest != payload["snapshot"]:
            raise ColonyError("config_conflict", "The files have been edited again. Try again.")
        results = await _replay(router, [name] if name else (), intent, limit)
    scope = {"change_id": change.id, "intent": intent, "limit": limit}
    record = Record("change", "replayed", name, viewer.name, (change.id,))
    stored = {"data": scope | _report(results, None)}
    await runtime.ledger.append(Entry(record, stored, [replay_key(change.id)]))
    return scope | _report(results, viewer) | {"evidence_id": record.id}


async def replay_settings(
    runtime: Runtime,
    settings: Mapping[str, Any],
    viewer: Identity,
    *,
    colony: str | None,
    intent: str | None,
    limit: int,
    folder: Path | None = None,
) -> dict[str, Any]:
    """Try settings, in one colony or all, on the files as they are now or on an edited copy."""
    desk, overrides = Changes(runtime), {}
    files: dict[str, str | None] = {}
    if colony:
        require_colony(runtime, colony)
    if "forges" in settings and not colony:
        raise ColonyError("invalid_input", "Name the colony that the forges belong to.")
    for name in ([colony] if colony else desk.colonies) if settings else ():
        overrides[name], files = requested_values(await desk.colony(name), settings)
    base = await asyncio.to_thread(Snapshot.take, runtime.root)
    async with candidate(
        runtime, overrides=overrides, files=files, base=base, folder=folder
    ) as router:
        results = await _replay(router, [colony] if colony else (), intent, limit)
    return {"change_id": None, "intent": intent, "limit": limit} | _report(results, viewer)


def traffic(
    ledger: Ledger, colonies: Collection[str] = (), intent: str | None = None
) -> Iterator[Evidence]:
    """The first records of the runs in which any of `colonies` took part, newest first."""

    def involves(first: Record) -> bool:
        if not colonies or first.colony in colonies:
            return True
        steps = ledger.store.linked(f"run:{first.id}")
        return any(decode_leaf(step.leaf).colony in colonies for step in list(steps))

    for row in ledger.store.latest_rows(MAX_SEARCHED):
        record = decode_leaf(row.leaf)
        begins = record.id == record.run or (record.kind == "answer" and not record.run)
        ours = record.colony not in (BUILT_IN, LOOSE) and not is_rehearsal(record)
        if begins and ours and intent in (None, record.name) and involves(record):
            yield ledger.get(record.id)


async def _replay(
    router: Router, colonies: Collection[str], intent: str | None, limit: int
) -> list[_Result]:
    ledger, slots = router.ledger, asyncio.Semaphore(_AT_ONCE)
    firsts = await asyncio.to_thread(lambda: list(islice(traffic(ledger, colonies, intent), limit)))
    if intent and not firsts and intent not in (known := router.project.intents):
        raise ColonyError("not_found", f"There is no intent '{intent}'. {nearest(intent, known)}")

    async def one(first: Evidence) -> _Result:
        async with slots:
            result = await _rehearse(router, ledger.get(first.id))
        if first.state != "erased" and ledger.state(first.id) == "erased":
            # That erasure may have come before the rehearsal made its copy of the input.
            await erase(ledger, [first.id], by=REPLAY.name, reason="It was erased during a replay.")
            return _Result(first, "skipped", "erased")
        return result

    tasks = [asyncio.create_task(one(first)) for first in firsts]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _rehearse(router: Router, first: Evidence) -> _Result:
    ledger, runs = router.ledger, Runs(router)
    before = answer_of(ledger, first)
    if (state := (before or first).state) in ("revoked", "erased"):
        return _Result(first, "skipped", state)
    if before is None:
        return _Result(first, "skipped", "unanswered")
    name = first.record.name
    request = runs.request_of(first, target=None if name == UNDERSTAND.name else name)
    request.caller, request.mode = REPLAY, rehearsal(first.id)
    if (intent := router.project.intents.get(name)) and request.version not in intent.versions:
        request.version = None  # its callers get whichever version took its place
    try:
        outcome = await runs.patiently(request)
    except ColonyError as error:
        if error.code == "ledger_unavailable":
            raise
        if reason := _SKIPPED.get(error.code) or _needs_local_file(router, first, error):
            return _Result(first, "skipped", reason)
        failure = ledger.latest(failure_key(error.details.get("run_id", "")))
        spent = msgspec.convert(failure.payload.get("usage", {}) if failure else {}, Usage)
        costs = _cost(ledger, before), spent
        return _Result(first, "broke", error.code, before, failure, error.message, costs)
    after = ledger.get(outcome.evidence_id)
    old, new = (msgspec.json.encode(_value(each), order="sorted") for each in (before, after))
    verdict = "same" if old == new else "changed"
    return _Result(
        first, verdict, None, before, after, None, (_cost(ledger, before), outcome.usage)
    )


def _needs_local_file(router: Router, first: Evidence, error: ColonyError) -> str | None:
    """An input that is only refused because a rehearsal may not name paths on this machine."""
    if error.code != "invalid_input" or first.record.caller != LOCAL.name:
        return None
    given = input_of(first)
    try:
        route = router.project.intent(first.record.name).choose(first.record.version)[0]
        route.parameters(given, local=True)
    except ColonyError:
        return None
    try:
        route.parameters(given, local=False)
    except ColonyError:
        return "local_file"
    return None


def _value(answer: Evidence | None) -> Any:
    """Free text's answer also names a record, which is new every time."""
    if answer and answer.record.name == UNDERSTAND.name and isinstance(answer.data, dict):
        return {key: value for key, value in answer.data.items() if key != "answer"}
    return answer and answer.data


def _cost(ledger: Ledger, answer: Evidence) -> Usage:
    """A rehearsal reuses nothing, so a reply that was reused counts at what it first cost."""
    replies = Usage()
    for step in ledger.under(f"run:{answer.record.run}") if answer.record.run else ():
        if step.record.kind == "reply":
            paid = ledger.find(step.record.copy_of) or step
            replies.pay(1, *paid.payload.get("tokens", (0, 0)))
    last_attempt = msgspec.convert(answer.payload.get("usage", {}), Usage)
    return max(replies, last_attempt, key=lambda usage: usage.model_calls)


def _report(results: list[_Result], viewer: Identity | None) -> dict[str, Any]:
    verdicts = Counter(result.verdict for result in results)
    return {
        "replayed": len(results) - verdicts["skipped"],
        **{verdict: verdicts[verdict] for verdict in ("same", "changed", "broke")},
        "skipped": dict(Counter(each.reason for each in results if each.verdict == "skipped")),
        "cost": {
            when: {
                cost: sum(getattr(each.costs[side], cost) for each in results) for cost in _COSTS
            }
            for side, when in enumerate(("before", "after"))
        },
        "runs": [result.describe(viewer) for result in results if result.verdict != "same"],
    }
