import os
import subprocess
import sys

import pytest
from pydantic import BaseModel

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.models.chat import Question
from colonyforge.testing import ScriptedModel

HELLO = [{"role": "user", "content": "Hello"}]


class Verdict(BaseModel):
    urgent: bool


async def test_replies_come_in_order_until_the_script_runs_out():
    with ScriptedModel(["text", {"urgent": True}, Verdict(urgent=False)]) as model:
        assert (await model.ask(Question(HELLO))).value == "text"
        await model.close()
        for urgent in (True, False):
            reply = await model.ask(Question(HELLO, Contract.of(Verdict)))
            assert reply.value == {"urgent": urgent}
        with pytest.raises(ColonyError, match="ran out of script at request 4"):
            await model.ask(Question(HELLO))
    assert [request["messages"] for request in model.requests] == [HELLO] * 4


async def test_a_failure_inside_the_script_is_not_swallowed():
    with (
        pytest.raises(KeyError, match="tools"),
        ScriptedModel(lambda request: request["tools"]) as model,
        pytest.raises(ColonyError, match="script raised"),
    ):
        await model.ask(Question(HELLO))


def test_a_lone_reply_is_not_taken_for_a_list():
    with pytest.raises(TypeError, match="in a list"):
        ScriptedModel("text")


def test_another_process_reaches_it_and_leaves_no_session_open():
    code = (
        "import asyncio, os; from colonyforge.models.chat import Question, open_model\n"
        "model = open_model(os.environ['COLONY_MODEL'])\n"
        f"print(asyncio.run(model.ask(Question({HELLO}))).value, model.context)"
    )
    with ScriptedModel(lambda request: request["messages"][0]["content"], context=999) as model:
        command = [sys.executable, "-W", "default::ResourceWarning", "-c", code]
        done = subprocess.run(command, env=os.environ | model.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hello 999\n", "")
