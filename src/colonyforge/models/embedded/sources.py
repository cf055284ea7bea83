"""Turns what a user calls a model into a GGUF file on disk, and a name for its weights."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from colonyforge.errors import ColonyError, nearest
from colonyforge.models import hub

# The usual balance of size and accuracy first, then whatever is closest to it.
_PREFERRED = ("Q4_K_M", "Q4_0", "Q4_K_S", "Q4", "Q5", "Q6", "Q8", "Q3", "F16")
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.(?:gguf|safetensors)$)")
_DESCRIPTIONS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)


@dataclass(frozen=True)
class ModelFile:
    path: Path
    name: str


def locate(source: str) -> ModelFile:
    """Finds, downloads or converts the model. Of a split GGUF, the path is the first part."""
    path = Path(source).expanduser()
    if path.is_file():
        return ModelFile(path.absolute(), path.name)
    if path.is_dir():
        return _from_folder(path.resolve())
    repository, _, wanted = source.partition(":")
    if not hub.is_repository(repository) or repository.lower().endswith(".gguf"):
        raise ColonyError(
            "model_unavailable",
            f"There is no model at '{source}'. Give the path of a GGUF file, or a hub "
            "repository as OWNER/NAME.",
        )
    return _from_hub(repository, wanted)


def _from_folder(folder: Path) -> ModelFile:
    _, names = hub.fetch(str(folder), lambda names: _choose(names, str(folder), ""))
    if names[0].endswith(".gguf"):
        return ModelFile(folder / names[0], names[0])
    # A folder has no revision, so any change to its files must make a new one.
    stats = [(name, (folder / name).stat()) for name in names]
    state = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    revision = hashlib.sha256(repr((str(folder), state)).encode()).hexdigest()
    return _converted(folder, f"{folder.name}@{revision[:12]}")


def _from_hub(repository: str, wanted: str) -> ModelFile:
    # Looked for first, so that the much larger download can be deleted once converted.
    earlier = list(_cache().glob(f"{repository.replace('/', '--')}@*.gguf"))
    if earlier and not wanted:
        path = max(earlier, key=lambda path: path.stat().st_mtime)
        return ModelFile(path, f"{repository}@{path.stem.rpartition('@')[2]}")

    def choose(names: Sequence[str]) -> list[str]:
        return _choose(names, repository, wanted)

    def vet(config: dict[str, Any]) -> None:
        from colonyforge.models.embedded.convert import check_supported

        check_supported(config, repository)

    folder, names = hub.fetch(repository, choose, vet)
    name = f"{repository}@{folder.name[:12]}"
    if names[0].endswith(".gguf"):
        return ModelFile(folder / names[0], f"{name}/{names[0]}")
    return _converted(folder, name)


def _cache() -> Path:
    root = os.environ.get("XDG_CACHE_HOME")  # platformdirs may not heed it on macOS
    return (Path(root) / "colonyforge" if root else user_cache_path("colonyforge")) / "models"


def _converted(folder: Path, name: str) -> ModelFile:
    target = _cache() / f"{name.replace('/', '--')}.gguf"
    if not target.exists():
        from colonyforge.models.embedded.convert import convert

        with hub.writing(_cache(), "XDG_CACHE_HOME"), hub.locked(target):
            if not target.exists():
                convert(folder, target, name.rpartition("@")[0])
    return ModelFile(target, name)


def _choose(names: Sequence[str], label: str, wanted: str) -> list[str]:
    # An mmproj file is a vision adapter and an imatrix file is calibration data: neither chats.
    ggufs = [
        name
        for name in names
        if name.endswith(".gguf") and not re.search(r"mmproj|imatrix\.gguf$", name.lower())
    ]
    if ggufs:
        return _all_parts(_pick_gguf(ggufs, label, wanted))
    weights = [name for name in names if _PART.sub("", name) == "model.safetensors"]
    if not weights or not {"config.json", "tokenizer.json"} <= set(names):
        raise ColonyError(
            "model_unavailable",
            f"{label} holds neither GGUF files nor safetensors with config.json and "
            "tokenizer.json. Use a GGUF file or GGUF repository of this model.",
        )
    if wanted:
        raise ColonyError(
            "model_unavailable", f"{label} holds no GGUF files to pick from. Drop ':{wanted}'."
        )
    return [name for name in _DESCRIPTIONS if name in names] + _all_parts(weights[0])


def _pick_gguf(ggufs: list[str], label: str, wanted: str) -> str:
    if wanted in ggufs:
        return wanted
    for word in [wanted] if wanted else _PREFERRED:
        # Whole words only: F16 is not BF16, and Q4 is not IQ4.
        pattern = re.compile(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", re.IGNORECASE)
        if matches := [name for name in ggufs if pattern.search(name)]:
            return min(matches, key=len)
    if wanted:
        message = f"{label} has no GGUF file matching '{wanted}'. {nearest(wanted, ggufs)}"
        raise ColonyError("model_unavailable", message)
    return ggufs[0]


def _all_parts(name: str) -> list[str]:
    part = _PART.search(name)
    if part is None:
        return [name]
    count = part[2]
    return [_PART.sub(f"-{number:05}-of-{count}", name) for number in range(1, int(count) + 1)]
