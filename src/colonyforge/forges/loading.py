"""Finding the forges in Python and YAML files."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from colonyforge.errors import ColonyError, nearest, redact
from colonyforge.files.structured import located
from colonyforge.forges.forge import Forge

SCRIPT = "<script>"

_YAML = (".yaml", ".yml")
_packages = count()


def load_folder(folder: Path, root: Path) -> list[Forge[Any]]:
    """The forges in a folder and below it. Names that start with `_` or `.` are passed over."""
    forges = []
    with _importing(folder) as package:
        for path in sorted(folder.iterdir()):
            if path.name.startswith(("_", ".")) or path.name == "schemas":
                continue
            if path.is_dir():
                forges += load_folder(path, root)
            elif path.suffix.lower() in (".py", *_YAML):
                forges += _load_file(path, root, package)
    return forges


def origin_of(forge: Forge[Any]) -> str:
    """The file to load a forge from again, or SCRIPT if it belongs to a running program."""
    loaded = forge.schemas or (forge.function.__module__ or "").startswith("_forges_")
    return forge.file if loaded else SCRIPT


def names_file(target: str) -> bool:
    """Whether a target is `file.yaml`, `file.py` or `file.py:name` and not an intent."""
    return target.lower().endswith((".py", *_YAML)) or ".py:" in target


def load_target(target: str) -> Forge[Any]:
    """The forge that `file.yaml`, `file.py` or `file.py:name` names."""
    file, _, name = target.rpartition(":") if ".py:" in target else (target, "", "")
    path = Path(file)
    if not path.is_file():
        raise ColonyError("not_found", f"{path} does not exist. Check the path.")
    root = Path.cwd() if path.resolve().is_relative_to(Path.cwd()) else path.parent
    with _importing(path.parent) as package:
        forges = _load_file(path, root, package)
    found = [forge for forge in forges if name in ("", forge.name, forge.function.__name__)]
    if len(found) == 1:
        return found[0]
    hint = nearest(name, [forge.name for forge in forges]) if forges else "Mark one with @forge."
    problem = f"has no forge '{name}'" if name else f"needs a forge's name, as in {path}:NAME"
    raise ColonyError("not_found", f"{path} {problem}. {hint}")


def load_module(path: Path) -> ModuleType:
    """Run a Python file, which may import its siblings."""
    with _importing(path.parent) as package:
        return _import(path, package)


def _load_file(path: Path, root: Path, package: str) -> list[Forge[Any]]:
    if path.suffix.lower() in _YAML:
        from colonyforge.forges.yaml_forge import load_yaml_forge

        forges = [load_yaml_forge(path, root)]
    else:
        file = str(path.resolve())
        members = vars(_import(path, package)).values()
        forges = list({m: None for m in members if isinstance(m, Forge) and m.file == file})
    for forge in forges:
        _ = forge.input, forge.output, forge.life  # a fault shows now, and not at the first call
    return forges


def _import(path: Path, package: str) -> ModuleType:
    name = f"{package}.{path.stem}"
    if name in sys.modules:  # a sibling has imported it
        return sys.modules[name]
    file = str(path.resolve())
    spec = spec_from_file_location(name, file, loader=SourceFileLoader(name, file))
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    try:
        # Compiled afresh: Python's cache misses an edit of equal size made within a second.
        exec(compile(path.read_bytes(), file, "exec"), vars(module))
    except SyntaxError as error:
        raise located(Path(error.filename or path), error.lineno or 1, f"{error.msg}.") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ColonyError) and "line" in error.details:
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno or 1 for frame in frames if frame.filename == file]
        reason = error if isinstance(error, ColonyError) else f"{type(error).__name__}: {error}"
        raise located(path, lines[-1] if lines else 1, redact(str(reason))) from error
    return module


@contextmanager
def _importing(folder: Path) -> Iterator[str]:
    """Let a folder's files import each other, without meeting those of another colony."""
    entry = str(folder.resolve())
    package = ModuleType(f"_forges_{next(_packages)}")
    package.__path__ = [entry]
    sys.modules[package.__name__] = package
    before = set(sys.modules)
    sys.path.append(entry)
    try:
        yield package.__name__
    finally:
        sys.path.remove(entry)
        for name in set(sys.modules) - before:
            file = getattr(sys.modules[name], "__file__", None)
            if "." not in name and file and str(Path(file).parent) == entry:
                del sys.modules[name]
