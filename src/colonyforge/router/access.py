"""Who is asking, and which evidence they may read and use."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges.call import withdrawn
from colonyforge.ledger import Evidence, Ledger, Policy, Record, now

Role = Literal["caller", "approver", "auditor", "admin"]

_DEFAULT_POLICY = Policy()
_USABLE = ("evidence", "answer", "knowledge")


class Identity(NamedTuple):
    name: str
    role: Role

    def require(self, *roles: Role) -> None:
        """Admins may do whatever another role may."""
        if self.role != "admin" and self.role not in roles:
            needed = " or ".join((*roles, "admin"))
            message = f"'{self.name}' has the role {self.role}. This needs the role {needed}."
            raise ColonyError("forbidden", message)

    def may_read(self, record: Record) -> bool:
        policy = record.policy or _DEFAULT_POLICY
        return (
            self.name == record.caller
            or self.role in policy.roles
            or self.name in policy.readers
            or "*" in policy.readers
            or self == LOCAL
        )

    def read(self, ledger: Ledger, evidence_id: str) -> Evidence:
        evidence = ledger.get(evidence_id)
        if not self.may_read(evidence.record):
            message = f"'{self.name}' may not read evidence {evidence_id}."
            raise ColonyError("forbidden", message)
        return evidence


LOCAL = Identity("local", "admin")
"""Whoever can open the state folder. No token may take this name."""

RESERVED_NAMES = ("local", "knowledge", "retention", "drift", "replay", "reviewer", "files", "dev")
"""The ledger names these as callers when the product itself acts."""


def is_rehearsal(record: Record) -> bool:
    """Whether it is a step of a replayed or canary run, which served nobody."""
    return record.caller in ("replay", "drift") and bool(record.config)


def gather(ledger: Ledger, caller: Identity, ids: Mapping[str, str]) -> dict[str, Evidence]:
    """The evidence that a request names, if it has that name and the caller may read it."""
    gathered = {}
    for name, evidence_id in ids.items():
        if not evidence_id:
            continue
        if ledger.state(evidence_id) is None:
            raise _missing([name], f"There is no evidence with the id given for '{name}'.")
        evidence = gathered[name] = caller.read(ledger, evidence_id)
        if evidence.record.kind != "pack":
            check_usable(name, evidence)
    return gathered


def check_usable(name: str, evidence: Evidence) -> None:
    if is_rehearsal(evidence.record):
        raise _missing([name], f"The id given for '{name}' is that of a rehearsal.")
    if evidence.record.name != name or evidence.record.kind not in _USABLE:
        found = f"{evidence.record.kind} '{evidence.record.name}'"
        raise _missing([name], f"The id given for '{name}' is that of the {found}.")


def check_evidence(
    given: Mapping[str, Evidence],
    required: Sequence[str],
    shapes: Mapping[str, Contract],
    *,
    allow_expired: bool,
) -> None:
    """Everything given must be valid and of its shape, and nothing required absent or empty."""
    for name, evidence in given.items():
        state = evidence.state
        if state in ("valid", "expired"):  # it may have been read a while ago
            until = evidence.record.valid_until
            state = "expired" if until and until <= now() and not allow_expired else "valid"
        if state != "valid":
            raise withdrawn(state, f"The evidence '{name}'", evidence=name, evidence_id=evidence.id)
    if absent := [name for name in required if name not in given or _empty(given[name].data)]:
        raise _missing(absent, f"Required evidence is missing or empty: {', '.join(absent)}.")
    for name, evidence in given.items():
        if name in shapes and (problems := shapes[name].problems(evidence.data)):
            raise _missing([name], f"The evidence '{name}' is misshapen: {'; '.join(problems)}.")


def narrowed(policy: Policy | None, evidence: Mapping[str, Evidence]) -> Policy | None:
    """Steps copy their evidence, so whoever its policy shuts out is shut out of them too."""
    for item in evidence.values():
        policy = overlap(policy, item.record.policy or _DEFAULT_POLICY)
    return policy


def overlap(ours: Policy | None, theirs: Policy) -> Policy | None:
    mine = ours or _DEFAULT_POLICY
    readers = [name for name in mine.readers if name in theirs.readers or "*" in theirs.readers]
    roles = [role for role in mine.roles if role in theirs.roles or "*" in theirs.readers]
    shared = Policy(tuple(readers), tuple(roles))
    return None if shared == _DEFAULT_POLICY else shared


def _empty(data: object) -> bool:
    return data in (None, [], {}) or (isinstance(data, str) and not data.strip())


def _missing(names: list[str], problem: str) -> ColonyError:
    fix = (
        "Record it (`colony ledger record NAME JSON`), and send its id under that name in "
        "`evidence` (`--evidence NAME=ID`)."
    )
    return ColonyError("evidence_missing", f"{problem} {fix}", missing=names)
