"""Proposing, approving and applying changes to a project's configuration.

A change is either proposed for one colony, or held: it stands for files that were edited under a
running server, and names no colony.
"""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple

from colonyforge.colonies import control
from colonyforge.colonies.colony import Colony
from colonyforge.colonies.settings import parameter_name, with_overrides
from colonyforge.colonies.snapshot import Snapshot
from colonyforge.errors import ColonyError, nearest
from colonyforge.governance import differences
from colonyforge.governance.forge_files import forge_files, may_hold_secret, tentatively
from colonyforge.ledger import Entry, Evidence, Policy, Record, Taken, format_time
from colonyforge.ledger.backlog import backlog
from colonyforge.router.access import RESERVED_NAMES, Identity
from colonyforge.router.project import Project
from colonyforge.runtime import Runtime

DEV = Identity("dev", "admin")
"""Approves everything under `colony serve --dev`."""

_PROPOSED = "proposed:"
_FILES = "files:"
_DECIDING = "deciding"


class Terms(NamedTuple):
    """Who asks for a change, whom they ask, and why."""

    by: Identity
    approver: str
    reason: str


class Changes:
    """A change is a record. It is applied by a second record, from a second identity."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._ledger = runtime.ledger
        self._control = runtime.router.control

    @property
    def colonies(self) -> dict[str, Colony]:
        """Those that have a folder in this project. No other can be changed."""
        return {name: each for name, each in self._runtime.project.colonies.items() if each.folder}

    async def colony(self, name: str) -> Colony:
        """A colony of this project, with its approved changes."""
        colonies = self.colonies
        if name not in colonies:
            hint = nearest(name, colonies)
            raise ColonyError("not_found", f"This project has no colony '{name}'. {hint}")
        await self._control.sync(colonies[name])
        return colonies[name]

    async def propose(
        self, name: str, changes: Mapping[str, Any], terms: Terms, config: str | None
    ) -> str:
        """`changes` holds parameters, and under `forges` the text of YAML forges by name.

        `config` is the configuration that the requester had in front of them, if they say.
        """
        colony = await self.colony(name)
        if config not in (None, colony.setting.config):
            message = "The configuration has moved since you read it. Look at what has changed."
            raise ColonyError("config_conflict", message)
        if "forges" in changes:  # or its refusals would tell a caller about the colony's files
            terms.by.require("approver")
        overrides, files = requested_values(colony, changes)
        return await self._propose(colony, overrides, files, terms, submitted=files)

    async def propose_rollback(self, change_id: str, terms: Terms) -> str:
        """Propose to put back what an applied change altered."""
        change = self.get(change_id)
        if self.describe(change)["status"] != "applied" or not change.record.colony:
            message = "Only an applied change can be rolled back. Undo an edit in its file."
            raise ColonyError("invalid_input", message)
        colony, was = await self.colony(change.record.colony), change.payload["was"]
        altered = {each["parameter"] for each in change.data["differences"]}
        overrides = {name: value for name, value in colony.overrides.items() if name not in altered}
        overrides |= {name: value for name, value in was["overrides"].items() if name in altered}
        return await self._propose(colony, overrides, was["files"], terms)

    async def hold(self, edited: Snapshot) -> Evidence:
        """The change that stands for edits made under a running server. Any approver may decide."""
        served = self._runtime.project.snapshot
        key = f"held:{served.digest}:{edited.digest}"
        held = self._ledger.latest(key)
        if held and not (self._files_approved_since(held) or self._decision(held)):
            return held
        data = {
            "reason": "Files were edited while the server was running.",
            "approver": None,
            "differences": differences.of_edit(served, edited),
            "colonies": differences.colonies_reached(served, edited),
            "diff": served.diff(edited),
        }
        record = Record("change", "proposed", caller="files")
        with suppress(Taken):  # by another process that serves this folder
            place = f"{key}:after:{held.id if held else ''}"
            payload = {"data": data, "snapshot": edited.digest}
            await self._ledger.append(Entry(record, payload, [key, _PROPOSED], [place]))
        return self._ledger.under(key)[-1]

    async def approve(self, change_id: str, identity: Identity) -> str:
        """Apply exactly this change. Returns the id of the record that says so."""
        # A client that hangs up must not part the files from the ledger.
        applied = await asyncio.shield(self._approve(change_id, identity))
        await asyncio.sleep(control.LEASE_SECONDS)
        return applied

    async def reject(self, change_id: str, identity: Identity, reason: str) -> str:
        change = self._open_to(change_id, identity, own_too=True)
        record = Record("change", "rejected", change.record.colony, identity.name, (change.id,))
        entry = Entry(record, {"data": {"reason": reason}}, claims=[_decision_key(change.id)])
        try:
            await self._ledger.append(entry)
        except Taken:
            raise _moved() from None
        return record.id

    def get(self, change_id: str) -> Evidence:
        change = self._ledger.find(change_id)
        if not change or (change.record.kind, change.record.name) != ("change", "proposed"):
            raise ColonyError("not_found", f"There is no change {change_id[:64]!r}.")
        if change.state != "valid":
            raise ColonyError("config_conflict", f"This change has been {change.state}.")
        return change

    def pending(self, limit: int) -> list[dict[str, Any]]:
        undecided = backlog(self._ledger, _PROPOSED, _decision_key(""))
        fresh = (each for each in undecided if each.state == "valid" and not self._is_stale(each))
        return [self.describe(change) for change in islice(fresh, limit)]

    def describe(self, change: Evidence) -> dict[str, Any]:
        decision, replay = self._decision(change), self._ledger.latest(replay_key(change.id))
        outcome = decision if decision and decision.record.name == "applied" else None
        undecided = "stale" if not decision and self._is_stale(change) else "pending"
        return {
            "change_id": change.id,
            "status": decision.record.name if decision else undecided,
            "colony": change.record.colony or None,
            "requester": change.record.caller,
            "timestamp": format_time(change.record.time),
            **change.data,
            "differences": outcome.data["differences"] if outcome else self._differences(change),
            "replay": replay.data if replay else None,
            "decision": _describe_decision(decision) if decision else None,
        }

    async def _propose(
        self,
        colony: Colony,
        overrides: dict[str, Any],
        files: Mapping[str, str | None],
        terms: Terms,
        submitted: Collection[str] = (),
    ) -> str:
        by, approver, reason = terms.by.name, terms.approver.strip(), terms.reason
        if approver in (by, *RESERVED_NAMES) and not self._runtime.dev:
            message = "The approver must be a token's name, and not the requester's. Name another."
            raise ColonyError("invalid_input", message)
        before, head = self._runtime.project.snapshot, self._control.head(colony.name)
        after, earlier = before.with_texts(files), {path: before.text(path) for path in files}
        if files:  # the diff shows the requester each text that they did not send themselves
            unseen = [*earlier.values(), *(files[path] for path in files if path not in submitted)]
            terms.by.require("admin" if any(map(may_hold_secret, unseen)) else "approver")
        wanted = with_overrides(colony.written, overrides).model_dump()
        found = control.differences(colony.file.model_dump(), wanted)
        found += differences.of_files(before, after)
        if not found:
            raise ColonyError("invalid_input", "This would change nothing.")
        if wanted["model"] != colony.file.model:
            check_model(self._runtime, wanted["model"])
        diff = differences.whole_diff(before, after, submitted)
        texts = [*earlier.items(), *files.items()]
        for path, text in texts:
            differences.refuse_secrets(path, text)
        # A value that the approver is not shown must not come to outrank colony.yaml.
        shown = {*colony.overrides, *(each["parameter"] for each in found)}
        payload = {
            "data": {"reason": reason, "approver": approver, "differences": found, "diff": diff},
            "head": head.id if head else "",
            "base": before.of_colony(colony.name),
            "overrides": {name: value for name, value in overrides.items() if name in shown},
            "files": files,
            "snapshot": after.digest if files else None,
            "was": {"overrides": colony.overrides, "files": earlier},
        }
        record = Record("change", "proposed", colony.name, by)
        if any(may_hold_secret(text) for _, text in texts):
            record.policy = Policy(roles=("admin",))
        # The same proposal again, to any server, is the one that waits.
        key = self._ledger.key("proposal", colony.name, by, payload)
        last = self._ledger.latest(key)
        if last and last.state == "valid" and not self._decision(last):
            return last.id
        place = f"proposal:{key}:after:{last.id if last else ''}"
        try:
            await self._ledger.append(Entry(record, payload, [_PROPOSED, key], [place]))
        except Taken:
            return self._ledger.under(place)[0].id
        if self._runtime.dev:
            await self.approve(record.id, DEV)
        return record.id

    async def _approve(self, change_id: str, identity: Identity) -> str:
        # One at a time in any process, or the loser of a race would undo the winner's files.
        await self._ledger.locks.acquire(_DECIDING)
        with ExitStack() as stack:
            stack.callback(self._ledger.locks.release, _DECIDING)
            change = self._open_to(change_id, identity)
            if self._is_stale(change):
                raise _moved()
            if change.record.colony:  # its history starts from what it is changed from
                await self.colony(change.record.colony)
            with ExitStack() as undo:
                project = await asyncio.to_thread(self._load_with, change, undo)
                entry = _approval(change, self._differences(change), identity, project)
                try:
                    await self._ledger.append(entry)
                except Taken:
                    raise _moved() from None
            if project:
                await self._runtime.adopt(project)
        return entry.record.id

    def _load_with(self, change: Evidence, undo: ExitStack) -> Project | None:
        """A change of files holds only if the project loads with it, and with no other edit."""
        if not ((root := self._runtime.root) and change.payload["snapshot"]):
            return None
        files, on_disk = change.payload.get("files", {}), Snapshot.take(root)
        if files and on_disk.digest != self._runtime.project.snapshot.digest:
            message = (
                "The project's files have an edit that is held or was rejected. Have it approved "
                "or undo it, and then approve this change."
            )
            raise ColonyError("config_conflict", message)
        if not (digest := self._digest_after(change, on_disk)):
            raise _moved()
        undo.enter_context(tentatively(root, files))
        project = self._runtime.load_project()
        if {project.snapshot.digest, Snapshot.take(root).digest} != {digest}:
            raise _moved()
        return project

    def _digest_after(self, change: Evidence, present: Snapshot) -> str | None:
        """That of the files once the change is made. None if it is no longer the same change."""
        after = present.with_texts(change.payload.get("files", {}))
        if after.digest == change.payload["snapshot"]:
            return after.digest
        # Approving it vouches for every file, so others may have moved only by approval.
        approval = self._ledger.latest(files_key(present.digest))
        shown = list(filter(differences.is_of_file, change.data["differences"]))
        if approval and approval.index > change.index:
            return after.digest if differences.of_files(present, after) == shown else None
        return None

    def _differences(self, change: Evidence) -> differences.Differences:
        return differences.with_outranking(change.data["differences"], self._control.overrides)

    def _open_to(self, change_id: str, identity: Identity, *, own_too: bool = False) -> Evidence:
        change = self.get(change_id)
        if not (identity == DEV or (own_too and identity.name == change.record.caller)):
            identity.require("approver")
            if identity.name == change.record.caller:
                message = (
                    "Nobody can approve their own change. Use the approver's token, as "
                    "COLONY_TOKEN. To make one: colony token create NAME --role approver"
                )
                raise ColonyError("forbidden", message)
            if change.data["approver"] not in (None, identity.name):
                message = f"Only '{change.data['approver']}' can decide this, with their own token."
                raise ColonyError("forbidden", message)
        if decision := self._decision(change):
            raise ColonyError("config_conflict", f"This change has been {decision.record.name}.")
        return change

    def _is_stale(self, change: Evidence) -> bool:
        """Whether the configuration has moved since the change was made against it."""
        name, payload = change.record.colony, change.payload
        if not name:
            root = self._runtime.root
            return self._files_approved_since(change) or (
                payload["snapshot"] != Snapshot.take(root).digest
            )
        head, served = self._control.head(name), self._runtime.project.snapshot
        if (head.id if head else "", served.of_colony(name)) != (payload["head"], payload["base"]):
            return True
        return bool(payload["files"]) and not self._digest_after(change, served)

    def _files_approved_since(self, change: Evidence) -> bool:
        approval = self._ledger.latest(_FILES)
        return approval is not None and approval.index > change.index

    def _decision(self, change: Evidence) -> Evidence | None:
        return self._ledger.latest(_decision_key(change.id))


def requested_values(
    colony: Colony, changes: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The overrides that a colony would have after `changes`, and the files to write."""
    wanted = dict(changes)
    files = forge_files(colony, wanted.pop("forges", {}))
    values = {parameter_name(name): value for name, value in control.flatten(wanted)}
    return colony.overrides | values, files


def require_colony(runtime: Runtime, name: str) -> None:
    """Of any kind: one at an endpoint cannot be changed, but it can be frozen or replayed."""
    if name not in (known := {each.name for each in runtime.project.every_colony()}):
        raise ColonyError("not_found", f"There is no colony '{name}'. {nearest(name, known)}")


def check_model(runtime: Runtime, model: str | None) -> None:
    """`--model` outranks a colony's own, so setting one would seem to work and do nothing."""
    if model and (used := runtime.models.get(model).name) != runtime.models.named(model).name:
        message = f"This runtime uses {used} in every colony. Open it without one to use {model}."
        raise ColonyError("invalid_input", message)


def files_key(snapshot: str) -> str:
    """Finds the approval of a state of the project's files."""
    return f"{_FILES}{snapshot}"


def replay_key(change_id: str) -> str:
    """Finds the reports of replaying a change."""
    return f"replayed:{change_id}"


def _approval(
    change: Evidence, found: differences.Differences, approver: Identity, project: Project | None
) -> Entry:
    name, payload = change.record.colony, change.payload
    data = change.data | {"approver": approver.name, "requester": change.record.caller}
    data["differences"] = found
    lookups, claims = [control.HISTORY], [_decision_key(change.id)]
    if name:
        data["overrides"] = payload["overrides"]
        lookups.append(control.applied_key(name))
        claims.append(control.place_after(name, payload["head"]))
    if project:
        lookups += [_FILES, files_key(project.snapshot.digest)]
        lookups += map(control.approved_files_key, project.colonies.values())
    record = Record("change", "applied", name, approver.name, (change.id,))
    return Entry(record, {"data": data}, lookups, claims)


def _describe_decision(decision: Evidence) -> dict[str, Any]:
    record = decision.record
    return {
        "evidence_id": record.id,
        "by": record.caller,
        "timestamp": format_time(record.time),
        "reason": decision.data["reason"] if record.name == "rejected" else None,
    }


def _decision_key(change_id: str) -> str:
    return f"decided:{change_id}"


def _moved() -> ColonyError:
    message = "The configuration has moved since this change was made. Propose it again."
    return ColonyError("config_conflict", message)
