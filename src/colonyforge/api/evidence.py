"""Recording, reading and handing over evidence."""

from typing import Annotated, Any

from pydantic import AwareDatetime, Field

from colonyforge.api.operations import ANYONE, Id, Name, Session, operation
from colonyforge.colonies.settings import AccessPolicy
from colonyforge.errors import ColonyError, nearest
from colonyforge.forges.durations import EvidenceKind
from colonyforge.ledger import Evidence, Record
from colonyforge.router import access, handover
from colonyforge.router.facts import record_fact


@operation("POST", "/v1/evidence", ("caller",), 201)
async def record_evidence(
    session: Session,
    name: Name,
    data: Any,
    kind: EvidenceKind = "user_input",
    valid_until: AwareDatetime | None = None,
    subject: str | None = None,
    access_policy: AccessPolicy | None = None,
) -> dict[str, Any]:
    """Record a fact under a name. Its kind sets its life, which `valid_until` can shorten."""
    evidence_id = await record_fact(
        session.ledger,
        session.identity.name,
        name,
        data,
        kind=kind,
        valid_until=valid_until,
        subject=subject,
        policy=access_policy.policy() if access_policy else None,
    )
    return {"evidence_id": evidence_id}


@operation("POST", "/v1/evidence/pack", ("caller",), 201)
async def pack_evidence(
    session: Session,
    evidence: Annotated[list[Id], Field(min_length=1, max_length=1000)],
    target_colony: Name,
    open_seconds: Annotated[float, Field(gt=0, le=86_400)] = handover.OPEN_SECONDS,
) -> dict[str, Any]:
    """Pack evidence for one colony, which may open it once within `open_seconds`."""
    known = {route.colony.name for route in session.runtime.project.routes.values()}
    known |= session.runtime.project.colonies.keys()
    if target_colony not in known:
        hint = nearest(target_colony, known)
        raise ColonyError("not_found", f"There is no colony '{target_colony}'. {hint}")
    members: dict[str, Evidence] = {}
    for evidence_id in dict.fromkeys(evidence):
        item = session.identity.read(session.ledger, evidence_id)
        name = item.record.name
        members[name if name not in members else f"{name}.{len(members)}"] = item
        access.check_usable(name, item)
    access.check_evidence(members, (), {}, allow_expired=False)
    record = Record("pack", caller=session.identity.name, target_colony=target_colony)
    pack = await handover.make_pack(session.ledger, record, members, open_seconds)
    return {"evidence_id": pack.id, **pack.data}


@operation("GET", "/v1/evidence/{id}", ANYONE)
async def get_evidence(session: Session, id: Id) -> dict[str, Any]:
    """Read a record. One that has been erased has no data."""
    return session.identity.read(session.ledger, id).describe()


@operation("POST", "/v1/evidence/{id}/open", ("caller",))
async def open_pack(session: Session, id: Id) -> dict[str, Any]:
    """Read what is in a pack, once, with a token that bears the target colony's name."""
    pack, name = session.ledger.get(id), session.identity.name
    if pack.record.kind != "pack":
        raise ColonyError("invalid_input", "Only a pack can be opened.")
    handover_id, members = await handover.open_pack(session.ledger, pack, name, caller=name)
    contents = {name: item.describe() for name, item in members.items()}
    return {"evidence_id": handover_id, "evidence": contents}
