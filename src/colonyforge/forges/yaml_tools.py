"""The tools and callbacks that a YAML forge names."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from colonyforge.contracts import Contract
from colonyforge.contracts.faults import likeliest_cause
from colonyforge.errors import ColonyError, nearest
from colonyforge.files import Source
from colonyforge.forges import loading
from colonyforge.forges.blueprints.mcp_tools import McpServer
from colonyforge.forges.blueprints.tools import Target, as_target
from colonyforge.forges.forge import Forge

_being_loaded: ContextVar[tuple[Path, ...]] = ContextVar("being_loaded", default=())


class _Marked(BaseModel, extra="forbid"):
    tool: str
    side_effects: bool = False


class _Server(BaseModel, extra="forbid"):
    mcp: str | list[str]
    tools: list[str] | None = None
    side_effects: bool | list[str] = True
    env: dict[str, str] = {}
    token_env: str = ""


class ToolReader:
    """Files are looked for beside the YAML file, and then in the project's folder."""

    def __init__(self, source: Source, root: Path) -> None:
        self._source = source
        self._root = root
        self._modules: dict[Path, ModuleType] = {}
        self.intents: dict[str, Callable[[str], ColonyError]] = {}
        """As `Forge.intents`."""

    def tools(self, entries: list[Any]) -> list[Target | McpServer]:
        tools: list[Target | McpServer] = []
        names = set()
        for index, entry in enumerate(entries):
            with self._source.faults_at("tools", index):
                if isinstance(entry, dict) and "mcp" in entry:
                    tools.append(self._server(_read(_Server, entry)))
                    continue
                target = self.target(entry, "tools", index)
                if (name := getattr(target, "name", target)) in names:
                    raise _fault(f"two tools are named '{name}'. Remove or rename one.")
                names.add(name)
                tools.append(target)
        return tools

    def target(self, entry: Any, *at: str | int) -> Target:
        """`file.py:name`, `file.yaml` or an intent; or that as `tool`, with `side_effects`."""
        marked: _Marked = _read(_Marked, {"tool": entry} if isinstance(entry, str) else entry)
        found: Any = marked.tool
        if loading.names_file(marked.tool):
            found = self._load(marked.tool)
            self.intents |= found.intents if isinstance(found, Forge) else {}
        else:
            self.intents[marked.tool] = partial(self._source.error, at=at)
        if marked.side_effects and isinstance(found, str | Forge):
            if not getattr(found, "side_effects", False):
                raise _fault("a forge or an intent says itself that it has side effects.")
            return found
        return as_target(found, side_effects=marked.side_effects)

    def _load(self, named: str) -> Any:
        file, _, name = named.rpartition(":") if ".py:" in named else (named, "", "")
        paths = (folder / file for folder in (self._source.path.parent, self._root))
        if (path := next((path.resolve() for path in paths if path.is_file()), None)) is None:
            raise _fault(f"the file {file} does not exist.")
        if path.suffix.lower() != ".py":
            return self._load_yaml(path)
        if path not in self._modules:
            self._modules[path] = loading.load_module(path)
        members = {key: item for key, item in vars(self._modules[path]).items() if callable(item)}
        if name not in members:
            problem = f"has no function '{name}'" if name else f"needs a name, as in {file}:NAME"
            raise _fault(f"{file} {problem}. {nearest(name, members)}")
        return members[name]

    def _load_yaml(self, path: Path) -> Forge[Any]:
        from colonyforge.forges.yaml_forge import load_yaml_forge

        chain = (*_being_loaded.get(), self._source.path.resolve())
        if path in chain:
            raise _fault(f"{path.name} would be a tool of itself. Remove it from the list.")
        token = _being_loaded.set(chain)
        try:
            return load_yaml_forge(path, self._root)
        finally:
            _being_loaded.reset(token)

    def _server(self, entry: _Server) -> McpServer:
        folder = self._source.path.resolve().parent
        return McpServer.at(entry.mcp, **entry.model_dump(exclude={"mcp"}), cwd=folder)


def _read(shape: type[BaseModel], entry: Any) -> Any:
    contract = Contract.of(shape)
    if faults := contract.faults(entry):
        fault = likeliest_cause(faults)
        raise ColonyError("invalid_project", f"tools: {fault}", at=fault.at)
    return contract.typed(entry)


def _fault(message: str) -> ColonyError:
    return ColonyError("invalid_project", message)
