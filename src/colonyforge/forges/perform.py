"""Run a forge's function, check what it returns, and commit the answer."""

import asyncio
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from colonyforge.errors import Code, ColonyError, redact
from colonyforge.forges.call import Answer, Call
from colonyforge.forges.context import Context
from colonyforge.forges.forge import Forge
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Taken, encode


async def perform(call: Call, params: Any) -> Answer:
    trail = Trail(call)
    call.started = True
    try:
        return await conclude(trail, await invoke(trail, params))
    except BaseException:
        call.tips = tuple(trail.tips)
        raise
    finally:
        call.over = True


async def invoke(trail: Trail, params: Any, *, reconcile: bool = False) -> Any:
    """Whatever the forge's code raises comes out as a named error."""
    forge = trail.call.forge
    context = Context(trail) if forge.takes_context else None
    try:
        value = await forge.start(context, params, reconcile=reconcile)
    except (Exception, SystemExit, BaseExceptionGroup, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if task and task.cancelling() and not isinstance(error, Exception):
            raise  # and otherwise it was something of the forge's own that was cancelled
        if (failure := _failure(forge.name, forge.file, error)) is error:
            raise
        raise failure from error
    if trail.pause:
        raise trail.pause
    return value


async def conclude(trail: Trail, value: Any) -> Answer:
    call = trail.call
    what = f"The output of '{call.intent}'"
    result = call.forge.output.dump(value, what)
    check_constraints(call.forge, result, what)
    for promise in call.promises:
        promise(result, what)
    if call.setting.inspector:
        await call.setting.inspector(trail, result)
    if call.run.resumed and not trail.tips:
        await call.begin()
    parents = trail.tips or (await call.begin() if call.first_id else call.parents)
    call.check_wanted()
    call.sealed = result, call.answer_entry(result, parents)
    return await commit_answer(call)


async def commit_answer(call: Call) -> Answer:
    """Write the sealed answer. To do so twice does no harm."""
    assert call.sealed
    result, entry = call.sealed
    try:
        await call.commit(entry)
    except Taken:  # a colony that was given up on was still at work
        first = call.run.ledger.under(entry.claims[0])[0]
        if first.record.kind == "answer":
            return Answer(first.data, first.record)
        if first.id != call.run.id:
            message = "Another attempt under this key is still going. Try again with the same key."
            raise ColonyError("timeout", message, outage=False) from None
        call.first_id = first.id
        call.sealed = result, call.answer_entry(result, await call.begin())
        return await commit_answer(call)
    return Answer(result, entry.record)


def check_constraints(forge: Forge[Any], result: Any, what: str) -> None:
    for statement, holds in forge.constraints.items():
        try:
            met = holds(forge.output.typed(result))
        except Exception as error:
            raise _failure(forge.name, forge.file, error) from error
        if not met:
            message = f"{what} breaks its constraint: {statement}"
            raise ColonyError("invalid_output", message, constraint=statement)


def _failure(name: str, file: str, error: BaseException) -> ColonyError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ColonyError) and error.code in get_args(Code):
        with suppress(ColonyError):  # a forge's own error passes only if it can be sent
            encode(error.envelope())
            return error
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
    ]
    where = f" at {Path(file).name}:{frames[-1].lineno}" if frames else ""
    text = ""
    with suppress(Exception):  # even its message may fail
        text = redact(str(error))[:500].encode(errors="backslashreplace").decode()
    reason = f"{type(error).__name__}: {text}".removesuffix(": ")
    return ColonyError("forge_failed", f"Forge '{name}' failed{where}: {reason}")
