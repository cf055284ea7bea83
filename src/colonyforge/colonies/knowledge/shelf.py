"""Keep a folder, its index and its versions in the ledger in step."""

import asyncio
import copy
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from colonyforge.colonies.knowledge import versions
from colonyforge.colonies.knowledge.index import Index
from colonyforge.colonies.knowledge.pieces import Piece, cut
from colonyforge.errors import ColonyError
from colonyforge.files.documents import list_files, read_bytes, regular
from colonyforge.forges.knowledge import Passage
from colonyforge.ledger import Evidence, Ledger, Taken

MAX_QUERY_CHARACTERS = 20_000

_Stamp = tuple[int, int, int, int]


@dataclass(frozen=True)
class _Known:
    """What reading a file led to. It holds while the file and its last version stay the same."""

    stamp: _Stamp | None
    version: tuple[str, str] | None
    problem: ColonyError | None = None


class Shelf:
    """A colony's knowledge folder.

    All its work runs on one thread of its own. So any event loop may call it, a caller that gives
    up cannot leave a scan half done, and a long scan takes no thread from another colony.
    """

    def __init__(self, colony: str, folder: Path, refresh: float) -> None:
        self._colony = colony
        self._folder = folder.absolute()
        self._interval = refresh
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="knowledge")
        self._known: dict[str, _Known] = {}
        self._due = -math.inf
        self._seen = 0  # how much of the ledger the index agrees with

    @cached_property
    def _index(self) -> Index:
        return Index()

    async def search(self, ledger: Ledger, query: str, limit: int = 5) -> list[Passage]:
        """The passages that bear on `query`, best first.

        Fails while a file cannot be read, since it may hold the answer.
        """
        if not isinstance(query, str) or not isinstance(limit, int) or limit < 1:
            message = "A knowledge search takes text, and a limit of at least 1."
            raise ColonyError("invalid_input", message)
        if len(query) > MAX_QUERY_CHARACTERS:
            message = f"A knowledge query is over {MAX_QUERY_CHARACTERS:,} characters. Shorten it."
            raise ColonyError("too_large", message)
        return await self._on_thread(lambda: self._search(ledger, query, limit))

    async def refresh(self, ledger: Ledger, *, force: bool = False) -> None:
        """Scan the folder if that is due. A file that cannot be read is raised after the rest."""
        await self._on_thread(lambda: self._refresh(ledger, force))

    def problems(self) -> list[ColonyError]:
        """Read every file, record nothing, and list those that cannot be used."""
        try:
            files = self._files()
        except ColonyError as error:
            return [error]
        found = []
        for name, path in files.items():
            try:
                cut(read_bytes(regular(path)), name, str(path))
            except ColonyError as error:
                found.append(_problem(error, name))
        return found

    async def _on_thread[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _search(self, ledger: Ledger, query: str, limit: int) -> list[Passage]:
        force = False
        while True:
            self._refresh(ledger, force)
            passages = [
                Passage(piece.text, file, piece.line, score, version[0], copy.deepcopy(piece.row))
                for file, piece, score in self._index.search(query, limit)
                if (version := self._known[file].version)
            ]
            if all(ledger.state(passage.version_id) == "valid" for passage in passages):
                return passages
            force = True  # an admin, or another process, has withdrawn a version

    def _refresh(self, ledger: Ledger, force: bool) -> None:
        # Taken before the scan, so that a version which is added during it is looked at next time.
        size, began = ledger.store.size(), time.monotonic()
        if force or began >= self._due or self._is_behind(ledger):
            self._due = -math.inf  # a scan that fails is due again at once
            asyncio.run(self._scan(ledger))
            if problems := [known.problem for known in self._known.values() if known.problem]:
                files = [problem.details["file"] for problem in problems]
                others = f" Also unreadable: {', '.join(files[1:10])}." if files[1:] else ""
                raise ColonyError("invalid_project", f"{problems[0]}{others}", file=files[0])
            self._due = began + self._interval
        self._seen = size

    def _is_behind(self, ledger: Ledger) -> bool:
        """Whether another process has recorded a version that this one has not read."""
        for version in ledger.under(versions.shelf_key(self._colony), self._seen):
            known = self._known.get(version.record.name)
            if not known or known.version != _brief(version):
                return True
        return False

    async def _scan(self, ledger: Ledger) -> None:
        # The ledger is always read before the disk. Otherwise a slow process could put what it
        # saw earlier in place of what another has recorded since.
        valid = versions.valid_versions(ledger, self._colony)
        files = self._files()
        for name in self._known.keys() - files.keys():
            self._index.put(name, [])
            del self._known[name]
        for name, path in files.items():
            while True:
                with suppress(Taken):  # another process was first, so look again
                    await self._update(ledger, name, path)
                    break
        # This also finishes the work of a process that died between adding and revoking.
        for version in valid:
            name = version.record.name
            if name not in files:
                await versions.supersede(ledger, version, "was removed")
            elif (last := self._known[name].version) and last[0] != version.id:
                await versions.supersede(ledger, version, "changed")

    async def _update(self, ledger: Ledger, name: str, path: Path) -> None:
        last = versions.current(ledger, self._colony, name)
        known = self._known.get(name)
        if known and known.stamp and (known.stamp, known.version) == (_stamp(path), _brief(last)):
            return
        stamp, problem = None, None
        pieces: list[Piece] = []
        try:
            stamp, data = _read_settled(path)
            digest, pieces = cut(data, name, str(path))
        except ColonyError as error:
            problem = _problem(error, name)

        version = _brief(last)
        if problem:
            # A file that cannot be opened may be unchanged. One that no longer parses is not.
            if last and stamp:
                await versions.supersede(ledger, last, "is no longer readable")
        elif not last or not versions.stands_for(ledger, last, digest):
            version = await versions.add(ledger, self._colony, name, digest, last), "valid"
            if last:
                await versions.supersede(ledger, last, "changed")
        self._index.put(name, pieces if version and version[1] == "valid" else [])
        self._known[name] = _Known(stamp, version, problem)

    def _files(self) -> dict[str, Path]:
        try:
            return list_files(self._folder) if self._folder.exists() else {}
        except (ColonyError, OSError) as error:
            raise _problem(error, ".") from None


def _brief(version: Evidence | None) -> tuple[str, str] | None:
    return (version.id, version.state) if version else None


def _problem(error: Exception, name: str) -> ColonyError:
    return ColonyError("invalid_project", f"Knowledge: {error}", file=name)


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def _read_settled(path: Path) -> tuple[_Stamp | None, bytes]:
    """Read a file once it has been left alone for a tick of the file system's clock.

    Then it is not half written, and any later edit gives it another stamp.
    """
    for _ in range(20):
        if stamp := _stamp(path):
            tick = 0.05 if stamp[0] % 10**9 else 2
            time.sleep(min(tick, max(0, stamp[0] / 1e9 + tick - time.time())))
        data = read_bytes(regular(path))
        if stamp == _stamp(path):
            return stamp, data
    raise ColonyError("invalid_input", f"{path} keeps changing. Move it in once it is complete.")
