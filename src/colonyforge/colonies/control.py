"""Change control: what the ledger says a colony's configuration is, and whether it is frozen.

A colony's approved changes form a chain in which each claims the place after the last. So of two
changes made against the same configuration, in any processes, only one can be applied.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from colonyforge.colonies.colony import Colony, description_key
from colonyforge.errors import ColonyError
from colonyforge.ledger import Entry, Evidence, Ledger, Record, Taken

# A process trusts what it has read for this long. Whoever changes something waits as long before
# answering, so from then on the change holds everywhere.
LEASE_SECONDS = 0.2

HISTORY = "changes:"
"""The lookup key of everything that has altered a configuration."""


class Control:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def sync(self, colony: Colony) -> None:
        """Bring a colony in line with the ledger, and the ledger with any edit of its files."""
        moment = time.monotonic()
        if not colony.proposed:
            if colony.folder:
                colony.override(self.overrides(colony.name))
            freeze = self._ledger.latest(_freeze_key(colony.name))
            colony.frozen = bool(freeze and freeze.record.name == "frozen")
        if colony.recorded != (digest := colony.setting.config):
            await self._record(colony, digest)
            colony.recorded = digest
        colony.trusted_until = moment + LEASE_SECONDS

    def head(self, colony: str) -> Evidence | None:
        """The last change that was applied to a colony."""
        return self._ledger.latest(applied_key(colony))

    def overrides(self, colony: str) -> dict[str, Any]:
        """Approved values by parameter. They outrank colony.yaml."""
        head = self.head(colony)
        return dict(head.data["overrides"]) if head else {}

    def configuration(self, digest: str) -> dict[str, Any] | None:
        """What the digest in an answer stands for."""
        described = self._ledger.latest(description_key(digest))
        return described.data if described else None

    async def set_frozen(self, colony: str, frozen: bool, *, by: str, reason: str) -> str:
        """A frozen colony refuses every call until a person unfreezes it."""
        record = Record("change", "frozen" if frozen else "unfrozen", colony, by)
        differences = [{"parameter": "frozen", "before": not frozen, "after": frozen}]
        data = {"reason": reason, "approver": by, "differences": differences}
        await self._ledger.append(Entry(record, {"data": data}, [_freeze_key(colony), HISTORY]))
        await asyncio.sleep(LEASE_SECONDS)
        return record.id

    async def _record(self, colony: Colony, digest: str) -> None:
        """Say what a digest stands for, and how it differs from what the colony last ran with."""
        ledger, configuration = self._ledger, colony.configuration
        if not ledger.latest(claim := description_key(digest)):
            record = Record("config", colony=colony.name, config=digest)
            with suppress(Taken):
                await ledger.append(Entry(record, {"data": configuration}, claims=[claim]))
        if colony.proposed or not colony.folder:
            return
        key = f"loaded:{colony.name}"
        last = ledger.latest(key)
        if last and last.data["config"] == digest:
            return
        before = self.configuration(last.data["config"]) if last else None
        # An approved change has a record of its own. What is left over was edited.
        approved = {*colony.overrides, *(last.data["overrides"] if last else ())}
        edits = [
            each
            for each in differences(before or {}, configuration)
            if each["parameter"] not in approved
        ]
        data: dict[str, Any] = {"config": digest, "overrides": list(colony.overrides)}
        lookups = [key]
        if before and edits:
            data |= {"reason": "Noticed at load.", "approver": None, "differences": edits}
            lookups.append(HISTORY)
        record = Record("change", "edited" if before and edits else "loaded", colony.name, "local")
        with suppress(Taken):  # another process has noticed it
            place = f"{key}:after:{last.id if last else ''}"
            await ledger.append(Entry(record, {"data": data}, lookups, [place]))


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each parameter whose value differs, by its dotted name."""
    old, new = dict(flatten(before)), dict(flatten(after))
    return [
        {"parameter": name, "before": old.get(name), "after": new.get(name)}
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def flatten(value: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, item in value.items():
        if isinstance(item, Mapping):
            yield from flatten(item, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", item


def frozen_error(colony: str) -> ColonyError:
    message = f"Colony '{colony}' is frozen. Once it is sound: colony config unfreeze {colony}"
    return ColonyError("colony_frozen", message)


def applied_key(colony: str) -> str:
    return f"applied:{colony}"


def _freeze_key(colony: str) -> str:
    return f"frozen:{colony}"
