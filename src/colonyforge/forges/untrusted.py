"""The errors of whatever a sandbox wraps. Their words are unchecked, so only their codes pass."""

import re
from typing import Any

from colonyforge.errors import ColonyError, Rejected, Waiting
from colonyforge.forges.trail import Trail
from colonyforge.ledger import Entry

_FIGURES = (
    *("acted", "outage", "repeatable", "retry_after"),
    *("calls", "input_tokens", "output_tokens"),
)
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


async def vetted(trail: Trail, error: ColonyError) -> ColonyError:
    """The error to raise for one from outside. In a sandbox, what it said is only recorded."""
    call, details = trail.call, error.details
    if call.setting.inspector is None:
        return error
    parents = await trail.parents()
    record = call.record("check", parents)
    data = {"passed": False, "reason": "error", "error": ColonyError.envelope(error)["error"]}
    await call.commit(Entry(record, {"data": data}))
    trail.advance(record, parents)

    colony = call.setting.colony
    where = f"Its words are unchecked. To read them: colony ledger show {record.id}"
    theirs = str(details.get("remote_run_id", ""))
    theirs = theirs if _ID.fullmatch(theirs) else ""
    safe: ColonyError
    if isinstance(error, Rejected):
        safe = Rejected(details["reason"], [], record.id)
    elif isinstance(error, Waiting):
        safe = Waiting(theirs, f"Colony '{colony}' asks for a decision. {where}")
    else:
        message = f"The sandboxed colony '{colony}' failed with {error.code}. {where}"
        safe = ColonyError(error.code, message, evidence_id=record.id)
    ours = {"colony": colony, "model": call.setting.model.name, "remote_run_id": theirs}
    safe.details |= {name: ours[name] for name in ours.keys() & details.keys()}
    safe.details |= {name: details[name] for name in _FIGURES if isinstance(details.get(name), int)}
    return safe


async def in_contract(trail: Trail, result: Any) -> Any:
    """`result`, checked early in a sandbox, because a contract's complaint quotes it."""
    call = trail.call
    if call.setting.inspector:
        what = f"The output of '{call.intent}'"
        try:
            call.forge.output.load(result, "invalid_output", what)
            for promise in call.promises:
                promise(result, what)
        except ColonyError as error:
            raise await vetted(trail, error) from None
    return result
