"""`/mcp`: who may ask, and how much, is settled before the SDK sees a request."""

import asyncio
import re
from collections.abc import Awaitable
from importlib import import_module
from types import ModuleType
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from colonyforge.api import Operation
from colonyforge.errors import ColonyError, require_extra
from colonyforge.http import is_loopback
from colonyforge.runtime import Runtime
from colonyforge.server.wire import authenticate, read_body, refuse


class McpHandler:
    """Streamable HTTP, as a plain ASGI application."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sdk: ModuleType | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            _check_origin(headers.get(b"origin"))
            session = authenticate(self._runtime, headers)
            body = await read_body(headers, receive)
            sdk = self._sdk or await self._import_sdk()
        except ColonyError as error:
            await refuse(send, error)
            return

        unread = [{"type": "http.request", "body": body}]
        stream = b'"progressToken"' in body and b"text/event-stream" in headers.get(b"accept", b"")

        def ask(operation: Operation, /, **args: Any) -> Awaitable[Any]:
            return operation(session, **args)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await sdk.answer_http(ask, stream, scope, replay, send)

    async def _import_sdk(self) -> ModuleType:
        """On a thread, so that other calls go on meanwhile."""
        require_extra("mcp", "mcp", "Serving MCP")
        self._sdk = await asyncio.to_thread(import_module, "colonyforge.server.mcp.sdk")
        return self._sdk


def _check_origin(origin: bytes | None) -> None:
    """Matching `Host` would prove nothing: a page that rebinds its own name controls both."""
    if origin is None:
        return
    found = re.fullmatch(r"https?://(\[[\w:]+\]|[\w.-]+)(:\d+)?", origin.decode("latin-1").lower())
    if not (found and is_loopback(found[1].strip("[]"))):
        message = "/mcp does not answer web pages of other hosts. Call it from a program."
        raise ColonyError("forbidden", message)
