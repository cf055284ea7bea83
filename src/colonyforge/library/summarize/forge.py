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

_LIMIT = "Most words, or characters for Chinese. By default 300 to 600, by the text."


@forge(reuse=True)
async def summarize(
    ctx: Context,
    text: Document,
    limit: Annotated[int | None, Field(ge=1, description=_LIMIT)] = None,
) -> Summary:
    """Summarise a text of any length, citing the source of every sentence."""
    if not any(character.isalnum() for character in text):
        raise ColonyError(
            "invalid_input", "The text has no words to summarise. Give one with --file or --text."
        )
    source = await asyncio.to_thread(Source, text)
    limit = limit or _usual_limit(source)
    if ctx.model.embedded:
        return await embedded.summarize(ctx, source, limit)
    return await hosted.summarize(ctx, source, limit)


def _usual_limit(source: Source) -> int:
    usual = 400 if source.chinese else 300
    return usual * 3 // 2 if source.length(source.text) > 20 * usual else usual
