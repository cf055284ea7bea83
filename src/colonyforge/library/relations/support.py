"""Hold what a hosted model reported against the text itself."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from unicodedata import normalize

from colonyforge.forges.context import Context
from colonyforge.forges.split import Span, unwrap
from colonyforge.grounding import Claim, check
from colonyforge.library.relations.cast import Cast, Member, bare, spelling
from colonyforge.library.relations.mentions import any_of
from colonyforge.library.relations.result import Person, Tie
from colonyforge.library.summarize.source import Source

_LETTER, _MARKS = re.compile(r"[^\W_]"), re.compile(r"[\W_]+")
_ACCENTED = re.compile("[\u00c0-\u1fff]")
_LONGEST_QUOTE = 6  # sentences
_REACH = 200  # sentences back to the name behind a pronoun
_STRETCH = 400_000  # characters whose sentences are held while their quotes are looked at
_LOOK_BACK, _LOOK_ON = 40_000, 8000  # characters; room for the reach, and for the longest quote
_TRIES = 2  # quotes judged for a relation that the model keeps reporting


@dataclass(frozen=True, slots=True)
class Report:
    a: Member
    b: Member
    relation: str
    span: Span
    replaces: str


def locate(source: Source, chunk: Span, quote: str) -> Span | None:
    """The whole sentences that hold the quote, whatever its spacing and punctuation.

    Less would mislead: "he is her son" is also part of "nobody believes he is her son".
    """
    passage, letters = chunk.of(source.text), _letters(quote)
    if len(letters) <= 2 or (first := _letters(passage).find(letters)) < 0:
        return None
    found = islice(_LETTER.finditer(passage), first, first + len(letters))
    places = [chunk.start + letter.start() for letter in found]
    held = source.within(Span(places[0], places[-1] + 1))
    if len(held) > _LONGEST_QUOTE:
        return None
    return Span(source.sentences[held[0]].span.start, source.sentences[held[-1]].span.end)


def _letters(text: str) -> str:
    """Its letters and digits in lower case and without accents, one character for each."""
    plain = _ACCENTED.sub(lambda letter: normalize("NFD", letter[0])[0], _MARKS.sub("", text))
    return plain.lower().replace("ς", "σ")


def roll(source: Source, cast: Cast) -> list[Person]:
    """The cast, without any alias that would name two of them."""
    owners = Counter(name for member in cast.members for name in member.names)
    people, counted = [], []
    for member in cast.members:
        aliases = [name for name in member.names if name != member.name and owners[name] == 1]
        names = [bare(member.name), *aliases]
        shortest = [one for one in names if not any(part in one for part in set(names) - {one})]
        counted.append(shortest)
        people.append(Person(name=member.name, aliases=aliases, mentions=0))
    every = any_of(name for shortest in counted for name in shortest)
    uses: Counter[str] = Counter()
    for volume in source.volumes(_STRETCH):
        uses.update(every.findall(source.narrowed(volume).passage))
    for person, shortest in zip(people, counted, strict=True):
        person.mentions = max(1, sum(uses[name] for name in shortest))
    return people


async def supported(
    ctx: Context, source: Source, cast: Cast, reports: list[Report]
) -> tuple[list[Tie], int]:
    """The relations that the judge finds in their quotes, and how many it does not."""
    claims, unnamed = await asyncio.to_thread(_claims, source, cast, reports)
    verdicts = await check(ctx, list(claims.values()))
    ties = [tie for tie, verdict in zip(claims, verdicts, strict=True) if verdict.supported]
    return ties, unnamed + len(claims) - len(ties)


def _claims(whole: Source, cast: Cast, reports: list[Report]) -> tuple[dict[Tie, Claim], int]:
    claims, unnamed = {}, 0
    tries: Counter[tuple[Member, Member, str]] = Counter()

    @lru_cache(maxsize=2)
    def stretch(number: int) -> Source:
        return whole.near(
            [Span(number * _STRETCH - _LOOK_BACK, (number + 1) * _STRETCH + _LOOK_ON)]
        )

    for report in reports:
        a, b = cast.now(report.a), cast.now(report.b)
        for pair in ((a, b), (b, a)):  # a relation that has ended may begin again
            tries.pop((*pair, report.replaces), None)
        if a is b or tries[a, b, report.relation] >= _TRIES:
            continue
        source = stretch(report.span.start // _STRETCH)
        quoted = source.within(report.span)
        first, second = _naming(source, quoted, a, b), _naming(source, quoted, b, a)
        if not (first and second):
            unnamed += 1
            continue
        tries[a, b, report.relation] += 1
        opening = min(first[0], second[0], quoted[0])
        if quoted[-1] - opening < _LONGEST_QUOTE:  # the quote itself can say who "he" is
            span = Span(source.sentences[opening].span.start, report.span.end)
            passage = unwrap(span.of(source.text))
        else:
            span = report.span
            earlier = sorted({first[0], second[0]} - set(quoted))
            parts = [source.sentences[index].text for index in earlier]
            passage = " […] ".join([*parts, unwrap(span.of(source.text))])
        wording = "{0} 对 {2} 的关系：{1}" if source.chinese else "{0} {1} {2}"
        claim = wording.format(first[1], report.relation, second[1])
        claims[Tie(a.name, b.name, report.relation, span, report.replaces)] = Claim(claim, passage)
    return claims, unnamed


def _naming(source: Source, quoted: range, who: Member, other: Member) -> tuple[int, str] | None:
    """The nearest sentence up to the quote's end that names the person, and the name it uses."""
    names = sorted(who.names.keys() - other.names.keys(), key=lambda name: (-len(name), name))
    for index in range(quoted[-1], max(-1, quoted[0] - _REACH), -1):
        for name in names:
            if spelling(name).search(source.sentences[index].text):
                return index, bare(name)
    return None
