"""`colony worker`: does the jobs on colonies' task queues.

Temporal decides who does what and notices who has died. Every job may be given out twice, and the
ledger sees to it that no finished step is repeated.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

import msgspec
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from colonyforge.cluster.dispatch import Dispatcher, finished
from colonyforge.cluster.workflow import HEARTBEAT_SECONDS, Job, JobWorkflow, activity_queue
from colonyforge.colonies.settings import ColonyFile
from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges.call import withdrawn
from colonyforge.forges.run import Usage
from colonyforge.ledger import Entry, Evidence, Record, now
from colonyforge.models.chat import Question, ToolSpec
from colonyforge.router import run_status
from colonyforge.router.shipping import Delivery, Shipment
from colonyforge.runtime import Runtime

MAX_RUNS = 256

_GRACE_SECONDS = 10
_OUTAGE_TRIES = 8


@asynccontextmanager
async def working(runtime: Runtime, dispatcher: Dispatcher, colonies: Sequence[str]) -> Any:
    """Take the colonies' jobs for the length of the block."""
    client, jobs = await dispatcher.client(), _Jobs(runtime)
    workers = []
    for name in colonies:
        colony = runtime.project.colonies.get(name)
        file = colony.file if colony else ColonyFile()
        kinds: list[tuple[Job, Callable[[str], Awaitable[str]], int]] = [
            ("run", jobs.run, MAX_RUNS),
            ("call", jobs.call, file.limits.concurrency),
            ("ask", jobs.ask, runtime.models.get(file.model).concurrency),
        ]
        workers += [
            Worker(
                client,
                task_queue=activity_queue(dispatcher.queue(name), job),
                workflows=[JobWorkflow] if job == "run" else [],
                activities=[_activity(job, function)],
                max_concurrent_activities=slots,
                max_cached_workflows=0,  # or a dead worker would hold up those that it had cached
                graceful_shutdown_timeout=timedelta(seconds=_GRACE_SECONDS),
            )
            for job, function, slots in kinds
        ]
    running = [asyncio.create_task(worker.run()) for worker in workers]
    try:
        yield running
    finally:
        # Without a limit, a worker that cannot reach Temporal would never stop.
        stopping = [asyncio.create_task(worker.shutdown()) for worker in workers]
        await asyncio.wait(stopping, timeout=2 * _GRACE_SECONDS)


def _activity(job: Job, function: Callable[[str], Awaitable[str]]) -> Callable[..., Any]:
    @activity.defn(name=job)
    async def do(evidence_id: str) -> str:
        work = asyncio.ensure_future(function(evidence_id))
        try:
            while not (await asyncio.wait([work], timeout=HEARTBEAT_SECONDS / 5))[0]:
                activity.heartbeat()
            return work.result()
        except Exception as error:  # a message could hold content, so only its kind leaves
            if not isinstance(error, ColonyError):
                activity.logger.exception("A job failed, and will be tried again.")
            kind = error.code if isinstance(error, ColonyError) else type(error).__name__
            raise ApplicationError(kind, category=ApplicationErrorCategory.BENIGN) from None
        finally:
            work.cancel()

    return do


class _Jobs:
    """A job that raises is given out again. How a run or a step ended is in the ledger."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._ledger = runtime.ledger

    async def run(self, run_id: str) -> str:
        runs, first = self._runtime.runs, self._ledger.get(run_id)
        if activity.info().attempt > 1 and run_status.status(self._ledger, first) == "cancelled":
            return run_id
        try:
            await runs.patiently(runs.request_of(first), first)
        except ColonyError as error:
            may_pass = error.code == "colony_unavailable" and error.details.get("temporal")
            if error.code == "ledger_unavailable" or (
                may_pass and activity.info().attempt < _OUTAGE_TRIES
            ):
                raise
        return run_id

    async def call(self, task_id: str) -> str:
        task = self._ledger.get(task_id)
        if error := self._obstacle(task):
            return await self._report(task, Delivery(Usage(), False, error=error.envelope()))
        shipment = msgspec.json.decode(msgspec.json.encode(task.data), type=Shipment)
        shipment.resumed |= activity.info().attempt > 1
        shipment.seconds_left = _seconds_left(task)
        delivery = await self._runtime.router.receive(shipment)
        failure = ColonyError.from_envelope(delivery.error or {})
        if failure and failure.code == "ledger_unavailable":
            raise failure
        return await self._report(task, delivery)

    async def ask(self, task_id: str) -> str:
        task = self._ledger.get(task_id)
        if error := self._obstacle(task):
            return await self._report(task, error.envelope())
        if done := finished(self._ledger, key := task.payload["key"]):
            return done.id
        asked, left = task.data, _seconds_left(task)
        question = Question(
            asked["messages"],
            None if asked["schema"] is None else Contract.of(asked["schema"]),
            asked["max_tokens"],
            asked["temperature"],
            [ToolSpec(name, about, Contract.of(schema)) for name, about, schema in asked["tools"]],
        )
        try:
            model = self._runtime.models.named(asked["model"])
            reply = await model.ask(question, None if left is None else time.monotonic() + left)
        except ColonyError as failure:
            return await self._report(task, failure.envelope())
        return await self._report(task, reply, model=reply.model, key=key)

    def _obstacle(self, task: Evidence) -> ColonyError | None:
        """Why a step that has been waiting in a queue is no longer wanted."""
        if task.state in ("revoked", "erased"):
            return withdrawn(task.state, "Evidence that this step depends on")
        mark = self._ledger.store.marks([source := f"run:{task.record.run}"]).get(source)
        last = self._ledger.latest(source)
        resumed_since = (
            mark and last and last.record.kind == "task" and last.record.time > mark.time
        )
        if mark and mark.time >= task.payload["began"] and not resumed_since:
            return withdrawn("cancelled", "The run")
        return None

    async def _report(self, task: Evidence, outcome: Any, *, model: str = "", key: str = "") -> str:
        asked = task.record
        record = Record(
            "task", asked.name, asked.colony, asked.caller, (task.id,), asked.valid_until
        )
        record.run, record.policy, record.model = asked.run, asked.policy, model
        await self._ledger.append(Entry(record, {"data": outcome}, [key] if key else []))
        return record.id


def _seconds_left(task: Evidence) -> float | None:
    deadline = task.payload["deadline"]
    return None if deadline is None else float(deadline - now()) / 1000
