"""What `relations` returns, and how a terminal shows it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import BaseModel, Field

from colonyforge.files.long_text import LongText
from colonyforge.forges.split import Span, unwrap
from colonyforge.library.relations.picture import to_dot
from colonyforge.library.summarize.parts import (
    Part,
    Quoted,
    coverage,
    describe,
    lines_of,
    whereabouts,
)

_MARRIAGE = ("married to", "wife of", "husband of", "夫妻", "妻子", "丈夫")


@dataclass(frozen=True)
class Tie:
    """One place where the text may say that `a` has this relation to `b`."""

    a: str
    b: str
    relation: str
    span: Span
    replaces: str = ""
    """An earlier relation between the two that this one ends."""


class Person(BaseModel):
    name: str
    aliases: list[str] = Field(description="What else the text calls this person.")
    mentions: int


class Relation(Quoted):
    a: str
    b: str
    relation: str = Field(description="What `a` is, or does, to `b`.")
    quote: str = Field(description="Exactly `text[start:end]`.")
    start: int
    end: int
    since: float = Field(description="How far into the text it is shown, from 0 to 1.")
    until: float | None = Field(description="Where a later relation replaces it, if one does.")


class Graph(BaseModel):
    people: list[Person] = Field(description="The most mentioned first.")
    relations: list[Relation] = Field(description="In the order of the text.")
    dot: str
    coverage: float = Field(ge=0, le=1, description="The fraction of the text that a model read.")
    parts: list[Part] = Field(
        default=[], description="The whole text, and what became of each part."
    )
    note: str = Field(description="How the graph was made.")

    @classmethod
    def of(
        cls,
        text: LongText,
        people: Sequence[Person],
        ties: Iterable[Tie],
        parts: list[Part],
        note: str,
    ) -> Graph:
        people = sorted(people, key=lambda person: -person.mentions)
        found = _story(text, ties)
        edges = [(one.a, one.b, one.relation) for one in found]
        dot = to_dot({person.name: person.mentions for person in people}, edges)
        return cls(
            people=people,
            relations=found,
            dot=dot,
            coverage=coverage(parts),
            parts=parts,
            note=note,
        )

    def render(self, params: dict[str, Any]) -> str:
        lines = [f"People ({len(self.people)})"]
        for person in self.people:
            also = f" (also {', '.join(person.aliases)})" if person.aliases else ""
            lines.append(f"  {person.name}{also}")
        lines += ["", f"Relations ({len(self.relations)})"]
        for one in self.relations:
            where = lines_of([one]) or f"character {one.start}"
            until = "" if one.until is None else f", until {one.until:.0%}"
            lines.append(f"  {one.a} —{one.relation}→ {one.b} (at {one.since:.0%}{until})")
            lines.append(f"    {where}: {unwrap(one.quote)}")
        lines += ["", *describe(self.parts, self.coverage, self.note)]
        if params.get("out"):
            lines.append(f"Wrote {params['out']}")
        return "\n".join(lines)


def _story(text: LongText, ties: Iterable[Tie]) -> list[Relation]:
    """Each relation once, and again only if it has ended in between."""
    found = []
    holding: defaultdict[frozenset[str], dict[tuple[str, str], Relation]] = defaultdict(dict)
    for tie in sorted(ties, key=lambda tie: tie.span):
        between = holding[frozenset((tie.a, tie.b))]
        if (tie.a, tie.relation) in between:
            continue
        place = round(tie.span.start / len(text), 4)
        wordings = _MARRIAGE if tie.replaces in _MARRIAGE else (tie.replaces,)
        for earlier in product((tie.a, tie.b), wordings):
            if ended := between.pop(earlier, None):
                ended.until = place
        between[tie.a, tie.relation] = relation = Relation(
            a=tie.a,
            b=tie.b,
            relation=tie.relation,
            quote=tie.span.of(text),
            start=tie.span.start,
            end=tie.span.end,
            **whereabouts(text, tie.span.start),
            since=place,
            until=None,
        )
        found.append(relation)
    return found
