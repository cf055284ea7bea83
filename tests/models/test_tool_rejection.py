"""A server that takes no tools is told apart from one that is down."""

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
