"""Two colonies vote, and a third settles a split: python examples/jury/run.py [REVIEW ...]"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from colonyforge import Runtime

REVIEWS = [
    "Excellent kettle, I love it.",
    "Terrible. It broke after two days.",
    "It looked great, but it was a waste of money and I sent it back.",
]


async def main(reviews: list[str], home: str) -> None:
    async with Runtime.open(Path(__file__).parent, home=home) as runtime:
        for review in reviews:
            verdict = (await runtime.execute("verdict", {"review": review})).value
            votes = " and ".join(verdict.votes)
            print(f"> {review}\n  Votes: {votes}. The {verdict.decided_by} says {verdict.opinion}.")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        asyncio.run(main(sys.argv[1:] or REVIEWS, temporary))
