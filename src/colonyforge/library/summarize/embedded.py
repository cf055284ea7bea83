"""Small models choose, and the source speaks.

Writing freely, the embedded model invents people and events. Its retelling of a passage is still a
fair guide to which sentences there matter, so it steers the choice and is never printed.
"""

import asyncio
import math
import re
from bisect import bisect_right
from itertools import groupby
from typing import Annotated

from pydantic import BaseModel, Field

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.run import Usage
from colonyforge.forges.split import Span
from colonyforge.library.summarize.choice import extract
from colonyforge.library.summarize.condense import condense
from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.parts import Gaps, Part, account, located
from colonyforge.library.summarize.result import Summary, join
from colonyforge.library.summarize.salience import sifted
from colonyforge.library.summarize.source import Source
from colonyforge.models.chat import Model
from colonyforge.models.tokens import estimate_tokens

# Two cores read about 35 tokens a second, so these bound the time that any text can take.
_TOKENS_PER_STRETCH = 1000
_MOST_STRETCHES = 5
_TOKENS_PER_EXTRA_STRETCH = 6000
_REPLY_TOKENS = 90
_COUNTED = 500_000  # characters
_CONDENSED = 80  # sentences

# Asked simply to retell, the model describes the first lines and never reaches the last.
_RETELL = (
    "What is the main problem in this passage? What do the people decide to do? How does the "
    "passage end? Answer each in one short sentence."
)
_ECHO = re.compile(r"^The (?:main problem.{0,20} is|passage ends(?: with)?) (?:that )?")
_UNSEEN = "Not among the passages chosen for a close reading."


# A bounded field ends a rambling reply tidily, where a token limit would fail it.
Answer = Annotated[str, Field(max_length=150)]


class Retelling(BaseModel):
    problem: Answer
    decision: Answer
    outcome: Answer


async def summarize(ctx: Context, source: Source, limit: int, question: str, gaps: Gaps) -> Summary:
    from colonyforge.library.summarize.plot import Plot  # numpy would slow every command's start

    source = await sifted(ctx, source, question)
    ctx.report("Ranking sentences")
    extractor = await asyncio.to_thread(Extractor, source)
    plot = await asyncio.to_thread(Plot, extractor, question)
    read: set[int] = set()

    async def retell(ctx: Context, shortlist: list[int]) -> list[str]:
        try:
            retelling = await _retell(ctx, extractor, shortlist)
        except ColonyError as error:
            gaps.add(error, *(_extent(source, index) for index in shortlist))
            return []
        read.update(shortlist)
        return retelling

    if source.english:
        weights, budget = plot.weights(), _budget(ctx.model)
        stretches = _stretches(source, plot.indexes, budget)
        shortlists = [_shortlist(extractor, one, weights, budget) for one in stretches]
        retellings = await ctx.map(retell, shortlists, label="Reading")
        for stretch, retelling in zip(stretches, retellings, strict=True):
            answers = [_ECHO.sub("", answer) for answer in retelling if answer.strip()]
            await asyncio.to_thread(plot.follow, answers, stretch)
        likeliest = sorted(weights, key=plot.weights().__getitem__, reverse=True)[:_CONDENSED]
        extractor.shortened = await asyncio.to_thread(condense, source, likeliest)
        note = "The summary quotes the sentences that seemed most important in the whole text."
    else:
        read.update(plot.indexes)
        note = (
            "The summary quotes the sentences that seemed most important. "
            "The choice is rougher when the text is not in English."
        )
    if not source.is_longer(limit * 5 // 2):  # quoting most of a short text would be no summary
        limit = min(limit, max(source.length(str(source.text)) * 2 // 5, 60))
    statements = await asyncio.to_thread(extract, extractor, plot.weights(), limit, question)
    seen = [Part(**_extent(source, index)._asdict(), state="read") for index in read]
    # A sentence that was read with one stretch is no gap for having failed with another.
    return Summary.of(statements, source, account(source.text, seen + gaps.parts, _UNSEEN), note)


def estimate(model: Model, source: Source) -> Usage:
    if not source.english:
        return Usage()
    budget = _budget(model)
    calls = _stretch_count(source, budget)
    shown = min(calls * budget, _tokens(source))
    return Usage(calls, 0, shown, calls * _REPLY_TOKENS)


def _budget(model: Model) -> int:
    return min(_TOKENS_PER_STRETCH, model.context // 2)


def _tokens(source: Source) -> int:
    """Past its first pages, a text's length changes nothing here."""
    return estimate_tokens(source.text[:_COUNTED])


def _stretch_count(source: Source, budget: int) -> int:
    tokens = _tokens(source)
    affordable = min(_MOST_STRETCHES, 2 + tokens // _TOKENS_PER_EXTRA_STRETCH)
    return min(affordable, 1 + tokens * 6 // 5 // budget)


def _stretches(source: Source, indexes: list[int], budget: int) -> list[list[int]]:
    """They are of equal length, so that the end is read as closely as the beginning."""
    count = _stretch_count(source, budget)

    def stretch(index: int) -> int:
        return source.sentences[index].span.start * count // len(source.text)

    return [list(members) for _, members in groupby(indexes, stretch)]


def _shortlist(
    extractor: Extractor, stretch: list[int], weights: dict[int, float], budget: int
) -> list[int]:
    """The stretch's weightiest sentences, with their context, that fit the budget."""

    def tokens(index: int) -> int:
        return estimate_tokens(extractor.source.sentences[index].text)

    chosen: set[int] = set()
    for index in sorted(stretch, key=lambda one: -weights[one] / math.sqrt(tokens(one) + 20)):
        new = (extractor.references.excerpt(index) or frozenset([index])) - chosen
        cost = sum(map(tokens, new))
        if cost <= budget:
            chosen |= new
            budget -= cost
    return sorted(chosen)


async def _retell(ctx: Context, extractor: Extractor, shortlist: list[int]) -> list[str]:
    if not shortlist:
        return []
    prompt = f"{join(extractor.quote(shortlist), ' ')}\n\n{_RETELL}"
    try:
        reply = await ctx.ask(
            prompt, Retelling, persistent="You summarise texts.", max_tokens=500, temperature=0
        )
    except ColonyError as error:
        if error.code in ("too_large", "model_truncated") and (half := len(shortlist) // 2):
            halves = shortlist[:half], shortlist[half:]
            return [answer for one in halves for answer in await _retell(ctx, extractor, one)]
        spans = [extractor.source.sentences[index].span for index in shortlist]
        raise located(error, "summarise", extractor.source.text, spans) from error
    return [reply.problem, reply.decision, reply.outcome]


def _extent(source: Source, index: int) -> Span:
    """A sentence with the space after it. A title goes with the sentence that follows it."""
    found = source.sentences
    start = found[index].span.start
    window = source.windows[bisect_right(source.windows, start, key=lambda one: one.end)]
    is_first = index == 0 or (index == 1 and source.is_heading(found[0]))
    end = found[index + 1].span.start if index + 1 < len(found) else window.end
    return Span(window.start if is_first else start, min(end, window.end))
