"""Choose how to summarise by what the model can be trusted to do."""

import asyncio
from typing import Annotated

from pydantic import Field

from colonyforge.errors import ColonyError
from colonyforge.files import Document
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.library.summarize import embedded, hosted
from colonyforge.library.summarize.result import Summary
from colonyforge.library.summarize.source import Source


@forge(reuse=True)
async def summarize(
    ctx: Context,
    text: Document,
    limit: Annotated[int, Field(ge=1, description="Most words; characters for Chinese.")] = 300,
) -> Summary:
    """Summarise a text of any length, citing the source of every sentence."""
    if not any(character.isalnum() for character in text):
        raise ColonyError(
            "invalid_input", "The text has no words to summarise. Give one with --file or --text."
        )
    source = await asyncio.to_thread(Source, text)
    if ctx.model.embedded:
        return await embedded.summarize(ctx, source, limit)
    return await hosted.summarize(ctx, source, limit)
