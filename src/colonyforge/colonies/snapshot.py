"""The files that configure a project, as they stood at one moment."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from colonyforge.errors import redact
from colonyforge.ledger import encode

_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".jinja", ".j2", ".md", ".prompt")
_MAX_DIFF = 100_000
_ASSIGNED_SECRET = re.compile(
    r"""(?i)((?:api_?key|token|secret|password)["']?\s*[:=]\s*)["'][^"'\n]+["']"""
)


@dataclass(frozen=True)
class Snapshot:
    """Contents by path from the project's folder. Taking one runs no code."""

    files: Mapping[str, bytes]

    @classmethod
    def take(cls, root: Path | None) -> "Snapshot":
        files = {}
        for path in _paths(root) if root else ():
            with suppress(OSError):  # it has just been removed
                files[path.relative_to(root or "").as_posix()] = path.read_bytes().replace(
                    b"\r\n", b"\n"
                )
        return cls(files)

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: sha256(data).hexdigest()[:32] for name, data in sorted(self.files.items())}

    @cached_property
    def digest(self) -> str:
        return sha256(encode(self.digests)).hexdigest()[:32]

    def of_colony(self, name: str) -> dict[str, str]:
        """The digests of one colony's files, and of the contracts and routes that all share."""
        own = f"colonies/{name}/"
        return {
            path: digest
            for path, digest in self.digests.items()
            if path.startswith(own) or not path.startswith("colonies/")
        }

    def changed_in(self, later: "Snapshot") -> list[str]:
        names = self.files.keys() | later.files.keys()
        return sorted(name for name in names if self.files.get(name) != later.files.get(name))

    def diff(self, later: "Snapshot") -> str:
        """For an approver to read. It is recorded, so what looks like a secret is masked."""
        lines: list[str] = []
        for name in self.changed_in(later):
            old, new = (
                each.files.get(name, b"").decode(errors="replace") for each in (self, later)
            )
            lines += difflib.unified_diff(
                old.splitlines(), new.splitlines(), name, name, lineterm=""
            )
        text = _ASSIGNED_SECRET.sub(r"\1***", redact("\n".join(lines)))
        return text if len(text) <= _MAX_DIFF else f"{text[:_MAX_DIFF]}\n(The rest is too long.)"


def stamp(root: Path) -> list[tuple[Path, int, int]]:
    """Changes whenever a snapshot would, and costs no reading."""
    stamps = []
    for path in _paths(root):
        with suppress(OSError):
            status = path.stat()
            stamps.append((path, status.st_ctime_ns, status.st_size))
    return stamps


def _paths(root: Path) -> Iterator[Path]:
    yield from root.glob("router.yaml")
    colonies = sorted(root.glob("colonies/[!._]*/"))
    for colony in colonies:
        yield from sorted(colony.glob("*.yaml"))
    for top in (
        root / "schemas",
        *(each / part for each in colonies for part in ("forges", "schemas")),
    ):
        for folder, below, names in os.walk(top):
            below[:] = sorted(name for name in below if not name.startswith((".", "__pycache__")))
            for name in sorted(names):
                if name.endswith(_SUFFIXES) and not name.startswith("."):
                    yield Path(folder, name)
