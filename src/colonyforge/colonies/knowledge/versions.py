"""The versions of knowledge files in the ledger.

The versions of one file form a chain: each claims the place after the one before. So racing
processes cannot fork it, and erasing a version, which spares claims, does not break it.
"""

from hashlib import sha256

from colonyforge.ledger import Entry, Evidence, Ledger, Record, encode, new_id
from colonyforge.ledger.recall import revoke

_BY = "knowledge"


def version_key(colony: str, name: str) -> str:
    """The lookup key of a file's versions. The latest is the current one."""
    return "knowledge:" + sha256(encode([colony, name])).hexdigest()[:32]


def shelf_key(colony: str) -> str:
    """The lookup key of the versions of all a colony's files."""
    return version_key(colony, "")


def current(ledger: Ledger, colony: str, name: str) -> Evidence | None:
    """A file's last version, whatever its state."""
    last = ledger.latest(version_key(colony, name))
    while following := ledger.latest(_place_after(colony, name, last)):
        last = following
    return last


def valid_versions(ledger: Ledger, colony: str) -> list[Evidence]:
    return [version for version in ledger.under(shelf_key(colony)) if version.state == "valid"]


def stands_for(ledger: Ledger, version: Evidence, digest: str) -> bool:
    """Whether a file with this content still is that version, rather than needing a new one.

    A file that was removed and is back needs a new one. One that an admin withdrew does not, and
    so stays withdrawn.
    """
    if not ledger.latest(ledger.key(version.id, digest)):
        return False
    if version.state != "revoked":
        return True
    last = next(ledger.walk("revocations:", lambda record: version.id in record.targets), None)
    return last is None or last.record.caller != _BY


async def add(ledger: Ledger, colony: str, name: str, digest: str, after: Evidence | None) -> str:
    """Record a new version. Raises `Taken` if another process has added one since `after`."""
    record = Record("knowledge", name=name, colony=colony, id=new_id())
    lookups = [version_key(colony, name), shelf_key(colony)]
    # The keyed digest is a claim, so that an erased file is known again and not served.
    claims = [_place_after(colony, name, after), ledger.key(record.id, digest)]
    await ledger.append(Entry(record, {"data": {"file": name}}, lookups, claims))
    return record.id


async def supersede(ledger: Ledger, version: Evidence, what_happened: str) -> None:
    """Revoke a version, unless that is done, in favour of the file's next one if it has one."""
    if ledger.state(version.id) != "valid":
        return
    colony, name = version.record.colony, version.record.name
    last = current(ledger, colony, name)
    replacement = last.id if last and last.id != version.id else None
    reason = f"superseded: {name} {what_happened}"
    await revoke(ledger, [version.id], by=_BY, reason=reason, replacement=replacement)


def _place_after(colony: str, name: str, version: Evidence | None) -> str:
    return f"{version_key(colony, name)}:after:{version.id if version else ''}"
