"""S5: one structured model call."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from benchmarks.harness import PAYLOAD, free_port, python, rate, serving

CONCURRENCY = 64


class Verdict(BaseModel):
    urgent: bool


@contextmanager
def _mock() -> Iterator[None]:
    port = free_port()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{port}/v1"
    os.environ["OPENAI_API_KEY"] = "mock"
    os.environ["COLONY_MODEL_CONCURRENCY"] = str(CONCURRENCY)
    with serving(python("benchmarks.mock_model", port), port):
        yield


async def ours() -> float:
    from colonyforge import Context, Runtime, forge

    @forge
    async def triage(ctx: Context, text: str) -> Verdict:
        return await ctx.ask(text, Verdict)

    with _mock():
        async with Runtime.open(model="openai:mock", forges=[triage]) as runtime:
            assert (await runtime.execute("triage", PAYLOAD)).usage.model_calls == 1
            return await rate(lambda: runtime.execute("triage", PAYLOAD), CONCURRENCY)


async def openai_sdk() -> float:
    from openai import AsyncOpenAI

    messages = [{"role": "user", "content": PAYLOAD["text"]}]
    schema = {"name": "verdict", "schema": Verdict.model_json_schema()}
    response_format = {"type": "json_schema", "json_schema": schema}
    with _mock():
        async with AsyncOpenAI() as client:
            create = client.chat.completions.create
            return await rate(
                lambda: create(model="mock", messages=messages, response_format=response_format),
                CONCURRENCY,
            )
