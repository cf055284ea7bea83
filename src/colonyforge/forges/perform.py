"""Run a forge's function, check what it returns, and commit the answer."""

import traceback
from pathlib import Path
from typing import Any

from colonyforge.errors import ColonyError, redact
from colonyforge.forges.call import Answer, Call
from colonyforge.forges.context import Context
from colonyforge.forges.forge import Forge
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Taken


async def perform(call: Call, params: Any) -> Answer:
    trail = Trail(call)
    call.started = True
    return await conclude(trail, await invoke(trail, params))


async def invoke(trail: Trail, params: Any, *, reconcile: bool = False) -> Any:
    """Whatever the forge's code raises comes out as a named error."""
    forge = trail.call.forge
    context = Context(trail) if forge.takes_context else None
    try:
        return await forge.start(context, params, reconcile=reconcile)
    except ColonyError:
        raise
    except (Exception, SystemExit) as error:
        raise _failure(forge.name, forge.file, error) from error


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
    entry = call.answer_entry(result, parents)
    try:
        await call.commit(entry)
    except Taken:  # a colony that was given up on has answered after all
        first = call.run.ledger.under(entry.claims[0])[0]
        return Answer(first.data, first.record)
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
    if isinstance(error, ColonyError):
        return error
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
    ]
    where = f" at {Path(file).name}:{frames[-1].lineno}" if frames else ""
    reason = f"{type(error).__name__}: {redact(str(error))[:500]}".removesuffix(": ")
    return ColonyError("forge_failed", f"Forge '{name}' failed{where}: {reason}")
