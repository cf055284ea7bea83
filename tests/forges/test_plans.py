import json
import re
import threading

import pytest

from colonyforge import ColonyError, Decision, Runtime, Waiting, forge
from colonyforge.forges.blueprints.blueprint import Blueprint
from colonyforge.forges.loading import load_target
from colonyforge.testing import Scripted

DIAMOND = """
prompt: About {{ topic }}.
persistent: Be brief.
plan:
  - {name: a, goal: Study {{ topic }}}
  - {name: b, prompt: Second}
  - {subtask_name: c, subtask_goal: Third, depends_on: a}
  - name: d
    goal: Fourth
    depends_on: [b, c]
""".replace("Study {{ topic }}", '"Study {{ topic }}"')


def said(request):
    return request["messages"][-1]["content"]


def task_of(request):
    found = re.search(r"nothing else \((.*?)\)", said(request))
    return found[1] if found else "result"


def by_task(request):
    return f"<{task_of(request)} done>"


def written(*tasks):
    rows = [{"subtask_name": n, "subtask_goal": goal, "depends_on": on} for n, goal, on in tasks]
    return {"@action": "plan", "query": "q", "main_task": "t", "main_task_goal": "g", "tasks": rows}


@pytest.fixture
def run(write):
    async def run(text, model, **options):
        async with Runtime.open(model=model) as runtime:
            target = load_target(str(write("f.yaml", text)))
            params = dict.fromkeys(target.input.fields, "bees")
            return await runtime.execute(target, params, **options)

    return run


@pytest.mark.parametrize(
    ("more", "calls", "result"), [("", 4, "<d done>"), ("result: Sum up.", 5, "<result done>")]
)
async def test_k_tasks_cost_k_calls_and_a_result_prompt_one(run, scripted, more, calls, result):
    model = scripted(by_task)
    outcome = await run(DIAMOND + more, model)
    assert (outcome.result, outcome.usage.model_calls, len(model.requests)) == (
        result,
        calls,
        calls,
    )
    assert all(request["messages"][0]["content"] == "Be brief." for request in model.requests)


async def test_a_task_sees_and_descends_from_only_what_it_depends_on(run, scripted, ledger):
    c_began = threading.Event()

    def script(request):
        if task_of(request) == "c":
            c_began.set()
        if task_of(request) == "b":
            assert c_began.wait(30), "c waited for b, which it does not depend on"
        return by_task(request)

    model, reports = scripted(script), []
    await run(DIAMOND, model, on_progress=reports.append)
    seen = {task_of(request): said(request) for request in model.requests}
    assert "About bees." in seen["c"] and "Study bees" in seen["a"]
    assert re.findall("<(.) done>", seen["c"]) == ["a"]
    assert re.findall("<(.) done>", seen["d"]) == ["b", "c"]
    labels = {step.id: step.payload.get("label") for step in ledger.read()}
    parents = {labels[s.id]: {labels[p] for p in s.record.parents} for s in ledger.read()}
    assert [parents[name] for name in "abcd"] == [{"plan"}, {"plan"}, {"a"}, {"b", "c"}]
    assert [(r.done, r.total) for r in reports if r.stage] == [(n, 4) for n in range(5)]


async def test_several_last_tasks_give_text_together_or_a_value_through_the_last(run, scripted):
    text = "prompt: Go.\nplan: [{name: a, goal: A}, {name: b, goal: B}]\n"
    assert (await run(text, scripted(by_task))).result == "a:\n<a done>\n\nb:\n<b done>"
    model = scripted(["first", {"n": 1}])
    assert (await run(text + "output: {type: object}", model)).result == {"n": 1}
    assert "first" in said(model.requests[1])


async def test_the_parts_of_an_aiforge_task_come_before_it(run, scripted):
    plan = written(("x", "X", []), ("y", "Y", ["x"]))
    plan["tasks"][1]["sub_subtasks"] = [
        {"subtask_name": "x", "subtask_goal": "inner", "depends_on": ["z"]},
        {"subtask_name": "z", "subtask_goal": "Z"},
    ]
    model = scripted(by_task)
    await run(f"prompt: Go.\nplan: {json.dumps(plan)}", model)
    assert [task_of(request) for request in model.requests] == ["x", "y/z", "y/x", "y"]


async def test_a_failed_task_fails_the_run_and_only_the_rest_is_paid_on_resume(run, scripted):
    model = scripted(lambda r: Scripted("no", status=403) if task_of(r) == "c" else by_task(r))
    with pytest.raises(ColonyError) as failure:
        await run(DIAMOND, model, key="k")
    assert failure.value.details["task"] == "c"
    model = scripted(by_task)
    assert (await run(DIAMOND, model, key="k")).result == "<d done>"
    assert [task_of(request) for request in model.requests] == ["c", "d"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[b, c]", "[b, cc]", r"f.yaml:9: .*depends on 'cc'.* Did you mean 'c'"),
        ("depends_on: a", "depends_on: d", r"f.yaml:(6|9): .*cycle"),
        ("name: d", "name: a", r"f.yaml:7: .*two tasks are named 'a'"),
        ("goal: Fourth", "gaol: Fourth", r"f.yaml:8: .*Did you mean 'goal'"),
        ("goal: Fourth", "goal: x {{", r"f.yaml:8: the template is not valid"),
        ("persistent: Be brief.", "budget: {time: soon}", r"f.yaml:2: .*not a length of time"),
        ("persistent: Be brief.", "budget: {step: 3}", r"f.yaml:2: .*Did you mean 'steps'"),
        ("persistent: Be brief.", "tools: [gone.py:x]", r"f.yaml:2: the file gone.py does not"),
        ("persistent: Be brief.", "tools: [f.yaml]", r"f.yaml:2: .*a tool of itself"),
        ("persistent: Be brief.", "tools: [{mcp: x, tool: y}]", r"f.yaml:2: .*mean 'tools'"),
        ("persistent: Be brief.", "actions: {go: x}", r"f.yaml:2: No alternative"),
    ],
)
def test_a_fault_shows_at_load_with_its_line(write, old, new, message):
    with pytest.raises(ColonyError, match=message):
        load_target(str(write("f.yaml", DIAMOND.replace(old, new))))


async def test_a_written_plan_waits_for_a_person_and_stays_text(run, scripted):
    plan = written(("a", "Say {{ 7 * 7 }}", []))
    model = scripted([f"Here:\n```json\n{json.dumps(plan)}\n```", "done"])
    with pytest.raises(Waiting):
        await run("prompt: Go.\nplan: model", model, key="k")
    assert len(model.requests) == 1
    outcome = await run("prompt: Go.\nplan: model", model, key="k", approver=lambda _: True)
    assert outcome.result == "done"
    assert "Say {{ 7 * 7 }}" in said(model.requests[1])


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([("a", "A", ["b"]), ("b", "B", ["a"])], "cycle"),
        ([("a", "A", ["ghost"])], "not a task"),
        ([("a", "A", []), ("a", "B", [])], "two tasks"),
        ([(f"t{n}", "A", []) for n in range(33)], "at most 32"),
    ],
)
async def test_a_plan_that_cannot_be_followed_is_an_error(run, scripted, tasks, message):
    model = scripted(lambda _: written(*tasks))
    with pytest.raises(ColonyError, match=message) as failure:
        await run("prompt: Go.\nplan: auto", model, yes=True)
    assert failure.value.code == "invalid_output"
    assert message in said(model.requests[1])


async def test_a_plan_can_be_sent_back_and_edited(run, scripted):
    model = scripted([written(("a", "A", [])), written(("b", "B", [])), "done"])
    decisions = [
        Decision("revise", comment="Too vague."),
        Decision("edit", [{"name": "e", "goal": "E", "depends_on": ["e"]}]),
        Decision("edit", [{"name": "mine", "goal": "Mine"}]),
    ]
    titles = []

    def approver(proposal):
        titles.append(proposal.title)
        return decisions.pop(0)

    await run("prompt: Go.\nplan: model", model, approver=approver)
    assert "Too vague." in said(model.requests[1])
    assert "cycle" in titles[2]
    assert task_of(model.requests[2]) == "mine"


async def test_a_python_blueprint_hands_the_results_to_its_handler(scripted):
    blueprint = Blueprint("About {{ text }}", plan=["One", "Two"], result=lambda done: list(done))

    @forge
    async def both(ctx, text: str) -> list[str]:
        return await ctx.follow(blueprint, text=text)

    model = scripted(by_task)
    async with Runtime.open(model=model) as runtime:
        assert (await runtime.execute(both, {"text": "{{ x }}"})).result == ["task 1", "task 2"]
    assert "About {{ x }}" in said(model.requests[1])
    assert "<task 1 done>" in said(model.requests[1])
