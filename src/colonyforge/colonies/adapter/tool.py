"""A tool of an MCP server."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from colonyforge.colonies.adapter.mapping import Mapping
from colonyforge.colonies.adapter.wire import Reply
from colonyforge.errors import ColonyError, nearest, redact
from colonyforge.forges.blueprints.mcp_tools import McpServer, mcp_forge
from colonyforge.ledger import encode


class Session:
    """A connection for each event loop, kept between calls and opened anew once it breaks."""

    def __init__(self, server: McpServer, limit: int) -> None:
        self.limit = limit
        self._server = server
        self._open: dict[
            asyncio.AbstractEventLoop, tuple[AsyncGenerator[Any], asyncio.Future[Any]]
        ] = {}

    async def get(self) -> Any:
        """The client, and the tools by name."""
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            holder = self._hold(loop)
            self._open[loop] = holder, asyncio.ensure_future(anext(holder))
        return await asyncio.shield(self._open[loop][1])

    async def drop(self) -> None:
        if held := self._open.pop(asyncio.get_running_loop(), None):
            await held[0].aclose()

    async def _hold(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[Any]:
        """A generator, because a loop closes those as it ends: no child outlives its loop."""
        try:
            async with self._server.connect() as connected:
                yield connected
        except ColonyError:
            del self._open[loop]
            raise


@dataclass(frozen=True)
class Tool:
    session: Session
    name: str
    arguments: Mapping

    def request(self, values: dict[str, Any]) -> dict[str, Any]:
        return {"tool": self.name, "arguments": self.arguments.apply(values, "invalid_input")}

    async def send(self, request: dict[str, Any]) -> Reply:
        try:
            client, tools = await self.session.get()
            if self.name not in tools:
                message = f"The MCP server has no tool '{self.name}'. {nearest(self.name, tools)}"
                raise ColonyError("colony_unavailable", message, outage=False)
            forge = mcp_forge(client, tools[self.name])
            forge.input.load(request["arguments"], "invalid_input", f"The input of '{self.name}'")
        except ColonyError as error:
            return Reply(
                None, error=ColonyError(error.code, error.message, **error.details, acted=False)
            )
        try:
            value = await forge.function(None, request["arguments"])
        except ColonyError as error:
            return Reply(None, error=error)
        except Exception as error:  # the SDK has no one class for a broken session
            await self.session.drop()
            message = f"The MCP server failed: {redact(repr(error))[:300]}"
            return Reply(None, error=ColonyError("colony_unavailable", message))
        if len(encode(value)) > self.session.limit:
            message = "The tool's answer is over max_reply_bytes."
            return Reply(None, error=ColonyError("invalid_output", message))
        return Reply(value, value)
