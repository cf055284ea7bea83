"""The built-in `factcheck` forge: the check of a sandbox colony, for any text and claim."""

import asyncio
from typing import Annotated

from pydantic import BaseModel, Field

from colonyforge.errors import ColonyError
from colonyforge.files import Document
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.grounding.claims import judge_hosted
from colonyforge.grounding.sources import Source
from colonyforge.grounding.support import Support, assess, check_size, claims_in, put_to_judge


class Citation(BaseModel):
    start: int
    end: int


class Finding(BaseModel):
    supported: bool
    score: float = Field(description="From 0 to 1, for the claim's weakest sentence.")
    reason: str
    citations: list[Citation] = Field(description="What supports it, or else what comes closest.")


@forge(reuse=True)
async def factcheck(
    ctx: Context,
    text: Document,
    claim: Annotated[str, Field(max_length=20_000, description="The statement to check.")],
) -> Finding:
    """Check whether a text of any length supports a claim, and cite where."""
    for name, value in (("text", text), ("claim", claim)):
        if not any(character.isalnum() for character in value):
            raise ColonyError("invalid_input", f"The {name} has no words. Give it with --{name}.")
    check_size(claims := claims_in(claim))
    source = await asyncio.to_thread(Source, text)
    if ctx.model.embedded:
        found = await asyncio.to_thread(_embedded, source, claims)
    else:
        found = await put_to_judge(source, claims, lambda doubtful: judge_hosted(ctx, doubtful))
    weakest = min(found, key=lambda support: support.score)
    supported = weakest.reaches(ctx.refusal_threshold)
    spans = {span for support in (found if supported else [weakest]) for span in support.citations}
    return Finding(
        supported=supported,
        score=weakest.score,
        reason=weakest.reason,
        citations=[Citation(start=span.start, end=span.end) for span in sorted(spans)],
    )


def _embedded(source: Source, claims: list[str]) -> list[Support]:
    from colonyforge.models.entailment import entails  # slow to import

    return [assess(source, claim, entails) for claim in claims]
