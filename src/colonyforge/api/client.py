"""A client for a served project."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any, Self
from urllib.parse import quote, urlencode

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges.holdings import plain
from colonyforge.http import Broken, Pool, proxy_for
from colonyforge.router.envelope import Outcome


class Client:
    """`url` and `token` default to COLONY_URL and COLONY_TOKEN. Use it in `async with`.

    A refusal raises the same `ColonyError` as it would in the server's own process.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = (url or os.environ.get("COLONY_URL", "")).rstrip("/")
        token = (token or os.environ.get("COLONY_TOKEN", "")).strip()
        if not self.url.startswith(("http://", "https://")) or "@" in self.url:
            message = "COLONY_URL must be a router's address, such as http://127.0.0.1:8000."
            raise ColonyError("invalid_input", message)
        if not re.fullmatch(r"[!-~]+", token):
            message = "Set COLONY_TOKEN to a token from `colony token create`."
            raise ColonyError("unauthenticated", message)
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.pool = Pool()

    async def execute(self, intent: str, input: Any = None, **options: Any) -> Outcome:
        """As `Runtime.execute`. To retry a side effect safely, pass the same `key` each time."""
        return await self._execute({"intent": intent, "input": input or {}}, **options)

    async def understand(self, text: str, **options: Any) -> Outcome:
        """As `Runtime.understand`."""
        return await self._execute({"text": text}, **options)

    async def record(self, name: str, data: Any, **options: Any) -> str:
        """As `Runtime.record`; also takes `access_policy`."""
        made = await self.request("POST", "/v1/evidence", name=name, data=data, **options)
        return str(made["evidence_id"])

    async def evidence(self, evidence_id: str) -> dict[str, Any]:
        return dict(await self.request("GET", "/v1/evidence/{id}", id=evidence_id))

    async def request(self, method: str, path: str, /, **args: Any) -> Any:
        """Any operation. Arguments fill the `{names}` of the path, then the query or the body."""
        url, body = self.locate(method, path, plain(args))
        try:
            response = await self.pool.send(method, url, self.headers, body)
        except Broken as error:
            raise self._no_answer(str(error)) from None
        return self._read(response.status, response.body)

    async def stream(self, path: str, /, **args: Any) -> AsyncIterator[dict[str, Any]]:
        """The server-sent events of an operation, such as `/v1/runs/{id}/events`."""
        import aiohttp

        url, _ = self.locate("GET", path, args)
        options: Any = {"headers": self.headers, "allow_redirects": False, "read_bufsize": 2**24}
        try:
            async with (await self.pool.session()).get(
                url, proxy=proxy_for(self.url), **options
            ) as reply:
                async for line in reply.content:
                    if reply.status != 200 or line.startswith(b"data: "):
                        yield self._read(reply.status, line.removeprefix(b"data: "))
        except aiohttp.ClientError, OSError:
            raise self._no_answer("the connection broke") from None

    def locate(self, method: str, path: str, args: dict[str, Any]) -> tuple[str, bytes | None]:
        """The URL and the body of a request."""
        url = self.url + re.sub(r"{(\w+)}", lambda name: quote(args.pop(name[1]), safe=""), path)
        if method != "GET":
            return url, msgspec.json.encode(args)
        query = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in args.items()
            if value is not None
        }
        return f"{url}?{urlencode(query)}".removesuffix("?"), None

    async def close(self) -> None:
        await self.pool.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _execute(
        self, body: Mapping[str, Any], timeout: float | None = None, **options: Any
    ) -> Outcome:
        options["timeout_ms"] = timeout and timeout * 1000
        return Outcome.from_envelope(await self.request("POST", "/v1/execute", **body, **options))

    def _read(self, status: int, body: bytes) -> dict[str, Any]:
        try:
            answer = msgspec.json.decode(body, type=dict[str, Any])
        except ValueError:
            answer = None
        if answer and status != 200 and (refusal := ColonyError.from_envelope(answer)):
            raise refusal
        if answer is None or status >= 300:
            raise self._no_answer(f"it sent {status}, and not as a router would")
        return answer

    def _no_answer(self, reason: str) -> ColonyError:
        message = f"No answer from {self.url}: {reason}. Check COLONY_URL and the server."
        return ColonyError("colony_unavailable", message)
