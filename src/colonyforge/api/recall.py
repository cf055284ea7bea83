"""Revoking, recomputing and erasing."""

from typing import Annotated, Any

from pydantic import Field

from colonyforge.api.operations import ADMIN, Id, Reason, Session, operation
from colonyforge.colonies.settings import Duration
from colonyforge.errors import ColonyError
from colonyforge.forges.durations import milliseconds
from colonyforge.ledger import Ledger, recall
from colonyforge.ledger.records import decode_leaf
from colonyforge.router import retention
from colonyforge.router.recompute import recompute

_GOVERNING = ("change", "config", "revocation", "erasure")


@operation("POST", "/v1/evidence/{id}/revoke", ADMIN)
async def revoke_evidence(
    session: Session,
    id: Id,
    reason: Reason,
    replacement: Id | None = None,
    dry_run: bool = False,
    reach: Annotated[int, Field(ge=1)] | None = None,
) -> dict[str, Any]:
    """Revoke a record and all that derives from it. `replacement` is for recomputing.

    A dry run with `reach` follows only so many links, and says whether it is `truncated`.
    """
    if reach and not dry_run:
        raise ColonyError("invalid_input", "Revoking is never partial. `reach` needs `dry_run`.")
    record = session.ledger.get(id).record
    if replacement and session.ledger.get(replacement).record.name != record.name:
        raise ColonyError("invalid_input", f"The replacement must also be named '{record.name}'.")
    source = f"config:{record.config}" if record.kind == "config" and record.config else id
    options: Any = {"reason": reason, "replacement": replacement, "dry_run": dry_run}
    fallen = await recall.revoke(
        session.ledger, [source], by=session.identity.name, reach=reach, **options
    )
    return fallen.describe() | ({"truncated": fallen.truncated} if reach else {})


@operation("POST", "/v1/revoke", ADMIN)
async def revoke_source(
    session: Session,
    reason: Reason,
    model: str | None = None,
    config: str | None = None,
    file: str | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Revoke all that has come from a model, a configuration or a knowledge file (COLONY/PATH)."""
    if [model, config, file].count(None) != 2:
        raise ColonyError("invalid_input", "Name one model, configuration or knowledge file.")
    ledger = session.ledger
    if file is not None:
        sources = _versions_of(ledger, file)
    elif model is not None:
        sources = [
            f"model:{model}",
            f"model:{model.partition(':')[2]}",
        ]  # as named, or as `openai:`
        sources = [source for source in sources if ledger.latest(source)][:1]
    else:
        sources = [f"config:{config}"] if ledger.latest(f"config:{config}") else []
    if not sources:
        message = "Nothing came from that. `colony ledger show ID` gives the names as recorded."
        raise ColonyError("not_found", message)
    fallen = await recall.revoke(
        ledger, sources, by=session.identity.name, reason=reason, dry_run=dry_run
    )
    return fallen.describe()


@operation("POST", "/v1/recompute", ADMIN)
async def recompute_answers(
    session: Session, id: Id | None = None, replacement: Id | None = None
) -> dict[str, Any]:
    """Redo the answers that fell with a revocation, a revoked record, or any revocation."""
    if replacement and not id:
        raise ColonyError("invalid_input", "Name the evidence that the replacement stands in for.")
    return await recompute(session.runs, session.ledger, id, replacement)


@operation("POST", "/v1/evidence/{id}/erase", ADMIN)
async def erase_evidence(
    session: Session, id: Id, reason: Reason, dry_run: bool = False
) -> dict[str, Any]:
    """Destroy a record's content, the run that it belongs to, and every derived copy."""
    row = session.ledger.store.row(id)  # a record whose payload is damaged can still be erased
    if (decode_leaf(row.leaf) if row else session.ledger.get(id).record).kind in _GOVERNING:
        raise ColonyError("invalid_input", "This record governs the project. It cannot be erased.")
    options: Any = {"by": session.identity.name, "reason": reason, "dry_run": dry_run}
    return (await retention.erase(session.ledger, [id], **options)).describe()


@operation("POST", "/v1/erase", ADMIN)
async def erase_matching(
    session: Session,
    reason: Reason,
    subject: str | None = None,
    older_than: Duration | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Erase everything about a data subject, or every run and fact past an age such as 90d."""
    ledger = session.ledger
    options: Any = {"by": session.identity.name, "reason": reason, "dry_run": dry_run}
    if subject and older_than is None:
        options["reason"] = reason.replace(subject, "[the subject]")  # the reason is kept
        erased = await retention.erase(ledger, [ledger.key("subject", subject)], **options)
    elif older_than is not None and not subject:
        erased = await retention.Retention(ledger, {"": milliseconds(older_than)}).enforce(
            **options
        )
    else:
        raise ColonyError("invalid_input", "Name either a subject or an age.")
    return erased.describe()


def _versions_of(ledger: Ledger, file: str) -> list[str]:
    from colonyforge.colonies.knowledge import version_key

    path = file.removeprefix("./")
    if path.startswith("colonies/"):
        path = path.removeprefix("colonies/").replace("/knowledge/", "/", 1)
    colony, _, name = path.partition("/")
    return [version.id for version in ledger.under(version_key(colony, name))]
