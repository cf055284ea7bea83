"""Reads a server's error. Providers share no codes, so its words decide what it means."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.http import retry_after
from colonyforge.models.checks import refusal
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import Busy, unavailable

_FILTERED = re.compile(
    r"content.?(filter|policy|management|exists risk)|usage polic|data_?inspection_?failed"
    r"|was flagged|blockreason|prohibited_content"
)
_OVERFLOW = re.compile(
    r"context.?(length|size|window|limit)|maximum model length|reduce the length"
    r"|(prompt|input)( \(\d+ tokens\))? is too long|range of input length|input token count"
)
_CONTEXT = re.compile(r"(?:context (?:length|size|window)|model length)(?: is| of| \()+ ?(\d+)")
_PROMPT_TOKENS = re.compile(r"(\d+) (?:input tokens|in the messages)")
_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credit)|credit balance")
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api key not valid|authentication.error")
_NO_MODEL = re.compile(
    r"model.not.(found|exist)" r"|model \S+ (not found|does not exist)|model identifier is invalid"
)
_RETRY_DELAY = re.compile(rb'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"')  # Gemini sends no header
_TOOLS = re.compile(r"(?<![a-z])(tools?|functions?)(?![a-z])|toolconfig|function_?declaration")
_UNSUPPORTED = re.compile(r"support|invalid|unknown|allowed|requires|not enabled")


class Rejection(msgspec.Struct, frozen=True):
    status: int
    message: str
    words: str  # the message with its codes, in lower case, for matching
    retry_after: float | None

    @property
    def overflow(self) -> bool:
        return self.status != 429 and (self.status == 413 or bool(_OVERFLOW.search(self.words)))

    @property
    def blames_request(self) -> bool:
        # Ollama and llama.cpp answer 500 to a schema that they cannot compile.
        return self.status in (200, 400, 415, 422, 500, 501)

    @property
    def unsupported(self) -> bool:
        return bool(_UNSUPPORTED.search(self.words))

    @property
    def blames_tools(self) -> bool:
        if self.overflow or _FILTERED.search(self.words) or not _TOOLS.search(self.words):
            return False
        if self.status in (200, 404, 500):  # OpenRouter answers 404 when no host takes tools
            return self.unsupported
        return self.blames_request

    @property
    def context(self) -> int | None:
        found = _CONTEXT.search(self.words)
        return int(found[1]) if found else None

    @property
    def room(self) -> int:
        """The reply tokens that would have fitted, where the server gives both figures."""
        prompt = _PROMPT_TOKENS.search(self.words)
        return self.context - int(prompt[1]) if prompt and self.context else 0


def read_rejection(status: int, headers: Mapping[str, str], content: bytes) -> Rejection:
    try:
        body = msgspec.json.decode(content)
    except ValueError, RecursionError:
        body = content[:4000].decode(errors="replace")
    if isinstance(body, list) and body:
        body = body[0]
    error = body
    if isinstance(body, dict):
        choices = body.get("choices")
        choice = choices[0] if isinstance(choices, list) and choices else None
        nested = choice.get("error") if isinstance(choice, dict) else None
        error = body.get("error") or nested or body.get("detail") or body
    message, labels = _describe(error), ""
    if isinstance(error, dict):
        labels = " ".join(str(error.get(key) or "") for key in ("code", "type", "param"))
        # Gateways answer 200 and put the real status in the body.
        if status == 200 and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
            status = int(error["code"])
        elif status == 200 and "rate_limit" in labels:
            status = 429
        elif status == 200 and "invalid_request" in labels:
            status = 400
    after = retry_after(headers)
    if after is None and (delay := _RETRY_DELAY.search(content)):
        after = float(delay[1])
    return Rejection(status, message, f"{message[:4000]} {labels}".lower(), after)


def failure(rejection: Rejection, connection: Connection, model: str) -> ColonyError | Busy:
    """What the rejection means if no change to the request can avoid it."""
    status, words, address = rejection.status, rejection.words, connection.address
    key, url = connection.key_variable, connection.url_variable
    where = f"{url}, which usually ends in /v1" if url == "OPENAI_BASE_URL" else url
    said = connection.redact(rejection.message) or "no reason given"

    def misconfigured(message: str) -> ColonyError:
        return unavailable(message, outage=False, status=status)

    if status == 401 or _BAD_KEY.search(words):
        # The server's own words are left out because they often quote part of the key.
        return misconfigured(f"{address} did not accept the key. Set {key}.")
    if _FILTERED.search(words) and status < 500:
        return refusal(said)
    if rejection.overflow:
        return ColonyError(
            "too_large",
            f"The prompt does not fit the model's context ({said}). Send less, or set "
            f"COLONY_MODEL_CONTEXT to {rejection.context or 'the size that the server allows'}.",
            context=rejection.context,
        )
    if status == 402 or _NO_CREDIT.search(words):
        return misconfigured(f"The account behind {key} is out of credit ({said}).")
    if status == 403:
        return misconfigured(f"{address} denied access ({said}). Check {key}.")
    if status in (404, 405) or _NO_MODEL.search(words):
        return misconfigured(
            f"{address} does not serve '{model}' ({said}). Check the name in COLONY_MODEL or "
            f"--model, and {where}."
        )
    if 300 <= status < 400:
        return misconfigured(f"{address} redirects. Set {url} to the final address.")
    if status == 200 and words.lstrip().startswith(("<!doctype", "<html")):
        return misconfigured(f"{address} sent a web page. Check {where}.")
    if 400 <= status < 500 and status not in (408, 409, 425, 429):
        return misconfigured(f"{address} rejected the request with {status}: {said}.")
    what = "sent no completion" if status == 200 else f"answered {status}"
    after = rejection.retry_after
    when = f"in {after:.0f} s" if after else "later"
    message = f"{address} {what} ({said}). Try again {when}."
    error = unavailable(message, outage=True, status=status, retry_after=after)
    return Busy(error, after, throttled=status == 429)


def tools_rejected(model: str, said: str) -> ColonyError:
    message = f"'{model}' does not take these tools ({said}). Use a model that calls tools."
    return unavailable(message, outage=False, tools_rejected=True)


def _describe(error: Any) -> str:
    if isinstance(error, list):
        # Validation reports echo the whole request under "input"; its words would mislead.
        items = (item for item in error if isinstance(item, dict))
        return "; ".join(f"{item.get('loc')}: {item.get('msg')}" for item in items)
    if not isinstance(error, dict):
        return str(error)
    if "message" not in error:
        # What is left of an empty completion, less the fields that every completion has.
        usual = ("id", "object", "created", "model", "usage", "choices", "prompt_filter_results")
        return " ".join(f"{key}: {value}" for key, value in error.items() if key not in usual)
    metadata = error.get("metadata")
    upstream = metadata.get("raw", "") if isinstance(metadata, dict) else ""
    return f"{error['message']} {upstream}".strip()
