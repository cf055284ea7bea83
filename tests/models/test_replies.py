"""What a model writes, and what the caller gets."""

import json

import pytest
from pydantic import BaseModel, field_validator

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.models.chat import Question, ToolSpec
from colonyforge.models.tokens import estimate_tokens
from colonyforge.testing import Scripted, ScriptedModel

NOTE = Contract({"type": "object", "required": ["a"], "properties": {"a": {"type": "string"}}})
HELLO = [{"role": "user", "content": "Hello"}]
GOOD, DRAFT = '{"a": "yes"}', '{"a": "draft"}'


async def ask(script, contract=NOTE, messages=HELLO, **settings):
    """The reply or the error, and the requests that it took."""
    with ScriptedModel(script) as model:
        try:
            return await model.ask(Question(messages, contract, **settings)), model.requests
        except ColonyError as error:
            return error, model.requests
        finally:
            await model.close()


async def test_a_first_attempt_is_one_request_with_nothing_added():
    reply, [request] = await ask([GOOD])
    assert (reply.value, reply.calls, reply.sent) == ({"a": "yes"}, 1, {"mode": "json_schema"})
    assert request.keys() == {"model", "messages", "response_format"}
    assert request["messages"] == HELLO


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{GOOD}\n```",
        f"\ufeff{GOOD}",
        f"Here's the \"answer {{as asked}}, see [1]: {GOOD} Anything else?",
        f'{GOOD}, that is, {{ "a":"yes" }}',
        f"<think>{DRAFT}</think>{GOOD}",
        f"Sure. <think>{DRAFT} {{</think>\n```\n{GOOD}\n```",
        f"Perhaps {DRAFT}\n</think>\n{GOOD}",
        f'{DRAFT} or {{"a": "unfinished\n</think>\n{GOOD}',
    ],
)
async def test_the_answer_is_found_among_prose_and_thinking(text):
    reply, _ = await ask([text])
    assert reply.value == {"a": "yes"}


@pytest.mark.parametrize("frame", ["%s", "Here:\n```json\n%s\n```", "<think>hm</think>%s"])
async def test_fences_braces_and_tags_in_strings_are_untouched(frame):
    value = {"a": '```json\n{"a": "x"}\n``` <think>}]</think> \\ "'}
    reply, _ = await ask([frame % json.dumps(value)])
    assert reply.value == value


@pytest.mark.parametrize(
    "text",
    [
        "",
        Scripted(None),
        f"<think>{DRAFT}",
        f"<think>{DRAFT}</think>",
        f"{DRAFT}</think>No idea.",
        f"Either {DRAFT} or {GOOD}",
        f'{{"outer": {GOOD}',
        f'{{"outer": {GOOD}, oops}}',
        f'"outer": {GOOD}}}',
        f"[{GOOD},",
        f'For example {DRAFT}. Mine is {{"a": "yes",}}',
        '{"a": NaN}',
    ],
)
async def test_a_doubtful_reply_is_never_a_result(text):
    error, requests = await ask([text] * 3)
    assert (error.code, len(requests), error.details["calls"]) == ("invalid_output", 3, 3)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("piece", ["{", "[", '{"', '\\"{', "{</think>", "<think>", "[] ", "```\n "])
async def test_long_junk_does_not_take_quadratic_time(piece):
    reply, _ = await ask([piece * 100_000, GOOD])
    assert (reply.value, reply.calls) == ({"a": "yes"}, 2)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("<think>draft</think>\nHi", "Hi"),
        ("draft\n</think>\nHi", "Hi"),
        ("Close it with `</think>`.", "Close it with `</think>`."),
        ("Use <think>x</think> tags.", "Use <think>x</think> tags."),
        (f"```\n{GOOD}\n```", f"```\n{GOOD}\n```"),
    ],
)
async def test_plain_text_loses_only_its_thinking(text, value):
    reply, _ = await ask([text], None)
    assert (reply.value, reply.sent) == (value, {"mode": "text"})


@pytest.mark.parametrize(
    ("shape", "text", "value"),
    [
        (list[int], '{"value": [1]}', [1]),
        (list[int], "It is [1].", [1]),
        (int, "The number:\n```json\n4\n```", 4),
        (int | None, '{"value": null}', None),
        (bool, "<think>true</think>false", False),
        ({"enum": ["spam", "ham"]}, "spam", "spam"),
        ({"required": ["value"], "type": ["object", "null"]}, '{"value": 1}', {"value": 1}),
        (True, '{"value": {"b": 1}}', {"b": 1}),
    ],
)
async def test_other_roots_are_sent_wrapped_and_accepted_either_way(shape, text, value):
    reply, [request] = await ask([text], Contract.of(shape))
    assert reply.value == value
    assert request["response_format"]["json_schema"]["schema"]["required"] == ["value"]


async def test_wrapping_keeps_references_whole():
    items = {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/leaf"}]}
    tree = Contract({"type": "array", "items": items, "$defs": {"leaf": {"type": "integer"}}})
    _, [request] = await ask([[1, [2]]], tree)
    sent = Contract(request["response_format"]["json_schema"]["schema"])
    assert not sent.problems({"value": [1, [2]]})
    assert sent.problems({"value": [["x"]]})


async def test_strict_mode_is_claimed_only_where_its_rules_hold():
    _, [request] = await ask([GOOD])
    sent = request["response_format"]["json_schema"]
    assert sent["strict"] and sent["schema"]["additionalProperties"] is False
    assert "additionalProperties" not in NOTE.schema

    optional = Contract({**NOTE.schema, "required": []})
    reply, [request] = await ask([{}], optional)
    sent = request["response_format"]["json_schema"]
    assert (reply.value, sent["strict"], sent["schema"]) == ({}, False, optional.schema)


async def test_a_correction_says_what_was_wrong_and_usage_is_summed():
    class Order(BaseModel):
        count: int

        @field_validator("count")
        @classmethod
        def even(cls, count):
            if count % 2:
                raise ValueError("must be even")
            return count

    script = [Scripted({"count": count}, prompt_tokens=10) for count in (1, 2)]
    reply, requests = await ask(script, Contract.of(Order))
    assert (reply.value, reply.calls, reply.input_tokens) == ({"count": 2}, 2, 20)
    assert "count: must be even" in requests[1]["messages"][-1]["content"]
    assert len(HELLO) == 1


async def test_a_cut_off_reply_is_asked_again_with_room_even_if_it_parses():
    cut = Scripted(DRAFT, finish_reason="length")
    reply, requests = await ask([cut, GOOD])
    assert reply.value == {"a": "yes"}
    assert [request.get("max_tokens") for request in requests] == [None, 1024]

    error, requests = await ask([cut, cut, GOOD])
    assert (error.code, len(requests)) == ("model_truncated", 2)


async def test_the_callers_token_limit_is_never_exceeded():
    error, requests = await ask([Scripted(DRAFT, finish_reason="length"), GOOD], max_tokens=50)
    assert (error.code, len(requests)) == ("model_truncated", 1)


@pytest.mark.parametrize(
    "refusal",
    [
        Scripted(GOOD, finish_reason="content_filter"),
        Scripted(body={"choices": [{"message": {"content": None, "refusal": "No."}}]}),
        Scripted(body={"choices": [], "promptFeedback": {"blockReason": "SAFETY"}}),
        Scripted(status=400, body={"error": {"code": "content_filter", "message": "Filtered"}}),
        Scripted("Content Exists Risk", status=400),
        "I'm sorry, but I can't help with that.",
    ],
)
async def test_a_refusal_is_final(refusal):
    error, requests = await ask([refusal, GOOD])
    assert (error.code, len(requests)) == ("model_refused", 1)


@pytest.mark.parametrize("arguments", [{}, "{}", "", None])
async def test_tool_arguments_are_accepted_in_every_spelling(arguments):
    call = {"function": {"name": "now", "arguments": arguments}}
    body = {"model": "real-2", "choices": [{"message": {"tool_calls": [call]}}]}
    tools = [ToolSpec("now", "The time", Contract({"type": "object"}))]
    reply, [request] = await ask([Scripted(body=body)], None, tools=tools)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("now", {})]
    assert reply.tool_calls[0].id and reply.model == "real-2"
    assert request["tools"][0]["function"]["parameters"] == {"type": "object"}


@pytest.mark.parametrize(
    ("call", "problem"),
    [(("save", ""), "required"), (("sav", {}), "mean 'save'"), (("save", '{"a'), "not valid JSON")],
)
async def test_a_wrong_tool_call_is_corrected(call, problem):
    script = [Scripted(tool_calls=[call]), Scripted(tool_calls=[("save", GOOD)])]
    reply, requests = await ask(script, None, tools=[ToolSpec("save", "Saves", NOTE)])
    assert reply.tool_calls[0].arguments == {"a": "yes"}
    assert problem in requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("prompt", "read"),
    [
        ("the quick brown fox " * 1100, 2050),
        ("鲁镇的酒店的格局，" * 800, 2048),
        ("word " * 900, 99),
    ],
    ids=["english", "chinese", "short"],
)
async def test_a_prompt_that_the_server_cut_is_an_error(prompt, read):
    messages = [{"role": "user", "content": prompt}]
    error, _ = await ask([Scripted(GOOD, prompt_tokens=read)], messages=messages)
    assert error.code == "too_large"
    assert f"COLONY_MODEL_CONTEXT={read}" in error.message


@pytest.mark.parametrize(
    ("prompt", "read"),
    [("internationally " * 2000, 2048), ("a" + " " * 50_000, 400), ("word " * 900, 0)],
    ids=["long words", "spaces", "no usage"],
)
async def test_a_frugal_tokenizer_is_not_mistaken_for_a_cut(prompt, read):
    messages = [{"role": "user", "content": prompt}]
    reply, _ = await ask([Scripted(GOOD, prompt_tokens=read)], messages=messages)
    assert reply.value == {"a": "yes"}


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("", 0, 0),
        ("the old man went home " * 10, 50, 70),
        ("酒店" * 50, 170, 220),
        ("7" * 50, 50, 75),
    ],
)
def test_token_estimates_err_high_in_every_script(text, least, most):
    assert least <= estimate_tokens(text) <= most
