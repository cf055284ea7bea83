"""Writing a user's file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from colonyforge.errors import ColonyError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the block succeeds."""
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "it is not an ordinary file")
        with TemporaryDirectory(prefix=".colony-", dir=target.parent) as folder:
            yield (draft := Path(folder, target.name))
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror or error}. Name another place."
        raise ColonyError("invalid_input", message) from None
