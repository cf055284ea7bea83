"""A run's progress on standard error: a live line at a terminal, a few plain lines elsewhere."""

import shutil
import sys
import time

from colonyforge.cli.output import note, printable
from colonyforge.forges.run import Progress

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10
_BAR = 20


class ProgressLine:
    def __init__(self) -> None:
        self.run_id = ""
        self._live = sys.stderr.isatty()
        self._stage: Progress | None = None
        self._stage_began = self._shown = time.monotonic()
        self._drawn = False
        self.paused = False

    def update(self, progress: Progress) -> None:
        """A report with no stage only brings the tokens up to date."""
        self.run_id = progress.run_id
        moment = time.monotonic()
        if progress.news:
            self.clear()
            note(progress.news)
        if progress.stage:
            if not progress.done:
                self._stage_began = moment
            self._stage = progress
        # Until a model has answered, its download may be drawing a bar of its own.
        if self.paused or not (progress.usage.model_calls or progress.done):
            return
        if moment - self._shown >= (_REDRAW_SECONDS if self._live else _LOG_SECONDS):
            self._shown = moment
            self._show(printable(self._describe(progress, moment)))

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()

    def _describe(self, progress: Progress, moment: float) -> str:
        tokens = f"{progress.usage.input_tokens + progress.usage.output_tokens:,} tokens"
        stage = self._stage
        if stage is None:
            return f"Working · {tokens}"
        if not stage.total:
            return f"{stage.stage} {stage.done:,} · {tokens}"
        bar = (
            ("━" * (_BAR * stage.done // stage.total)).ljust(_BAR, "·") + " " if self._live else ""
        )
        line = f"{stage.stage} {bar}{stage.done:,}/{stage.total:,} · {tokens}"
        if 0 < stage.done < stage.total:
            left = (moment - self._stage_began) / stage.done * (stage.total - stage.done)
            line += f" · about {duration(left)} left"
        return line

    def _show(self, line: str) -> None:
        self._drawn = self._live
        width = shutil.get_terminal_size().columns - 1
        sys.stderr.write(f"\r{line[:width]}\x1b[K" if self._live else f"{line}\n")
        sys.stderr.flush()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
