"""Named locks across processes. The system frees them when a process dies, however it dies."""

import asyncio
import fcntl
import os
import threading
from hashlib import blake2b
from pathlib import Path

# POSIX locks belong to the process, and closing any descriptor of the file drops them all. So
# every Locks of one file shares one descriptor, and one set says which names are held in here.
_guard = threading.Lock()
_shared: dict[Path, "Locks"] = {}


class Locks:
    """Each name locks one byte of an empty file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._held: set[str] = set()
        self._users = 0

    @staticmethod
    def open(path: Path) -> "Locks":
        path = path.resolve()
        with _guard:
            locks = _shared.get(path) or _shared.setdefault(path, Locks(path))
            locks._users += 1
            return locks

    def close(self) -> None:
        with _guard:
            self._users -= 1
            if not self._users:
                self._held.clear()
                os.close(_shared.pop(self._path)._descriptor)

    def try_acquire(self, name: str) -> bool:
        with _guard:
            if name in self._held:
                return False
            try:
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _offset(name))
            except (BlockingIOError, PermissionError):
                return False
            self._held.add(name)
            return True

    async def acquire(self, name: str) -> None:
        pause = 0.002
        while not self.try_acquire(name):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.1)

    def release(self, name: str) -> None:
        with _guard:
            if name in self._held:
                self._held.remove(name)
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _offset(name))

    def is_held(self, name: str) -> bool:
        if not self.try_acquire(name):
            return True
        self.release(name)
        return False


def _offset(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=7).digest())
