"""Carries an SDK's requests over our own connection.

An SDK builds, signs and decodes, but never opens a socket for a question. So every provider has the
same proxies, timeouts and size limit, follows no redirect, and cannot retry behind our back.
"""

import asyncio
import io
import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import httpx2

from colonyforge.errors import ColonyError
from colonyforge.http import Response
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import Busy

_SET_BY_CONNECTION = {"accept-encoding", "connection", "content-length", "host"}
_SECRET_HEADER = re.compile("authorization|api-key|security-token")
_TIMEOUT_SECONDS = 3600  # longer than the connection's, which is the one that counts


class _Stop(Exception):
    """Unwinds the SDK. The relay holds the reason."""


class Relay:
    """One request, and what became of it."""

    def __init__(self, connection: Connection) -> None:
        self.loop = asyncio.get_running_loop()
        self.body: bytes | None = None
        self.response: Response | None = None
        self.failure: Busy | ColonyError | None = None
        self.wanted_more = False
        self._connection = connection
        self._abandoned = False
        self._request: asyncio.Future[Response] | None = None

    async def carry(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        if self._abandoned or self.body is not None:
            self.wanted_more = True
            raise _Stop
        self.body = body
        kept = {key: text for key, text in headers.items() if key.lower() not in _SET_BY_CONNECTION}
        self._request = asyncio.ensure_future(self._connection.forward(url, kept, body))
        try:
            status, answered, content = await self._request
        except (Busy, ColonyError) as failure:
            self.failure = failure
            raise _Stop from None
        if status != 200:
            # Errors may quote credentials that the SDK found by itself, such as a session token.
            for key, text in kept.items():
                if _SECRET_HEADER.search(key.lower()):
                    for secret in re.findall(r"[^\s,]{8,}", text.replace("Credential=", "")):
                        content = content.replace(secret.encode(), b"***")
        self.response = Response(status, answered, content)
        if status != 200:
            raise _Stop
        return self.response

    def abandon(self) -> None:
        """Cancelling the caller does not reach a request that boto3's thread has started."""
        self._abandoned = True
        if self._request:
            self._request.cancel()


current: ContextVar[Relay] = ContextVar("relay")


def _content_type(response: Response) -> dict[str, str]:
    return {"content-type": response.headers.get("Content-Type", "application/json")}


class _Transport(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        reply = await current.get().carry(str(request.url), request.headers, await request.aread())
        return httpx2.Response(reply.status, headers=_content_type(reply), content=reply.body)


def http_client() -> httpx2.AsyncClient:
    """It holds no sockets, so event loops may share it and nobody need close it."""
    return httpx2.AsyncClient(transport=_Transport(), timeout=_TIMEOUT_SECONDS, trust_env=False)


def send_for_boto(request: Any, **_: Any) -> Any:
    """A handler for botocore's `before-send`, which runs in a worker thread."""
    from botocore.awsrequest import AWSResponse  # type: ignore[import-untyped]
    from urllib3 import HTTPResponse

    relay = current.get()
    headers = {
        key: value if isinstance(value, str) else str(value, "ascii")
        for key, value in request.headers.items()
    }
    carried = relay.carry(request.url, headers, request.body)
    reply = asyncio.run_coroutine_threadsafe(carried, relay.loop).result(_TIMEOUT_SECONDS)
    raw = HTTPResponse(io.BytesIO(reply.body), preload_content=False)
    return AWSResponse(request.url, reply.status, _content_type(reply), raw)
