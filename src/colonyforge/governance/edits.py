"""A running server's watch on the project's files."""

import asyncio
import logging

from colonyforge.colonies.snapshot import Snapshot, stamp
from colonyforge.governance.changes import DEV, Changes, files_key
from colonyforge.runtime import Runtime

log = logging.getLogger("colonyforge")


class Watch:
    """An edit is held until it is approved, here or in another process. Its code is not run."""

    def __init__(self) -> None:
        self._stamp: object = None
        self._edited: Snapshot | None = None
        self._shared: set[str] = set()
        self._handled = ""

    async def __call__(self, runtime: Runtime) -> None:
        if runtime.root is None:
            return
        self._shared |= (self._edited or runtime.project.snapshot).shared
        if (current := await asyncio.to_thread(stamp, runtime.root, self._shared)) != self._stamp:
            self._stamp, self._edited = current, None  # it may be half saved, so look again
            return
        edited = self._edited = self._edited or await asyncio.to_thread(Snapshot.take, runtime.root)
        if edited.digest == runtime.project.snapshot.digest:
            self._handled = ""
            return
        approval = runtime.ledger.latest(files_key(edited.digest))
        if approval and approval.index >= runtime.loaded_at:
            project = await asyncio.to_thread(runtime.load_project)
            if project.snapshot.digest == edited.digest:
                await runtime.adopt(project)
        elif edited.digest != self._handled and not runtime.placement.only:
            self._handled = edited.digest
            changes = Changes(runtime)
            held = await changes.hold(edited)
            if runtime.dev:
                await changes.approve(held.id, DEV)
                log.warning("Reloaded the project.")
            else:
                log.warning("An edit is held for approval: colony config approve %s", held.id)
