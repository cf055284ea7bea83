"""The one workflow: have some worker do one job, again and again until one has.

A run, and each step that it spreads, is a workflow of its own with one activity. So however large
the run, no history grows and no workflow has more than one activity pending. Arguments and results
are evidence ids; the ledger holds the rest.
"""

from datetime import timedelta
from typing import Literal

from temporalio import workflow
from temporalio.common import RetryPolicy

Job = Literal["run", "call", "ask"]

HEARTBEAT_SECONDS = 10
"""A worker that has been silent for this long is taken for dead."""


@workflow.defn(name="colonyforge.job", sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, job: str, evidence_id: str) -> str:
        result: str = await workflow.execute_activity(
            job,
            evidence_id,
            task_queue=activity_queue(workflow.info().task_queue, job),
            start_to_close_timeout=timedelta(days=30),
            heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
        )
        return result


def activity_queue(colony_queue: str, job: str) -> str:
    """Each kind of job has its own slots, or runs could fill those that their steps need."""
    return colony_queue if job == "run" else f"{colony_queue}.{job}"
