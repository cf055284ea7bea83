"""Side effects, which happen at most once.

The intent to act is committed first. From then until an answer or a settlement is recorded, the
outcome is unknown, and nothing acts again. A lock is held for as long as the code may still be
acting, so that nobody settles or reconciles an effect that is merely slow.
"""

import asyncio
import time
from typing import Any

from colonyforge.errors import ColonyError
from colonyforge.forges import strays
from colonyforge.forges.call import Answer, Call, withdrawn
from colonyforge.forges.perform import conclude, invoke
from colonyforge.forges.strays import Started
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Entry, Evidence, Ledger, Taken, now

EFFECTS = "effects:"
"""The lookup key of every effect."""

_REPLAY_SECONDS = 2

acting: set[asyncio.Task[Answer]] = set()
"""Effects under way. They outlive a caller that gives up, and shutdown waits for them."""


async def perform_once(call: Call, params: Any) -> Answer:
    """As `perform`, for a forge with side effects."""
    call.started = True
    trail = Trail(call)
    await trail.parents()
    if not call.run.mode.act:
        return await carry_over(trail)
    locks, key = call.run.ledger.locks, _effect_key(call.run.id, call.path)
    await locks.acquire(key)
    task = asyncio.create_task(_act(trail, key, params))
    acting.add(task)

    def finish(task: asyncio.Task[Answer]) -> None:
        call.over, call.acting = True, False
        acting.discard(task)
        locks.release(key)
        if not task.cancelled():
            task.exception()  # a late failure has no caller left; the outcome stays unknown

    task.add_done_callback(finish)
    try:
        await asyncio.wait([task])  # a shield would log a late failure, secrets and all
        return task.result()
    except ColonyError:
        call.tips = tuple(trail.tips)
        raise


async def carry_over(trail: Trail) -> Answer:
    """In place of acting, give the result that the run being redone got for the same call."""
    call = trail.call
    earlier = call.run.previous.get(("answer", call.path))
    if earlier is None or not call.depth:
        message = (
            f"'{call.intent}' may have side effects, so a person must decide whether to run it."
        )
        raise ColonyError("declined", message, intent=call.intent, input=call.params)
    call.notes = {"carried_over": earlier.id}
    return await conclude(trail, earlier.data)


async def _act(trail: Trail, key: str, params: Any) -> Answer:
    call = trail.call
    history = call.run.ledger.under(key)
    call.lookups = [key]
    if history:
        last = history[-1]
        if last.state in ("revoked", "erased"):
            raise withdrawn(last.state, f"The record of '{call.intent}' having acted")
        if last.record.kind == "answer":
            call.run.usage.reused_steps += 1
            return Answer(last.data, last.record)
        trail.advance(last.record)
        if last.record.kind == "effect":
            call.lookups = closing_keys(last.record.id, key)
        if last.record.kind == "decision":
            if last.data["happened"]:
                return await conclude(trail, last.data["result"])
        elif call.forge.reconcile is None:
            raise unknown(call.intent, call.run.id)
        elif (found := await invoke(trail, params, reconcile=True)) is not None:
            call.notes = {"reconciled": True}
            return await conclude(trail, found)
        else:
            await _call_off(call, last.id, key, "The forge's reconcile hook found nothing done.")

    await _check_free_to_act(call)
    parents = await trail.parents()
    record = call.record("effect", parents)
    lookups, claims = [key, EFFECTS, _effects_key(call.run.id)], [f"{key}:{len(history)}"]
    payload = {"data": call.input, "step": call.path, "branch": call.branch}
    intention = Entry(record, payload, lookups, claims)
    try:
        await call.commit(intention)
        # Whoever gives up looks for effects afterwards, so one of us sees the other.
        call.check_wanted()
    except Taken:  # the lock rules out a rival, so the earlier record has lost its lookup keys
        raise withdrawn("erased", f"The record of '{call.intent}' having acted") from None
    except ColonyError as error:
        if intention.stored:
            await _call_off(call, record.id, key, error.message)
        raise
    call.acting = True
    trail.advance(record, parents)
    call.lookups = closing_keys(record.id, key)
    try:
        value = await invoke(trail, params)
    except ColonyError as error:
        # A forge that has no code of its own has done nothing but take recorded steps.
        paused = error.code == "waiting" and call.forge.schemas
        if error.details.pop("acted", None) is False or paused:
            await _call_off(call, record.id, key, error.message)
        elif error.code == "waiting":
            message = f"'{call.intent}' has side effects, so it cannot wait. Ask before calling it."
            raise ColonyError("forge_failed", message) from None
        raise
    return await conclude(trail, value)


async def _call_off(call: Call, effect_id: str, key: str, reason: str) -> None:
    data = {"happened": False, "result": None, "reason": reason}
    record = call.record("decision", [effect_id])
    await call.commit(Entry(record, {"data": data}, closing_keys(effect_id, key)))


def closing_keys(effect_id: str, key: str) -> list[str]:
    """The lookup keys of the answer or the decision that makes an effect's outcome known."""
    return [key, f"settled:{effect_id}"]


async def _check_free_to_act(call: Call) -> None:
    if found := await find_strays(call, call.intent):
        message = (
            f"This run has already called '{call.intent}' with other input (evidence "
            f"{found[0].id}), so it will not act again. Check that record. To make such a run "
            "resumable, compute times and random values in a forge of their own."
        )
        raise ColonyError("outcome_unknown", message, run_id=call.run.id, effect=found[0].id)
    for caller in call.callers():
        recorded = {
            name: item for name, item in caller.held.items() if item.record.kind == "evidence"
        }
        for name, evidence in (recorded | dict(caller.evidence)).items():
            if (evidence.record.valid_until or 2**63) <= now():
                raise withdrawn("expired", f"The evidence '{name}'", evidence=name)
    if call.deadline is not None and call.deadline <= time.monotonic():
        raise ColonyError("timeout", f"The time ran out before '{call.intent}' could act.")


async def find_strays(call: Call, name: str | None = None) -> list[Evidence]:
    """Effects of an earlier attempt that this attempt has not come to again. See `strays`."""
    run = call.run
    run.effects = started = run.effects or Started()
    started.add(run.ledger.under(_effects_key(run.id), started.next_index))
    suspects = [
        effect
        for effect in started.unreached(call)
        if name in (None, effect.record.name) and not _called_off(run.ledger, effect)
    ]
    suspects = strays.not_overtaking(call, suspects)
    give_up = time.monotonic() + _REPLAY_SECONDS
    while suspects and time.monotonic() < give_up:  # other branches may be about to come to them
        await asyncio.sleep(0.02)
        still = {effect.id for effect in started.unreached(call)}
        suspects = [effect for effect in suspects if effect.id in still]
    return suspects


def _called_off(ledger: Ledger, effect: Evidence) -> bool:
    last = ledger.latest(key_of(effect))
    return last is not None and last.record.kind == "decision" and not last.data["happened"]


def started_in(ledger: Ledger, run_id: str, path: str = "") -> list[Evidence]:
    """The effects at `path` or below it that have happened, or may have."""
    return [
        effect
        for effect in ledger.under(_effects_key(run_id))
        if f"{effect.payload['step']}/".startswith(f"{path}/") and not _called_off(ledger, effect)
    ]


def unsettled(ledger: Ledger, run_id: str, path: str = "") -> list[Evidence]:
    """Those of them that have neither an answer nor a settlement."""
    return [
        effect
        for effect in started_in(ledger, run_id, path)
        if (last := ledger.latest(key_of(effect))) and last.id == effect.id
    ]


def unknown(intent: str, run_id: str) -> ColonyError:
    message = (
        f"'{intent}' started to act, and whether it did is not known. Find out, then run "
        f"`colony runs settle {run_id}` with --happened or --not-happened."
    )
    return ColonyError("outcome_unknown", message, run_id=run_id)


def key_of(effect: Evidence) -> str:
    """Finds one effect's history, and names its lock."""
    return _effect_key(effect.record.run, effect.payload["step"])


def _effect_key(run_id: str, path: str) -> str:
    return f"effect:{run_id}:{path}"


def _effects_key(run_id: str) -> str:
    return f"effects:{run_id}"
