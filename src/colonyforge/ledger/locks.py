"""Named locks across processes. The system frees them when a process dies, however it dies."""

import asyncio
import fcntl
import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

from colonyforge.errors import ColonyError

# Past the byte of every name. All who have the ledger open share it; a restore holds it alone.
_PRESENCE = 1 << 56
_TRIES = 1000


@dataclass
class _File:
    descriptor: int
    users: int = 0
    alone: bool = False
    held: dict[str, Locks] = field(default_factory=dict)


# POSIX locks belong to the process, and closing any descriptor of the file drops them all. So
# every Locks of one file shares one descriptor, and one table says which names are held in here.
_guard = threading.Lock()
_files: dict[Path, _File] = {}
os.register_at_fork(after_in_child=_files.clear)  # a child inherits no lock


class NamedLocks(ABC):
    @abstractmethod
    def try_acquire(self, name: str) -> bool: ...

    @abstractmethod
    def release(self, name: str) -> None: ...

    @abstractmethod
    def is_held(self, name: str) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def renew(self) -> None:  # noqa: B027
        """Make sure of the locks that are held, where they can be lost."""

    async def acquire(self, name: str) -> None:
        pause = 0.002
        while not self.try_acquire(name):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.1)


class Locks(NamedLocks):
    """For one machine. Each name locks one byte of an empty file."""

    def __init__(self, path: Path, file: _File) -> None:
        self._path = path
        self._file = file
        self._closed = False

    @staticmethod
    def open(path: Path, *, alone: bool = False) -> Locks:
        """With `alone`, nobody else may have the file open, or open it until this is closed."""
        path = path.resolve()
        with _guard:
            file = _files.get(path) or _File(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            if file.users:
                admitted = not (alone or file.alone)
            elif not (admitted := _lock(file, _PRESENCE, shared=not alone)):
                os.close(file.descriptor)
            if not admitted:
                why = "is being restored. Try again when that has finished."
                if alone:
                    why = "is in use. Stop every server and run that has it open, then try again."
                raise ColonyError("ledger_unavailable", f"The ledger in {path.parent} {why}")
            file.users += 1
            file.alone = alone
            _files[path] = file
            return Locks(path, file)

    def close(self) -> None:
        """Free the names held through this object. Closing twice does no harm."""
        file = self._file
        with _guard:
            if self._closed or _files.get(self._path) is not file:
                return
            self._closed = True
            for name in list(file.held):
                self._release(name)
            file.users -= 1
            if not file.users:
                os.close(_files.pop(self._path).descriptor)

    def try_acquire(self, name: str) -> bool:
        with _guard:
            file, offset = self._open_file(), number_of(name)
            if name in file.held:
                return False
            for _ in range(_TRIES):  # a process that is only looking gets in the way for a moment
                if _lock(file, offset, shared=False):
                    file.held[name] = self
                    return True
                if _is_held_elsewhere(file, offset):
                    break
                os.sched_yield()
            return False

    def release(self, name: str) -> None:
        with _guard:
            self._release(name)

    def is_held(self, name: str) -> bool:
        with _guard:
            file = self._open_file()
            return name in file.held or _is_held_elsewhere(file, number_of(name))

    def _release(self, name: str) -> None:
        if self._file.held.get(name) is self:
            del self._file.held[name]
            fcntl.lockf(self._file.descriptor, fcntl.LOCK_UN, 1, number_of(name))

    def _open_file(self) -> _File:
        if self._closed:  # the descriptor's number may belong to another file by now
            raise ColonyError("ledger_unavailable", "The ledger is closed. Open a new Runtime.")
        return self._file


def _lock(file: _File, offset: int, *, shared: bool) -> bool:
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.lockf(file.descriptor, mode | fcntl.LOCK_NB, 1, offset)
    except BlockingIOError, PermissionError:
        return False
    return True


def _is_held_elsewhere(file: _File, offset: int) -> bool:
    """Looks with a shared lock, so that two who look do not take each other for the holder."""
    if not _lock(file, offset, shared=True):
        return True
    fcntl.lockf(file.descriptor, fcntl.LOCK_UN, 1, offset)
    return False


def number_of(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=7).digest())
