"""The OpenAI chat wire format."""

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

from colonyforge.errors import ColonyError
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import (
    Completion,
    Question,
    ToolCall,
    ToolSpec,
    Transport,
    unavailable,
    with_words,
)
from colonyforge.models.rejections import read_rejection
from colonyforge.models.schemas import instruction, wire_schema
from colonyforge.models.settings import MOST_CONTRACTS, Settings, limit_of

if TYPE_CHECKING:
    from colonyforge.contracts import Contract

DEFAULT_URL = "https://api.openai.com/v1"
_MODES = ("json_schema", "json_object", "prompt")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_ENDINGS: dict[str, Literal["truncated", "refused"]] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "model_length": "truncated",
    "model_context_window_exceeded": "truncated",
    "content_filter": "refused",
    "refusal": "refused",
    "safety": "refused",
    "sensitive": "refused",
    "recitation": "refused",
    "prohibited_content": "refused",
}
_INTERRUPTED = {"error", "abort", "network_error", "insufficient_system_resource"}


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Part(Struct):
    type: str = "text"
    text: str = ""
    refusal: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Body(Struct):
    choices: list[_Choice] | None = None
    model: str | None = None
    usage: _Usage | None = None
    error: Any = None


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Body, strict=False).decode


class OpenAITransport:
    def __init__(self, model: str, connection: Connection, context: int) -> None:
        self.model = model
        self.context = context
        self._connection = connection
        self._settings = Settings(model, _MODES, _LIMIT_FIELDS)

    async def send(self, question: Question) -> Completion:
        body, sent = self._request(question)
        status, headers, content = await self._connection.post(body)
        if status == 200 and (completion := self._completion(content, sent)):
            self._settings.accepted(sent)
            return completion
        rejection = read_rejection(status, headers, content)
        raise self._settings.rejected(question, sent, rejection, self._connection)

    async def close(self) -> None:
        await self._connection.close()

    def _request(self, question: Question) -> tuple[bytes, dict[str, Any]]:
        sent = self._settings.choose(question)
        body = {"model": self.model, "messages": question.messages, **sent}
        mode = body.pop("mode")
        if question.tools:
            body["tools"] = [_tool(tool) for tool in question.tools]
        if (contract := question.contract) is not None:
            if mode == "json_schema":
                body["response_format"] = _response_format(contract)
            else:
                body["messages"] = with_words(question.messages, instruction(contract))
                if mode == "json_object":
                    body["response_format"] = {"type": "json_object"}
        try:
            return _encode(body), sent
        except (TypeError, UnicodeError) as error:
            raise ColonyError("invalid_input", f"The messages are not JSON: {error}.") from None

    def _completion(self, content: bytes, sent: dict[str, Any]) -> Completion | None:
        """None if the body is an error in disguise."""
        try:
            body = _decode(content)
        except ValueError, RecursionError:
            return None
        if body.error or not body.choices:
            return None
        choice = body.choices[0]
        reason = (choice.finish_reason or "").lower()
        if choice.error or reason in _INTERRUPTED:
            return None
        message = choice.message or _Message()
        text, refusal = message.content or "", message.refusal
        if not isinstance(text, str):
            refusal = refusal or "".join(part.refusal for part in text)
            text = "".join(part.text for part in text if part.type == "text")
        ending = "refused" if refusal else _ENDINGS.get(reason)
        if ending == "refused":
            # Whatever a filter let through before it stopped the reply stays out of errors.
            text = self._connection.redact(refusal or "")
        calls = [
            ToolCall(call.id or f"call_{index}", call.function.name, call.function.arguments)
            for index, call in enumerate(message.tool_calls or ())
        ]
        usage = body.usage or _Usage()
        # Some servers give no reason, or say "tool_calls", even when the limit cut the reply.
        if reason in ("", "tool_calls") and 0 < limit_of(sent) <= (usage.completion_tokens or 0):
            ending = ending or "truncated"
        return Completion(
            text,
            calls,
            ending or "complete",
            body.model or self.model,
            sent,
            usage.prompt_tokens or 0,
            usage.completion_tokens or 0,
        )


class _Keyless:
    """Stands in for OpenAI when no key is set, so that code which asks nothing still runs."""

    def __init__(self, context: int) -> None:
        self.context = context

    async def send(self, question: Question) -> Completion:
        raise unavailable(
            "OPENAI_API_KEY is not set. Set it, or point OPENAI_BASE_URL at another server.",
            outage=False,
        )

    async def close(self) -> None:
        pass


def hosted_transport(model: str, context: int) -> Transport:
    """The server that the environment names."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    connection = Connection(os.environ.get("OPENAI_BASE_URL", "").strip() or DEFAULT_URL, key)
    if not key and urlsplit(connection.address).hostname == urlsplit(DEFAULT_URL).hostname:
        return _Keyless(context)
    return OpenAITransport(model, connection, context)


@lru_cache(maxsize=MOST_CONTRACTS)
def _response_format(contract: Contract) -> Raw:
    wire = wire_schema(contract)
    schema = {"name": "answer", "strict": wire.strict, "schema": Raw(wire.text)}
    return Raw(_encode({"type": "json_schema", "json_schema": schema}))


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
