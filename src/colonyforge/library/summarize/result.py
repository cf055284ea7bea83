"""What `summarize` returns, and how a terminal shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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


class Summary(BaseModel):
    summary: str
    sentences: list[str] = Field(description="The summary, sentence by sentence.")
    citations: list[Citation]
    coverage: float = Field(ge=0, le=1, description="The fraction of the text that the model read.")
    note: str = Field(description="How the summary was made.")

    @classmethod
    def of(
        cls, statements: Sequence[Statement], space: str, coverage: float, note: str
    ) -> "Summary":
        return cls(
            summary=join(statements, space),
            sentences=[statement.text for statement in statements],
            citations=[
                Citation(start=span.start, end=span.end, sentence=index)
                for index, statement in enumerate(statements)
                for span in statement.spans
            ],
            coverage=coverage,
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
        return "\n".join(["".join(marked), "", *cited, "", f"{coverage} {self.note}"])


def join(statements: Sequence[Statement], space: str) -> str:
    pieces = (("\n" if one.starts_line else space) + one.text for one in statements)
    return "".join(pieces).lstrip()


def extent(spans: Sequence[Span]) -> Span:
    return Span(min(span.start for span in spans), max(span.end for span in spans))


def located(error: ColonyError, text: str, spans: Sequence[Span]) -> ColonyError:
    """The same error, saying which part of the text was being read."""
    start, end = extent(spans)
    line = text.count("\n", 0, start) + 1
    message = f"Cannot summarise characters {start} to {end}, from line {line}. {error}"
    return ColonyError(error.code, message, **error.details | {"start": start, "end": end})


def _preview(text: str, spans: list[Span]) -> str:
    lines = sorted({text.count("\n", 0, span.start) + 1 for span in spans})
    opening = unwrap(spans[0].of(text))
    room = _PREVIEW // 2 if max(opening) >= "\u3000" else _PREVIEW  # ideographs are twice as wide
    preview = opening if len(opening) <= room else opening[:room].rstrip() + "…"
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(map(str, lines))}: {preview}"
