"""What a model's server does, and how the client copes."""

import asyncio
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.models import chat
from colonyforge.models.chat import Question, open_model
from colonyforge.models.embedded import engine
from colonyforge.models.tokens import estimate_tokens
from colonyforge.testing import Scripted, ScriptedModel

HELLO = [{"role": "user", "content": "Hello"}]
TEXT = Question(HELLO)
NUMBER = Question(HELLO, Contract.of(int))
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def short_pauses_and_no_settings(monkeypatch):
    monkeypatch.setattr(chat, "_FIRST_PAUSE", 0.0001)
    for name in ("CONTEXT", "CONCURRENCY"):
        monkeypatch.delenv(f"COLONY_MODEL_{name}", raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.fixture
def dead_address():
    """A port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


async def error_of(model, question=TEXT, deadline=None):
    with pytest.raises(ColonyError) as caught:
        await model.ask(question, deadline)
    return caught.value


def modes(model):
    return [request.get("response_format", {}).get("type") for request in model.requests]


@pytest.mark.parametrize(
    "rejection",
    [
        Scripted("This response_format type is unavailable now", status=400),
        Scripted(status=422, body="response_format.type `json_schema` is unavailable now"),
        Scripted(status=422, body={"detail": [{"loc": ["body", "response_format"], "msg": "bad"}]}),
    ],
)
async def test_a_server_without_schemas_costs_one_failed_request(rejection):
    with ScriptedModel([rejection, "1", '"x"', "true"]) as model:
        assert (await model.ask(NUMBER)).sent == {"mode": "json_object"}
        assert (await model.ask(Question(HELLO, Contract.of(bool)))).value is True
    assert modes(model) == ["json_schema"] + ["json_object"] * 3
    words, schema = model.requests[1]["messages"][-1]["content"].rsplit("\n", 1)
    assert "JSON" in words and estimate_tokens(words) < 30 and '"integer"' in schema


async def test_a_server_without_any_format_is_asked_in_words():
    rejection = Scripted("Unknown parameter: response_format", status=400)
    with ScriptedModel([rejection, rejection, "1", "2"]) as model:
        replies = [await model.ask(NUMBER), await model.ask(NUMBER)]
    assert [(reply.calls, reply.sent["mode"]) for reply in replies] == [
        (3, "prompt"),
        (1, "prompt"),
    ]


@pytest.mark.parametrize(
    "rejection",
    [
        Scripted("Invalid schema for response_format: 'temperature' lacks a type", status=400),
        Scripted(status=500, body={"error": "invalid JSON schema in format"}),
        Scripted("Failed to initialize samplers: failed to parse grammar", status=400),
    ],
)
async def test_a_rejected_keyword_weakens_that_contract_only(rejection):
    with ScriptedModel([rejection, "1", "2", "true"]) as model:
        await model.ask(Question(HELLO, NUMBER.contract, temperature=0))
        await model.ask(NUMBER)
        await model.ask(Question(HELLO, Contract.of(bool)))
    assert modes(model) == ["json_schema", "json_object", "json_object", "json_schema"]
    assert model.requests[1]["temperature"] == 0


@pytest.mark.parametrize(
    ("message", "sent"),
    [
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            {"max_completion_tokens": 9000, "temperature": 0.2},
        ),
        ("Unsupported value: 'temperature' does not support 0.2", {"max_tokens": 9000}),
        (
            "max_tokens is too large: 9000. This model supports at most 4096 completion tokens",
            {"max_tokens": 4096, "temperature": 0.2},
        ),
        (
            "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
            {"max_tokens": 8192, "temperature": 0.2},
        ),
        ("max_tokens is too large", {"max_tokens": 4500, "temperature": 0.2}),
    ],
)
async def test_a_rejected_setting_is_adapted_recorded_and_remembered(message, sent):
    question = Question(HELLO, max_tokens=9000, temperature=0.2)
    with ScriptedModel([Scripted(message, status=400), "a", "b"]) as model:
        first, second = await model.ask(question), await model.ask(question)
    assert first.sent == second.sent == {"mode": "text", **sent}
    assert model.requests[2] == {"model": "scripted", "messages": HELLO, **sent}


async def test_one_temperature_out_of_range_does_not_cost_others_theirs():
    with ScriptedModel([Scripted("temperature: range: 0..1", status=400), "a", "b"]) as model:
        await model.ask(Question(HELLO, temperature=1.5))
        await model.ask(Question(HELLO, temperature=0))
    assert [request.get("temperature") for request in model.requests] == [1.5, None, 0]


async def test_a_limit_that_overflows_the_context_shrinks_for_that_question():
    message = (
        "This model's maximum context length is 6048 tokens. However, you requested 6616 tokens "
        "(568 in the messages, 6048 in the completion)."
    )
    with ScriptedModel([Scripted(message, status=400), "a", "b"]) as model:
        for _ in range(2):
            await model.ask(Question(HELLO, max_tokens=6048))
    assert [request["max_tokens"] for request in model.requests] == [6048, 5480, 6048]


@pytest.mark.parametrize(
    "fault",
    [
        Scripted("This model's maximum context length is 4096 tokens.", status=400),
        Scripted("request exceeds the available context size (4096 tokens)", status=500),
        Scripted(body={"error": {"message": "Context window of 4096 exceeded", "code": 400}}),
    ],
)
async def test_a_prompt_that_overflows_names_the_context_size(fault):
    with ScriptedModel([fault]) as model:
        error = await error_of(model, NUMBER)
    assert error.code == "too_large" and "COLONY_MODEL_CONTEXT to 4096" in error.message


@pytest.mark.parametrize(
    "fault",
    [
        Scripted(status=500),
        Scripted(status=502, body="<html>Bad gateway</html>"),
        Scripted(drop=True),
        Scripted(body={"choices": []}),
        Scripted(body={"error": {"message": "Overloaded"}}),
        Scripted(body=b"\xff\x00"),
        Scripted(body=[1]),
        Scripted("half", finish_reason="insufficient_system_resource"),
    ],
)
async def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_outage(fault):
    with ScriptedModel([fault, "fine", *[fault] * 9]) as model:
        assert (await model.ask(TEXT)).value == "fine"
        error = await error_of(model)
    assert (error.code, error.details["outage"]) == ("model_unavailable", True)
    assert len(model.requests) == 2 + 4


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (Scripted(status=401), "OPENAI_API_KEY"),
        (Scripted(body={"error": {"code": 401, "message": "No auth"}}), "OPENAI_API_KEY"),
        (Scripted(status=404), "COLONY_MODEL"),
        (Scripted(status=307, headers={"Location": "/elsewhere"}), "OPENAI_BASE_URL"),
        (Scripted(body="<!DOCTYPE html><p>Welcome"), "OPENAI_BASE_URL"),
        (Scripted(status=429, body={"error": {"code": "insufficient_quota"}}), "credit"),
        (Scripted("Roles must alternate", status=400), "Roles must alternate"),
    ],
)
async def test_a_wrong_setting_fails_at_once_and_is_no_outage(fault, fix):
    with ScriptedModel([fault, "fine"]) as model:
        error = await error_of(model)
    assert (error.code, error.details["outage"]) == ("model_unavailable", False)
    assert fix in error.message and len(model.requests) == 1


async def test_retry_after_is_waited_for():
    with ScriptedModel([Scripted(status=429, headers={"Retry-After": "0.2"}), "fine"]) as model:
        started = time.monotonic()
        assert (await model.ask(TEXT)).value == "fine"
        assert time.monotonic() - started >= 0.19


@pytest.mark.parametrize("spell", [str, lambda wait: formatdate(time.time() + wait, usegmt=True)])
async def test_a_wait_beyond_the_deadline_fails_at_once(spell):
    with ScriptedModel([Scripted(status=503, headers={"Retry-After": spell(100)})]) as model:
        error = await error_of(model, deadline=time.monotonic() + 50)
    assert error.code == "model_unavailable" and 90 < error.details["retry_after"] <= 100


async def test_the_deadline_ends_a_slow_request_and_frees_its_slot():
    with ScriptedModel(
        lambda request: Scripted("hi", delay=60 * ("max_tokens" in request)), concurrency=1
    ) as model:
        slow = Question(HELLO, max_tokens=5)
        assert (await error_of(model, slow, time.monotonic() + 0.2)).code == "timeout"
        assert (await error_of(model, deadline=time.monotonic() - 1)).details["calls"] == 0
        assert (await model.ask(TEXT)).value == "hi"


async def test_an_enormous_reply_is_refused():
    with ScriptedModel([Scripted(body=b" " * 5_000_000)]) as model:
        assert "4 MB" in (await error_of(model)).message


async def test_concurrency_is_reached_and_never_passed():
    together, inside, peaks = threading.Barrier(3, timeout=20), [], []

    def reply(request):
        inside.append(request)
        together.wait()
        time.sleep(0.02)
        peaks.append(len(inside))
        inside.pop()
        return "hi"

    with ScriptedModel(reply, concurrency=3) as model:
        await asyncio.gather(*(model.ask(TEXT) for _ in range(9)))
    assert max(peaks) == 3


def test_one_model_serves_loops_in_several_threads():
    with ScriptedModel(lambda request: "hi") as model, ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: asyncio.run(model.ask(TEXT)).value, range(12))
        assert list(replies) == ["hi"] * 12


async def test_an_unreachable_server_is_named_without_its_credentials(environment, dead_address):
    environment(OPENAI_BASE_URL=f"http://ann:hunter2@{dead_address}/v1?key=hunter2")
    error = await error_of(open_model("openai:x"))
    assert f"http://{dead_address}/v1" in error.message and "OPENAI_BASE_URL" in error.message
    assert (error.details["outage"], error.details["calls"]) == (True, 1)
    assert "hunter2" not in "".join(traceback.format_exception(error))


async def test_secrets_that_the_server_repeats_stay_out_of_errors(environment):
    with ScriptedModel([Scripted("Bad: sk-secret and hunter2", status=400)]) as server:
        url = server.url.replace("//", "//ann:hunter2@")
        environment(OPENAI_BASE_URL=url, OPENAI_API_KEY="sk-secret\n")
        error = await error_of(open_model("openai:x"))
    assert "Bad: *** and ***" in error.message
    assert server.request_headers[0]["Authorization"] == "Bearer sk-secret"


async def test_openai_without_a_key_fails_before_any_request(environment, dead_address):
    environment(HTTPS_PROXY=f"http://{dead_address}")  # a regression stays on this machine
    error = await error_of(open_model("openai:x"))
    assert "OPENAI_API_KEY is not set" in error.message and error.details["outage"] is False


async def test_proxy_variables_are_honoured(environment, dead_address):
    with ScriptedModel(["by proxy"]) as proxy:
        environment(OPENAI_BASE_URL=f"http://{dead_address}", HTTP_PROXY=proxy.url[:-3])
        assert (await open_model("openai:x").ask(TEXT)).value == "by proxy"
        environment(NO_PROXY="127.0.0.1")
        assert "Cannot reach" in (await error_of(open_model("openai:x"))).message


@pytest.mark.parametrize(
    ("spec", "variables", "fix"),
    [
        ("gpt-x", {}, "openai:NAME"),
        ("local:", {}, "local:SOURCE"),
        ("openai:x", {"COLONY_MODEL_CONTEXT": "8k"}, "COLONY_MODEL_CONTEXT"),
        ("local:x", {"COLONY_MODEL_CONCURRENCY": "0"}, "COLONY_MODEL_CONCURRENCY"),
        ("openai:x", {"OPENAI_BASE_URL": "localhost:8000"}, "OPENAI_BASE_URL"),
        ("openai:x", {"OPENAI_API_KEY": "“key”"}, "OPENAI_API_KEY"),
    ],
)
def test_a_wrong_name_or_variable_names_the_fix(environment, spec, variables, fix):
    environment(**variables)
    with pytest.raises(ColonyError, match=fix):
        open_model(spec)


def test_opening_a_model_loads_nothing_heavy():
    code = (
        "import sys; from colonyforge.models.chat import open_model\n"
        "model = open_model(None); open_model('openai:x')\n"
        "print(model.embedded, model.context, model.concurrency)\n"
        "print({'aiohttp', 'xllamacpp', 'numpy'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["True", "4096", "2", "set()"]


async def test_an_engine_that_cannot_start_fails_every_waiter(tmp_path):
    model = open_model(f"local:{tmp_path}/absent.gguf")
    errors = await asyncio.gather(error_of(model), error_of(model))
    assert all("absent.gguf" in error.message for error in errors)


@pytest.mark.real_model
async def test_the_embedded_engine_keeps_a_contract_and_survives_a_crash(environment, dead_address):
    model = open_model(f"local:{SMALLEST}")
    running = await asyncio.to_thread(engine.start_engine, SMALLEST, context=4096, slots=2)
    environment(HTTP_PROXY=f"http://{dead_address}")
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    question = Question(messages, Contract({"enum": ["Paris", "Rome"]}), temperature=0)

    reply = await model.ask(question)
    assert (reply.value, reply.calls, reply.model) == ("Paris", 1, running.name)
    assert reply.sent == {"mode": "json_schema", "max_tokens": 512, "temperature": 0}

    error = await error_of(model, Question([{"role": "user", "content": "word " * 5000}]))
    assert (error.code, error.details["context"]) == ("too_large", 4096)

    running.stop()
    assert (await model.ask(question)).value == "Paris"
    await model.close()
