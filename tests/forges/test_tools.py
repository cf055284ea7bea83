import asyncio
import json
import time
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from colonyforge import ColonyError, Decision, Runtime, Waiting, forge
from colonyforge.forges.blueprints.blueprint import Blueprint
from colonyforge.forges.loading import load_target
from colonyforge.models.tokens import estimate_tokens
from colonyforge.testing import Scripted

paid = []


@pytest.fixture(autouse=True)
def _nothing_paid():
    paid.clear()


def add(a: int, b: int) -> int:
    """Add two numbers."""
    if a < 0:
        raise ValueError("no negative numbers")
    return a + b


@forge(side_effects=True)
def pay(amount: float, memo: str = "") -> str:
    paid.append(amount)
    if memo == "crash":
        raise OSError("the line dropped")
    return f"receipt {len(paid)}"


@forge
async def settle_up(ctx, amount: float) -> str:
    return await ctx.call(pay, amount=amount)


def calls(name, **arguments):
    return Scripted(tool_calls=[(name, arguments)])


def heard(request):
    return request["messages"][-1]["content"]


def agent(**parts):
    blueprint = Blueprint("Do it.", **parts)

    @forge
    async def helper(ctx):
        return await ctx.follow(blueprint)

    return helper


async def run(target, model, **options):
    async with Runtime.open(model=model, forges=[pay]) as runtime:
        return await runtime.execute(target, **options)


async def test_bad_arguments_and_tool_errors_go_back_to_the_model(scripted):
    model = scripted([calls("add", a="x"), calls("add", a=-1, b=1), calls("add", a=1, b=2), "3"])
    assert (await run(agent(tools=[add]), model)).result == "3"
    assert model.requests[0]["tools"][0]["function"]["description"] == "Add two numbers."
    assert "b: is required" in heard(model.requests[1])
    assert "no negative numbers" in heard(model.requests[2])
    assert heard(model.requests[3]) == "3"


@pytest.mark.parametrize(("tool", "name"), [(pay, "pay"), ("pay", "pay"), (settle_up, "settle_up")])
async def test_a_side_effect_is_approved_first_and_never_repeated(scripted, tool, name):
    model = scripted([calls(name, amount=5), calls(name, amount=5.0), "done"])
    helper = agent(tools=[tool])
    with pytest.raises(Waiting):
        await run(helper, model, key="k")
    assert paid == []
    await run(helper, model, key="k", approver=lambda _: True)
    assert paid == [5]
    assert [heard(request) for request in model.requests[1:]] == ["receipt 1", "receipt 1"]


async def test_two_tasks_that_make_the_same_call_act_once(scripted):
    model = scripted(lambda r: "done" if "receipt" in heard(r) else calls("pay", amount=5))
    plan = [{"name": "a", "goal": "A"}, {"name": "b", "goal": "B"}]
    await run(agent(tools=[pay], plan=plan), model, yes=True)
    assert paid == [5]


async def test_a_call_can_be_sent_back_edited_and_rejected(scripted):
    model = scripted([calls("pay", amount=amount) for amount in (900, 90, 1)])
    decisions = [Decision("revise", comment="Less."), Decision("edit", {"amount": 9}), False]
    with pytest.raises(ColonyError) as failure:
        await run(agent(tools=[pay]), model, approver=lambda _: decisions.pop(0))
    assert (failure.value.code, paid) == ("declined", [9])
    assert "Less." in heard(model.requests[1])
    assert '{"amount":9}' in heard(model.requests[2])


async def test_a_tool_cannot_loosen_the_policy_of_the_blueprint_that_calls_it(scripted):
    inner = agent(tools=[pay], approval="auto")
    model = scripted([calls("helper"), calls("pay", amount=1)])
    with pytest.raises(Waiting):
        await run(agent(tools=[inner]), model)
    assert paid == []


async def test_a_side_effect_that_fails_is_not_left_to_the_model(scripted):
    model = scripted([calls("pay", amount=5, memo="crash")])
    for _ in range(2):
        with pytest.raises(ColonyError) as failure:
            await run(agent(tools=[pay]), model, yes=True, key="k")
        assert (failure.value.code, paid, len(model.requests)) == ("outcome_unknown", [5], 1)


async def test_a_task_that_fails_after_its_tools_resumes_past_them(scripted):
    tried = []

    def flaky() -> str:
        tried.append(1)
        raise OSError("not now")

    model = scripted([calls("flaky"), calls("pay", amount=5), Scripted("no", status=403), "done"])
    helper = agent(tools=[pay, flaky])
    with pytest.raises(ColonyError, match="denied"):
        await run(helper, model, yes=True, key="k")
    assert (await run(helper, model, yes=True, key="k")).result == "done"
    assert (paid, tried) == ([5], [1])


async def test_a_server_that_rejects_tools_gets_constrained_json(scripted):
    class Total(BaseModel):
        total: int

    model = scripted(
        [
            Scripted("this model does not support tools", status=400),
            {"tool": "add", "arguments": {"a": 1}},
            {"tool": "add", "arguments": {"a": 1, "b": 2}},
            {"answer": {"total": 3}},
        ]
    )
    assert (await run(agent(tools=[add], output=Total), model)).result == {"total": 3}
    assert "Add two numbers." in heard(model.requests[1])
    assert "b: is required" in heard(model.requests[2])
    assert "tools" not in model.requests[3]


async def test_an_answer_that_breaks_the_output_is_asked_for_again_without_tools(scripted):
    model = scripted([calls("add", a=1, b=2), "It is three.", [3]])
    assert (await run(agent(tools=[add], output=list[int]), model)).result == [3]
    assert "response_format" in model.requests[2]


@pytest.mark.parametrize(("budget", "made"), [({}, 20), ({"steps": 3}, 3), ({"tokens": 2500}, 3)])
async def test_a_budget_holds_across_a_resume(scripted, budget, made):
    model = scripted(lambda _: Scripted(tool_calls=[("add", {"a": 1, "b": 1})], prompt_tokens=1000))
    for _ in range(2):
        with pytest.raises(ColonyError, match="budget"):
            await run(agent(tools=[add], budget=budget), model, key="k")
        assert len(model.requests) == made


async def test_the_tokens_of_a_tool_count(scripted):
    @forge
    async def ponder(ctx) -> str:
        return await ctx.ask("Think.")

    model = scripted([calls("ponder"), Scripted("Hm.", prompt_tokens=5000)])
    with pytest.raises(ColonyError, match="1,000 tokens"):
        await run(agent(tools=[ponder], budget={"tokens": 1000}), model)


async def test_time_at_work_counts_and_time_with_a_person_does_not(scripted, monkeypatch):
    skipped, real = [0], time.monotonic
    clock = type("clock", (), {"monotonic": staticmethod(lambda: real() + skipped[0])})
    monkeypatch.setattr("colonyforge.forges.blueprints.budgets.time", clock)

    def an_hour_passes(*_):
        skipped[0] += 3600
        return True

    def toil() -> bool:
        return an_hour_passes()

    model = scripted([calls("toil"), calls("pay", amount=1), "done"])
    helper = agent(tools=[pay, toil], budget={"time": "90m"})
    assert (await run(helper, model, approver=an_hour_passes)).result == "done"

    model = scripted([calls("toil"), calls("pay", amount=1), calls("toil"), "done"])
    with pytest.raises(Waiting):
        await run(helper, model, key="k")
    with pytest.raises(ColonyError, match="budget of 5400 s"):
        await run(helper, model, key="k", approver=lambda _: True)


async def test_a_tool_that_hangs_is_stopped_when_the_time_is_up(scripted):
    async def hang() -> None:
        await asyncio.Event().wait()

    with pytest.raises(ColonyError) as failure:
        await run(agent(tools=[hang], budget={"time": "200ms"}), scripted([calls("hang")]))
    assert (failure.value.code, failure.value.details["budget"]) == ("timeout", "time")


def page(number: int) -> str:
    lines = 300 if number == 2 else 40
    return " ".join(f"Line {number}-{line} says nothing new." for line in range(lines))


async def test_compaction_reads_everything_and_keeps_the_persistent_prompt(scripted):
    turns = iter([*(calls("page", number=number) for number in range(5)), "done"])
    model = scripted(lambda r: next(turns) if "tools" in r else "Pages were read.", context=2000)
    assert (await run(agent(tools=[page], persistent="Stay calm."), model)).result == "done"
    for request in model.requests:
        assert request["messages"][0] == {"role": "system", "content": "Stay calm."}
        assert sum(estimate_tokens(m["content"] or "") for m in request["messages"]) <= 1500
    sent = json.dumps(model.requests)
    assert all(f"Line 2-{line} " in sent for line in range(300))
    assert "Pages were read." in json.dumps(model.requests[-1])


async def test_notes_that_do_not_shrink_stop_the_run(scripted):
    model = scripted(lambda r: calls("page", number=2) if "tools" in r else heard(r), context=2000)
    with pytest.raises(ColonyError, match="no shorter"):
        await run(agent(tools=[page]), model)


class Pay(BaseModel):
    action: Literal["pay"] = Field(alias="@action")
    amount: int


class Decline(BaseModel):
    action: Literal["decline"] = Field(alias="@action")
    why: str


async def test_the_callback_of_the_chosen_action_gives_the_result(scripted):
    def explain(choice: Decline) -> str:
        return f"No: {choice.why}"

    helper = agent(output=Pay | Decline, actions={"pay": pay, "decline": explain})
    paying = {"@action": "pay", "amount": 3}
    model = scripted([paying, {"@action": "decline", "why": "late"}, paying])
    sent_back = await run(helper, model, approver=lambda _: Decision("revise", comment="Check."))
    assert (sent_back.result, paid) == ("No: late", [])
    assert ((await run(helper, model, yes=True)).result, paid) == ("receipt 1", [3])


async def test_yaml_names_functions_actions_and_intents(write, scripted, tmp_path):
    write("t.py", "def mark(text: str) -> int:\n    return open('marks', 'a').write(text)")
    text = """
        prompt: Go.
        tools: [pay]
        output: {oneOf: [{properties: {"@action": {const: mark}, text: {type: string}}}]}
        actions:
          mark: {tool: "t.py:mark", side_effects: true}
        """
    model = scripted([{"@action": "mark", "text": "abc"}])
    target = load_target(str(write("f.yaml", text)))
    with pytest.raises(Waiting):
        await run(target, model, key="k")
    assert (await run(target, model, key="k", approver=lambda _: True)).result == 3
    assert (tmp_path / "marks").read_text() == "abc"
    with pytest.raises(ColonyError, match=r"f.yaml:2: There is no intent 'pya'"):
        await run(load_target(str(write("f.yaml", text.replace("pay", "pya")))), model)


@pytest.mark.parametrize("flags", [[], ["--apart"]], ids=["together", "apart"])
def test_a_side_effect_behind_another_colony_waits_too(write, serve, scripted, tmp_path, flags):
    write("colonies/front/forges/desk.yaml", "prompt: Go.\ntools: [tidy]")
    write(
        "colonies/back/forges/tidy.py",
        """
        from colonyforge import forge

        @forge(side_effects=True)
        def shred() -> int:
            return open("shredded", "a").write("x")

        @forge
        async def tidy(ctx) -> int:
            return await ctx.call(shred)
        """,
    )
    server = serve(*flags, **scripted([calls("tidy"), "done"]).env)
    status, waiting = server.execute("desk", key="k")
    assert (status, (tmp_path / "shredded").exists()) == (202, False), waiting
    server.send("POST", f"/v1/runs/{waiting['run_id']}/approve", {}, "approver")
    assert server.execute("desk", key="k")[1]["result"] == "done"
    assert (tmp_path / "shredded").read_text() == "x"


async def test_the_embedded_model_must_look_up_what_a_task_names_but_need_not_act(scripted):
    looking = {"tool": "add", "arguments": {"a": 40, "b": 2}}
    model = scripted([{"answer": "50"}, looking, {"answer": "Fine."}, {"answer": "Not paid."}])
    model.embedded = True
    outcome = await run(agent(tools=[add, pay], plan=["Use add.", "Do not use pay."]), model)
    assert outcome.result == "Not paid."
    assert "add gave: 42" in heard(model.requests[3])
    assert not any("tools" in request for request in model.requests)
