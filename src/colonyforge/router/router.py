"""The one path: admit, check contract and evidence, run, check the output, commit, answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from colonyforge.colonies.control import Control, frozen_error
from colonyforge.errors import ColonyError
from colonyforge.forges import effects
from colonyforge.forges.call import Answer, Call, withdrawn
from colonyforge.forges.forge import Forge
from colonyforge.forges.perform import commit_answer
from colonyforge.forges.run import Description, Progress, Run, Usage, Workers, failure_key
from colonyforge.http import preload
from colonyforge.ledger import Entry, Evidence, Ledger, Taken, now
from colonyforge.router import access, keys, shipping
from colonyforge.router.admission import admit, bind, take_evidence
from colonyforge.router.envelope import Outcome, Request
from colonyforge.router.placement import Placement
from colonyforge.router.project import Project
from colonyforge.router.routes import Intent, Route
from colonyforge.router.shipping import Delivery, Shipment

Attempt = Callable[[Call, Route], Awaitable[Answer]]

_OUTAGES = ("colony_unavailable", "colony_frozen", "model_unavailable", "timeout")


class Router:
    """Every call comes through here, from whichever interface or forge."""

    def __init__(
        self, project: Project, ledger: Ledger, placement: Placement, workers: Workers | None = None
    ) -> None:
        self.workers = workers
        self.project = project
        self.ledger = ledger
        self.placement = placement
        self.control = Control(ledger)
        self.attempt: Attempt = self._attempt
        """One colony's try at a call. Metrics and tracing wrap it, and cost nothing otherwise."""
        self.background: set[asyncio.Task[None]] = set()
        self.progress: dict[str, Progress] = {}
        """Of the runs in the background."""

    async def execute(self, request: Request, earlier: Evidence | None = None) -> Outcome:
        """Answer a request. `earlier` is the first record of the run that it resumes, if any."""
        routes = self.routes_for(request)
        call = self._admit(request, routes[0])
        run = call.run
        run.task = task = asyncio.current_task()
        try:
            if (earlier or run.claim) and (done := await keys.join(call, routes[0], earlier)):
                return Outcome.of(done.data, done.record, Usage(reused_steps=1), routes[0].forge)
            try:
                answer = await self._route(call, routes)
            except asyncio.CancelledError:
                if not (run.cancelled and task) or task.uncancel():
                    raise
                raise withdrawn("cancelled", "The run") from None
        except ColonyError as error:
            run.task = None  # there is nothing left to cancel
            await _record_failure(call.successor or call, error)
            raise
        finally:
            run.release()
        return Outcome.of(answer.result, answer.record, run.usage, (call.successor or call).forge)

    async def enqueue(self, request: Request) -> Evidence:
        """Check a request and record its input, for any process to carry out by resuming it."""
        route = self.routes_for(request)[0]
        call = self._admit(request, route)
        call.run.background = call.run.held_elsewhere = True
        if not (call.run.claim and self.ledger.latest(call.run.claim)):
            await self._check(call, route)
            await call.begin()
        if not call.run.claim:
            return self.ledger.get(call.run.id)
        return keys.same_run(call)

    async def estimate(self, request: Request) -> Usage:
        route = self.routes_for(request)[0]
        params = route.parameters(request.input, request.caller.name == access.LOCAL.name)
        usage: Usage = await route.forge.expected_usage(route.colony.setting.model, params)
        return usage

    async def dispatch(self, call: Call, target: str | Forge[Any]) -> Answer:
        """Answer a call that a forge makes."""
        finished = call.run.recorded("answer", call.path)
        if not finished and call.run.mode.previous and call.run.mode.reuse:
            earlier = call.run.previous.get(("answer", call.path))
            finished = earlier if earlier and earlier.state == "valid" else None
        if finished:
            call.run.usage.reused_steps += 1
            return Answer(finished.data, finished.record)
        assert call.parent
        intent, version = self._find(target, call.parent.setting.colony)
        replicas = intent.choose(version)
        at_risk = [] if replicas[0].forge.repeatable else list(call.parent.callers())
        for caller in at_risk:
            caller.unrepeatable += 1
        try:
            return await self._route(call, replicas)
        except ColonyError as error:
            error.details.pop("acted", None)  # it says nothing about what the caller has done
            for caller in at_risk if error.details.get("repeatable") else ():  # never reached
                caller.unrepeatable -= 1
            raise

    def describe(self, target: str | Forge[Any], colony: str) -> Description:
        """What a forge of `colony` would be calling."""
        intent, version = self._find(target, colony)
        replicas = intent.choose(version)
        return Description(
            intent.name,
            intent.description,
            replicas[0].input or replicas[0].forge.input,
            any(route.forge.side_effects for route in replicas),
            all(route.forge.repeatable for route in replicas),
        )

    def _find(self, target: str | Forge[Any], colony: str) -> tuple[Intent, str | None]:
        version = None
        if isinstance(target, str) and "@" in target:
            target, version = target.split("@", 1)
        return self.project.intent(target, within=colony), version

    async def receive(self, shipment: Shipment) -> Delivery:
        """Answer a call that another process of this project has checked."""
        call = None
        try:
            call = shipping.unpack(shipment, self.ledger, self.dispatch)
            call.run.describe = self.describe
            call.run.workers = self.workers
            if call.depth and (done := call.run.recorded("answer", call.path)):
                return Delivery(Usage(reused_steps=1), True, done.data, done.record)
            if (route := self.project.routes.get(shipment.route)) is None:
                message = f"This process has no route {shipment.route}. Restart it."
                raise ColonyError("colony_unavailable", message)
            if route.colony.trusted_until < time.monotonic():
                await self.control.sync(route.colony)
            answer = await self._serve(call, route, bind(call, route), here=True)
        except ColonyError as error:
            if call is None:
                return Delivery(Usage(), False, error=error.envelope())
            tips = tuple(call.tips)
            return Delivery(call.run.usage, call.started, error=error.envelope(), tips=tips)
        return Delivery(call.run.usage, True, answer.result, answer.record)

    def routes_for(self, request: Request) -> list[Route]:
        if request.within and isinstance(request.target, Forge):
            return [Route.to(request.target, self.project.host(request.within))]
        intent = self.project.intent(request.target)
        # Another router may give a version to an intent that has none of its own.
        routes = intent.choose(None if request.hops and not intent.versioned else request.version)
        return self.placement.offered(routes) if self.placement.only else routes

    def _admit(self, request: Request, route: Route) -> Call:
        run = Run(self.ledger, request.caller.name, self.dispatch)
        run.describe, run.workers = self.describe, self.workers
        return admit(request, route, run)

    async def _route(self, call: Call, replicas: list[Route]) -> Answer:
        """Try each replica, then the fallback, for as long as the trouble is an outage."""
        deadline, policy = call.deadline, call.policy
        first, waiting = call, replicas
        while True:
            route = waiting[0]
            try:
                return await self.attempt(call, route)
            except ColonyError as error:
                if error.code not in _OUTAGES or error.details.get("outage") is False:
                    raise
                ledger, run_id = self.ledger, call.run.id
                if pending := effects.unsettled(ledger, run_id, call.path):
                    raise effects.unknown(pending[0].record.name, run_id) from error
                if error.details.get("colony") == route.colony.name:
                    route.rest()
                # Only a colony that was never reached, or can do no harm, may be tried again.
                again = error.code == "colony_unavailable" and error.details.get("repeatable")
                waiting = (waiting[1:] if again else []) or route.fallback
                out_of_time = deadline is not None and deadline <= time.monotonic()
                if not waiting or out_of_time:
                    raise
                if call.unrepeatable or effects.started_in(ledger, run_id, call.path):
                    raise
                try:
                    first.successor = call = await call.hand_on()
                except Taken:  # the colony has answered after all, under the request's key
                    late = ledger.under(call.run.claim)[0]
                    return Answer(late.data, late.record)
                call.deadline, call.policy = deadline, policy

    async def _attempt(self, call: Call, route: Route) -> Answer:
        return await self._serve(call, route, await self._check(call, route))

    async def _check(self, call: Call, route: Route) -> Any:
        """Check the contract and the evidence. Returns the forge's parameters."""
        call.valid_until = now() + route.forge.life
        if route.colony.trusted_until < time.monotonic():
            await self.control.sync(route.colony)
        params = bind(call, route)
        if route.colony.frozen and not call.run.mode.rehearsal:
            raise frozen_error(route.colony.name)
        if call.depth or call.evidence or route.evidence:
            await take_evidence(call, route, self.project)
        return params

    def _serve(
        self, call: Call, route: Route, params: Any, *, here: bool = False
    ) -> Awaitable[Answer]:
        """Have the route's colony answer in time, wherever it runs."""
        if route.timeout is not None:
            preload()
            own = time.monotonic() + route.timeout
            call.deadline = own if call.deadline is None else min(own, call.deadline)
        if call.deadline is None:
            return self.placement.serve(call, route, params, here)
        return self._serve_within(call.deadline - time.monotonic(), call, route, params, here)

    async def _serve_within(
        self, allowed: float, call: Call, route: Route, params: Any, here: bool
    ) -> Answer:
        try:
            async with asyncio.timeout(allowed):
                return await self.placement.serve(call, route, params, here)
        except TimeoutError:
            call.over = True
            if call.sealed:  # it is on its way to the disk, and there must not be a second
                return await commit_answer(call)
            message = (
                f"Colony '{route.colony.name}' did not answer '{route.intent}' within "
                f"{max(allowed, 0) * 1000:.0f} ms. Try again, or allow it more time."
            )
            raise ColonyError("timeout", message, colony=route.colony.name) from None


async def _record_failure(call: Call, error: ColonyError) -> None:
    """A failed run is evidence too, and can be resumed. The first error matters most."""
    error.details.pop("acted", None)
    # A resumed run that is refused has failed again, unless no colony got as far as to look at it.
    refused = call.run.resumed and hasattr(call, "setting") and error.code != "rate_limited"
    if error.code in ("waiting", "ledger_unavailable") or not (call.started or refused):
        return
    with suppress(ColonyError, Taken):
        parents = list(dict.fromkeys([*await call.begin(), *call.tips]))
        error.details["run_id"] = call.run.id
        payload = {"data": ColonyError.envelope(error)["error"], "usage": call.run.usage}
        lookups = [failure_key(call.run.id)]
        await call.commit(Entry(call.record("failure", parents), payload, lookups))
