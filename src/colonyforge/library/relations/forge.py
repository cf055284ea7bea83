"""Find who is who, in the way that the model can be trusted to, and then draw them."""

import asyncio
from typing import Annotated

from pydantic import Field

from colonyforge.errors import ColonyError
from colonyforge.files import Document
from colonyforge.files.parameters import OutPath
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.forges.run import Usage
from colonyforge.library.relations import embedded, hosted, saving
from colonyforge.library.relations.result import Graph
from colonyforge.library.summarize.source import Source
from colonyforge.models.chat import Model

_OUT = "Also write the graph to this .dot, .svg, .png or .json file."


def _estimate(model: Model, text: str, out: str | None = None) -> Usage:
    return Usage() if model.embedded else hosted.estimate(model, text)


@forge(reuse=True, estimate=_estimate)
async def relations(
    ctx: Context,
    text: Document,
    out: Annotated[OutPath | None, Field(description=_OUT)] = None,
) -> Graph:
    """Find the people in a text of any length and how they are related, with a quote for each."""
    if not any(character.isalnum() for character in text):
        raise ColonyError(
            "invalid_input", "The text has no words to read. Give one with --file or --text."
        )
    source = await asyncio.to_thread(Source, text)
    if out:
        await asyncio.to_thread(saving.rehearse, out, source.chinese)
    graph = await (embedded.read if ctx.model.embedded else hosted.read)(ctx, source)
    if out:
        await asyncio.to_thread(saving.save, out, graph)
    return graph
