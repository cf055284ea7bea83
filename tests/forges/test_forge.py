import asyncio
import threading
from datetime import date

import pytest
from pydantic import BaseModel, Field

import colonyforge
from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.ledger.audit import audit
from colonyforge.models.tokens import estimate_tokens
from colonyforge.testing import Scripted

pytestmark = pytest.mark.both_stores


class Verdict(BaseModel):
    urgent: bool


@forge(persistent="You triage tickets.")
async def triage(ctx: Context, text: str, limit: int = 50) -> Verdict:
    """Decide whether a ticket is urgent."""
    return await ctx.ask(f"Is this ticket urgent?\n{text[:limit]}", Verdict)


@forge
def double(n: int) -> int:
    return 2 * n


def last_prompt(request):
    return request["messages"][-1]["content"]


def ancestors(ledger, evidence_id):
    found, waiting = {}, [evidence_id]
    while waiting:
        for parent in ledger.get(waiting.pop()).record.parents:
            if parent not in found:
                found[parent] = ledger.get(parent)
                waiting.append(parent)
    return sorted(found.values(), key=lambda evidence: evidence.index)


async def test_a_one_step_forge_costs_one_call_and_leaves_a_chain_of_evidence(scripted):
    model = scripted([{"urgent": True}])
    async with Runtime.open(model=model, forges=[triage]) as runtime:
        outcome = await runtime.execute("triage", {"text": "Fire!"})
        chain = ancestors(runtime.ledger, outcome.evidence_id)
        assert audit(runtime.ledger.store).problems == []
    assert (outcome.result, outcome.value) == ({"urgent": True}, Verdict(urgent=True))
    assert outcome.usage.model_calls == len(model.requests) == 1
    assert [(step.record.kind, step.data) for step in chain] == [
        ("input", {"text": "Fire!"}),
        ("reply", {"urgent": True}),
    ]
    sent = sum(estimate_tokens(message["content"]) for message in model.requests[0]["messages"])
    assert sent - estimate_tokens("You triage tickets.Is this ticket urgent?\nFire!") < 60
    assert "temperature" not in model.requests[0]


async def test_the_persistent_prompt_goes_with_every_call_and_every_correction(scripted):
    @forge(persistent="Be brief.")
    async def twice(ctx) -> int:
        return await ctx.ask(await ctx.ask("one"), int)

    model = scripted(["two", "no number", 2])
    async with Runtime.open(model=model) as runtime:
        assert (await runtime.execute(twice)).result == 2
    assert [request["messages"][0]["content"][:9] for request in model.requests] == [
        "Be brief."
    ] * 3


@pytest.mark.parametrize(
    ("params", "field"), [({}, "n"), ({"n": "2"}, "n"), ({"n": True}, "n"), ({"n": 1, "m": 2}, "m")]
)
async def test_bad_input_is_refused_by_field(runtime, params, field):
    with pytest.raises(ColonyError) as caught:
        await runtime.execute(double, params)
    assert caught.value.code == "invalid_input"
    assert caught.value.details["fields"][0]["field"] == field


async def test_parameters_arrive_typed_under_any_name(runtime):
    @forge
    async def describe(json: Verdict, schema: date, *, _n: int = Field(default=3, ge=1)) -> str:
        return f"{json.urgent} {schema.year} {_n}"

    outcome = await runtime.execute(
        describe, {"schema": date(2027, 1, 2), "json": {"urgent": False}}
    )
    assert outcome.result == "False 2027 3"


@pytest.mark.parametrize("value", [{"urgent": "yes"}, None, object(), Verdict.model_construct()])
async def test_an_output_that_breaks_its_contract_is_never_stored_as_an_answer(runtime, value):
    @forge
    async def careless() -> Verdict:
        return value

    with pytest.raises(ColonyError) as caught:
        await runtime.execute(careless)
    assert caught.value.code == "invalid_output"
    assert [step.record.kind for step in runtime.ledger.read()] == ["config", "input", "failure"]


async def test_an_output_that_breaks_a_constraint_is_rejected(runtime):
    @forge(constraints={"the probability is at least 0.99": lambda p: p >= 0.99})
    async def estimate(p: float) -> float:
        return p

    assert (await runtime.execute(estimate, {"p": 0.995})).result == 0.995
    with pytest.raises(ColonyError, match=r"at least 0\.99"):
        await runtime.execute(estimate, {"p": 0.98})


async def test_an_exception_is_named_and_holds_no_secret(runtime, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")

    @forge
    def leaky() -> int:
        raise KeyError("hunter2hunter2 at postgres://me:pw@db")

    with pytest.raises(ColonyError, match=r"test_forge.py:\d+: KeyError") as caught:
        await runtime.execute(leaky)
    assert caught.value.code == "forge_failed"
    for secret in ("hunter2", "me:pw"):
        assert secret not in str(runtime.ledger.read()) + caught.value.message


async def test_the_input_is_recorded_as_it_was_given(runtime):
    @forge
    async def consume(items) -> int:
        return items.pop()

    outcome = await runtime.execute(consume, {"items": [1, 2]})
    assert runtime.ledger.get(outcome.evidence_id).payload["input"] == {"items": [1, 2]}


async def test_input_past_the_nesting_limit_is_refused(runtime):
    value = 1
    for _ in range(70):
        value = [value]
    with pytest.raises(ColonyError) as caught:
        await runtime.execute(double, {"n": value})
    assert caught.value.code == "too_large"


async def test_a_plain_def_runs_off_the_loop_and_need_not_await(scripted):
    @forge
    def plain(ctx: Context) -> str:
        assert threading.current_thread() is not threading.main_thread()
        return f"{ctx.ask('hello')} {ctx.call(double, n=2)}"

    async with Runtime.open(model=scripted(["hi"])) as runtime:
        assert (await runtime.execute(plain)).result == "hi 4"


async def test_forges_call_forges_and_the_answer_descends_from_theirs(scripted):
    @forge
    async def outer(ctx: Context) -> list:
        return [(await ctx.call(triage, text="a")).urgent, await ctx.call("double", n=4)]

    async with Runtime.open(model=scripted([{"urgent": False}]), forges=[double]) as runtime:
        outcome = await runtime.execute(outer)
        steps = [
            (e.record.kind, e.record.name) for e in ancestors(runtime.ledger, outcome.evidence_id)
        ]
    assert (outcome.result, outcome.usage.model_calls) == ([False, 8], 1)
    assert steps == [
        ("input", "outer"),
        ("input", "triage"),
        ("reply", "triage"),
        ("answer", "triage"),
        ("answer", "double"),
    ]


async def test_endless_recursion_stops_at_the_depth_limit(runtime):
    @forge
    async def again(ctx: Context) -> int:
        return await ctx.call(again)

    with pytest.raises(ColonyError, match="more than 16 forges deep"):
        await runtime.execute(again)


async def test_map_keeps_order_and_its_branches_descend_only_from_what_came_before(scripted):
    @forge
    async def shout(ctx: Context, words: list[str]) -> list[str]:
        loud = await ctx.map(lambda ctx, word: ctx.ask(word), iter(words), concurrency=4)
        return await ctx.map(ask_again, loud)

    async def ask_again(ctx, word):
        return await ctx.ask(f"{word}!")

    words = [f"w{number}" for number in range(40)]
    async with Runtime.open(
        model=scripted(lambda request: last_prompt(request).upper())
    ) as runtime:
        outcome = await runtime.execute(shout, {"words": words})
        steps = ancestors(runtime.ledger, outcome.evidence_id)
    assert outcome.result == [f"{word.upper()}!" for word in words]
    assert sum(step.record.kind == "reply" for step in steps) == 80
    assert sum(len(step.record.parents) for step in steps) <= 3 * 40


async def test_a_failed_run_resumes_without_repeating_a_step_however_nested(scripted):
    @forge
    async def inner(ctx: Context, word: str) -> str:
        return await ctx.ask(word) + await ctx.ask(word) + await ctx.ask(f"last {word}")

    @forge
    async def outer(ctx: Context) -> str:
        return await ctx.call(inner, word="a") + await ctx.call(inner, word="b")

    model = scripted(["1", "2", "3", "4", "5", Scripted(status=400), "6"])
    async with Runtime.open(model=model) as runtime:
        with pytest.raises(ColonyError):
            await runtime.execute(outer, key="k")
    async with Runtime.open(model=model) as runtime:
        outcome = await runtime.execute(outer, key="k")
    assert (outcome.result, outcome.usage.model_calls, outcome.usage.reused_steps) == (
        "123456",
        1,
        3,
    )


async def test_changed_code_never_gets_the_reply_to_another_question(scripted):
    questions = ["first", "second"]

    @forge
    async def changing(ctx: Context) -> list[str]:
        replies = [await ctx.ask(question) for question in questions]
        assert len(replies) == 3
        return replies

    async with Runtime.open(model=scripted(last_prompt)) as runtime:
        with pytest.raises(ColonyError):
            await runtime.execute(changing, key="k")
        questions[:] = ["new", "second", "first"]
        outcome = await runtime.execute(changing, key="k")
    assert (outcome.result, outcome.usage.model_calls) == (questions, 1)


@pytest.mark.parametrize(
    ("options", "calls"), [({}, 4), ({"reuse": True}, 2), ({"reuse": True, "valid_for": "1ms"}, 4)]
)
async def test_replies_are_reused_across_runs_only_on_request_and_while_valid(
    scripted, options, calls
):
    @forge(**options)
    async def vote(ctx: Context) -> list[str]:
        return [await ctx.ask("same"), await ctx.ask("same")]

    model = scripted("abcd".replace("", " ").split())
    async with Runtime.open(model=model) as runtime:
        assert (await runtime.execute(vote)).result == ["a", "b"]
        await asyncio.sleep(0.005)
        again = await runtime.execute(vote)
        runs = {step.record.run for step in ancestors(runtime.ledger, again.evidence_id)}
    assert (len(model.requests), len(runs)) == (calls, 1)


def test_plain_code_can_run_a_forge():
    assert colonyforge.run(double, n=21).result == 42


async def test_so_can_a_notebook_whose_loop_is_running():
    assert colonyforge.run(double, n=21).result == 42


def test_calling_a_forge_directly_says_what_to_do():
    with pytest.raises(TypeError, match=r"colonyforge\.run\(double"):
        double(n=1)


def test_a_misspelt_option_names_the_nearest():
    with pytest.raises(ColonyError, match="Did you mean 'side_effects'"):
        forge(side_effect=True)


async def test_a_hint_may_name_a_class_that_is_defined_further_down(runtime):
    @forge
    def area(box: Box) -> int:
        return box.side**2

    class Box(BaseModel):
        side: int

    assert (await runtime.execute(area, {"box": {"side": 3}})).result == 9


async def test_a_hint_that_names_nothing_is_reported_with_its_line(runtime):
    @forge
    def area(box: Crate) -> int:  # noqa: F821
        return 0

    with pytest.raises(ColonyError, match=r"test_forge\.py:\d+: forge 'area'.*Crate"):
        await runtime.execute(area, {"box": 1})
