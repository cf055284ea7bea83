"""What `summarize` returns, and how a terminal shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from colonyforge.forges.split import Span, unwrap
from colonyforge.library.summarize.parts import (
    Part,
    Quoted,
    coverage,
    describe,
    lines_of,
    place,
    whereabouts,
)
from colonyforge.library.summarize.source import Source

_PREVIEW = 64


@dataclass(frozen=True, slots=True)
class Statement:
    """A sentence of the summary, or a speech with its speaker, and the spans that support it."""

    text: str
    spans: tuple[Span, ...]
    starts_line: bool = False


class Citation(Quoted):
    start: int = Field(description="Character offset into the text.")
    end: int = Field(description="Offset of the first character after the span.")
    sentence: int = Field(description="Index into `sentences` of the one that this span supports.")
    quote: str = Field(default="", description="Exactly `text[start:end]`.")


class Summary(BaseModel):
    summary: str
    sentences: list[str] = Field(description="The summary, sentence by sentence.")
    citations: list[Citation]
    coverage: float = Field(ge=0, le=1, description="The fraction of the text that the model read.")
    parts: list[Part] = Field(description="The whole text in order, and what became of each part.")
    note: str = Field(description="How the summary was made.")

    @classmethod
    def of(
        cls, statements: Sequence[Statement], source: Source, parts: list[Part], note: str
    ) -> Summary:
        text = source.text
        return cls(
            summary=join(statements, source.space),
            sentences=[statement.text for statement in statements],
            citations=[
                Citation(
                    **span._asdict(),
                    sentence=index,
                    **whereabouts(text, span.start),
                    quote=span.of(text),
                )
                for index, statement in enumerate(statements)
                for span in statement.spans
            ],
            coverage=coverage(parts),
            parts=parts,
            note=note,
        )

    def render(self, params: dict[str, Any]) -> str:
        """The summary with a mark after each sentence, what each mark cites, and the coverage."""
        marked, cited = [], []
        position = 0
        for index, sentence in enumerate(self.sentences):
            end = self.summary.index(sentence, position) + len(sentence)
            marked.append(f"{self.summary[position:end]} [{index + 1}]")
            position = end
            own = [one for one in self.citations if one.sentence == index]
            cited.append(f"[{index + 1}] {_preview(own)}")
        ending = describe(self.parts, self.coverage, self.note)
        return "\n".join(["".join(marked), "", *cited, "", *ending])


def join(statements: Sequence[Statement], space: str) -> str:
    pieces = (("\n" if one.starts_line else space) + one.text for one in statements)
    return "".join(pieces).lstrip()


def _preview(citations: list[Citation]) -> str:
    if not (lines := lines_of(citations)):  # an answer from before citations had lines
        return place(Span(citations[0].start, citations[-1].end), None)
    opening = unwrap(citations[0].quote)
    room = _PREVIEW // 2 if max(opening) >= "\u3000" else _PREVIEW  # ideographs are twice as wide
    preview = opening if len(opening) <= room else opening[:room].rstrip() + "…"
    return f"{lines}: {preview}"
