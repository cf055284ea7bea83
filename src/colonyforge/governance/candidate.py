"""A project as it would be after a change, beside the live one and on the same ledger."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from posixpath import normpath
from tempfile import TemporaryDirectory
from typing import Any

from colonyforge.colonies.snapshot import Snapshot
from colonyforge.errors import ColonyError
from colonyforge.forges.call import Answer, Call
from colonyforge.forges.loading import names_file
from colonyforge.forges.run import Mode
from colonyforge.governance.changes import check_model
from colonyforge.ledger import Policy
from colonyforge.router.access import Identity
from colonyforge.router.envelope import Request
from colonyforge.router.project import Project
from colonyforge.router.router import Router
from colonyforge.router.routes import Route
from colonyforge.runtime import Runtime

REPLAY = Identity("replay", "admin")


def rehearsal(previous: str = "") -> Mode:
    """The mode of a run that serves nobody, and that may do the run `previous` over."""
    return Mode(act=False, reuse=False, rehearsal=True, previous=previous)


@asynccontextmanager
async def candidate(
    runtime: Runtime,
    *,
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
    files: Mapping[str, str | None] | None = None,
    base: Snapshot | None = None,
    folder: Path | None = None,
) -> AsyncIterator[Router]:
    """A router on which every run is a rehearsal by `REPLAY`, whatever its request says.

    `overrides` replace a colony's approved values. `files` are unapproved texts, as `forge_files`
    gives them, laid over `base` (by default the files that are being served). `folder` is an edited
    copy of the project in place of both. Its code is run, so it must come from this machine's user.
    """
    with ExitStack() as stack:
        if folder is None:
            wanted = (base or runtime.project.snapshot).with_texts(files or {})
            _check_unapproved(runtime.project.snapshot, wanted)
            folder = await asyncio.to_thread(_stage, runtime, wanted, stack)
        project = await asyncio.to_thread(_load, runtime, folder, stack)
        control = runtime.router.control
        for colony in project.every_colony():
            colony.proposed = True
            if not colony.folder:
                continue
            approved = control.overrides(colony.name)
            colony.override(dict((overrides or {}).get(colony.name, approved)))
            if (model := colony.overrides.get("model")) != approved.get("model"):
                check_model(runtime, model)
            # A shelf of its own would record its files as new versions, and revoke the live ones.
            live = runtime.project.colonies.get(colony.name)
            colony.shelf = live.shelf if live else None
        yield _Rehearsing(project, runtime.ledger, runtime.placement)


class _Rehearsing(Router):
    def _admit(self, request: Request, route: Route) -> Call:
        previous = request.mode.previous
        call = super()._admit(request, route)
        run, call.local = call.run, False
        run.caller, run.claim = REPLAY.name, ""
        run.mode = rehearsal(previous)
        if previous:
            # Whoever could not read the original cannot read this, whatever the new policy.
            call.policy = self.ledger.get(previous).record.policy or Policy()
            # As in a resumed run, expired evidence is no bar, and it finds the notes that the
            # original found and the decisions that people gave it.
            kept = ("memory", "request")
            run.earlier_steps = {key: step for key, step in run.previous.items() if key[0] in kept}
        return call

    async def _attempt(self, call: Call, route: Route) -> Answer:
        """A colony's own process would answer with the live configuration, so it is served here."""
        return await super()._attempt(call, replace(route, apart=None, key=""))


def _load(runtime: Runtime, folder: Path, stack: ExitStack) -> Project:
    def forget() -> None:
        with suppress(ValueError):
            sys.path.remove(str(folder))

    if str(folder) not in sys.path:
        stack.callback(forget)
    twin = Runtime(folder, home=runtime.home)
    twin.models = runtime.models
    try:
        return twin.load_project()
    except ColonyError as error:
        raise ColonyError(error.code, error.message.replace(f"{folder}/", "")) from None


def _stage(runtime: Runtime, wanted: Snapshot, stack: ExitStack) -> Path:
    """A folder that holds `wanted`, with links to whatever else the project's code may open."""
    if (root := runtime.root) is None:
        raise ColonyError("invalid_project", "There is no project here. Run this inside one.")
    on_disk = Snapshot.take(root)
    if on_disk.digest == wanted.digest:
        return root
    copy = Path(stack.enter_context(TemporaryDirectory(prefix="colony-candidate-"))).resolve()
    for name in wanted.files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(wanted.exact(name))
    folders = {parent for name in wanted.files for parent in PurePosixPath(name).parents}
    configuring = {each for name in on_disk.files for each in PurePosixPath(name).parents}
    configuring |= {*map(PurePosixPath, on_disk.files), PurePosixPath(".colony")}
    for inside in folders:
        for path in (root / inside).glob("*"):
            link = copy / inside / path.name
            if inside / path.name not in configuring and not link.exists():
                link.symlink_to(path)
    return copy


def _check_unapproved(approved: Snapshot, wanted: Snapshot) -> None:
    """What nobody has approved may change prompts and contracts, and reach nothing new."""
    for name in approved.changed_in(wanted):
        if name in approved.shared and name not in wanted.files:
            continue  # it is no longer used
        if name.lower().endswith(".py") or name == "router.yaml":
            raise _refused(name, "is not approved, and could run code or reach other servers")
        if name not in wanted.files or not name.lower().endswith((".yaml", ".yml")):
            continue
        before, after = approved.mapping(name), wanted.mapping(name)
        allowed = _tools(before)
        for entry in _tools(after):
            named = entry.get("tool") if isinstance(entry, dict) and "mcp" not in entry else entry
            if entry not in allowed and (not isinstance(named, str) or names_file(named)):
                raise _refused(name, "names a file or an MCP server that is not approved for it")
        for part in ("input", "output"):
            if isinstance(path := after.get(part), str) and path != before.get(part):
                places = {normpath(path), normpath(f"{PurePosixPath(name).parent}/{path}")}
                if not places & wanted.files.keys():
                    raise _refused(name, f"takes its {part} from outside the project's schemas")


def _tools(forge: Mapping[str, Any]) -> list[Any]:
    groups = (forge.get("tools"), forge.get("actions"))
    lists = (list(group.values()) if isinstance(group, dict) else group for group in groups)
    return [entry for group in lists if isinstance(group, list) for entry in group]


def _refused(name: str, problem: str) -> ColonyError:
    fix = "Have it approved first, or try it on the machine itself with `colony replay --project`."
    return ColonyError("forbidden", f"{name} {problem}. {fix}")
