"""Pools of real outputs for the drift quality run. They are made once, and kept in a file."""

import argparse
import asyncio
import json
import os
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.intents import load
from colonyforge.errors import ColonyError
from colonyforge.models.chat import Question, open_model
from colonyforge.models.embedded.engine import DEFAULT_MODEL

FILE = Path(tempfile.gettempdir(), "colonyforge-drift-pools.json")
QUESTIONS = 10
MAX_TOKENS = 60


class Condition(NamedTuple):
    model: str = f"local:{DEFAULT_MODEL}"
    temperature: float = 0.3
    prompt: str = "You are a help desk. Reply in one short sentence."
    repeats: int = 1
    """For each question in each round."""


CONDITIONS = {
    "unchanged": Condition(repeats=3),
    "temperature 0.7": Condition(temperature=0.7),
    "temperature 1.2": Condition(temperature=1.2),
    "swapped model": Condition(model="local:HuggingFaceTB/SmolLM2-360M-Instruct"),
    "altered prompt": Condition(
        prompt="You are a cheerful help desk. Reply in one short sentence."
    ),
    "other topic": Condition(),
}

Pools = dict[str, list[list[str | None]]]
"""By condition, the replies to each question. None is a reply that was cut off or unusable."""


def questions(data: str, seed: int) -> list[str]:
    texts = [text for label in load(data).values() for text in label if len(text) < 50]
    return random.Random(seed).sample(texts, QUESTIONS)


async def fill(rounds: int, seed: int) -> None:
    os.environ |= {"COLONY_MODEL_CONCURRENCY": str(QUESTIONS), "COLONY_MODEL_CONTEXT": "256"}
    models = {each.model: open_model(each.model) for each in CONDITIONS.values()}
    pools: Pools = json.loads(FILE.read_bytes()) if FILE.exists() else {}

    async def reply(condition: Condition, text: str) -> str | None:
        turns = [{"role": "system", "content": condition.prompt}, {"role": "user", "content": text}]
        question = Question(turns, max_tokens=MAX_TOKENS, temperature=condition.temperature)
        try:
            return (await models[condition.model].ask(question)).value
        except ColonyError as error:
            if error.code not in ("model_truncated", "invalid_output"):
                raise
            return None

    for number in range(1, rounds + 1):
        for name, condition in CONDITIONS.items():
            pool = pools.setdefault(name, [[] for _ in range(QUESTIONS)])
            other = name == "other topic"
            asked = questions(*("clinc150_val", number) if other else ("banking77_test", seed))
            while len(pool[0]) < number * condition.repeats:
                replies = await asyncio.gather(*(reply(condition, text) for text in asked))
                for earlier, text in zip(pool, replies, strict=True):
                    earlier.append(text)
                FILE.write_text(json.dumps(pools))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=16)
    parser.add_argument("--seed", type=int, default=1, help="picks the questions")
    asyncio.run(fill(**vars(parser.parse_args())))
