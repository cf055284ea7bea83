"""The YAML forges that a change writes into a project."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from colonyforge.colonies.colony import Colony
from colonyforge.errors import ColonyError
from colonyforge.files.structured import parse_yaml
from colonyforge.files.writing import replacing

_NAME = r"[^\W_][\w-]{0,99}"


def forge_files(colony: Colony, forges: Any) -> dict[str, str | None]:
    """Forges' texts by name, as texts by path from the project's folder."""
    if not isinstance(forges, dict) or not all(
        isinstance(text, str) and text for text in forges.values()
    ):
        raise ColonyError("invalid_input", "`forges` maps each forge's name to its YAML.")
    assert colony.folder
    folder = (colony.folder / "forges").resolve()
    files: dict[str, str | None] = {}
    for name, text in forges.items():
        if not re.fullmatch(_NAME, name):
            raise ColonyError("invalid_input", "A forge's name is letters, digits, '_' and '-'.")
        own = {Path(forge.file) for forge in colony.forges if forge.name == name}
        path, *others = [each for each in own if each.suffix != ".py"] or [folder / f"{name}.yaml"]
        if others or not path.is_relative_to(folder):
            message = f"'{name}' has several files, or one outside its colony. Edit it there."
            raise ColonyError("invalid_input", message)
        inside = f"colonies/{colony.name}/forges/{path.relative_to(folder).as_posix()}"
        parse_yaml(Path(inside), text)
        files[inside] = text.replace("\r\n", "\n")
    return files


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
