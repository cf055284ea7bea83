"""The tools of an MCP server as forges, through the official SDK."""

import asyncio
import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError, nearest, redact, require_extra
from colonyforge.forges.forge import Forge

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, Tool

START_SECONDS, CALL_SECONDS = 60, 300

_MAX_PAGES = 100
_ANYTHING = Contract(True)


@dataclass(frozen=True)
class McpServer:
    """A `command` to talk to over stdio, or the `url` of a streamable HTTP server."""

    command: str | Sequence[str] = ()
    url: str = ""
    tools: Sequence[str] | None = None
    """The tools to offer. None is all of them."""
    side_effects: bool | Sequence[str] = True
    """Whether its tools have side effects, or which do. The server's own hints are not trusted."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The child gets these, with `${NAME}` filled in, and only the likes of PATH and HOME."""
    token_env: str = ""
    """The variable that holds the bearer token for `url`."""
    cwd: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ColonyError("invalid_project", "An MCP server has either a command or a url.")
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            raise ColonyError("invalid_project", "An MCP server's url starts with http(s)://.")
        if isinstance(self.tools, str) or isinstance(self.side_effects, str):
            raise ColonyError("invalid_project", "Give an MCP server's tools as a list of names.")
        try:
            _ = self._words
        except ValueError as error:
            raise ColonyError("invalid_project", f"The command cannot be read: {error}.") from None

    @classmethod
    def at(cls, where: str | Sequence[str], **options: Any) -> McpServer:
        """From the `mcp` of a YAML file, which is a url or a command."""
        if isinstance(where, str) and "://" in where.partition(" ")[0]:
            return cls(url=where, **options)
        return cls(command=where, **options)

    @property
    def name(self) -> str:
        """Without arguments or a query, which may hold secrets."""
        return urlsplit(self.url).netloc.rpartition("@")[2] or Path(self._words[0]).name

    @property
    def _words(self) -> list[str]:
        return shlex.split(self.command) if isinstance(self.command, str) else list(self.command)

    @asynccontextmanager
    async def forges(self) -> AsyncIterator[list[Forge[Any]]]:
        """The chosen tools, for a model to call while the block lasts."""
        async with self.connect() as (client, offered):
            marked = self.side_effects
            for name in [*(self.tools or ()), *(() if isinstance(marked, bool) else marked)]:
                if name not in offered:
                    message = f"The MCP server {self.name} has no tool '{name}'."
                    raise ColonyError("invalid_project", f"{message} {nearest(name, offered)}")
            yield [
                mcp_forge(
                    client,
                    offered[name],
                    side_effects=marked if isinstance(marked, bool) else name in marked,
                    errors_are_results=True,
                )
                for name in (sorted(offered) if self.tools is None else self.tools)
            ]

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[tuple[Client, dict[str, Tool]]]:
        """A session, and the server's tools by name. The child ends with the block."""
        require_extra("mcp", "mcp", "Calling an MCP tool")
        opened: asyncio.Future[tuple[Client, dict[str, Tool]]] = asyncio.Future()
        done = asyncio.Event()

        # The SDK cancels the task that holds a broken session, and wraps errors that pass through.
        async def hold(log: IO[str]) -> None:
            async with AsyncExitStack() as stack:
                client = await self._open(stack, log)
                opened.set_result((client, await _list_tools(client)))
                await done.wait()

        with TemporaryFile("w+", errors="replace") as log:
            holder = asyncio.create_task(hold(log))
            try:
                either: list[asyncio.Future[Any]] = [holder, opened]
                await asyncio.wait(either, timeout=START_SECONDS, return_when="FIRST_COMPLETED")
                if not opened.done():
                    raise self._unreachable(holder.exception() if holder.done() else None, log)
                yield opened.result()
            finally:
                done.set()
                if not opened.done():
                    holder.cancel()
                await asyncio.shield(asyncio.gather(holder, return_exceptions=True))

    async def _open(self, stack: AsyncExitStack, log: Any) -> Client:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if self.url:
            token = self.token_env and _variable(self.token_env)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            http = httpx2.AsyncClient(headers=headers, timeout=CALL_SECONDS)
            await stack.enter_async_context(http)
            transport = streamable_http_client(self.url, http_client=http)
        else:
            command, *args = self._words
            env = {
                name: re.sub(r"\$\{(\w+)\}", lambda found: _variable(found[1]), value)
                for name, value in self.env.items()
            }
            child = StdioServerParameters(command=command, args=args, env=env, cwd=self.cwd)
            transport = stdio_client(child, errlog=log)
        return await stack.enter_async_context(Client(transport, read_timeout_seconds=CALL_SECONDS))

    def _unreachable(self, error: BaseException | None, log: IO[str]) -> ColonyError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ColonyError):
            return error
        log.seek(0)
        last_words = log.read(2**20).strip().rpartition("\n")[2]
        reason = f"{error or f'no answer in {START_SECONDS} s'}. {last_words}".strip()
        reason = redact(reason.replace(self.url, self.name) if self.url else reason)[:500]
        what = "url" if self.url else "command"
        message = f"The MCP server {self.name} cannot be reached: {reason} Check its {what}."
        return ColonyError("colony_unavailable", message)


def mcp_forge(
    client: Client, tool: Tool, *, side_effects: bool = True, errors_are_results: bool = False
) -> Forge[Any]:
    """A forge that calls `tool`, on the event loop of the session and while that is open.

    A failure that the tool reports is `forge_failed`, or with `errors_are_results` the result
    `{"error": ...}`, which leaves no doubt over the outcome for a person to settle.
    """

    async def call(_: object, params: dict[str, Any]) -> Any:
        result = await client.call_tool(tool.name, params)
        if not result.is_error:
            return _value(result)
        said = redact(str(_value(result)))
        if errors_are_results:
            return {"error": said}
        raise ColonyError("forge_failed", f"The MCP tool '{tool.name}' failed: {said[:2000]}")

    name = re.sub(r"^\W|[^\w.-]", "_", tool.name)[:100]
    schemas = Contract.of(tool.input_schema), _ANYTHING
    return Forge(call, name, tool.description or "", side_effects=side_effects, schemas=schemas)


def _value(result: CallToolResult) -> Any:
    if result.structured_content is not None:
        return result.structured_content
    parts = [part.model_dump(mode="json", exclude_none=True) for part in result.content]
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


async def _list_tools(client: Client) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise ColonyError("too_large", f"An MCP server lists more than {_MAX_PAGES} pages of tools.")


def _variable(name: str) -> str:
    if name not in os.environ:
        raise ColonyError("invalid_project", f"An MCP server needs the variable {name}. Set it.")
    return os.environ[name]
