"""The files that configure a project, as they stood at one moment."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from colonyforge.colonies.shared import used_by
from colonyforge.errors import ColonyError, redact
from colonyforge.files.structured import parse_yaml
from colonyforge.files.text import decode
from colonyforge.ledger import encode

_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".jinja", ".j2", ".md", ".prompt", ".txt")
MAX_DIFF = 100_000
_ASSIGNED_SECRET = re.compile(
    r"""(?i)((?:api_?key|token|secret|password)["']?\s*[:=]\s*)["'](?!\$\{\w+\}["'])[^"'\n]+["']"""
)


@dataclass(frozen=True)
class Snapshot:
    """Contents by path from the project's folder. Taking one runs no code."""

    files: Mapping[str, bytes]
    """With LF line ends, so that a checkout on another system is the same configuration."""
    saved: Mapping[str, bytes] = field(default_factory=dict)
    root: Path | None = None
    shared: frozenset[str] = frozenset()
    """The files that are here only because another imports or names them."""

    @classmethod
    def take(cls, root: Path | None) -> Snapshot:
        saved = {}
        for path in _paths(root) if root else ():
            with suppress(OSError):  # it has just been removed
                saved[path.relative_to(root or "").as_posix()] = path.read_bytes()
        return cls._with_shared(root, saved, {})

    def with_texts(self, texts: Mapping[str, str | None]) -> Snapshot:
        """As it would be with these files written. None removes one."""
        kept = {name: self.exact(name) for name in self.files.keys() - self.shared - texts.keys()}
        written = {name: text.encode() for name, text in texts.items() if text is not None}
        return self._with_shared(self.root, kept | written, self.saved)

    @classmethod
    def _with_shared(
        cls, root: Path | None, own: Mapping[str, bytes], known: Mapping[str, bytes]
    ) -> Snapshot:
        """`own` and the files that they lead to, read from the disk unless they are `known`."""
        saved, waiting, tried = dict(own), list(own), set(own)
        while root and waiting:
            user = waiting.pop()
            for name in set(used_by(user, saved[user])) - tried:
                tried.add(name)
                with suppress(OSError):
                    saved[name] = known[name] if name in known else (root / name).read_bytes()
                    waiting.append(name)
        files = {name: data.replace(b"\r\n", b"\n") for name, data in saved.items()}
        return cls(files, saved, root, frozenset(saved.keys() - own.keys()))

    def exact(self, name: str) -> bytes:
        return self.saved.get(name, self.files[name])

    def text(self, name: str) -> str | None:
        if name not in self.files:
            return None
        return decode(self.exact(name), name) if self.files[name].strip() else ""

    def mapping(self, name: str) -> dict[str, Any]:
        """What a YAML file holds, read as the loader reads it. Anything but a mapping is empty."""
        text = self.text(name)
        value = parse_yaml(Path(name), text).value if text else None
        return value if isinstance(value, dict) else {}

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

    def changed_in(self, later: Snapshot) -> list[str]:
        names = self.files.keys() | later.files.keys()
        return sorted(name for name in names if self.files.get(name) != later.files.get(name))

    def diff(self, later: Snapshot) -> str:
        """For an approver to read. It is recorded, so what looks like a secret is masked."""
        lines: list[str] = []
        for name in self.changed_in(later):
            old, new = (each._readable(name) for each in (self, later))
            lines += difflib.unified_diff(
                old.splitlines(), new.splitlines(), name, name, lineterm=""
            )
        text = _ASSIGNED_SECRET.sub(r"\1***", redact("\n".join(lines)))
        return text if len(text) <= MAX_DIFF else f"{text[:MAX_DIFF]}\n(The rest is too long.)"

    def _readable(self, name: str) -> str:
        try:
            return self.text(name) or ""
        except ColonyError:
            return f"(Not text: {self.digests[name]})"


def stamp(root: Path, shared: Iterable[str]) -> list[tuple[Path, int, int]]:
    """Changes whenever a snapshot with those `shared` files would, and costs no reading."""
    stamps = []
    for path in [*_paths(root), *sorted({*root.glob("*.py"), *(root / name for name in shared)})]:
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
        for folder, below, names in os.walk(top, followlinks=True):
            below[:] = sorted(name for name in below if not name.startswith((".", "__pycache__")))
            for name in sorted(names):
                if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                    yield Path(folder, name)
