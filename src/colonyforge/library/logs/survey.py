"""One pass over the logs: templates and events go in, findings come out."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

import polars as pl

from colonyforge.files.parameters import File
from colonyforge.files.streams import MAX_LINE, text_blocks
from colonyforge.library.logs import fields, result
from colonyforge.library.logs.chains import STAGES, Lead, Linker
from colonyforge.library.logs.clock import Clock
from colonyforge.library.logs.events import ACTIONS, Event, Events
from colonyforge.library.logs.layouts import by_header, respell
from colonyforge.library.logs.noise import find_noise
from colonyforge.library.logs.result import FileRead, Finding, Report, Step, Template
from colonyforge.library.logs.sieve import Sieve
from colonyforge.library.logs.signals import classify
from colonyforge.library.logs.templates import ANY, Miner, split_lines

_RARE_LINES = 40  # a pattern is rare up to this many lines,
_RARE_SHARE = 500  # and up to one line in this many
_QUOTED = 400
_QUOTED_DEED = 1200  # a cloud's record tells who at length, and only then what
_BULK = ["failure", "login", "probe", "miss"]


class Source:
    """A file, and how much of it has been read."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.name = file.name
        self.lines = 0
        self.digest = hashlib.sha256()
        self.columns = pl.col("line")

    def summary(self) -> FileRead:
        return FileRead(name=self.name, lines=self.lines, sha256=self.digest.hexdigest())


class Survey:
    def __init__(self, files: list[File]) -> None:
        self.sources = [Source(file) for file in files]
        for source in self.sources:
            if sum(file.name == source.name for file in files) > 1:
                source.name = source.file.path or source.name
        self._miner, self._events, self._clock = Miner(), Events(), Clock()
        self._sieve = Sieve()
        self._failed = self._blank = 0

    @property
    def lines(self) -> int:
        return sum(source.lines for source in self.sources)

    def read_all(self) -> Iterator[tuple[int, int]]:
        """Read every file, yielding the megabytes done and in all."""
        sizes = []
        for source in self.sources:
            with source.file.open() as stream:
                sizes.append(stream.seek(0, os.SEEK_END))
        for index, source in enumerate(self.sources):
            if not sizes[index] and any(sizes):  # as a log is just after its rotation
                continue
            with source.file.open() as stream:
                for block in text_blocks(stream, source.name, lenient=True):
                    self.add(index, block)
                    yield (sum(sizes[:index]) + stream.tell()) >> 20, sum(sizes) >> 20
            # As with a rotated log and its gzip. Counted twice, mistyping looks like guessing.
            if any(one.digest.digest() == source.digest.digest() for one in self.sources[:index]):
                self._events.query("DELETE FROM events WHERE source = ?", index)

    def add(self, index: int, block: str) -> None:
        """Take in the next whole lines of a source."""
        source, data = self.sources[index], block.encode()
        if not source.lines:
            source.columns = by_header(block, source.name)
        lines = self._miner.add(data).with_columns(line=split_lines(data))
        lines = lines.with_row_index("number", source.lines + 1)
        source.lines += len(lines)
        source.digest.update(data)
        self._blank += lines["pattern"].null_count()
        lines = lines.drop_nulls("pattern")
        text = lines["line"].str
        self._failed += int(
            (text.contains("\ufffd", literal=True) | (text.len_chars() >= MAX_LINE)).sum()
        )
        lines = respell(lines, source.columns)
        rare = self._patterns_up_to(_RARE_LINES)
        events = fields.describe(self._sieve.notable(classify(lines), rare), lines)
        times = [self._clock.read(stamp) for stamp in events["stamp"]]
        if self._clock.correction:
            self._events.add_years(self._clock.correction)
            self._clock.correction = 0
            times = [self._clock.read(stamp) for stamp in events["stamp"]]
        is_deed = pl.col("kind").str.strip_suffix("!").is_in(ACTIONS)
        rows = events.with_columns(
            time=pl.Series(times, dtype=pl.Float64),
            source=index,
            line="number",
            kind=pl.col("kind").str.strip_suffix("!"),
            grave=pl.col("kind").str.ends_with("!"),
            text=pl.col("text").str.slice(
                0, pl.when(is_deed).then(_QUOTED_DEED).otherwise(_QUOTED)
            ),
        )
        self._events.add(rows.select(Event._fields).iter_rows())

    def findings(self) -> list[Finding]:
        """Gravest first."""
        self._events.prepare()
        limit = min(_RARE_LINES, max(1, self.lines // _RARE_SHARE))
        linker = Linker(self._events, self._patterns_up_to(limit))
        leads = list(linker.leads())
        told = {event for lead in leads for event in lead.events}
        leads += find_noise(self._events, linker.unusual, told, self.lines)
        leads.sort(key=lambda lead: -lead.weight)
        return sorted(map(self._write_up, leads), key=lambda finding: -finding.gravity)

    def report(self, findings: list[Finding]) -> Report:
        mined = self._miner.templates()
        counts = dict(mined[: result.MAX_TEMPLATES])
        if rest := sum(count for _, count in mined[result.MAX_TEMPLATES :]):
            counts[ANY] = counts.get(ANY, 0) + rest
        return Report(
            lines=self.lines,
            read=self.lines - self._failed - self._blank,
            failed=self._failed,
            excluded=self._blank,
            files=[source.summary() for source in self.sources],
            templates=[Template(template=text, count=count) for text, count in counts.items()],
            findings=findings[: result.MAX_FINDINGS],
            findings_omitted=len(findings[result.MAX_FINDINGS :]),
            notes=list(self._blind_spots()),
        )

    def close(self) -> None:
        self._events.close()

    def _blind_spots(self) -> Iterator[str]:
        """So that silence about a log that was not understood is not taken for safety."""
        if not any(
            self._events.query("SELECT 1 FROM first_from WHERE address || user != '' LIMIT 1")
        ):
            yield (
                "No line was recognised as a named user or address signing in. If people do sign "
                "in here, the log words it in an unknown way, and a break-in could go unseen."
            )
        sql = """SELECT source FROM events WHERE kind IN ('login', 'failure')
            GROUP BY source HAVING max(stamp) = '' """
        for (index,) in self._events.query(sql):
            yield (
                f"The times in {self.sources[index].name} could not be read, so its events are "
                "taken in the order written, as if they all happened at once."
            )

    def _patterns_up_to(self, lines: int) -> set[int]:
        return {cluster.id for cluster in self._miner.clusters if cluster.root.count <= lines}

    def _write_up(self, lead: Lead) -> Finding:
        before = [0, *accumulate(source.lines for source in self.sources)]
        stages = defaultdict(list)
        for event in lead.events:
            stages[STAGES[event.kind]].append(event)
        half = result.LINES_PER_STEP // 2
        cited = [one for some in stages.values() for one in {*some[:half], *some[-half:]}]
        # Those of the way in and of later deeds come first, ahead of the names that were tried.
        cited.sort(key=lambda event: (event.kind != "login", event.kind in _BULK, event))
        names = [name for event in cited for name in (event.address, event.user, event.host)]
        last = next((one for one in reversed(lead.events) if one.kind != "other"), lead.events[-1])
        template = self._miner.clusters[last.pattern].root.template
        return Finding(
            title=lead.title,
            severity=lead.severity,
            entities=list(dict.fromkeys(filter(None, names)))[: result.MAX_ENTITIES],
            lines=sorted(before[event.source] + event.line for event in cited),
            timeline=[
                Step(
                    stage=stage,
                    count=len(some),
                    time=some[0].stamp,
                    until=some[-1].stamp,
                    file=self.sources[some[0].source].name,
                    line=some[0].line,
                    text=some[0].text,
                )
                for stage, some in stages.items()
            ],
            pattern=template if last.kind in _BULK else f"{template} ({last.cue})",
        )
