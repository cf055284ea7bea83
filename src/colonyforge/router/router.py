"""The one path: admit, check contract and evidence, run, check the output, commit, answer."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from colonyforge.errors import ColonyError
from colonyforge.forges import effects
from colonyforge.forges.call import Answer, Call
from colonyforge.forges.forge import Forge
from colonyforge.forges.loading import origin_of
from colonyforge.forges.run import Run, Usage, failure_key
from colonyforge.ledger import Entry, Evidence, Ledger, Taken, now
from colonyforge.router import access, keys
from colonyforge.router.envelope import Outcome, Request, check_nesting
from colonyforge.router.project import Project
from colonyforge.router.routes import Route

_OUTAGES = ("colony_unavailable", "colony_frozen", "model_unavailable", "timeout")


class Router:
    """Every call comes through here, from whichever interface or forge."""

    def __init__(self, project: Project, ledger: Ledger) -> None:
        self.project = project
        self.ledger = ledger

    async def execute(self, request: Request, earlier: Evidence | None = None) -> Outcome:
        """Answer a request. `earlier` is the first record of the run that it resumes, if any."""
        routes = self.project.intent(request.target).choose(request.version)
        call = self._admit(request, routes[0])
        run = call.run
        try:
            if earlier or run.claim:
                finished = await keys.join(call, routes[0], earlier)
                if finished:
                    usage = Usage(reused_steps=1)
                    return Outcome(finished.data, finished.record, usage, routes[0].forge)
            answer = await self._route(call, routes)
        except ColonyError as error:
            if call.started:
                await _record_failure(call, error)
            raise
        finally:
            run.release()
        return Outcome(answer.result, answer.record, run.usage, call.forge)

    async def dispatch(self, call: Call, target: str | Forge[Any]) -> Answer:
        """Answer a call that a forge makes."""
        if finished := call.run.recorded("answer", call.path):
            call.run.usage.reused_steps += 1
            return Answer(finished.data, finished.record)
        assert call.parent
        intent = self.project.intent(target, within=call.parent.setting.colony)
        return await self._route(call, intent.choose(None))

    def _admit(self, request: Request, route: Route) -> Call:
        ledger = self.ledger
        run = Run(ledger, request.caller.name, self.dispatch)
        call = Call(run, request.input)
        if not isinstance(request.input, dict):
            message = "The input must be an object that holds the parameters by name."
            raise ColonyError("invalid_input", message)
        check_nesting(request.input, bytes(call.input))
        if request.evidence:
            call.evidence = access.gather(ledger, request.caller, request.evidence)
            call.parents = tuple({item.id: None for item in call.evidence.values()})
        if request.key is not None or (request.remote and route.forge.side_effects):
            run.claim = keys.claim(ledger, request, route)
        if request.subject:
            run.subject = ledger.key("subject", request.subject)
        if request.timeout is not None:
            call.deadline = time.monotonic() + request.timeout
        if request.on_progress:
            run.on_progress = request.on_progress
        if not isinstance(request.target, str):
            run.origin = origin_of(request.target)
        return call

    async def _route(self, call: Call, replicas: list[Route]) -> Answer:
        """Try each replica, then the fallback, for as long as the trouble is an outage."""
        deadline, policy = call.deadline, call.policy
        waiting = replicas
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
                if not waiting or out_of_time or effects.started_in(ledger, run_id, call.path):
                    raise
                call.deadline, call.policy, call.paths = deadline, policy, set()

    async def attempt(self, call: Call, route: Route) -> Answer:
        """Check a call against one route, and have that route's colony serve it in time."""
        forge, colony = route.forge, route.colony
        what = f"The input of '{route.intent}'"
        call.promises = route.promises
        if route.input:
            route.input.load(call.params, "invalid_input", what)
        params = forge.input.load(call.params, "invalid_input", what)

        call.forge, call.intent, call.version = forge, route.intent, route.version.text
        call.setting = setting = colony.setting
        call.valid_until = now() + forge.life
        if not call.depth:
            call.policy = setting.policy
        if call.evidence or route.evidence:
            self._check_evidence(call, route)
        if call.parent and call.parent.valid_until < call.valid_until:
            call.valid_until = call.parent.valid_until

        if route.timeout is not None:
            own = time.monotonic() + route.timeout
            call.deadline = own if call.deadline is None else min(own, call.deadline)
        if call.deadline is None:
            return await colony.serve(call, params)
        allowed = call.deadline - time.monotonic()
        try:
            async with asyncio.timeout(allowed):
                return await colony.serve(call, params)
        except TimeoutError:
            message = (
                f"Colony '{colony.name}' did not answer '{route.intent}' within "
                f"{max(allowed, 0) * 1000:.0f} ms. Try again, or allow it more time."
            )
            raise ColonyError("timeout", message, colony=colony.name) from None

    def _check_evidence(self, call: Call, route: Route) -> None:
        given = call.evidence
        if call.depth:  # of what its caller holds, a nested call is judged on what it needs
            given = {name: given[name] for name in route.evidence if name in given}
        # Anyone can record anything under any name, but only a colony can give an answer.
        given = {
            name: item
            for name, item in given.items()
            if item.record.kind == "answer" or name not in self.project.intents
        }
        shapes = self.project.shapes
        access.check_evidence(given, route.evidence, shapes, allow_expired=call.run.resumed)
        call.policy = access.narrowed(call.policy, call.evidence)
        for item in call.evidence.values():
            call.valid_until = min(call.valid_until, item.record.valid_until or call.valid_until)


async def _record_failure(call: Call, error: ColonyError) -> None:
    """A failed run is evidence too, and can be resumed. The first error matters most."""
    with suppress(ColonyError, Taken):
        parents = await call.begin()
        error.details["run_id"] = call.run.id
        payload = {"data": error.envelope()["error"], "usage": call.run.usage}
        await call.commit(
            Entry(call.record("failure", parents), payload, [failure_key(call.run.id)])
        )
