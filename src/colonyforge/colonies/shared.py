"""The project's own Python files that its forges import or name, wherever in it they lie."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import invalidate_caches
from pathlib import Path, PurePosixPath
from posixpath import normpath

_NAMED_FILE = re.compile(r"[\w./-]{1,200}\.py\b")

_digests: dict[str, str] = {}
"""Of each module's file, when a project was last loaded with it."""
_roots: set[str] = set()


def used_by(name: str, content: bytes) -> Iterator[str]:
    """The paths at which a file's imports or tools may be. Most do not exist. It runs no code."""
    folder = PurePosixPath(name).parent
    if name.lower().endswith(".py"):
        for module in _imports(name, content):
            for end in range(1, len(module) + 1):
                stem = "/".join(module[:end])
                yield from (f"{stem}.py", f"{stem}/__init__.py")
    elif name.lower().endswith((".yaml", ".yml")):
        for named in _NAMED_FILE.findall(content.decode(errors="replace")):
            paths = normpath(folder / named), normpath(named)
            yield from (path for path in paths if not path.startswith(("/", ".")))


def _imports(name: str, content: bytes) -> Iterator[list[str]]:
    try:
        tree = ast.parse(content, name)
    except SyntaxError, ValueError, RecursionError:  # loading it will say where
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = name.split("/")[: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*package, *module, alias.name] for alias in node.names)


def make_importable(root: Path, digests: Mapping[str, str]) -> None:
    """Let forges import from `root`, and get these files and not what Python remembers of others.

    A module that this process has not seen change is left as it is, so a program that imports it
    too shares its classes with the forges.
    """
    # After the installed packages, and before any other project, which may use the same names.
    _roots.add(own := str(root))
    first = next((at for at, entry in enumerate(sys.path) if entry in _roots), len(sys.path))
    sys.path[first:] = [own, *(entry for entry in sys.path[first:] if entry != own)]

    files = {path: digest for path, digest in digests.items() if path.endswith(".py")}
    loaded, stale = {}, False
    for path, digest in files.items():
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        module = sys.modules.get(name)
        if known := _digests.get(getattr(module, "__file__", "")):
            loaded[name] = module
            stale |= known != digest
    if stale:  # all of them, since one may hold what it took from another
        for name, module in loaded.items():
            del sys.modules[name]
            with suppress(OSError):  # the cache misses an edit of equal size made within a second
                Path(getattr(module, "__cached__", "")).unlink()
        invalidate_caches()
    _digests.update({str(root / path): digest for path, digest in files.items()})
