"""`--follow`: read what is added to the files, through rotations, and tell what is new."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NoReturn

from colonyforge.errors import ColonyError
from colonyforge.files.parameters import File
from colonyforge.files.streams import BLOCK_BYTES, Decoder, text_blocks, unpacker
from colonyforge.files.text import reading
from colonyforge.forges.context import Context
from colonyforge.library.logs.result import MAX_FINDINGS

if TYPE_CHECKING:
    from colonyforge.library.logs.survey import Survey

_POLL_SECONDS = 0.5
_MARK_BYTES = 256


async def keep_following(ctx: Context, survey: Survey) -> NoReturn:
    """It ends only when the run is cancelled. Each finding is recorded before it is told."""
    if not all(source.file.path for source in survey.sources):
        raise ColonyError(
            "invalid_input", "--follow needs files on this machine. Give --file PATH."
        )
    told: set[tuple[str, ...]] = set()
    with ExitStack() as stack:
        tails = [stack.enter_context(closing(_Tail(source.file))) for source in survey.sources]
        ctx.report("Following", news="Following. Ctrl-C stops.")
        while True:
            lines, pause = survey.lines, _POLL_SECONDS
            for index, tail in enumerate(tails):
                blocks = tail.blocks()
                while (block := await asyncio.to_thread(next, blocks, None)) is not None:
                    if block:
                        await asyncio.to_thread(survey.add, index, block)
                        ctx.report("Following, lines", survey.lines)
            if survey.lines > lines:
                began = time.monotonic()
                findings = await asyncio.to_thread(survey.findings)
                pause += 4 * (time.monotonic() - began)  # linking slows as history grows
                for finding in findings[:MAX_FINDINGS]:
                    # More of the same is not news; a further stage or a higher severity is.
                    stages = [step.stage for step in finding.timeline]
                    gist = (finding.severity, *(finding.entities[:1] or [finding.title]), *stages)
                    if gist not in told:
                        told.add(gist)
                        read = [source.summary() for source in survey.sources]
                        await ctx.record("logs_finding", {"finding": finding, "files": read})
                        ctx.report("", news=finding.render())
            await asyncio.sleep(pause)


class _Tail:
    """A path whose file may grow, be renamed and replaced, or be emptied where it is."""

    def __init__(self, file: File) -> None:
        self._path = Path(file.path or "")
        self._stream = self._open()
        self._mark = b""
        self._rewind()

    def blocks(self) -> Iterator[str]:
        """The whole lines that were added since the last call. A block may be empty."""
        if not self._stream.tell() and unpacker(self._stream):
            yield from text_blocks(self._stream, self._path.name, lenient=True)
            self._finished = True
        if self._finished:
            return
        # The last bytes read are still there unless it was emptied, even if it has grown again.
        self._stream.seek(self._stream.tell() - len(self._mark))
        if self._stream.read(len(self._mark)) != self._mark:
            yield self._decoder.feed(b"", final=True)
            self._rewind()
        replaced = self._is_replaced()
        while data := self._stream.read(BLOCK_BYTES):
            self._mark = (self._mark + data)[-_MARK_BYTES:]
            yield self._decoder.feed(data)
        if replaced:
            yield self._decoder.feed(b"", final=True)
            self._stream.close()
            self._stream = self._open()
            self._rewind()
            yield from self.blocks()

    def close(self) -> None:
        self._stream.close()

    def _is_replaced(self) -> bool:
        """Until its successor has content, the writer may still be adding to the old file."""
        with suppress(FileNotFoundError):
            named = self._path.stat()
            same = os.path.samestat(named, os.fstat(self._stream.fileno()))
            return named.st_size > 0 and not same
        return False

    def _rewind(self) -> None:
        self._stream.seek(0)
        self._decoder = Decoder(self._path.name, lenient=True)
        self._mark, self._finished = b"", False

    def _open(self) -> BinaryIO:
        with reading(self._path):
            return self._path.open("rb", buffering=0)  # a buffer would hide that it was emptied
