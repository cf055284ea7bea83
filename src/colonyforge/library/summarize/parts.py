"""An account of a text: which parts a model read, failed on or was never shown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from colonyforge.errors import ColonyError
from colonyforge.files.long_text import LongText
from colonyforge.forges.split import Span

_PARTIAL = "Leave out, and list, the parts that the model fails on, instead of failing."
Partial = Annotated[bool, Field(description=_PARTIAL)]


class Part(BaseModel):
    start: int
    end: int
    state: Literal["read", "failed", "excluded"]
    reason: str = ""
    line: int | None = Field(default=None, description="The line that it starts in.")


class Quoted(BaseModel):
    """Where a quote starts."""

    line: int | None = Field(default=None, description="The line that the quote starts in.")
    file: str | None = Field(default=None, description="For a folder, the file that it is in.")
    file_line: int | None = Field(default=None, description="Its line in the text of that file.")


def whereabouts(text: LongText, offset: int) -> dict[str, Any]:
    """The fields of `Quoted`."""
    file, file_line = text.in_file(offset)
    return {"line": text.line(offset), "file": file, "file_line": file_line}


def lines_of(quotes: Iterable[Quoted]) -> str:
    """As in "lines 3, 9" or "a.txt, line 3; b.txt, line 1"."""
    files: defaultdict[str | None, set[int]] = defaultdict(set)
    for quote in quotes:
        if line := quote.file_line or quote.line:
            files[quote.file].add(line)
    places = []
    for file, lines in files.items():
        numbers = f"{'lines' if len(lines) > 1 else 'line'} {', '.join(map(str, sorted(lines)))}"
        places.append(f"{file}, {numbers}" if file else numbers)
    return "; ".join(places)


def account(text: LongText, marked: Iterable[Part], unread: str = "") -> list[Part]:
    """The whole text in order. What is not marked was read, or is excluded as `unread` says."""
    parts: list[Part] = []

    def extend(end: int, like: Part) -> None:
        start = parts[-1].end if parts else 0
        if end <= start:
            return
        if parts and (parts[-1].state, parts[-1].reason) == (like.state, like.reason):
            parts[-1].end = end
        else:
            place = {"start": start, "end": end, "line": text.line(start)}
            parts.append(like.model_copy(update=place))

    rest = Part(start=0, end=0, state="excluded" if unread else "read", reason=unread)
    for part in sorted(marked, key=lambda part: part.start):
        extend(part.start, rest)
        extend(part.end, part)
    extend(len(text), rest)
    return parts


def coverage(parts: Sequence[Part]) -> float:
    return sum(part.end - part.start for part in parts if part.state == "read") / parts[-1].end


def describe(parts: Sequence[Part], read: float, note: str) -> list[str]:
    """The last lines of a printed result: the gaps, and the share that was read."""
    gaps = [
        f"Not read: {place(Span(part.start, part.end), part.line)}. {part.reason}"
        for part in parts
        if part.state == "failed"
    ]
    share = "under 1%" if 0 < read < 0.01 else f"{int(read * 100)}%"
    return [*gaps, f"The model read {share} of the text. {note}"]


def place(span: Span, line: int | None) -> str:
    return f"characters {span.start} to {span.end}" + (f", from line {line}" if line else "")


def located(error: ColonyError, verb: str, text: LongText, spans: Sequence[Span]) -> ColonyError:
    """The same error, saying which part of the text was being read."""
    extent = Span(min(span.start for span in spans), max(span.end for span in spans))
    message = f"Cannot {verb} {place(extent, text.line(extent.start))}. {error}"
    return ColonyError(error.code, message, **error.details | extent._asdict())


class Gaps:
    """The parts that the model has failed on. Unless a `partial` result will do, there are none."""

    def __init__(self, partial: bool) -> None:
        self.parts: list[Part] = []
        self._partial = partial
        self._first: ColonyError | None = None

    def add(self, error: ColonyError, *spans: Span) -> None:
        """Take a failure, or raise it again. A stopped run or ledger is no gap."""
        is_models = error.code.startswith("model_") or error.code in ("invalid_output", "too_large")
        if not (self._partial and is_models):
            raise error
        self._first = self._first or error
        reason = str(error.__cause__ if isinstance(error.__cause__, ColonyError) else error)
        self.parts += [Part(start=a, end=b, state="failed", reason=reason) for a, b in spans]

    def around(self, text: LongText) -> list[Part]:
        """The account of a text that was read but for these. To have read nothing is a failure."""
        parts = account(text, self.parts)
        if self._first and not coverage(parts):
            raise self._first
        return parts
