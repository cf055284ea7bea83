"""Fetches model files once into the Hugging Face cache. Cached files cost no network request."""

import atexit
import errno
import json
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from colonyforge.errors import ColonyError

# Given the names of a repository's files, returns those needed, or raises ColonyError.
# The weights come last: they are fetched last, so having them means having everything.
Choose = Callable[[Sequence[str]], list[str]]
# Given config.json as soon as it arrives, raises ColonyError to spare a useless download.
Vet = Callable[[dict[str, Any]], None]

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM, errno.EFBIG)


def is_repository(name: str) -> bool:
    return _REPOSITORY.fullmatch(name) is not None


def fetch(source: str, choose: Choose, vet: Vet | None = None) -> tuple[Path, list[str]]:
    """The folder that holds the chosen files of a repository or local folder, and their names.

    A repository's folder is named after its revision.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder, choose(_names_in(folder))
    if not is_repository(source):
        raise ColonyError(
            "model_unavailable",
            f"There is no model at '{source}'. Give an existing path, or a hub repository "
            "as OWNER/NAME.",
        )
    if found := _cached(source, choose):
        return found
    with writing(_hub_cache(), "HF_HOME"), locked(_hub_cache() / ".locks" / _home(source).name):
        return _cached(source, choose) or _download(source, choose, vet)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other threads and processes from preparing the same model at the same time."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{path}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        print("Waiting for another run that is preparing the same model.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(folder: Path, variable: str) -> Iterator[None]:
    """Names the fix when a cache folder, which `variable` moves, is full or read-only."""
    try:
        yield
    except OSError as error:
        raise ColonyError(
            "model_unavailable",
            f"Cannot write the model to {folder}: {error.strerror or error}. "
            f"Set {variable} to a writable folder with enough room.",
        ) from error


def require_room(folder: Path, size: int) -> None:
    """Fails before minutes of work rather than after."""
    free = shutil.disk_usage(folder).free
    if free < size:
        raise OSError(errno.ENOSPC, f"it needs {readable(size)} and {readable(free)} is free")


def readable(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


@contextmanager
def progress(announcement: str, total: int) -> Iterator[Callable[[int], object]]:
    """Says what is starting, then draws a bar on a terminal. Yields a way to add bytes done."""
    from colonyforge.bars import Bar

    print(announcement, file=sys.stderr, flush=True)
    with Bar(total=total or None, unit="B", unit_scale=True, leave=False, disable=None) as bar:
        yield bar.update


def _hub_cache() -> Path:
    # The hub library's own rule, repeated because importing it would slow every cached start.
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or f"{user_cache}/huggingface"
    return Path(os.environ.get("HF_HUB_CACHE") or f"{home}/hub").expanduser()


def _home(repository: str) -> Path:
    return _hub_cache() / f"models--{repository.replace('/', '--')}"


def _names_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def _cached(repository: str, choose: Choose) -> tuple[Path, list[str]] | None:
    with suppress(OSError, ColonyError):
        home = _home(repository)
        folder = home / "snapshots" / (home / "refs" / "main").read_text().strip()
        names = choose(_names_in(folder))
        if all((folder / name).is_file() for name in names):
            return folder, names
    return None


def _download(repository: str, choose: Choose, vet: Vet | None) -> tuple[Path, list[str]]:
    import huggingface_hub as hub
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # for the native transfer library
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    with _hub_errors(repository):
        listing = hub.model_info(repository, files_metadata=True, timeout=30).siblings or []
        sizes = {entry.rfilename: entry.size for entry in listing}
        names = choose(sorted(sizes))
        total = 0
        for name in names:
            # Some mirrors list no sizes.
            url = hub.hf_hub_url(repository, name)
            total += sizes.get(name) or hub.get_hf_file_metadata(url, timeout=60).size or 0
        require_room(_hub_cache(), total)
        announcement = f"Downloading {repository} ({readable(total)}) to {_hub_cache()}, once."
        with progress(announcement, total) as advance, _no_leftovers(repository):
            bar = _bar_class(advance)
            for name in names:
                path = hub.hf_hub_download(repository, name, cache_dir=_hub_cache(), tqdm_class=bar)
                if vet and name == "config.json":
                    vet(json.loads(Path(path).read_bytes()))
    if found := _cached(repository, lambda _: names):
        return found
    raise ColonyError("model_unavailable", f"{repository} changed during the download. Try again.")


def _bar_class(advance: Callable[[int], object]) -> Any:
    """Feeds the hub library's bar for each file into one bar for the whole model."""
    from colonyforge.bars import Bar

    class Relay(Bar):
        def __init__(self, **_: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            advance(int(n or 0))

    return Relay


@contextmanager
def _no_leftovers(repository: str) -> Iterator[None]:
    """Removes a partial file, gigabytes perhaps, if the process ends while a thread downloads."""
    blobs = _home(repository) / "blobs"
    not_ours = set(blobs.glob("*.incomplete"))

    def remove() -> None:
        for path in set(blobs.glob("*.incomplete")) - not_ours:
            path.unlink(missing_ok=True)

    atexit.register(remove)
    try:
        yield
    finally:
        atexit.unregister(remove)


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except ColonyError:
        raise
    except Exception as error:  # the hub library lets its transports' many error types through
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            message = (
                f"The hub has no repository '{repository}' that you can read. Check the name, "
                "or set HF_TOKEN if it is private or gated."
            )
        else:
            message = (
                f"Cannot download {repository} ({status or type(error).__name__}). Check the "
                "network and HF_HUB_OFFLINE, set HF_ENDPOINT to a mirror, or use a local file."
            )
        raise ColonyError("model_unavailable", message) from error
