import asyncio
from typing import Literal

from pydantic import BaseModel

from colonyforge import Context, forge

JURORS = ["by_words", "by_likeness"]


class Verdict(BaseModel):
    opinion: Literal["positive", "negative"]
    votes: list[str]
    decided_by: Literal["jury", "judge"]


@forge
async def verdict(ctx: Context, review: str) -> Verdict:
    """Say whether a review is positive. Only a split jury costs a call to the chat model."""
    votes = await asyncio.gather(*(ctx.call(juror, review=review) for juror in JURORS))
    if votes[0] == votes[1] != "unsure":
        return Verdict(opinion=votes[0], votes=votes, decided_by="jury")
    await ctx.record("case", {"review": review})
    ruling = await ctx.escalate("decide", ["case", *JURORS])
    return Verdict(opinion=ruling["opinion"], votes=votes, decided_by="judge")
