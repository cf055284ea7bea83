from typing import Literal

from colonyforge import ColonyError, Context, forge

EXAMPLES = {
    "positive": ["I love it, it works perfectly.", "Excellent quality.", "I would buy it again."],
    "negative": ["It broke after a week.", "Terrible quality.", "A waste of money. I returned it."],
}


@forge
async def vote(ctx: Context, review: str) -> Literal["positive", "negative", "unsure"]:
    """Compare the review with examples of each kind."""
    try:
        return await ctx.classify(review, EXAMPLES)
    except ColonyError as error:
        if error.code != "intent_unclear":
            raise
        return "unsure"
