"""Opens a project folder and wires the parts together."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from colonyforge.colonies.colony import Models
from colonyforge.errors import ColonyError, require_extra
from colonyforge.forges import effects
from colonyforge.forges.approval import Proposal
from colonyforge.forges.durations import EvidenceKind
from colonyforge.forges.forge import Forge
from colonyforge.forges.holdings import plain
from colonyforge.forges.loading import load_target, names_file
from colonyforge.forges.run import ORDINARY, Mode, Progress, Workers
from colonyforge.ledger import Ledger
from colonyforge.models.chat import Model
from colonyforge.router.access import LOCAL
from colonyforge.router.envelope import Outcome, Request
from colonyforge.router.facts import record_fact
from colonyforge.router.placement import Placement
from colonyforge.router.project import Project
from colonyforge.router.router import Router
from colonyforge.router.runs import Runs
from colonyforge.router.tokens import Tokens
from colonyforge.router.understanding import understand
from colonyforge.state import find_project, state_folder

SHUTDOWN_SECONDS = 30

_YES = Mode(yes=LOCAL.name)


class Runtime:
    """A project with its ledger and models. Use it in `async with`. Parts open on first use."""

    def __init__(
        self,
        root: Path | None,
        model: str | Model | None = None,
        forges: Sequence[Forge[Any]] = (),
        home: str | Path | None = None,
    ) -> None:
        self.root = root
        self.home = Path(home).absolute() if home else state_folder(root)
        self.models = Models(model)
        self.placement = Placement(self.models.pool)
        self.dev = False
        """Changes approve themselves."""
        self.loaded_at = 0
        """The ledger's size when the project was adopted."""
        self._forges = forges

    @classmethod
    def open(
        cls,
        folder: str | Path | None = None,
        *,
        model: str | Model | None = None,
        forges: Sequence[Forge[Any]] = (),
        home: str | Path | None = None,
    ) -> Self:
        """Open the project in `folder`, or the one around the working folder if there is one.

        `model` outranks each colony's own. `forges` become intents beside the project's. `home`
        is the state folder, in place of COLONY_HOME or the project's `.colony`.
        """
        root = find_project(Path.cwd()) if folder is None else Path(folder).absolute()
        if root and not root.is_dir():
            message = f"{folder} is not a folder. Check the path, or start one with `colony init`."
            raise ColonyError("invalid_project", message)
        runtime = cls(root, model, forges, home)
        _ = runtime.project  # a broken project is refused now
        return runtime

    @cached_property
    def project(self) -> Project:
        return self.load_project()

    def load_project(self) -> Project:
        """Read the folder afresh. The result serves nothing until it is adopted."""
        return Project(self.root, self.models, _built_ins(), self._forges)

    async def adopt(self, project: Project) -> None:
        """Serve new calls from `project`, and record how it differs from the last one."""
        for colony in project.colonies.values():
            await self.router.control.sync(colony)
        self.project = self.router.project = project
        self.loaded_at = self.ledger.store.size()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.home)

    @cached_property
    def router(self) -> Router:
        return Router(self.project, self.ledger, self.placement, _workers(self.ledger))

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.ledger)

    @property
    def runs(self) -> Runs:
        """List, show, follow, decide on, resume, cancel and settle runs."""
        return Runs(self.router)

    async def execute(
        self,
        target: str | Forge[Any],
        input: Any = None,
        *,
        version: str | None = None,
        evidence: Mapping[str, str] | None = None,
        subject: str | None = None,
        key: str | None = None,
        timeout: float | None = None,
        yes: bool = False,
        approver: Callable[[Proposal], Any] | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Outcome:
        """Run an intent or a forge. Returns once the answer is on disk, or raises `ColonyError`.

        `evidence` maps names to ids. `subject` is whom the data is about, for erasure. The same
        `key` joins, resumes or returns the same run. `timeout` is in seconds. `yes` approves every
        step; `approver` is asked about each; with neither, a step that needs one raises `Waiting`.
        """
        params = {} if input is None else plain(input)
        request = Request(
            target, params, LOCAL, version, evidence, subject, key, timeout, on_progress
        )
        request.approver = approver
        if yes:
            request.mode = _YES
        return await self.router.execute(request)

    async def start(
        self, target: str | Forge[Any], input: Any = None, *, yes: bool = False, **options: Any
    ) -> str:
        """Start a run in the background, and return its id. See `runs` for the rest."""
        request = Request(target, plain(input or {}), mode=_YES if yes else ORDINARY, **options)
        return await self.runs.start(request)

    async def understand(self, text: str, *, yes: bool = False, **options: Any) -> Outcome:
        """Run whichever intent `text` asks for, or raise `intent_unclear`. Options as `execute`."""
        request = Request("", None, mode=_YES if yes else ORDINARY, **options)
        return await understand(self.router, text, request)

    async def record(
        self,
        name: str,
        data: Any,
        *,
        kind: EvidenceKind = "user_input",
        valid_until: datetime | None = None,
        subject: str | None = None,
    ) -> str:
        """Record a fact as evidence, to pass to `execute` under `name`. Returns its id."""
        options: Any = {"kind": kind, "valid_until": valid_until, "subject": subject}
        return await record_fact(self.ledger, LOCAL.name, name, plain(data), **options)

    async def close(self) -> None:
        """Let side effects that are under way finish, then close connections and the ledger."""

        async def finish() -> None:
            loop = asyncio.get_running_loop()
            if acting := [task for task in list(effects.acting) if task.get_loop() is loop]:
                await asyncio.wait(acting, timeout=SHUTDOWN_SECONDS)
            await self.models.close()

        if router := self.__dict__.get("router"):  # they can be resumed
            for task in router.background:
                task.cancel()
            await asyncio.gather(*router.background, return_exceptions=True)
        await self.placement.close(finish, SHUTDOWN_SECONDS if effects.acting else 1)
        for part in ("router", "tokens"):
            self.__dict__.pop(part, None)
        if ledger := self.__dict__.pop("ledger", None):
            ledger.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _workers(ledger: Ledger) -> Workers | None:
    if not (address := os.environ.get("COLONY_TEMPORAL")):
        return None
    require_extra("cluster", "temporalio", "Spreading runs over Temporal")
    workers: Workers = resolve_name("colonyforge.cluster.dispatch:Dispatcher")(address, ledger)
    return workers


def _built_ins() -> dict[str, Callable[[], Forge[Any]]]:
    """Ours, and those that installed packages offer in the entry point group `colonyforge.forges`.

    Each is imported when it is first asked for. Ours are written on top of this module.
    """
    places = {point.name: point.value for point in entry_points(group="colonyforge.forges")}
    ours = import_module("colonyforge.library").BUILT_INS
    places |= {name: f"colonyforge.library.{name}:{name}" for name in ours}
    return {name: cache(partial(_import_forge, name, place)) for name, place in places.items()}


def _import_forge(name: str, place: str) -> Forge[Any]:
    try:
        found = resolve_name(place)
    except Exception as error:
        message = f"The forge '{name}' at {place} cannot be imported: {error!r}. Reinstall it."
        raise ColonyError("invalid_project", message) from error
    if not isinstance(found, Forge):
        raise ColonyError("invalid_project", f"{place} is not a forge. Mark it with @forge.")
    return found if found.name == name else replace(found, name=name)


def run(target: str | Forge[Any], /, **params: Any) -> Outcome:
    """Run a forge, an intent or a `file.yaml` from plain code or a notebook, and wait for it."""

    async def execute() -> Outcome:
        named = load_target(target) if isinstance(target, str) and names_file(target) else target
        async with Runtime.open() as runtime:
            return await runtime.execute(named, params)

    return wait_for(execute())


def wait_for[T](work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from plain code. A notebook has a loop already, so there it gets a thread."""
    try:
        asyncio.get_running_loop()
        in_loop = True
    except RuntimeError:
        in_loop = False
    if not in_loop:
        return asyncio.run(work)
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    with closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
