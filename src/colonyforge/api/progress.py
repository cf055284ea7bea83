"""How far a run has come."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec

from colonyforge.api.operations import ANYONE, Id, Limit, Session, operation
from colonyforge.forges.call import answer_key
from colonyforge.forges.run import Usage, failure_key
from colonyforge.ledger import Evidence, now
from colonyforge.router import run_status


@operation("GET", "/v1/runs/{id}/progress", ANYONE)
async def get_progress(session: Session, id: Id, limit: Limit = 50) -> dict[str, Any]:
    """A run's plan, its latest steps, and its tokens and time over all attempts."""
    ledger, first = session.ledger, session.runs.first(id)
    may_read = session.identity.may_read

    def gather() -> dict[str, Any]:
        status = run_status.status(ledger, first)
        latest = ledger.walk(f"run:{id}", lambda record: record.kind != "task")
        steps = list(map(_lightened, latest))[::-1]
        replies = [step for step in steps if step.record.kind == "reply"]
        cost = _cost(replies, [*ledger.under(failure_key(id)), *ledger.under(answer_key(id))])
        end = now() if status in run_status.LIVE else (steps or [first])[-1].record.time
        stage = session.runtime.router.progress.get(id) if may_read(first.record) else None
        return {
            "status": status,
            "plan": _plan([step for step in steps if may_read(step.record)], status == "finished"),
            "stage": stage and {"name": stage.stage, "done": stage.done, "total": stage.total},
            "steps": list(map(run_status.describe_step, steps[-limit:])),
            "step_count": len(steps),
            "model_calls": cost.model_calls,
            "reused_replies": sum(bool(step.record.copy_of) for step in replies),
            "tokens": cost.input_tokens + cost.output_tokens,
            "seconds": (end - first.record.time) / 1000,
        }

    return await asyncio.to_thread(gather)


def _lightened(step: Evidence) -> Evidence:
    """Without its prompt or its page of a text: between them, they hold a whole long input."""
    step.payload.pop("messages", None)
    if step.record.kind != "reply" and step.payload.get("label") != "plan":
        step.payload.pop("data", None)
    return step


def _cost(replies: Sequence[Evidence], endings: Sequence[Evidence]) -> Usage:
    """Replies miss the calls that gave none, and endings miss the attempts that have not ended."""
    by_replies, by_endings = Usage(), Usage()
    for reply in replies:
        if not reply.record.copy_of:
            by_replies.pay(1, *reply.payload.get("tokens", (0, 0)))
    for ending in endings:
        by_endings.add(msgspec.convert(ending.payload.get("usage", {}), Usage))
    return max(by_replies, by_endings, key=lambda usage: usage.model_calls)


def _plan(steps: Sequence[Evidence], finished: bool) -> list[dict[str, Any]]:
    """The tasks of the first plan. Each is `done`, `ready` to be worked on, or `blocked`."""
    notes = (step for step in steps if step.record.kind == "evidence")
    plan = next((step for step in notes if step.payload.get("label") == "plan"), None)
    if plan is None or "tasks" not in plan.data:
        return []
    section = plan.payload["step"].rpartition("/")[0]
    last = {
        step.payload.get("label"): step
        for step in steps
        if step.index > plan.index and step.payload.get("step", "").rpartition("/")[0] == section
    }
    tasks = plan.data["tasks"]
    done = {task["name"] for task in tasks if finished or _concludes(last.get(task["name"]))}
    done |= {name for task in tasks if task["name"] in last for name in task["depends_on"]}

    def state(task: dict[str, Any]) -> str:
        if task["name"] in done:
            return "done"
        return "ready" if done.issuperset(task["depends_on"]) else "blocked"

    return [task | {"state": state(task)} for task in tasks]


def _concludes(step: Evidence | None) -> bool:
    """A task ends with a reply that asks for no tool."""
    if step is None or step.record.kind != "reply" or step.payload.get("tool_calls"):
        return False
    return not (isinstance(step.data, dict) and step.data.keys() >= {"tool", "arguments"})
