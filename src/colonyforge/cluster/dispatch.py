"""Handing runs and their steps to the workers."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import msgspec
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from colonyforge.cluster.workflow import Job, JobWorkflow, activity_queue
from colonyforge.errors import ColonyError
from colonyforge.forges.call import Call, withdrawn
from colonyforge.ledger import Entry, Evidence, Ledger, now
from colonyforge.models.chat import Question, Reply
from colonyforge.router.shipping import Delivery, Shipment

WINDOW = 256
"""How many of a map's branches are under way at once when workers share them."""

_POLLERS_SECONDS = 5
_ALIVE_SECONDS = 75  # a worker that is idle polls at least once a minute


class Dispatcher:
    """The Temporal side of `forges.run.Workers`. It connects on first use."""

    window = WINDOW

    def __init__(self, address: str, ledger: Ledger) -> None:
        self._address = address
        self._ledger = ledger
        self._client: Client | None = None
        self._served: dict[str, tuple[bool, float]] = {}

    async def client(self) -> Client:
        if self._client is None:
            key = os.environ.get("COLONY_TEMPORAL_API_KEY") or None
            namespace = os.environ.get("COLONY_TEMPORAL_NAMESPACE") or "default"
            with self._reaching():
                self._client = await Client.connect(
                    self._address, namespace=namespace, api_key=key, tls=bool(key)
                )
        return self._client

    def queue(self, colony: str) -> str:
        """A colony's task queue. Projects with different ledgers never share one."""
        return f"colony.{colony}.{self._ledger.key('queue')[1:9]}"

    async def serve(self, colony: str) -> bool:
        """Whether any worker takes this colony's work. If not, a step is done where it arises."""
        served, until = self._served.get(colony, (False, 0.0))
        if time.monotonic() > until:
            try:
                served = await asyncio.wait_for(self._has_pollers(colony), _POLLERS_SECONDS)
            except ColonyError, TimeoutError:
                served = False
            self._served[colony] = served, time.monotonic() + _POLLERS_SECONDS
        return served

    async def carry(self, first: Evidence) -> None:
        """Once this returns, a worker will carry the run on, whatever becomes of this process."""
        # Named after the run's last record, so that a decision made just as an attempt is ending
        # starts another, while asking twice for the same thing does not.
        last = self._ledger.latest(f"run:{first.id}") or first
        await self._start("run", first.record.colony, first.id, f"{first.id}.{last.index}")

    async def ask(self, call: Call, parents: Sequence[str], path: str, question: Question) -> Reply:
        data = {
            "model": call.setting.model.name,
            "messages": question.messages,
            "schema": question.contract and question.contract.schema,
            "tools": [
                [tool.name, tool.description, tool.contract.schema] for tool in question.tools
            ],
            "max_tokens": question.max_tokens,
            "temperature": question.temperature,
        }
        outcome = await self._step("ask", call, parents, path, data)
        if error := ColonyError.from_envelope(outcome):
            raise error
        return msgspec.convert(outcome, Reply)

    async def call(self, call: Call, shipment: Shipment) -> Delivery:
        outcome = await self._step("call", call, call.parents, call.path, shipment)
        return msgspec.convert(outcome, Delivery)

    async def _step(
        self, job: Job, call: Call, parents: Sequence[str], path: str, data: Any
    ) -> Any:
        ledger = self._ledger
        key = ledger.key(job, call.run.id, path)
        if done := finished(ledger, key):  # while the run was between workers
            return done.data
        deadline = call.deadline and now() + round((call.deadline - time.monotonic()) * 1000)
        payload = {"data": data, "key": key, "began": call.run.began, "deadline": deadline}
        await call.commit(task := Entry(call.record("task", parents), payload))
        handle = await self._start(job, call.setting.colony, task.record.id, key[1:])
        with self._reaching():
            outcome = ledger.get(await handle.result())
        if outcome.state in ("revoked", "erased"):
            raise withdrawn(outcome.state, "Evidence that this step depends on")
        return outcome.data

    async def _start(
        self, job: Job, colony: str, evidence_id: str, name: str
    ) -> WorkflowHandle[Any, str]:
        client = await self.client()
        with self._reaching():
            return await client.start_workflow(
                JobWorkflow.run,
                args=[job, evidence_id],
                id=f"{job}.{name}",
                task_queue=self.queue(colony),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                rpc_timeout=timedelta(seconds=30),
            )

    async def _has_pollers(self, colony: str) -> bool:
        client = await self.client()
        request = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=activity_queue(self.queue(colony), "run")),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with self._reaching():
            pollers = (await client.workflow_service.describe_task_queue(request)).pollers
        return any(time.time() - each.last_access_time.seconds < _ALIVE_SECONDS for each in pollers)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (RPCError, WorkflowFailureError, RuntimeError) as error:
            reason = str(error).partition("\n")[0][:200]
            message = f"Temporal at {self._address} failed: {reason}. Check COLONY_TEMPORAL."
            raise ColonyError("colony_unavailable", message, temporal=True) from None


def finished(ledger: Ledger, key: str) -> Evidence | None:
    """What a worker made of a step, if one has succeeded at it."""
    done = ledger.latest(key)
    return done if done and done.state in ("valid", "expired") else None
