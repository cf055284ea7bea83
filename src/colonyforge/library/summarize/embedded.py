"""A small model chooses, and the source speaks.

Writing freely, the embedded model invents people and events. Its retelling of a passage is still a
fair guide to which sentences there matter, so it steers the choice and is never printed.
"""

import asyncio
import math
import re
from itertools import groupby
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.library.summarize.choice import extract
from colonyforge.library.summarize.condense import condense
from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.result import Summary, join, located
from colonyforge.library.summarize.source import Source
from colonyforge.models.tokens import estimate_tokens

# Two cores read about 50 tokens a second, so these bound the time that any text can take.
_TOKENS_PER_PART = 640
_FEWEST_PARTS, _MOST_PARTS = 4, 8
_TOKENS_PER_EXTRA_PART = 3000
_CONDENSED = 60  # sentences

_QUESTION = (
    "What is the most important thing that happens in this passage? Answer in two short sentences."
)
_ECHO = re.compile(r"^The most important .{0,40}passage is (?:that )?")


class Retelling(BaseModel):
    # One bounded field ends a rambling reply tidily, where a token limit would fail it.
    model_config = ConfigDict(extra="forbid")

    summary: Annotated[str, Field(max_length=250)]


async def summarize(ctx: Context, source: Source, limit: int) -> Summary:
    from colonyforge.library.summarize.plot import Plot  # numpy would slow every command's start

    extractor = await asyncio.to_thread(Extractor, source)
    plot = await asyncio.to_thread(Plot, extractor)
    if source.english:
        weights = plot.weights()
        budget = min(_TOKENS_PER_PART, ctx.model.context // 2)
        parts = _parts(source, plot.indexes, budget)
        shortlists = [_shortlist(extractor, part, weights, budget) for part in parts]

        async def retell(ctx: Context, shortlist: list[int]) -> str:
            return await _retell(ctx, extractor, shortlist)

        retellings = await ctx.map(retell, shortlists, label="Reading")
        for part, retelling in zip(parts, retellings, strict=True):
            await asyncio.to_thread(plot.follow, retelling, part)
        read = {index for shortlist in shortlists for index in shortlist}
        likeliest = sorted(weights, key=plot.weights().__getitem__, reverse=True)[:_CONDENSED]
        extractor.shortened = await condense(ctx, source, likeliest)
        note = "The summary is in the text's own words."
    else:
        read = set(plot.indexes)
        note = (
            "The embedded chat model reads only English, so an embedding model chose these "
            "sentences of the text."
        )
    # Quoting most of a short text would not be a summary.
    limit = min(limit, max(source.length(source.text) * 2 // 5, 60))
    statements = await asyncio.to_thread(extract, extractor, plot.weights(), limit)
    return Summary.of(statements, source.space, extractor.coverage(read), note)


def _parts(source: Source, indexes: list[int], budget: int) -> list[list[int]]:
    """Stretches of equal length, so that the end is read as closely as the beginning."""
    tokens = estimate_tokens(source.text)
    affordable = min(_MOST_PARTS, max(_FEWEST_PARTS, 3 + tokens // _TOKENS_PER_EXTRA_PART))
    count = min(affordable, 1 + tokens * 6 // 5 // budget)

    def part(index: int) -> int:
        return source.sentences[index].span.start * count // len(source.text)

    return [list(members) for _, members in groupby(indexes, part)]


def _shortlist(
    extractor: Extractor, part: list[int], weights: dict[int, float], budget: int
) -> list[int]:
    """The part's weightiest sentences, with their context, that fit the budget."""

    def tokens(index: int) -> int:
        return estimate_tokens(extractor.source.sentences[index].text)

    chosen: set[int] = set()
    for index in sorted(part, key=lambda one: -weights[one] / math.sqrt(tokens(one) + 20)):
        new = (extractor.references.excerpt(index) or frozenset([index])) - chosen
        cost = sum(map(tokens, new))
        if cost <= budget:
            chosen |= new
            budget -= cost
    return sorted(chosen)


async def _retell(ctx: Context, extractor: Extractor, shortlist: list[int]) -> str:
    if not shortlist:
        return ""
    prompt = f"{join(extractor.quote(shortlist), ' ')}\n\n{_QUESTION}"
    try:
        reply = await ctx.ask(
            prompt, Retelling, persistent="You summarise texts.", max_tokens=400, temperature=0
        )
    except ColonyError as error:
        if error.code in ("too_large", "model_truncated") and (half := len(shortlist) // 2):
            halves = shortlist[:half], shortlist[half:]
            return " ".join([await _retell(ctx, extractor, one) for one in halves])
        spans = [extractor.source.sentences[index].span for index in shortlist]
        raise located(error, extractor.source.text, spans) from error
    return _ECHO.sub("", reply.summary)
