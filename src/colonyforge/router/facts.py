"""Evidence that comes from outside: facts that a caller records under a name."""

from datetime import datetime
from typing import Any

from colonyforge.errors import ColonyError
from colonyforge.files.structured import check_nesting
from colonyforge.forges.durations import LIFE, EvidenceKind
from colonyforge.ledger import Entry, Ledger, Policy, Record, encode, now


async def record_fact(
    ledger: Ledger,
    caller: str,
    name: str,
    data: Any,
    *,
    kind: EvidenceKind = "user_input",
    valid_until: datetime | None = None,
    subject: str | None = None,
    policy: Policy | None = None,
    **notes: Any,
) -> str:
    """Returns the evidence id. `kind` sets its life, which `valid_until` can only shorten."""
    if kind not in LIFE:
        raise ColonyError("invalid_input", f"`kind` is one of {', '.join(LIFE)}.")
    check_nesting([data], encode(data))
    until = now() + LIFE[kind]
    if valid_until:
        until = max(1, min(until, round(valid_until.timestamp() * 1000)))
    record = Record("evidence", name, caller=caller, valid_until=until, policy=policy)
    lookups = [ledger.key("subject", subject)] if subject else []
    await ledger.append(Entry(record, {"data": data, "kind": kind, **notes}, lookups))
    return record.id
