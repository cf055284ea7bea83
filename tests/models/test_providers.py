"""Each provider's real SDK, against a loopback server that speaks its wire format."""

import asyncio
import json
import os
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.models import chat
from colonyforge.models.chat import Question, ToolSpec, open_model

pytest.importorskip("pydantic_ai")

KEY, SESSION = "fake-key-0123456789", "fake-session-0123456789"
HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
CITY = Contract(
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
)
TOOLS = [ToolSpec("weather", "Tells the weather.", CITY)]
OSLO = '{"city": "Oslo"}'


def anthropic(text, calls, ending):
    content = [{"type": "text", "text": text}] if text else []
    content += [{"type": "tool_use", "id": i, "name": "weather", "input": a} for i, a in calls]
    reason = {"cut": "max_tokens", "refused": "refusal", "odd": None}.get(ending, "end_turn")
    usage = {"input_tokens": 11, "output_tokens": 7}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "served-1"}
    return {**head, "content": content, "stop_reason": reason, "usage": usage}


def google(text, calls, ending):
    parts = [{"text": text}] if text else []
    parts += [{"functionCall": {"id": i, "name": "weather", "args": a}} for i, a in calls]
    reason = {"cut": "MAX_TOKENS", "refused": "SAFETY", "odd": "OTHER"}.get(ending, "STOP")
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 7}
    return {"candidates": [candidate], "modelVersion": "served-1", "usageMetadata": usage}


def bedrock(text, calls, ending):
    content = [{"text": text}] if text else []
    content += [{"toolUse": {"toolUseId": i, "name": "weather", "input": a}} for i, a in calls]
    reasons = {"cut": "max_tokens", "refused": "guardrail_intervened", "odd": "other"}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": reasons.get(ending, "end_turn"),
        "usage": {"inputTokens": 11, "outputTokens": 7, "totalTokens": 18},
        "trace": {"promptRouter": {"invokedModelId": "served-1"}},
    }


def function_call(call_id, arguments):
    function = {"name": "weather", "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def azure(text, calls, ending):
    called = [function_call(*call) for call in calls] or None
    message = {"role": "assistant", "content": text, "tool_calls": called}
    reason = {"cut": "length", "refused": "content_filter", "odd": "error"}.get(ending, "stop")
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": "served-1"}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {**head, "choices": [choice], "usage": usage}


def responses(text, calls, ending):
    part = {"type": "output_text", "text": text, "annotations": []}
    if ending == "refused":
        part = {"type": "refusal", "refusal": "No."}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [part]}
    output = [message] if text else []
    output += [
        {"type": "function_call", "call_id": i, "name": "weather", "arguments": json.dumps(a)}
        for i, a in calls
    ]
    head = {"id": "r", "object": "response", "created_at": 1, "model": "served-1", "error": None}
    return {
        **head,
        "status": {"cut": "incomplete", "odd": "cancelled"}.get(ending, "completed"),
        "incomplete_details": {"reason": "max_output_tokens"} if ending == "cut" else None,
        "output": output,
        "temperature": 1,
        "usage": {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18},
    }


# The reply's format, then the request's path, schema field and limit field.
WIRES = {
    "anthropic:claude-x": (anthropic, "/v1/messages", "output_config", "max_tokens"),
    "google:gemini-x": (
        google,
        "/v1beta/models/gemini-x:generateContent",
        "responseJsonSchema",
        "maxOutputTokens",
    ),
    "bedrock:vendor.x:0": (bedrock, "/model/vendor.x%3A0/converse", "outputConfig", "maxTokens"),
    "azure:mine": (
        azure,
        "/openai/v1/chat/completions",
        "response_format",
        "max_completion_tokens",
    ),
    "openai-responses:gpt-x": (responses, "/responses", "json_schema", "max_output_tokens"),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        server.path, server.headers = self.path, self.headers
        status, headers, body = server.script.pop(0)
        if status is None:
            self.rfile.read()
            server.hung_up.set()
            return
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, spec):
        super().__init__(("127.0.0.1", 0), Handler)
        self.format, self.expected_path, self.schema_field, self.limit_field = WIRES[spec]
        self.script, self.bodies, self.hung_up = [], [], threading.Event()
        self.model = open_model(spec)

    def says(self, text, calls=(), ending="done"):
        self.script.append((200, {}, self.format(text, calls, ending)))

    def fails(self, status, message, **headers):
        error = {"message": message}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.script.append((status, headers, error if self.format is bedrock else {"error": error}))

    async def error(self, question=None, deadline=None):
        with pytest.raises(ColonyError) as caught:
            await self.model.ask(question or Question(HELLO), deadline)
        return caught.value


def only(*specs):
    return pytest.mark.parametrize("server", specs, indirect=True)


@pytest.fixture(params=WIRES)
def server(request, monkeypatch, tmp_path):
    monkeypatch.setattr(chat, "_FIRST_PAUSE", 0.0001)
    for name in list(os.environ):
        ours = name.startswith(("AWS_", "ANTHROPIC_", "AZURE_", "GOOGLE_", "GEMINI_"))
        if ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Server(request.param) as server:
        urls = ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AZURE_OPENAI_ENDPOINT")
        urls += ("OPENAI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        keys = ("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY", "OPENAI_API_KEY")
        files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG")
        variables = {
            **dict.fromkeys(urls, f"http://127.0.0.1:{server.server_port}"),
            **dict.fromkeys((*keys, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), KEY),
            **dict.fromkeys(files, str(tmp_path / "none")),
            "AWS_SESSION_TOKEN": SESSION,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()
    assert not server.script, "a scripted reply was never asked for"


async def test_an_answer_names_its_model_and_what_was_sent(server):
    server.says(f"<think>{{}}</think>```json\n{OSLO}\n```")
    reply = await server.model.ask(Question(HELLO, CITY, max_tokens=99, temperature=0.25))
    assert (reply.value, reply.model) == ({"city": "Oslo"}, "served-1")
    assert (reply.calls, reply.input_tokens, reply.output_tokens) == (1, 11, 7)
    assert reply.sent == {"max_tokens": 99, "temperature": 0.25, "mode": "json_schema"}
    assert server.path.partition("?")[0] == server.expected_path
    assert KEY in str(server.headers)
    body = server.bodies[0].replace(" ", "")
    for expected in (server.schema_field, f'"{server.limit_field}":99', "0.25", "Bebrief.", "city"):
        assert expected in body


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
async def test_nothing_is_stored_cached_or_set_unasked(server):
    # The library's defaults depend on the name, so these are names that it knows.
    known = {
        anthropic: "anthropic:claude-opus-4-6",
        google: "google:gemini-3-pro-preview",
        bedrock: "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        azure: "azure:gpt-5",
        responses: "openai-responses:gpt-5",
    }
    server.model = open_model(known[server.format])
    server.says("Hi")
    assert (await server.model.ask(Question(HELLO))).value == "Hi"
    request = json.loads(server.bodies[0])
    if server.format is responses:
        assert request.pop("store") is False
    for word in ("store", "cache", "thread", "temperature"):
        assert word not in json.dumps(request).lower()


async def test_a_cut_reply_is_no_answer_even_if_it_parses(server):
    server.says(OSLO, ending="cut")
    assert (await server.error(Question(HELLO, CITY, max_tokens=7))).code == "model_truncated"


async def test_a_refusal_is_not_retried(server):
    server.says("Half a reply", ending="refused")
    error = await server.error()
    assert error.code == "model_refused"
    assert "Half" not in error.message


async def test_empty_replies_are_no_answer(server):
    for _ in range(3):
        server.says("")
    assert (await server.error()).code == "invalid_output"


async def test_unfinished_and_disguised_failures_are_retried(server):
    server.says("Half", ending="odd")
    server.script += [(200, {}, {}), (200, {}, {"error": {"message": "Overloaded"}})]
    server.says("Hi")
    reply = await server.model.ask(Question(HELLO, temperature=0.5))
    assert (reply.value, reply.calls, reply.sent["temperature"]) == ("Hi", 4, 0.5)


async def test_a_broken_contract_is_corrected(server):
    server.says('{"town": "Oslo"}')
    server.says(OSLO)
    assert (await server.model.ask(Question(HELLO, CITY))).value == {"city": "Oslo"}
    assert "That reply cannot be used" in server.bodies[1]


async def test_rejected_settings_are_given_up(server):
    server.fails(400, f"This model does not support {server.schema_field}.")
    server.fails(400, "`temperature` is not supported by this model.")
    server.fails(400, f"{server.limit_field} must be at most 600")
    server.says(OSLO)
    reply = await server.model.ask(Question(HELLO, CITY, max_tokens=900, temperature=0.5))
    assert reply.sent == {"max_tokens": 600, "mode": "prompt"}
    assert server.schema_field not in server.bodies[-1]
    assert "fits this schema" in server.bodies[-1]


async def test_retry_after_is_obeyed_within_the_deadline(server):
    server.fails(429, "Slow down", Retry_After="0.2")
    server.says("Hi")
    started = time.monotonic()
    assert (await server.model.ask(Question(HELLO))).calls == 2
    assert time.monotonic() - started >= 0.2
    server.fails(429, "Slow down", Retry_After="600")
    error = await server.error(deadline=time.monotonic() + 300)
    assert (error.details["retry_after"], len(server.bodies)) == (600, 3)


async def test_an_outage_costs_four_requests_and_no_more(server):
    for _ in range(4):
        server.fails(503, "Overloaded")
    error = await server.error()
    assert (error.details["outage"], error.details["calls"], len(server.bodies)) == (True, 4, 4)


@pytest.mark.parametrize("status", [307, 400, 401, 403, 404])
async def test_a_wrong_setting_is_no_outage_and_shows_no_secret(server, status):
    secrets = f"{KEY} {SESSION}" if server.format is bedrock else KEY
    server.fails(status, f"Not with {secrets}", Location="/elsewhere")
    error = await server.error()
    assert (error.code, error.details["outage"]) == ("model_unavailable", False)
    assert "0123456789" not in "".join(traceback.format_exception(error)) + str(error.details)
    assert len(server.bodies) == 1


async def test_a_cancelled_question_hangs_up(server):
    server.says("Hi")
    await server.model.ask(Question(HELLO))
    server.script.append((None, {}, None))
    asking = asyncio.ensure_future(server.model.ask(Question(HELLO)))
    while server.script:
        await asyncio.sleep(0.01)
    asking.cancel()
    assert await asyncio.to_thread(server.hung_up.wait, 30)


async def test_tools_are_called_and_answered_over_several_turns(server):
    messages = list(HELLO)
    for calls in ([("a", {"city": "Rome"}), ("b", {"city": "Bern"})], [("c", {"city": "Riga"})]):
        server.says("", calls)
        reply = await server.model.ask(Question(messages, CITY, tools=TOOLS))
        assert [(call.id, call.arguments) for call in reply.tool_calls] == calls
        called = [function_call(*call) for call in calls]
        messages.append({"role": "assistant", "content": None, "tool_calls": called})
        messages += [{"role": "tool", "tool_call_id": i, "content": f"rain-{i}"} for i, _ in calls]
    server.says(OSLO)
    assert (await server.model.ask(Question(messages, CITY, tools=TOOLS))).value == {"city": "Oslo"}
    body = server.bodies[-1]
    places = [body.index(word) for word in ("Rome", "Bern", "rain-a", "rain-b", "Riga", "rain-c")]
    assert places == sorted(places)
    assert "Tells the weather." in body
    result = {anthropic: "tool_result", google: "functionResponse", bedrock: "toolResult"}
    result |= {azure: "tool_call_id", responses: "function_call_output"}
    assert body.count(f'"{result[server.format]}"') == 3


async def test_rejected_tools_are_named(server):
    server.fails(400, "This model doesn't support tool use.")
    assert (await server.error(Question(HELLO, tools=TOOLS))).details["tools_rejected"] is True


async def test_a_free_form_object_is_not_forced_to_be_empty(server):
    server.says('{"a": 1}')
    reply = await server.model.ask(Question(HELLO, Contract.of(dict[str, int])))
    assert reply.value == {"a": 1}
    assert "integer" in server.bodies[0]
    assert 'additionalProperties":false' not in server.bodies[0].replace(" ", "").replace("\\", "")


def test_one_model_serves_several_event_loops(server):
    for _ in range(2):
        server.says("Hi")
        assert asyncio.run(server.model.ask(Question(HELLO))).value == "Hi"


async def test_a_missing_key_is_named(server, monkeypatch):
    for name in [name for name, value in os.environ.items() if value == KEY]:
        monkeypatch.delenv(name)
    error = await server.error()
    assert "_KEY" in error.message
    assert (error.details["outage"], server.bodies) == (False, [])


@only("anthropic:claude-x")
async def test_a_missing_extra_gives_the_command(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.models.anthropic", None)
    assert "`providers` extra." in (await server.error()).message


@only("google:gemini-x")
async def test_geminis_own_ways_of_failing(server):
    server.model = open_model("gemini:gemini-x")
    server.script.append((200, {}, {"promptFeedback": {"blockReason": "SAFETY"}}))
    assert (await server.error()).code == "model_refused"
    server.script.append((429, {}, {"error": {"message": "", "details": [{"retryDelay": "900s"}]}}))
    assert (await server.error()).details["retry_after"] == 900
    server.says("Half")
    candidate = server.script[0][2]["candidates"][0]
    candidate.update(finishReason="CONTINUATION", continuationToken="bW9yZQ==")
    assert (await server.error(Question(HELLO, max_tokens=9))).code == "model_truncated"
    assert len(server.bodies) == 3


@only("azure:mine")
async def test_azure_takes_a_dated_api_version(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    server.says("Hi")
    await server.model.ask(Question(HELLO))
    assert server.path == "/openai/deployments/mine/chat/completions?api-version=2024-10-21"


@only("bedrock:vendor.x:0")
async def test_a_bedrock_api_key_is_never_sent_in_the_clear(server, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "fake-bearer")
    assert "HTTPS" in (await server.error()).message
    assert not server.bodies
