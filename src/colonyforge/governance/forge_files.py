"""A colony's YAML forges as texts: reading them, and writing those of a change."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from colonyforge.colonies.colony import Colony
from colonyforge.colonies.snapshot import Snapshot
from colonyforge.errors import ColonyError, redact
from colonyforge.files.structured import parse_yaml
from colonyforge.files.writing import replacing
from colonyforge.forges.forge import Forge

_NAME = r"[^\W_][\w-]{0,99}"


def forge_texts(colony: Colony, snapshot: Snapshot) -> dict[str, str]:
    """The text of each YAML forge in the colony's own folder, by name."""
    paths = {forge.name: _inside(colony, forge.file) for forge in _in_yaml(colony)}
    return {name: text for name, path in paths.items() if path and (text := snapshot.text(path))}


def may_hold_secret(text: str | None) -> bool:
    """An MCP server's command, address or variables may."""
    return text is not None and ("mcp" in text or redact(text) != text)


def forge_files(colony: Colony, forges: Any) -> dict[str, str | None]:
    """Forges' texts by name, as texts by path from the project's folder."""
    if not isinstance(forges, dict) or not all(
        isinstance(text, str) and text for text in forges.values()
    ):
        raise ColonyError("invalid_input", "`forges` maps each forge's name to its YAML.")
    files: dict[str, str | None] = {}
    for name, text in forges.items():
        if not re.fullmatch(_NAME, name):
            raise ColonyError("invalid_input", "A forge's name is letters, digits, '_' and '-'.")
        inside = _path_for(colony, name)
        parse_yaml(Path(inside), text)
        files[inside] = text.replace("\r\n", "\n")
    return files


def _path_for(colony: Colony, name: str) -> str:
    own = {_inside(colony, forge.file) for forge in _in_yaml(colony) if forge.name == name}
    path, *others = own or [f"colonies/{colony.name}/forges/{name}.yaml"]
    if others or not path:
        message = f"'{name}' has several files, or one outside its colony. Edit it there."
        raise ColonyError("invalid_input", message)
    if not own and path in colony.files:
        message = f"{path} holds something other than a forge '{name}'. Choose another name."
        raise ColonyError("invalid_input", message)
    return path


def _in_yaml(colony: Colony) -> list[Forge[Any]]:
    return [forge for forge in colony.forges if Path(forge.file).suffix != ".py"]


def _inside(colony: Colony, file: str) -> str | None:
    """The path from the project's folder, of a file among the colony's forges."""
    assert colony.folder
    folder, path = (colony.folder / "forges").resolve(), Path(file)
    if not path.is_relative_to(folder):
        return None
    return f"colonies/{colony.name}/forges/{path.relative_to(folder).as_posix()}"


@contextmanager
def tentatively(root: Path, files: Mapping[str, str | None]) -> Iterator[None]:
    """Write the files, None removing one. On an error, put back exactly what was there."""
    paths = {root / name: text for name, text in files.items()}
    before = {path: path.read_bytes() if path.exists() else None for path in paths}
    try:
        _write({path: None if text is None else text.encode() for path, text in paths.items()})
        yield
    except BaseException:
        _write(before)
        raise


def _write(contents: Mapping[Path, bytes | None]) -> None:
    for path, data in contents.items():
        if data is None:
            path.unlink(missing_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(data)
