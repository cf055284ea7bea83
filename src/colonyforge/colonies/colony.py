"""A colony: its forges, and the setting and limits that they run under."""

import os
from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from colonyforge.colonies.gate import Gate, Waits
from colonyforge.colonies.settings import ColonyFile, SandboxOptions, with_overrides
from colonyforge.contracts import Contract
from colonyforge.contracts.versions import FIRST
from colonyforge.errors import ColonyError
from colonyforge.files.structured import located, read_source
from colonyforge.forges.call import Answer, Call, Setting
from colonyforge.forges.durations import seconds
from colonyforge.forges.effects import perform_once
from colonyforge.forges.forge import Forge
from colonyforge.forges.loading import load_folder
from colonyforge.forges.perform import perform
from colonyforge.http import Pool
from colonyforge.ledger import encode
from colonyforge.models.chat import Model, open_model

if TYPE_CHECKING:
    from colonyforge.colonies.knowledge import Shelf
    from colonyforge.colonies.lane import Lane
    from colonyforge.colonies.sandbox import Checker, Sandbox


class Models:
    """Chooses each colony's model. Colonies that name the same one share it, and its limits."""

    def __init__(self, override: str | Model | None = None) -> None:
        self.pool = Pool()
        """For whatever else colonies call over HTTP."""
        self.checkers: dict[SandboxOptions, Checker] = {}
        """The processes that check sandboxed answers."""
        self.waits = Waits()
        self._override = override
        self._open: dict[str | None, Model] = {}

    def get(self, named: str | None) -> Model:
        if isinstance(self._override, Model):
            return self._open.setdefault(None, self._override)
        return self.named(self._override or named or os.environ.get("COLONY_MODEL") or None)

    def named(self, spec: str | None) -> Model:
        """Exactly this model."""
        if spec not in self._open:
            self._open[spec] = open_model(spec)
        return self._open[spec]

    async def close(self) -> None:
        for model in list(self._open.values()):
            await model.close()
        for checker in list(self.checkers.values()):
            checker.stop()
        await self.pool.close()


class Colony:
    """`written` is its colony.yaml, and `file` is that with the approved changes."""

    # Kept by change control.
    trusted_until = 0.0
    recorded = ""
    frozen = False
    proposed = False
    """It runs a configuration that is only being tried, so it is not kept in step."""

    def __init__(
        self,
        name: str,
        forges: Sequence[Forge[Any]],
        models: Models,
        file: ColonyFile | None = None,
        folder: Path | None = None,
    ) -> None:
        self.name = name
        self.forges = forges
        self.written = self.file = file or ColonyFile()
        self.overrides: dict[str, Any] = {}
        self.files: dict[str, str] = {}
        """The digests of the project's files that bear on this colony."""
        self.folder = folder
        self.routes: dict[str, Any] = {}
        """What router.yaml says about this colony, as part of its configuration."""
        self.local = self
        """The one that holds the folder, if this one stands for an endpoint."""
        self._models = models
        self._gate = Gate(name, self.file.limits, models.waits)
        self._inside = frozenset([name])
        self._code = {forge.file: _digest_of_file(forge.file) for forge in forges}

    @classmethod
    def load(cls, folder: Path, root: Path, models: Models) -> Colony:
        file = read_colony_file(folder)
        forges = load_folder(folder / "forges", root) if (folder / "forges").is_dir() else []
        if (adapter := folder / "adapter.yaml").exists():
            from colonyforge.colonies.adapter import load_adapter

            forges += load_adapter(adapter, root, models.pool)
        return cls(folder.name, forges, models, file, folder)

    def at_endpoint(self, forge: Forge[Any]) -> Colony:
        """This colony's settings and knowledge, around a forge that only forwards the call."""
        remote = Colony(self.name, [forge], self._models, self.written)
        remote.local = self
        return remote

    def override(self, overrides: dict[str, Any]) -> None:
        """Calls under way finish as they began."""
        if overrides == self.overrides:
            return
        old, self.file = self.file, with_overrides(self.written, overrides)
        self.overrides = overrides
        if self.file.limits != old.limits:
            self._gate = Gate(self.name, self.file.limits, self._models.waits)
        refresh_moved = self.file.culture.knowledge_refresh != old.culture.knowledge_refresh
        for derived in ("configuration", "setting", *["shelf"] * refresh_moved):
            self.__dict__.pop(derived, None)

    @cached_property
    def configuration(self) -> dict[str, Any]:
        """All that decides how this colony answers, besides its input and its knowledge."""
        forges = {
            f"{forge.name}@{forge.version or FIRST}": {
                "code": self._code[forge.file],
                "input": forge.input.digest,
                "output": forge.output.digest,
            }
            for forge in self.forges
        }
        model = self._models.get(self.file.model).name
        chosen = {"colony": self.name, **self.file.model_dump(), "model": model}
        return chosen | {"forges": forges, "routes": self.routes, "files": self.files}

    @cached_property
    def shelf(self) -> Shelf | None:
        if self.local is not self:
            return self.local.shelf
        if self.folder is None or not (self.folder / "knowledge").is_dir():
            return None
        from colonyforge.colonies.knowledge import Shelf

        refresh = seconds(self.file.culture.knowledge_refresh)
        return Shelf(self.name, self.folder / "knowledge", refresh)

    @cached_property
    def setting(self) -> Setting:
        culture, policy = self.file.culture, self.file.access_policy
        return Setting(
            self.name,
            sha256(encode(self.configuration)).hexdigest()[:32],
            self._models.get(self.file.model),
            culture.temperature,
            culture.max_tokens,
            culture.refusal_threshold,
            policy.policy() if policy else None,
            self.shelf,
            self._sandbox().inspect if self.file.sandbox else None,
        )

    def _sandbox(self) -> Sandbox:
        from colonyforge.colonies.sandbox import Checker, Sandbox

        options, models = self.file.sandbox, self._models
        options = SandboxOptions() if isinstance(options, bool) else options
        if options.judge:
            return Sandbox(models.named(options.judge))
        project = self.local.folder and self.local.folder.parents[1]
        return Sandbox(models.checkers.setdefault(options, Checker(options, project)))

    async def serve(self, call: Call, params: Any, lane: Lane | None = None) -> Answer:
        """Perform a call that the router has checked, on the caller's loop unless given a lane."""
        forge = call.forge
        guarded = forge.side_effects or not (forge.repeatable or call.run.mode.act)
        act = perform_once if guarded else perform
        if self.name in call.inside:  # a second place could only be had by waiting for itself
            return await (lane.run(act, call, params) if lane else act(call, params))
        gate = self._gate
        if entering := gate.enter(call):
            await entering
        outside = call.inside
        call.inside = outside | self._inside if outside else self._inside
        try:
            return await (lane.run(act, call, params) if lane else act(call, params))
        finally:
            call.inside = outside
            gate.leave()


def read_colony_file(folder: Path) -> ColonyFile:
    if (misnamed := folder / "colony.yml").exists():
        raise located(misnamed, 1, "this file would be ignored. Rename it to colony.yaml.")
    if not (path := folder / "colony.yaml").exists() or not path.read_bytes().strip():
        return ColonyFile()
    source = read_source(path)
    file: ColonyFile = Contract.of(ColonyFile).read(source)
    judge = None if isinstance(file.sandbox, bool) else file.sandbox.judge
    for spec, place in ((file.model, ["model"]), (judge, ["sandbox", "judge"])):
        try:
            if spec:
                open_model(spec)
        except ColonyError as error:
            raise source.error(error.message, place) from None
    if judge and judge == file.model:
        raise source.error("a model cannot be its own judge. Name another.", ["sandbox", "judge"])
    return file


def description_key(config: str) -> str:
    return f"described:{config}"


def _digest_of_file(file: str) -> str | None:
    try:
        return sha256(Path(file).read_bytes()).hexdigest()[:32]
    except OSError:
        return None  # defined at a prompt or in a notebook
