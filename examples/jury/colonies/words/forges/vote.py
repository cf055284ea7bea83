import re
from typing import Literal

from colonyforge import forge

PRAISE = {"excellent", "good", "great", "love", "perfect", "wonderful"}
BLAME = {"awful", "bad", "broke", "hate", "poor", "terrible"}


@forge
def vote(review: str) -> Literal["positive", "negative", "unsure"]:
    """Count words of praise and of blame."""
    score = sum((word in PRAISE) - (word in BLAME) for word in re.findall(r"\w+", review.lower()))
    return "positive" if score > 0 else "negative" if score < 0 else "unsure"
