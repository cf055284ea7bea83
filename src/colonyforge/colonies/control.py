"""Change control: what the ledger says a colony's configuration is, and whether it is frozen.

A colony's approved changes form a chain in which each claims the place after the last. So of two
changes made against the same configuration, in any processes, only one can be applied.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from colonyforge.colonies.colony import Colony, description_key
from colonyforge.contracts.versions import FIRST, Version
from colonyforge.errors import ColonyError
from colonyforge.ledger import Entry, Evidence, Ledger, Record, Taken, encode

# A process trusts what it has read for this long. Whoever changes something waits as long before
# answering, so from then on the change holds everywhere.
LEASE_SECONDS = 0.2

HISTORY = "changes:"
"""The lookup key of everything that has altered a configuration."""

CONTRACTS = "contracts"
"""The entry of a colony's routes that holds their schemas, by intent and version."""


class Control:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def sync(self, colony: Colony) -> None:
        """Bring a colony in line with the ledger, and the ledger with any edit of its files."""
        moment = time.monotonic()
        if not colony.proposed:
            if colony.local.folder:
                overrides = self.overrides(colony.name)
                colony.local.override(overrides)
                colony.override(overrides)
            freeze = self._ledger.latest(_freeze_key(colony.name))
            colony.frozen = bool(freeze and freeze.record.name == "frozen")
        if colony.recorded != (digest := colony.setting.config):
            await self._record(colony, digest)
            colony.recorded = digest
        colony.trusted_until = moment + LEASE_SECONDS

    def head(self, colony: str) -> Evidence | None:
        """The last change that was applied to a colony."""
        last = self._ledger.latest(applied_key(colony))
        # An erased change has lost its lookup key, but it still holds its place.
        while following := self._ledger.latest(place_after(colony, last.id if last else "")):
            last = following
        return last

    def overrides(self, colony: str) -> dict[str, Any]:
        """Approved values by parameter. They outrank colony.yaml."""
        head = self._ledger.latest(applied_key(colony))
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
        """Say what a digest stands for, and how it differs from the colony's last."""
        ledger, configuration = self._ledger, colony.configuration
        if not ledger.latest(claim := description_key(digest)):
            record = Record("config", colony=colony.name, config=digest)
            with suppress(Taken):
                await ledger.append(Entry(record, {"data": configuration}, claims=[claim]))
        if not colony.proposed and (colony.folder or CONTRACTS in colony.routes):
            await self._record_load(colony, digest)

    async def _record_load(self, colony: Colony, digest: str) -> None:
        contracts = _contracts(colony)
        # Entries of router.yaml that name the same endpoint colony are separate colonies here.
        key = ":".join(["loaded", colony.name, *(() if colony.folder else contracts)])
        last = self._ledger.latest(key)
        if last and last.data["config"] == digest:
            return
        data: dict[str, Any] = {"config": digest, "overrides": list(colony.overrides)}
        intents = {name.partition("@")[0] for name in contracts}
        lookups = [key, *(_contracts_key(colony.name, intent) for intent in sorted(intents))]
        if edits := self._edits(colony, last) if last else []:
            data |= {"reason": "Noticed at load.", "approver": None, "differences": edits}
            lookups.append(HISTORY)
        record = Record("change", "edited" if edits else "loaded", colony.name, "local")
        with suppress(Taken):  # another process has noticed it
            place = f"{key}:after:{last.id if last else ''}"
            payload = {"data": data, CONTRACTS: contracts}
            await self._ledger.append(Entry(record, payload, lookups, [place]))

    def _edits(self, colony: Colony, last: Evidence) -> list[dict[str, Any]]:
        """What has changed without approval. An approved change has a record of its own."""
        if (before := self.configuration(last.data["config"])) is None:
            return []
        approved = {*colony.overrides, *last.data["overrides"]}
        found = differences(before, colony.configuration)
        edits = [each for each in found if each["parameter"] not in approved]
        approval = self._ledger.latest(approved_files_key(colony))
        if approval and approval.index > last.index:  # only the environment can have moved too
            return [
                each for each in edits if each["parameter"] == "model" and not colony.file.model
            ]
        return edits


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


def place_after(colony: str, head: str) -> str:
    return f"{applied_key(colony)}:after:{head}"


def approved_files_key(colony: Colony) -> str:
    """Finds the approval of the files that a colony was loaded from."""
    return f"approved:{colony.name}:{sha256(encode(colony.files)).hexdigest()[:32]}"


def contracts_seen(ledger: Ledger, colony: str, intent: str) -> Iterator[dict[Version, Any]]:
    """An intent's input and output schemas by version, each time they were loaded, newest first."""
    for loaded in ledger.walk(_contracts_key(colony, intent)):
        named = ((*key.split("@"), each) for key, each in loaded.payload[CONTRACTS].items())
        yield {Version.parse(text) or FIRST: each for name, text, each in named if name == intent}


def _contracts(colony: Colony) -> dict[str, Any]:
    return colony.routes.get(CONTRACTS) or {
        f"{forge.name}@{forge.version or FIRST}": {
            "input": forge.input.schema,
            "output": forge.output.schema,
        }
        for forge in colony.forges
    }


def _contracts_key(colony: str, intent: str) -> str:
    return f"contracts:{colony}:{intent}"


def _freeze_key(colony: str) -> str:
    return f"frozen:{colony}"
