"""S3 and S4: an echo, called in the same process."""

import itertools
import os
from dataclasses import dataclass
from typing import TypedDict

from benchmarks.harness import PAYLOAD, rate


async def _ours(concurrency: int) -> float:
    from colonyforge import Runtime, forge

    @forge
    async def echo(text: str) -> dict[str, str]:
        return {"text": text}

    async with Runtime.open(forges=[echo]) as runtime:
        assert (await runtime.execute("echo", PAYLOAD)).result == PAYLOAD
        return await rate(lambda: runtime.execute("echo", PAYLOAD), concurrency)


async def ours_concurrent() -> float:
    return await _ours(64)


async def ours_serial() -> float:
    return await _ours(1)


@dataclass
class Message:
    text: str


async def autogen() -> float:
    from autogen_core import AgentId, BaseAgent, MessageContext, SingleThreadedAgentRuntime

    class Echo(BaseAgent):
        async def on_message_impl(self, message: Message, ctx: MessageContext) -> Message:
            return message

    runtime = SingleThreadedAgentRuntime()
    await Echo.register(runtime, "echo", lambda: Echo("echo"))
    runtime.start()
    agent = AgentId("echo", "default")
    assert (await runtime.send_message(Message(**PAYLOAD), agent)).text == PAYLOAD["text"]
    measured = await rate(lambda: runtime.send_message(Message(**PAYLOAD), agent), 64)
    await runtime.stop()
    return measured


class State(TypedDict):
    text: str


async def langgraph() -> float:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import StateGraph

    builder = StateGraph(State).add_node("echo", lambda state: state).set_entry_point("echo")
    threads = itertools.count()
    # Its blocking interface is the faster one for a single caller.
    with SqliteSaver.from_conn_string(f"{os.environ['COLONY_HOME']}/graph.db") as saver:
        graph = builder.compile(checkpointer=saver)

        async def call() -> None:
            config = {"configurable": {"thread_id": str(next(threads))}}
            assert graph.invoke(PAYLOAD, config, durability="sync") == PAYLOAD

        return await rate(call, 1)
