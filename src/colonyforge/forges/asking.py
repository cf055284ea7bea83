"""A question to the model as a step: resumed, reused or asked, and then recorded."""

from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges.blueprints.budgets import Meter
from colonyforge.forges.call import Call
from colonyforge.forges.trail import Trail
from colonyforge.forges.untrusted import vetted
from colonyforge.ledger import Entry, Evidence, now
from colonyforge.models.chat import Question, Reply

_COSTS = ("calls", "input_tokens", "output_tokens")


async def ask(
    trail: Trail, question: Question, label: str = "", meter: Meter | None = None
) -> Reply:
    """The model's checked reply. It is on disk before it is returned.

    `label` names the step to whoever follows the run. `meter` may refuse to pay for it.
    """
    call = trail.call
    run, model = call.run, call.setting.model
    parents = await trail.parents()
    path = call.locate(model.name, *_identity(question))
    if finished := run.recorded("reply", path):
        run.usage.reused_steps += 1
        trail.advance(finished.record, finished.record.parents)
        return _stored_reply(finished)

    # The path's last part says what was asked, and not by which run or nested call.
    asked = path.rpartition("/")[2]
    lookups = (
        [run.ledger.key("reply", run.caller, asked)] if call.forge.reuse and run.mode.reuse else []
    )
    earlier = _reusable(call, lookups[0]) if lookups else None
    if earlier := earlier or (_untouched(call, path) if run.mode.previous else None):
        run.usage.reused_steps += 1
        reply = _stored_reply(earlier)
        copy_of, fresh_until = earlier.record.copy_of or earlier.id, earlier.payload["fresh_until"]
    else:
        if meter:
            meter.check_before_paying()
        try:
            reply = await (
                _ask_workers(call, parents, path, question)
                if run.spread
                else model.ask(question, call.deadline)
            )
        except BaseException as error:
            call.paths.release(path)
            if isinstance(error, ColonyError):  # failed attempts are paid for too
                run.usage.pay(*(error.details.get(cost, 0) for cost in _COSTS))
                if error.code in ("model_refused", "invalid_output") and call.setting.inspector:
                    raise await vetted(trail, error) from None
            raise
        run.usage.pay(reply.calls, reply.input_tokens, reply.output_tokens)
        copy_of, fresh_until = "", call.valid_until

    record = call.record("reply", parents, model=reply.model, copy_of=copy_of)
    payload = {
        "data": reply.value,
        "step": path,
        "messages": question.messages,
        "tool_calls": reply.tool_calls,
        "sent": reply.sent,
        "tokens": [reply.input_tokens, reply.output_tokens],
        "fresh_until": fresh_until,  # a copy does not make a reply any younger
    }
    if label:
        payload["label"] = label
    if meter:
        payload["seconds"] = meter.seconds
    await call.commit(Entry(record, payload, lookups))
    trail.advance(record, parents)
    run.report("")
    return reply


async def _ask_workers(call: Call, parents: list[str], path: str, question: Question) -> Reply:
    workers, contract = call.run.workers, question.contract
    if workers and await workers.serve(call.setting.colony):
        reply: Reply = await workers.ask(call, parents, path, question)
        # A worker has the schema, but not the validators of the Python type behind it.
        if reply.tool_calls or not (contract and contract.problems(reply.value)):
            return reply
        call.run.usage.pay(reply.calls, reply.input_tokens, reply.output_tokens)
    return await call.setting.model.ask(question, call.deadline)


def _identity(question: Question) -> tuple[Any, ...]:
    contract = question.contract and question.contract.digest
    tools = [(tool.name, tool.description, tool.contract.digest) for tool in question.tools]
    return question.messages, contract, tools, question.max_tokens, question.temperature


def _reusable(call: Call, key: str) -> Evidence | None:
    earlier = call.run.ledger.latest(key)
    if earlier and earlier.state == "valid" and earlier.payload["fresh_until"] > now():
        return earlier
    return None


def _untouched(call: Call, path: str) -> Evidence | None:
    """The reply that the run being redone got to the very same question.

    It fell with that run, but it holds unless it was itself at fault: revoked, or from a revoked
    model or configuration, or behind an answer that was revoked for being wrong.
    """
    run = call.run
    earlier = run.previous.get(("reply", path))
    if not (earlier and run.mode.reuse):
        return None
    reply = earlier.record
    causes = [f"copy:{reply.copy_of or reply.id}", f"model:{reply.model}", f"config:{reply.config}"]
    marks = run.ledger.store.marks([*causes, f"replies:{reply.run}"])
    return None if any(mark.time >= reply.time for mark in marks.values()) else earlier


def _stored_reply(step: Evidence) -> Reply:
    fields = {
        "value": step.data,
        "tool_calls": step.payload["tool_calls"],
        "model": step.record.model,
        "sent": step.payload["sent"],
        "calls": 0,
        "input_tokens": 0,
        "output_tokens": 0,
    }
    return msgspec.convert(fields, Reply)
