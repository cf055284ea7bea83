"""The OpenAI chat wire format, and what each server turns out to accept of it."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

from colonyforge.errors import ColonyError
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import (
    Adapted,
    Busy,
    Completion,
    Question,
    ToolCall,
    ToolSpec,
    Transport,
    unavailable,
    with_words,
)
from colonyforge.models.rejections import Rejection, failure, read_rejection, tools_rejected
from colonyforge.models.schemas import instruction, wire_schema

if TYPE_CHECKING:
    from colonyforge.contracts import Contract

_DEFAULT_URL = "https://api.openai.com/v1"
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
_FORMAT = re.compile(
    r"response.?(format|schema)|json.?schema|invalid schema(?! for function)"
    r"|json.?(object|mode|output)|grammar|structured.out"
)
_THIS_SCHEMA = re.compile(
    r"invalid.(json.)?schema|keyword|grammar|conversion|features|in context|unknown name|\$ref"
)
_CEILING = re.compile(
    r"(?:at most|equal to|<=|\[1,|between 1 and|\d >|maximum value of)[ `]*([1-9]\d*)"
)
_TOO_HIGH = re.compile(r"too (large|high)|exceed|less than|at most|maximum")
_BAD_VALUE = re.compile(r"too small|at least|minimum|range|greater|between")
_LOWEST_CEILING = 512
_MOST_CONTRACTS = 1024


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
    """Each setting only ever weakens, so concurrent requests may learn the same thing safely."""

    def __init__(self, model: str, connection: Connection, context: int) -> None:
        self.model = model
        self.context = context
        self._connection = connection
        self._rejected: set[str | float] = set()  # settings, and single temperatures
        self._ceiling: int | None = None
        self._schemas_work = False
        self._mode = 0
        self._contract_modes: dict[Contract, int] = {}

    async def send(self, question: Question) -> Completion:
        body, sent = self._request(question)
        status, headers, content = await self._connection.post(body)
        if status == 200 and (completion := self._completion(content, sent)):
            if sent["mode"] == "json_schema":
                self._schemas_work = True
            return completion
        rejection = read_rejection(status, headers, content)
        if question.tools and rejection.blames_tools:
            raise tools_rejected(self.model, self._connection.redact(rejection.message))
        meaning = failure(rejection, self._connection, self.model)
        error = meaning.error if isinstance(meaning, Busy) else meaning
        if rejection.overflow:
            if 0 < rejection.room < _limit(sent):
                raise Adapted(error, rejection.room)
        elif error.code != "model_refused" and self._adapt(question, sent, rejection):
            raise Adapted(error)
        raise meaning

    async def close(self) -> None:
        await self._connection.close()

    def _request(self, question: Question) -> tuple[bytes, dict[str, Any]]:
        sent: dict[str, Any] = {}
        if question.max_tokens is not None:
            for field in _LIMIT_FIELDS:
                if field not in self._rejected:
                    sent[field] = min(question.max_tokens, self._ceiling or question.max_tokens)
                    break
        temperature = question.temperature
        if temperature is not None and self._rejected.isdisjoint(("temperature", temperature)):
            sent["temperature"] = temperature
        body = {"model": self.model, "messages": question.messages, **sent}
        if question.tools:
            body["tools"] = [_tool(tool) for tool in question.tools]
        mode = "text"
        if (contract := question.contract) is not None:
            mode = _MODES[max(self._mode, self._contract_modes.get(contract, 0))]
            if mode == "json_schema":
                body["response_format"] = _response_format(contract)
            else:
                body["messages"] = with_words(question.messages, instruction(contract))
                if mode == "json_object":
                    body["response_format"] = {"type": "json_object"}
        sent["mode"] = mode
        try:
            return _encode(body), sent
        except (TypeError, UnicodeError) as error:
            raise ColonyError("invalid_input", f"The messages are not JSON: {error}.") from None

    def _completion(self, content: bytes, sent: dict[str, Any]) -> Completion | None:
        """None if the body is an error in disguise."""
        try:
            body = _decode(content)
        except (ValueError, RecursionError):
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
        return Completion(
            text,
            calls,
            ending or "complete",
            body.model or self.model,
            sent,
            usage.prompt_tokens or 0,
            usage.completion_tokens or 0,
        )

    def _adapt(self, question: Question, sent: dict[str, Any], rejection: Rejection) -> bool:
        """Gives up the setting that the rejection blames, if it blames one that was sent."""
        words = rejection.words
        # Ollama and llama.cpp answer 500 to a schema that they cannot compile.
        if rejection.status not in (200, 400, 415, 422, 500, 501):
            return False
        contract = question.contract if sent["mode"] != "prompt" else None
        # The format comes first: a complaint about a schema may quote a field named temperature.
        if contract is not None and _FORMAT.search(words):
            self._weaken_mode(contract, sent["mode"], words)
            return True
        if rejection.status == 500 and not re.search("support|invalid|unknown|allowed", words):
            return False
        # One caller's wrong value must not cost every other caller the setting.
        wrong_value = _TOO_HIGH.search(words) or _BAD_VALUE.search(words)
        if "temperature" in sent and "temperature" in words:
            self._rejected.add(sent["temperature"] if wrong_value else "temperature")
            return True
        for field in _LIMIT_FIELDS:
            if field in sent and field in words:
                if (ceiling := _CEILING.search(words)) and int(ceiling[1]) < sent[field]:
                    self._ceiling = int(ceiling[1])
                elif _TOO_HIGH.search(words) and sent[field] > _LOWEST_CEILING:
                    self._ceiling = sent[field] // 2
                elif wrong_value:
                    return False
                else:
                    self._rejected.add(field)
                return True
        if contract is not None and "schema" in words and not question.tools:
            self._weaken_mode(contract, sent["mode"], words)
            return True
        return False

    def _weaken_mode(self, contract: Contract, mode: str, words: str) -> None:
        weaker = _MODES.index(mode) + 1
        if self._schemas_work or (mode == "json_schema" and _THIS_SCHEMA.search(words)):
            # One contract's keywords must not cost the others their enforcement.
            if len(self._contract_modes) >= _MOST_CONTRACTS:
                self._contract_modes.clear()
            self._contract_modes[contract] = weaker
        else:
            self._mode = max(self._mode, weaker)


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
    connection = Connection(os.environ.get("OPENAI_BASE_URL", "").strip() or _DEFAULT_URL, key)
    if not key and urlsplit(connection.address).hostname == urlsplit(_DEFAULT_URL).hostname:
        return _Keyless(context)
    return OpenAITransport(model, connection, context)


def _limit(sent: dict[str, Any]) -> int:
    return int(sent.get("max_tokens") or sent.get("max_completion_tokens") or 0)


@lru_cache(maxsize=_MOST_CONTRACTS)
def _response_format(contract: Contract) -> Raw:
    wire = wire_schema(contract)
    schema = {"name": "answer", "strict": wire.strict, "schema": Raw(wire.text)}
    return Raw(_encode({"type": "json_schema", "json_schema": schema}))


def _tool(tool: ToolSpec) -> dict[str, Any]:
    schema = tool.contract.schema
    parameters = schema if isinstance(schema, dict) else {"type": "object"}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
