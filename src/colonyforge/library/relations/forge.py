"""Split the text, fold a cast through its chunks, merge the sections, then check and draw."""

import asyncio
from typing import Annotated

from pydantic import Field

from colonyforge.files.long_text import LongText
from colonyforge.files.parameters import OutPath
from colonyforge.forges.context import Context
from colonyforge.forges.fold import fold
from colonyforge.forges.forge import forge
from colonyforge.forges.pages import keep
from colonyforge.forges.run import Usage
from colonyforge.forges.split import Span, chunks
from colonyforge.library.relations import embedded, hosted, saving
from colonyforge.library.relations.hosted import Notes
from colonyforge.library.relations.result import Graph
from colonyforge.library.relations.support import roll, supported
from colonyforge.library.summarize.parts import Gaps, Partial
from colonyforge.library.summarize.source import Source
from colonyforge.models.chat import Model

_OUT = "Also write the graph to this .dot, .svg, .png or .json file."


def _estimate(model: Model, text: LongText, **_: object) -> Usage:
    source = Source.given(text)
    return Usage() if model.embedded else source.as_billed(hosted.estimate(model, source.text))


@forge(reuse=True, estimate=_estimate)
async def relations(
    ctx: Context,
    text: LongText,
    out: Annotated[OutPath | None, Field(description=_OUT)] = None,
    partial: Partial = False,
) -> Graph:
    """Find the people in a text of any length and how they are related, with a quote for each."""
    source = Source.given(await keep(ctx, text))
    if out:
        await asyncio.to_thread(saving.rehearse, out, source.chinese)
    if ctx.model.embedded:  # it invents relations, so rules find them
        graph = await embedded.read(ctx, source)
    else:
        graph = await _read(ctx, source, Gaps(partial))
    if out:
        await asyncio.to_thread(saving.save, out, graph)
    return graph


async def _read(ctx: Context, source: Source, gaps: Gaps) -> Graph:
    text = source.text

    async def step(ctx: Context, notes: Notes, chunk: Span) -> Notes:
        return await hosted.read(ctx, notes, source, chunk, gaps)

    spans = await asyncio.to_thread(chunks, text, hosted.chunk_budget(ctx.model))
    notes = await fold(
        ctx, step, spans, start=Notes, merge=hosted.merge, key=lambda chunk: chunk.of(text)
    )
    parts = gaps.around(text)

    people = await asyncio.to_thread(roll, source, notes.cast)
    ties, rejected = await supported(ctx, source, notes.cast, notes.reports)
    note = "Each relation was checked against its quote."
    if left_out := notes.unfounded + rejected:
        note += f" Relations left out because the text does not support them: {left_out}."
    return await asyncio.to_thread(Graph.of, text, people, ties, parts, note)
