"""A model that says what a test tells it to, over real HTTP on loopback."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from colonyforge.models.chat import HOSTED_CONCURRENCY, HOSTED_CONTEXT, Model
from colonyforge.models.connection import Connection
from colonyforge.models.openai import OpenAITransport
from colonyforge.models.tokens import estimate_tokens

__all__ = ["Scripted", "ScriptedModel"]

_NAME = "scripted"
_KEY = "scripted-model-key"
# A status that the client neither retries nor adapts to, so a faulty script fails at once.
_SCRIPT_FAILED = 410


@dataclass(frozen=True)
class Scripted:
    """A reply with more than content: a fault, a delay or tool calls."""

    content: Any = None  # text as it is; any other value but None as JSON
    finish_reason: str = "stop"
    tool_calls: Sequence[tuple[str, Any]] = ()  # names and arguments
    prompt_tokens: int | None = None
    status: int = 200  # with any other, `content` is the error's message
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None  # replaces the whole body: bytes and text as they are, the rest as JSON
    delay: float = 0
    drop: bool = False  # hang up without answering


class ScriptedModel(Model):
    """A model, and the OpenAI-compatible server behind it, for the length of a `with` block.

    The script is the replies in order, or a function from a request's body to its reply. A reply is
    text, a value to send as JSON, or a `Scripted`. The function may run in several threads at once;
    if it raises, the request fails and the block raises the same exception as it ends.
    """

    def __init__(
        self,
        script: Iterable[Any] | Callable[[dict[str, Any]], Any],
        *,
        context: int = HOSTED_CONTEXT,
        concurrency: int = HOSTED_CONCURRENCY,
    ) -> None:
        if isinstance(script, str | Mapping | Scripted):
            raise TypeError("A script is a list of replies or a function. Put the reply in a list.")
        self.requests: list[dict[str, Any]] = []
        self.request_headers: list[dict[str, str]] = []
        self._script = script if callable(script) else iter(script)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._crash: BaseException | None = None
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}/v1"
        transport = OpenAITransport(_NAME, Connection(self.url, _KEY, direct=True), context)
        super().__init__(f"openai:{_NAME}", transport, concurrency=concurrency)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point another process at this model."""
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        no_proxy = "*" if exempt == "*" else ",".join(filter(None, [exempt, "127.0.0.1"]))
        return {
            "COLONY_MODEL": self.name,
            "COLONY_MODEL_CONTEXT": str(self.context),
            "COLONY_MODEL_CONCURRENCY": str(self.concurrency),
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": _KEY,
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()
        if self._crash:
            raise self._crash

    def _next(self, request: dict[str, Any], headers: dict[str, str]) -> Scripted:
        with self._lock:
            self.requests.append(request)
            self.request_headers.append(headers)
            if not callable(self._script):
                message = f"ScriptedModel ran out of script at request {len(self.requests)}"
                reply = next(self._script, Scripted(message, status=_SCRIPT_FAILED))
        if callable(self._script):
            reply = self._script(request)
        return reply if isinstance(reply, Scripted) else Scripted(_text(reply))

    def _respond(self, request: dict[str, Any], headers: dict[str, str]) -> tuple[Scripted, bytes]:
        try:
            reply = self._next(request, headers)
            return reply, _body(reply, request)
        except BaseException as error:  # pytest's failures are not Exceptions
            self._crash = self._crash or error
            reply = Scripted(f"ScriptedModel's script raised {error!r}", status=_SCRIPT_FAILED)
            return reply, _body(reply, request)


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        # Clients hang up when they time out or are cancelled.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        model = self.server.model
        length = int(self.headers.get("Content-Length", 0))
        content = self.rfile.read(length)
        if len(content) < length or model._stopped.is_set():
            self.close_connection = True
            return
        reply, body = model._respond(json.loads(content), dict(self.headers))
        if model._stopped.wait(reply.delay) or reply.drop:
            self.close_connection = True
            return
        self.send_response(reply.status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in {**usual, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    """Lets a script hold the pydantic models and dataclasses that forges return."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def _body(reply: Scripted, request: dict[str, Any]) -> bytes:
    if reply.body is not None:
        return reply.body if isinstance(reply.body, bytes) else _text(reply.body).encode()
    content = None if reply.content is None else _text(reply.content)
    if reply.status != 200:
        return json.dumps({"error": {"message": content or "scripted fault"}}).encode()
    message: dict[str, Any] = {"role": "assistant", "content": content}
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {"name": name, "arguments": _text(arguments)},
            }
            for index, (name, arguments) in enumerate(reply.tool_calls)
        ]
    read = reply.prompt_tokens
    if read is None:
        read = sum(estimate_tokens(_text(turn.get("content"))) for turn in request["messages"])
    written = estimate_tokens(content or "")
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    completion = {"id": _NAME, "object": "chat.completion", "created": 0, "model": _NAME}
    return json.dumps({**completion, "choices": [choice], "usage": usage}).encode()
