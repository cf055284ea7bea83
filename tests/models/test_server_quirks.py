"""Servers that take no tools, or that bend the OpenAI wire format."""

import pytest

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.models.chat import Question, ToolSpec
from colonyforge.testing import Scripted

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [ToolSpec("clock", "Tells the time.", Contract.of(dict))]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "gemma:2b does not support tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice'),
        (400, "Invalid schema for function 'clock'"),
        (400, "Function calling with a JSON response format is unsupported"),
        (404, "No endpoints found that support tool use"),
        (500, "tools param requires --jinja flag"),
    ],
)
async def test_rejected_tools_are_named_at_once(scripted, status, words):
    model = scripted([Scripted(words, status=status)])
    with pytest.raises(ColonyError) as caught:
        await model.ask(Question(HELLO, Contract.of(int), tools=TOOLS))
    assert caught.value.details["tools_rejected"] is True
    assert caught.value.details["outage"] is False


async def test_a_crash_that_mentions_a_function_is_retried(scripted):
    model = scripted([Scripted("function worker crashed", status=500), "Hi"])
    assert (await model.ask(Question(HELLO, tools=TOOLS))).value == "Hi"


def completion(message, reason, written=1):
    choice = {"message": message, "finish_reason": reason}
    return Scripted(body={"choices": [choice], "usage": {"completion_tokens": written}})


@pytest.mark.parametrize("reason", [None, "tool_calls"])
async def test_a_reply_that_fills_the_limit_is_cut_though_the_server_does_not_say(scripted, reason):
    model = scripted([completion({"content": "12"}, reason, written=5)])
    with pytest.raises(ColonyError) as caught:
        await model.ask(Question(HELLO, Contract.of(int), max_tokens=5))
    assert caught.value.code == "model_truncated"


async def test_calls_that_share_an_id_are_told_apart(scripted):
    call = {"id": "same", "function": {"name": "clock", "arguments": ""}}
    model = scripted([completion({"tool_calls": [call, call]}, "tool_calls")])
    first, second = (await model.ask(Question(HELLO, tools=TOOLS))).tool_calls
    assert first.id != second.id


async def test_a_complaint_may_call_the_limit_by_its_other_name(scripted):
    complaints = ["Unsupported parameter: max_tokens", "max_tokens is too large: at most 600"]
    model = scripted([*(Scripted(words, status=400) for words in complaints), "Hi"])
    reply = await model.ask(Question(HELLO, max_tokens=900))
    assert reply.sent["max_completion_tokens"] == 600


async def test_a_wait_may_be_given_in_milliseconds(scripted):
    model = scripted([Scripted(status=429, headers={"retry-after-ms": "900000"})])
    with pytest.raises(ColonyError) as caught:
        await model.ask(Question(HELLO))
    assert caught.value.details["retry_after"] == 900
