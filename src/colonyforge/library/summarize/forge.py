"""Split the text, take notes on each chunk, combine them as a tree, then write and check."""

import asyncio
from typing import Annotated

from pydantic import Field

from colonyforge.files.long_text import LongText
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.forges.pages import keep
from colonyforge.forges.reduce import reduce_to_fit
from colonyforge.forges.run import Usage
from colonyforge.forges.split import chunks
from colonyforge.library.summarize import embedded
from colonyforge.library.summarize.choice import extract_without_model
from colonyforge.library.summarize.hosted import Author, Notes
from colonyforge.library.summarize.notes import numbered_tokens
from colonyforge.library.summarize.parts import Gaps, Partial
from colonyforge.library.summarize.result import Summary
from colonyforge.library.summarize.source import Source
from colonyforge.library.summarize.verify import verified
from colonyforge.models.chat import Model

_LIMIT = "Most words, or characters for Chinese. By default 500, or 750 for a long text."
_QUESTION = "Keep to what bears on this question."


def _estimate(
    model: Model, text: LongText, limit: int | None = None, question: str | None = None, **_: bool
) -> Usage:
    source = Source.given(text)
    if model.embedded:
        return embedded.estimate(model, source)
    return Author(model, source, limit or _usual_limit(source), question or "").estimate()


def _usual_limit(source: Source) -> int:
    return 750 if source.is_longer(8000) else 500


@forge(reuse=True, estimate=_estimate)
async def summarize(
    ctx: Context,
    text: LongText,
    limit: Annotated[int | None, Field(ge=1, description=_LIMIT)] = None,
    question: Annotated[str | None, Field(max_length=500, description=_QUESTION)] = None,
    partial: Partial = False,
) -> Summary:
    """Summarise a text of any length, citing the source of every sentence."""
    source, gaps = Source.given(await keep(ctx, text)), Gaps(partial)
    limit, question = limit or _usual_limit(source), (question or "").strip()
    if ctx.model.embedded:  # it cannot be trusted to write, so it only helps to choose quotations
        return await embedded.summarize(ctx, source, limit, question, gaps)
    author = Author(ctx.model, source, limit, question, gaps)

    spans = await asyncio.to_thread(chunks, source.text, author.budget, numbered_tokens)
    if len(spans) == 1:
        notes = [author.as_it_stands(spans[0])]
    else:
        notes = await ctx.map(author.read, spans, label="Reading")
        notes = await reduce_to_fit(
            ctx, author.combine, notes, size=Notes.size, budget=author.budget, key=Notes.key
        )
    parts = gaps.around(source.text)

    draft = await author.draft(ctx, notes)
    statements, note = await verified(ctx, source, draft, limit)
    if not statements:
        if question and not draft:
            note = "The model found nothing about the question."
        note += " So these sentences are quoted from the text."
        statements = await extract_without_model(ctx, source, gaps.parts, limit, question)
    return await asyncio.to_thread(Summary.of, statements, source, parts, note)
