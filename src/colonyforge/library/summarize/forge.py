"""Choose how to summarise by what the model can be trusted to do."""

from typing import Annotated

from pydantic import Field

from colonyforge.errors import ColonyError
from colonyforge.files import Document
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.forges.run import Usage
from colonyforge.library.summarize import embedded, hosted
from colonyforge.library.summarize.result import Summary
from colonyforge.library.summarize.source import Source
from colonyforge.models.chat import Model

_LIMIT = "Most words, or characters for Chinese. By default 500, or 750 for a long text."
_QUESTION = "Keep to what bears on this question."
_PARTIAL = "Leave out, and list, the parts that the model fails on, instead of failing."


def _estimate(
    model: Model, text: str, limit: int | None = None, question: str | None = None, **_: bool
) -> Usage:
    source, limit = _prepare(text, limit)
    if model.embedded:
        return embedded.estimate(model, source)
    return hosted.estimate(model, source, limit, question or "")


@forge(reuse=True, estimate=_estimate)
async def summarize(
    ctx: Context,
    text: Document,
    limit: Annotated[int | None, Field(ge=1, description=_LIMIT)] = None,
    question: Annotated[str | None, Field(max_length=500, description=_QUESTION)] = None,
    partial: Annotated[bool, Field(description=_PARTIAL)] = False,
) -> Summary:
    """Summarise a text of any length, citing the source of every sentence."""
    source, limit = _prepare(text, limit)
    way = embedded if ctx.model.embedded else hosted
    summary: Summary = await way.summarize(ctx, source, limit, (question or "").strip(), partial)
    return summary


def _prepare(text: str, limit: int | None) -> tuple[Source, int]:
    if not any(character.isalnum() for character in text):
        raise ColonyError(
            "invalid_input", "The text has no words to summarise. Give one with --file or --text."
        )
    source = Source(text)
    return source, limit or (750 if source.is_longer(8000) else 500)
