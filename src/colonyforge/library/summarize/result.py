"""What `summarize` returns, and how a terminal shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from pydantic import BaseModel, Field

from colonyforge.errors import ColonyError
from colonyforge.forges.split import Span, unwrap

_PREVIEW = 64


@dataclass(frozen=True)
class Statement:
    """A sentence of the summary, or a speech with its speaker, and the spans that support it."""

    text: str
    spans: tuple[Span, ...]
    starts_line: bool = False


class Citation(BaseModel):
    start: int = Field(description="Character offset into the text.")
    end: int = Field(description="Offset of the first character after the span.")
    sentence: int = Field(description="Index into `sentences` of the one that this span supports.")


class Part(BaseModel):
    start: int
    end: int
    state: Literal["read", "failed", "excluded"]
    reason: str = ""


class Summary(BaseModel):
    summary: str
    sentences: list[str] = Field(description="The summary, sentence by sentence.")
    citations: list[Citation]
    coverage: float = Field(ge=0, le=1, description="The fraction of the text that the model read.")
    parts: list[Part] = Field(description="The whole text in order, and what became of each part.")
    note: str = Field(description="How the summary was made.")

    @classmethod
    def of(
        cls, statements: Sequence[Statement], space: str, parts: Sequence[Part], note: str
    ) -> "Summary":
        """`parts` are consecutive, from the start of the text to its end."""
        alike = (list(run) for _, run in groupby(parts, lambda part: (part.state, part.reason)))
        read = sum(part.end - part.start for part in parts if part.state == "read")
        return cls(
            summary=join(statements, space),
            sentences=[statement.text for statement in statements],
            citations=[
                Citation(start=span.start, end=span.end, sentence=index)
                for index, statement in enumerate(statements)
                for span in statement.spans
            ],
            coverage=read / parts[-1].end,
            parts=[run[0].model_copy(update={"end": run[-1].end}) for run in alike],
            note=note,
        )

    def render(self, params: dict[str, Any]) -> str:
        """The summary with a mark after each sentence, what each mark cites, and the coverage."""
        text: str = params["text"]
        marked, cited = [], []
        position = 0
        for index, sentence in enumerate(self.sentences):
            end = self.summary.index(sentence, position) + len(sentence)
            marked.append(f"{self.summary[position:end]} [{index + 1}]")
            position = end
            spans = [Span(one.start, one.end) for one in self.citations if one.sentence == index]
            cited.append(f"[{index + 1}] {_preview(text, spans)}")
        coverage = f"The model read {int(self.coverage * 100)}% of the text."
        if 0 < self.coverage < 0.01:
            coverage = "The model read under 1% of the text."
        gaps = [
            f"Not read: {_place(text, Span(part.start, part.end))}. {part.reason}"
            for part in self.parts
            if part.state == "failed"
        ]
        return "\n".join(["".join(marked), "", *cited, "", *gaps, f"{coverage} {self.note}"])


def join(statements: Sequence[Statement], space: str) -> str:
    pieces = (("\n" if one.starts_line else space) + one.text for one in statements)
    return "".join(pieces).lstrip()


def located(error: ColonyError, text: str, spans: Sequence[Span]) -> ColonyError:
    """The same error, saying which part of the text was being read."""
    extent = Span(min(span.start for span in spans), max(span.end for span in spans))
    message = f"Cannot summarise {_place(text, extent)}. {error}"
    return ColonyError(error.code, message, **error.details | extent._asdict())


def gap(error: ColonyError, span: Span) -> Part:
    """What a partial result says of a span that failed. A stopped run or ledger is no gap."""
    if not error.code.startswith("model_") and error.code not in ("invalid_output", "too_large"):
        raise error
    cause = error.__cause__ if isinstance(error.__cause__, ColonyError) else error
    return Part(start=span.start, end=span.end, state="failed", reason=str(cause))


def _place(text: str, span: Span) -> str:
    line = text.count("\n", 0, span.start) + 1
    return f"characters {span.start} to {span.end}, from line {line}"


def _preview(text: str, spans: list[Span]) -> str:
    lines = sorted({text.count("\n", 0, span.start) + 1 for span in spans})
    opening = unwrap(spans[0].of(text))
    room = _PREVIEW // 2 if max(opening) >= "\u3000" else _PREVIEW  # ideographs are twice as wide
    preview = opening if len(opening) <= room else opening[:room].rstrip() + "…"
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(map(str, lines))}: {preview}"
