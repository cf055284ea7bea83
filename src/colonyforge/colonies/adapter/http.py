"""REST and JSON-RPC. The host and the headers come from the file and the environment alone."""

import json
import math
import os
import re
from collections.abc import Mapping as Table
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from colonyforge.colonies.adapter.mapping import Mapping, PathTemplate
from colonyforge.colonies.adapter.wire import Reply
from colonyforge.errors import Code, ColonyError
from colonyforge.files.structured import check_nesting
from colonyforge.http import Broken, Pool, Response, TooLong, retry_after
from colonyforge.ledger import encode

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_URL = r"https?://[^/\s@?#]+(/[^\s?#]*)?"
_STATUSES: dict[int, Code] = {
    400: "invalid_input",
    404: "not_found",
    408: "timeout",
    413: "too_large",
    422: "invalid_input",
    429: "rate_limited",
    504: "timeout",
}
# By the standard, these come before the method is called.
_RPC_REFUSALS: dict[int, Code] = {
    -32700: "forge_failed",
    -32600: "forge_failed",
    -32601: "forge_failed",
    -32602: "invalid_input",
}


class Api:
    """A service. `${NAME}` in its URL, headers and query is read from the environment."""

    def __init__(
        self, url: str, headers: Table[str, str], query: Table[str, str], limit: int, pool: Pool
    ) -> None:
        if not (_VARIABLE.match(url) or re.fullmatch(_URL, url)):
            message = "a url is http(s)://HOST/PATH. Put credentials in `headers` or `query`."
            raise ColonyError("invalid_project", message)
        self._url, self._headers, self._query = url, headers, query
        self._limit, self._pool = limit, pool
        self._secrets = _VARIABLE.findall(" ".join([*headers.values(), *query.values()]))

    async def send(self, request: dict[str, Any]) -> Response:
        """The reply has the secrets taken out, in case the service repeats them."""
        from yarl import URL

        if not re.fullmatch(_URL, base := _filled(self._url).rstrip("/")):
            raise _misconfigured("The adapter's url is not http(s)://HOST/PATH.")
        query = request["query"] | {name: _filled(text) for name, text in self._query.items()}
        url = str(URL(base)).rstrip("/") + request["path"]
        url += f"?{urlencode(query, doseq=True, quote_via=quote)}" if query else ""
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        headers |= {name: _filled(text) for name, text in self._headers.items()}
        body = None if request["body"] is None else encode(request["body"])
        reply = await self._pool.send(
            request["method"], URL(url, encoded=True), headers, body, self._limit
        )
        content = reply.body
        for name in self._secrets:
            if len(secret := os.environ[name].strip()) >= 8:
                for form in (secret, json.dumps(secret)[1:-1], quote(secret, safe="")):
                    content = content.replace(form.encode(), b"***")
        return reply._replace(body=content)


@dataclass(frozen=True)
class Rest:
    api: Api
    method: str
    path: PathTemplate
    query: Mapping
    body: Mapping
    errors: Table[str, Code]

    def request(self, values: dict[str, Any]) -> dict[str, Any]:
        query = self.query.apply(values, "invalid_input") or {}
        return {
            "method": self.method,
            "path": self.path.fill(values),
            "query": {name: _query_value(value) for name, value in query.items()},
            "body": self.body.apply(values, "invalid_input"),
        }

    async def send(self, request: dict[str, Any]) -> Reply:
        try:
            response = await self.api.send(request)
        except Broken as broken:
            if isinstance(broken.__cause__, TooLong):
                message = f"The service's answer was refused: {broken}. See max_reply_bytes."
                return Reply(None, error=ColonyError("invalid_output", message))
            message = f"The service is unavailable: {broken}."
            return Reply(None, error=ColonyError("colony_unavailable", message, acted=broken.sent))
        try:
            value = msgspec.json.decode(response.body.removeprefix(b"\xef\xbb\xbf") or b"null")
            check_nesting(value, response.body)
        except ValueError, RecursionError, ColonyError:
            value = text = response.body[:2000].decode(errors="replace")
            if response.status < 300:
                error = ColonyError(
                    "invalid_output", "The service did not answer with usable JSON."
                )
                return Reply({"status": response.status, "text": text}, error=error)
        return self.read(response, value)

    def read(self, response: Response, value: Any) -> Reply:
        status, received = response.status, {"status": response.status, "body": value}
        if status < 300:
            return Reply(received, value)
        said = f"The service answered {status}: {json.dumps(value, ensure_ascii=False)[:300]}"
        if status < 400:
            message = f"The service redirects ({status}), which is not followed. Correct the url."
            return Reply(received, error=ColonyError("colony_unavailable", message, outage=False))
        if status in (401, 403) and str(status) not in self.errors:
            return Reply(received, error=_misconfigured(f"{said} Check the adapter's credentials."))
        usual: Code = _STATUSES.get(
            status, "forge_failed" if status < 500 else "colony_unavailable"
        )
        details: dict[str, Any] = {"acted": status >= 500}
        if wait := retry_after(response.headers):
            details["retry_after"] = math.ceil(wait)
        return Reply(
            received, error=ColonyError(self.errors.get(str(status), usual), said, **details)
        )


@dataclass(frozen=True)
class Rpc(Rest):
    procedure: str

    def request(self, values: dict[str, Any]) -> dict[str, Any]:
        request = super().request(values)
        call = {"jsonrpc": "2.0", "id": 1, "method": self.procedure, "params": request["body"]}
        return request | {"body": call}

    def read(self, response: Response, value: Any) -> Reply:
        received = {"status": response.status, "body": value}
        match value:
            case {"error": {"code": int(number), **rest}}:
                code = self.errors.get(str(number)) or _RPC_REFUSALS.get(number)
                message = f"The service answered error {number}: {str(rest.get('message'))[:300]}"
                refused = code not in (None, "colony_unavailable")
                return Reply(
                    received, error=ColonyError(code or "forge_failed", message, acted=not refused)
                )
            case {"id": 1, "result": result} if response.status < 300:
                return Reply(received, result)
        if response.status >= 300:
            return super().read(response, value)
        return Reply(received, error=ColonyError("invalid_output", "That is not a JSON-RPC reply."))


def _query_value(value: Any) -> Any:
    if isinstance(value, list):
        return [item if isinstance(item, str) else encode(item).decode() for item in value]
    return value if isinstance(value, str) else encode(value).decode()


def _filled(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not (given := os.environ.get(found[1], "").strip()) or not given.isprintable():
            raise _misconfigured(f"The adapter needs the variable {found[1]}. Set it.")
        return given

    return _VARIABLE.sub(value, text)


def _misconfigured(message: str) -> ColonyError:
    return ColonyError("colony_unavailable", message, outage=False, acted=False)
