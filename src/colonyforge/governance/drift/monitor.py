"""When to sample, when to look, and what follows from a look."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from colonyforge.colonies.colony import Colony
from colonyforge.colonies.control import LEASE_SECONDS
from colonyforge.errors import ColonyError
from colonyforge.forges.durations import milliseconds
from colonyforge.governance.alerts import alert
from colonyforge.governance.differences import is_of_file
from colonyforge.governance.drift import journal, looks, traffic
from colonyforge.governance.drift.canaries import Canaries
from colonyforge.governance.drift.journal import DRIFT, Check
from colonyforge.governance.drift.looks import LEAST, Look
from colonyforge.ledger import Evidence, now
from colonyforge.runtime import Runtime

_LOCK = "drift"
_LONG_AGO = 1  # and so due again, where 0 is never
_FILES_SECONDS = 2  # in which every process takes up approved files


class Monitor:
    """A server's chore. All that it knows is in the ledger, and one process at a time does it."""

    def __init__(self) -> None:
        self._sampler = traffic.Sampler()
        self._learnt_from: dict[str, object] = {}
        self._failed_at: dict[str, int] = {}

    async def __call__(self, runtime: Runtime) -> None:
        locks = runtime.ledger.locks
        if not (journal.watched(runtime) and locks.try_acquire(_LOCK)):
            return
        try:
            await self._sample(runtime)
            checks = [self._if_due(runtime, colony) for colony in journal.watched(runtime)]
            # One colony's trouble must not keep the others from being checked.
            for outcome in await asyncio.gather(*checks, return_exceptions=True):
                if outcome:
                    raise outcome
        finally:
            locks.release(_LOCK)

    async def check(self, runtime: Runtime, colony: Colony) -> None:
        """Check a colony now, canaries included."""
        if colony.file.drift.action == "ignore":
            message = f"Colony '{colony.name}' ignores drift. Set its `drift.action` to alert."
            raise ColonyError("invalid_input", message)
        await runtime.ledger.locks.acquire(_LOCK)
        try:
            await self._sample(runtime)
            await _Checking(runtime, colony).run(asked=True)
        finally:
            runtime.ledger.locks.release(_LOCK)

    async def _sample(self, runtime: Runtime) -> None:
        for colony in runtime.project.colonies.values():
            await runtime.router.control.sync(colony)
        if rates := {each.name: each.file.drift.sample_rate for each in journal.watched(runtime)}:
            await self._sampler.catch_up(runtime.ledger, rates)

    async def _if_due(self, runtime: Runtime, colony: Colony) -> None:
        ledger, settings = runtime.ledger, colony.file.drift
        batch = ledger.latest(journal.key("samples", colony.name))
        if colony.frozen or not (batch or settings.canaries):
            return
        # A check that broke has left no record, and must not spend its tokens over and over.
        if now() - self._failed_at.get(colony.name, 0) < milliseconds(settings.check_every):
            return
        checking = _Checking(runtime, colony)
        last = checking.last
        # Until the canaries have been tried, each new sample may be the one that they wait for.
        news = batch and not last.canaries_ran and batch.id != self._learnt_from.get(colony.name)
        edited = last.config != colony.setting.config
        if news or edited or now() - last.time >= milliseconds(settings.check_every):
            self._learnt_from[colony.name] = batch and batch.id
            self._failed_at[colony.name] = now()
            await checking.run(asked=False)
            del self._failed_at[colony.name]


async def _taken_up(runtime: Runtime, change: Evidence) -> bool:
    """Wait for a change to hold everywhere: against an earlier baseline it would look like drift.

    False if this server is still on the old files.
    """
    of_files = any(map(is_of_file, change.data["differences"]))
    if of_files and 0 < runtime.loaded_at <= change.index:
        return False
    wait = _FILES_SECONDS if of_files else LEASE_SECONDS
    await asyncio.sleep(min(wait, wait - (now() - change.record.time) / 1000))
    return True


class _Checking:
    """One check of one colony."""

    def __init__(self, runtime: Runtime, colony: Colony) -> None:
        self._runtime, self._ledger, self._colony = runtime, runtime.ledger, colony
        self._settings = colony.file.drift
        self._window = milliseconds(self._settings.window)
        self._canaries = Canaries(runtime, colony)
        self.began = journal.beginning(self._ledger, colony.name)
        since = self.began.index if self.began else 0
        last = journal.last_check(self._ledger, colony.name)
        self.last = last if last and last.since == since else Check(since)

    async def run(self, *, asked: bool) -> None:
        last, colony, settings = self.last, self._colony, self._settings
        if self.began and not await _taken_up(self._runtime, self.began):
            return
        await self._runtime.router.control.sync(colony)
        check = replace(last, looked_at=[], tokens=0, time=0, config=colony.setting.config)
        if samples := await traffic.baseline(self._ledger, colony.name, last.since):
            await self._look_at_traffic(check, samples)

        newly_shifted = _shifted(check.traffic) and not _shifted(last.traffic)
        if newly_shifted:
            await self._alert("traffic_shift", "Live outputs of", check.traffic, "")
        due = now() - last.canaries_ran >= milliseconds(settings.canaries_every)
        if settings.canary_tokens and (
            asked or due or newly_shifted or check.config != last.config
        ):
            try:
                await self._look_at_canaries(check, samples, asked)
                check.note = self._canaries.problem
            except ColonyError as error:  # no verdict, and the next check tries again
                check.note = f"The canaries could not run: {error.code}."
                check.canaries_ran = _LONG_AGO
            check.tokens = self._canaries.tokens

        if journal.beginning(self._ledger, colony.name) != self.began:
            return  # a change was approved meanwhile, and may be all that the canaries saw
        drifted = "canaries" in check.looked_at and _shifted(check.canaries)
        freeze = drifted and settings.action == "freeze" and not colony.frozen
        if freeze:
            reason = _finding("The canaries of", colony.name, check.canaries)
            control = self._runtime.router.control
            await control.set_frozen(colony.name, True, by=DRIFT.name, reason=reason)
        overdue = now() - last.time >= milliseconds(settings.check_every)
        if asked or overdue or check.looked_at or _news(last, check):
            await journal.write(self._ledger, "check", colony.name, check)
        if freeze or (drifted and not _shifted(last.canaries)):
            advice = f" It is frozen. Once it is sound: colony config unfreeze {colony.name}"
            await self._alert("drift", "The canaries of", check.canaries, advice * freeze)

    async def _look_at_traffic(self, check: Check, baseline: list[Evidence]) -> None:
        where = self._ledger, self._colony.name, baseline[-1].index, self._window
        recent = await asyncio.to_thread(traffic.recent, *where)
        newest = recent[0].id if len(recent) >= LEAST else ""
        if newest == check.newest_sample:
            return
        planned = self._window / milliseconds(self._settings.check_every)
        level = await self._level("traffic", planned, looks.TRAFFIC_FALSE_ALARMS)
        sides = traffic.outputs(baseline), traffic.outputs(recent)
        check.traffic = await asyncio.to_thread(looks.look, *sides, level, self._settings.threshold)
        check.newest_sample = newest
        check.looked_at += ["traffic"] * bool(check.traffic)

    async def _look_at_canaries(self, check: Check, samples: list[Evidence], asked: bool) -> None:
        canaries, settings = self._canaries, self._settings
        since, baseline = await asyncio.to_thread(canaries.stored)
        if not (baseline or settings.canaries or len(samples) >= (1 if asked else LEAST)):
            return
        check.canaries_ran = now()
        if since == check.since:
            before, after = await canaries.ask_again(baseline)
            if sum(map(len, before.values())) >= LEAST:
                await self._judge(check, before, after, partial(canaries.ask_again, baseline))
                return
            if canaries.cut_short:  # the baseline may be sound, and a new one would excuse a drift
                return
            canaries.problem = "The canaries' baseline no longer held, so it was taken again."
        check.canaries = None
        await canaries.take_baseline(check.since, samples)

    async def _judge(
        self,
        check: Check,
        before: looks.Outputs,
        after: looks.Outputs,
        again: Callable[[], Awaitable[tuple[looks.Outputs, looks.Outputs]]],
    ) -> None:
        """A shift counts only if fresh runs show it too, so a bad minute freezes nothing."""
        planned = self._window / milliseconds(self._settings.canaries_every)
        level = await self._level("canaries", planned, looks.CANARY_FALSE_ALARMS)
        look = await asyncio.to_thread(looks.look, before, after, level, self._settings.threshold)
        if _shifted(look):
            second = await asyncio.to_thread(
                looks.look, *await again(), looks.CONFIRMATION_LEVEL, 0
            )
            look = look if _shifted(second) else second
        if look:
            check.canaries = look
            check.looked_at.append("canaries")

    async def _level(self, kind: str, planned: float, false_alarms: float) -> float:
        where = self._ledger, self._colony.name, self.last.since, self._window
        earlier = await asyncio.to_thread(journal.looks_within, *where, kind)
        return looks.level_of(earlier, planned, false_alarms)

    async def _alert(self, kind: str, what: str, look: Look | None, advice: str) -> None:
        assert look
        name, pool = self._colony.name, self._runtime.models.pool
        message = _finding(what, name, look) + advice
        await alert(pool, kind, name, message, score=look.score, p_value=look.p_value)


def _shifted(look: Look | None) -> bool:
    return bool(look and look.shifted)


def _news(last: Check, check: Check) -> bool:
    return (last.config, last.canaries_ran) != (check.config, check.canaries_ran)


def _finding(what: str, colony: str, look: Look | None) -> str:
    assert look
    return (
        f"{what} colony '{colony}' have moved {look.score:.0%} from the baseline: {look.measure}."
    )
