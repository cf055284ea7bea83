"""Proposing, approving and applying changes to a project's configuration."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from colonyforge.colonies.colony import Colony
from colonyforge.colonies.control import HISTORY, LEASE_SECONDS, applied_key, differences, flatten
from colonyforge.colonies.settings import parameter_name, with_overrides
from colonyforge.colonies.snapshot import Snapshot
from colonyforge.errors import ColonyError, nearest
from colonyforge.files.parameters import replacing
from colonyforge.files.structured import parse_yaml
from colonyforge.ledger import Entry, Evidence, Record, Taken, format_time
from colonyforge.router.access import Identity
from colonyforge.runtime import Runtime

DEV = Identity("dev", "admin")
"""Approves everything under `colony serve --dev`."""

_PROPOSED = "proposed:"
_FORGE_FILE = r"\w[\w-]{0,99}"


class Changes:
    """A change is a record. It is applied by a second record, from a second identity."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._ledger = runtime.ledger
        self._control = runtime.router.control

    async def colony(self, name: str) -> Colony:
        """A colony of this project, with its approved changes."""
        colonies = {
            name: each for name, each in self._runtime.project.colonies.items() if each.folder
        }
        if name not in colonies:
            hint = nearest(name, colonies)
            raise ColonyError("not_found", f"This project has no colony '{name}'. {hint}")
        await self._control.sync(colonies[name])
        return colonies[name]

    async def propose(
        self, name: str, changes: Mapping[str, Any], *, by: str, approver: str, reason: str
    ) -> str:
        """`changes` holds parameters, and under `forges` the text of YAML forges by name."""
        colony, wanted = await self.colony(name), dict(changes)
        files = self._forge_files(colony, wanted.pop("forges", {}))
        values = {parameter_name(name): value for name, value in flatten(wanted)}
        return await self._propose(colony, colony.overrides | values, files, by, approver, reason)

    async def propose_rollback(self, change_id: str, *, by: str, approver: str, reason: str) -> str:
        """Propose to put back what an applied change altered."""
        change = self.get(change_id)
        if self.describe(change)["status"] != "applied" or not change.record.colony:
            message = "Only an applied change can be rolled back. Undo an edit in its file."
            raise ColonyError("invalid_input", message)
        colony, was = await self.colony(change.record.colony), change.payload["was"]
        altered = {each["parameter"] for each in change.data["differences"]}
        overrides = {name: value for name, value in colony.overrides.items() if name not in altered}
        overrides |= {name: value for name, value in was["overrides"].items() if name in altered}
        return await self._propose(colony, overrides, was["files"], by, approver, reason)

    async def hold(self, edited: Snapshot) -> Evidence:
        """The change that stands for edits made under a running server. Any approver may decide."""
        project = self._runtime.project
        key = f"held:{project.snapshot.digest}:{edited.digest}"
        held = self._ledger.latest(key)
        if held and (held.index >= self._runtime.loaded_at or not self._decision(held)):
            return held
        paths = project.snapshot.changed_in(edited)
        data = {
            "reason": "Files were edited while the server was running.",
            "approver": None,
            "differences": _file_differences(project.snapshot, edited),
            "colonies": sorted(
                {path.split("/")[1] for path in paths if path.startswith("colonies/")}
            ),
            "diff": project.snapshot.diff(edited),
        }
        record = Record("change", "proposed", caller="files")
        with suppress(Taken):  # by another process that serves this folder
            place = f"{key}:after:{held.id if held else ''}"
            payload = {"data": data, "snapshot": edited.digest}
            await self._ledger.append(Entry(record, payload, [key, _PROPOSED], [place]))
        return self._ledger.under(key)[-1]

    async def approve(self, change_id: str, identity: Identity) -> str:
        """Apply exactly this change. Returns the id of the record that says so."""
        change = self._open_to(change_id, identity)
        runtime, name, payload = self._runtime, change.record.colony, change.payload
        if name:
            await self.colony(name)
        if self._is_stale(change):
            raise _moved()
        data = change.data | {"approver": identity.name, "requester": change.record.caller}
        lookups, claims = [HISTORY], [_decision_key(change.id)]
        if name:
            data["overrides"] = payload["overrides"]
            lookups.append(applied_key(name))
            claims.append(f"{applied_key(name)}:after:{payload['head']}")
        project = None
        if payload["snapshot"]:  # a change of files holds only if the project loads with it
            lookups.append(files_key(payload["snapshot"]))
            project = await asyncio.to_thread(
                self._load_with, payload.get("files", {}), payload["snapshot"]
            )
        record = Record("change", "applied", name, identity.name, (change.id,))
        try:
            await self._ledger.append(Entry(record, {"data": data}, lookups, claims))
        except BaseException as error:
            self._write(payload.get("was", {}).get("files", {}))
            raise _moved() if isinstance(error, Taken) else error from None
        if project:
            await runtime.adopt(project)
        await asyncio.sleep(LEASE_SECONDS)
        return record.id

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
        return change

    def pending(self, limit: int) -> list[dict[str, Any]]:
        undecided = self._ledger.walk(_PROPOSED, lambda _: True, unless=_decision_key(""))
        fresh = (change for change in islice(undecided, 10 * limit) if not self._is_stale(change))
        return [self.describe(change) for change in islice(fresh, limit)]

    def describe(self, change: Evidence) -> dict[str, Any]:
        decision, replay = self._decision(change), self._ledger.latest(replay_key(change.id))
        undecided = "stale" if not decision and self._is_stale(change) else "pending"
        return {
            "change_id": change.id,
            "status": decision.record.name if decision else undecided,
            "colony": change.record.colony or None,
            "requester": change.record.caller,
            "timestamp": format_time(change.record.time),
            **change.data,
            "replay": replay.data if replay else None,
        }

    async def _propose(
        self,
        colony: Colony,
        overrides: dict[str, Any],
        files: Mapping[str, str | None],
        by: str,
        approver: str,
        reason: str,
    ) -> str:
        if approver == by and not self._runtime.dev:
            message = "The approver must be someone other than the requester. Name another."
            raise ColonyError("invalid_input", message)
        before, head = self._runtime.project.snapshot, self._control.head(colony.name)
        texts = before.files | {path: text.encode() for path, text in files.items() if text}  # type: ignore[operator]
        after = Snapshot(
            {path: data for path, data in texts.items() if files.get(path, "") is not None}
        )
        wanted = with_overrides(colony.written, overrides).model_dump()
        found = differences(colony.file.model_dump(), wanted) + _file_differences(before, after)
        if not found:
            raise ColonyError("invalid_input", "This would change nothing.")
        old_texts = {
            path: before.files[path].decode() if path in before.files else None for path in files
        }
        payload = {
            "data": {
                "reason": reason,
                "approver": approver,
                "differences": found,
                "diff": before.diff(after),
            },
            "head": head.id if head else "",
            "base": before.of_colony(colony.name),
            "overrides": overrides,
            "files": files,
            "snapshot": after.digest if files else None,
            "was": {"overrides": colony.overrides, "files": old_texts},
        }
        record = Record("change", "proposed", colony.name, by)
        await self._ledger.append(Entry(record, payload, [_PROPOSED]))
        if self._runtime.dev:
            await self.approve(record.id, DEV)
        return record.id

    def _forge_files(self, colony: Colony, forges: Any) -> dict[str, str | None]:
        if not isinstance(forges, dict) or not all(
            isinstance(text, str) and text for text in forges.values()
        ):
            raise ColonyError("invalid_input", "`forges` maps each forge's name to its YAML.")
        assert colony.folder
        root, files = colony.folder.parents[1], {}
        existing = {
            forge.name: forge.file
            for forge in colony.forges
            if forge.file.endswith((".yaml", ".yml"))
        }
        for name, text in forges.items():
            if not re.fullmatch(_FORGE_FILE, name) or name.startswith("_"):
                raise ColonyError(
                    "invalid_input", "A forge's name is letters, digits, '_' and '-'."
                )
            path = (colony.folder / "forges").resolve() / existing.get(name, f"{name}.yaml")
            parse_yaml(path, text)
            files[path.relative_to(root.resolve()).as_posix()] = text.replace("\r\n", "\n")
        return dict(files)

    def _open_to(self, change_id: str, identity: Identity, *, own_too: bool = False) -> Evidence:
        change = self.get(change_id)
        if not (identity == DEV or (own_too and identity.name == change.record.caller)):
            identity.require("approver")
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
            return bool(payload["snapshot"] != Snapshot.take(self._runtime.root).digest)
        head = self._control.head(name)
        current = head.id if head else "", self._runtime.project.snapshot.of_colony(name)
        return current != (payload["head"], payload["base"])

    def _load_with(self, files: Mapping[str, str | None], digest: str) -> Any:
        """Write `files` and load the project. No other edit may come in with them."""
        runtime = self._runtime
        before = Snapshot.take(runtime.root)
        if files and before.digest != runtime.project.snapshot.digest:
            raise _moved()
        try:
            self._write(files)
            if Snapshot.take(runtime.root).digest != digest:
                raise _moved()
            project = runtime.load_project()
        except BaseException:
            self._write(
                {
                    path: before.files[path].decode() if path in before.files else None
                    for path in files
                }
            )
            raise
        return project

    def _write(self, files: Mapping[str, str | None]) -> None:
        for name, text in files.items():
            assert self._runtime.root
            path = self._runtime.root / name
            if text is None:
                path.unlink(missing_ok=True)
                continue
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as draft:
                draft.write_text(text, encoding="utf-8")

    def _decision(self, change: Evidence) -> Evidence | None:
        return self._ledger.latest(_decision_key(change.id))


def files_key(snapshot: str) -> str:
    """Finds the approval of a state of the project's files."""
    return f"files:{snapshot}"


def replay_key(change_id: str) -> str:
    """Finds the reports of replaying a change."""
    return f"replayed:{change_id}"


def _decision_key(change_id: str) -> str:
    return f"decided:{change_id}"


def _file_differences(before: Snapshot, after: Snapshot) -> list[dict[str, Any]]:
    return differences({"files": before.digests}, {"files": after.digests})


def _moved() -> ColonyError:
    message = "The configuration has moved since this change was made. Propose it again."
    return ColonyError("config_conflict", message)
