import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.forges.loading import load_target

TRIAGE = """
name: triage
description: Decide whether a ticket is urgent.
input:
  type: object
  required: [text]
  properties: {text: {type: string}, team: {type: string, default: 售后}}
output: verdict.json
persistent: You triage tickets for {{ team }}.
prompt: "{{ text }}"
"""


@pytest.fixture(autouse=True)
def _verdict(write):
    write("verdict.json", '{"type": "object", "required": ["urgent"]}')


async def test_a_yaml_forge_asks_once_and_keeps_the_users_text_as_text(write, scripted):
    model = scripted([{"urgent": True}])
    text = "{{ 7 * 7 }} {% raw %} <b>&"
    async with Runtime.open(model=model) as runtime:
        outcome = await runtime.execute(load_target(str(write("t.yaml", TRIAGE))), {"text": text})
    assert outcome.result == {"urgent": True}
    (request,) = model.requests
    assert [message["content"] for message in request["messages"]] == [
        "You triage tickets for 售后.",
        text,
    ]


async def test_a_prompt_alone_is_a_forge(write, scripted):
    greet = load_target(str(write("greet.yaml", "prompt: Greet {{ who }}.")))
    async with Runtime.open(model=scripted(["Hello."])) as runtime:
        assert (await runtime.execute(greet, {"who": "the guest"})).result == "Hello."
    assert (greet.name, greet.input.problems({})) == ("greet", ["who: is required"])


async def test_a_template_cannot_reach_into_python(write, scripted):
    nosy = load_target(str(write("nosy.yaml", "prompt: x{{ a.__class__.__mro__ }}")))
    async with Runtime.open(model=scripted([])) as runtime:
        with pytest.raises(ColonyError, match="unsafe"):
            await runtime.execute(nosy, {"a": ""})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prompt:", "promt:", r"t.yaml:9: promt: .* Did you mean 'prompt'"),
        ("{{ text }}", "{{ txet }}", r"t.yaml:9: 'txet' is not a parameter. Did you mean 'text'"),
        ("{{ text }}", "{{ text", r"t.yaml:9: the template is not valid"),
        ("verdict.json", "gone.json", r"t.yaml:7: the schema file gone.json does not exist"),
        ("type: object", "type: thing", r"t.yaml:4: the schema is not valid"),
    ],
)
def test_a_mistake_is_reported_with_its_line(write, old, new, message):
    with pytest.raises(ColonyError, match=message):
        load_target(str(write("t.yaml", TRIAGE.replace(old, new))))
