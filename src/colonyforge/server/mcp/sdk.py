"""The MCP server. It only translates: every request becomes an operation."""

import json
import re
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from colonyforge.api import calls, evidence
from colonyforge.errors import ColonyError, Waiting, nearest
from colonyforge.forges.shapes import closed_object
from colonyforge.server.mcp.progress import reporting
from colonyforge.server.mcp.tools import Tool, as_object, tools_of, unused
from colonyforge.server.wire import MAX_BODY_BYTES, STATUS_OF, parse

Ask = Callable[..., Awaitable[Any]]
"""Does an operation, given with its arguments, as whoever is calling."""

_EVIDENCE = "colony://evidence/"
_VERSION = version("colonyforge")
_INSTRUCTIONS = (
    "Each tool runs an intent, checks the answer against its contract and records it as evidence, "
    f"which {_EVIDENCE}{{id}} reads. An answer's evidence id can be passed to a tool that needs "
    "evidence of that intent's name. Paths are refused: send a file as `name` with `text` or "
    "`base64`."
)


def server_for(ask: Ask) -> Server[Any]:
    """It keeps nothing between requests, so it always offers the project as it is now."""
    handlers = _Handlers(ask)
    return Server(
        "colonyforge",
        version=_VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_templates,
        on_read_resource=handlers.read_resource,
    )


async def answer_http(ask: Ask, stream: bool, scope: Scope, receive: Receive, send: Send) -> None:
    """One request. With no sessions, any replica can answer and no identity outlives its token."""
    manager = StreamableHTTPSessionManager(
        server_for(ask),
        json_response=not stream,
        stateless=True,
        max_request_body_size=MAX_BODY_BYTES,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


class _Handlers:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def list_tools(self, ctx: object, params: object) -> types.ListToolsResult:
        try:
            tools = await self._tools()
        except ColonyError as error:
            raise _protocol_error(error) from None
        listed = [types.Tool.model_validate(tool.describe()) for tool in tools.values()]
        if name := _recorder_name(tools):
            listed.append(_recorder(name))
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            # The SDK lets through what JSON does not have, such as NaN and half a character.
            arguments = parse(_json(params.arguments or {}).encode(errors="surrogatepass"))
            tools = await self._tools()
            if tool := tools.get(params.name):
                async with reporting(ctx.session.report_progress):
                    return await self._run(tool, tool.request(arguments), ctx.protocol_version)
            if params.name == _recorder_name(tools):
                made = await self._ask(evidence.record_evidence, **arguments)
                return types.CallToolResult(content=[_text(made)], structured_content=made)
        except ColonyError as error:
            return _refusal(error)
        name = params.name[:100]
        message = f"There is no tool '{name}'. {nearest(name, tools)}"
        raise _protocol_error(ColonyError("not_found", message))

    async def list_resources(self, ctx: object, params: object) -> types.ListResourcesResult:
        """Evidence is reached by the id in an answer. There is too much of it to list."""
        return types.ListResourcesResult(resources=[])

    async def list_templates(
        self, ctx: object, params: object
    ) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(
            name="evidence",
            uri_template=f"{_EVIDENCE}{{id}}",
            description="A record of the ledger: its data, its state and the ids of its parents.",
            mime_type="application/json",
        )
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read_resource(
        self, ctx: object, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        uri = params.uri
        try:
            if not (found := re.fullmatch(f"{_EVIDENCE}([0-9A-Za-z]{{1,100}})", uri)):
                raise ColonyError("not_found", f"There is no such resource. Read {_EVIDENCE}ID.")
            record = await self._ask(evidence.get_evidence, id=found[1])
        except ColonyError as error:
            raise _protocol_error(error, uri=uri[:1000]) from None
        text = types.TextResourceContents(uri=uri, mime_type="application/json", text=_json(record))
        return types.ReadResourceResult(contents=[text])

    async def _tools(self) -> dict[str, Tool]:
        return tools_of((await self._ask(calls.list_intents))["intents"])

    async def _run(
        self, tool: Tool, request: dict[str, Any], revision: str
    ) -> types.CallToolResult:
        try:
            envelope = await self._ask(calls.execute, **request)
        except ColonyError as error:
            return _refusal(error, _way_on(error, tool.key_field, request["key"]))
        result = tool.structured(envelope.pop("result"))
        # Many hosts show a model only the text, so the evidence id is there too.
        content: list[types.ContentBlock] = [_text(result), _text(envelope)]
        if revision >= "2025-06-18":
            uri = _EVIDENCE + envelope["evidence_id"]
            content.append(types.ResourceLink(name="evidence", uri=uri))
        return types.CallToolResult(content=content, structured_content=result, _meta=envelope)


def _way_on(error: ColonyError, field: str, key: str) -> str:
    again = f"call this tool again with the same arguments and {field} = {_json(key)}."
    if isinstance(error, Waiting):
        return (
            f"A person must decide, in the console or with `colony runs approve {error.run_id}`. "
            f"Tell the user. Afterwards, {again}"
        )
    # With no answer from a remote router, a run may have begun all the same.
    if "run_id" in error.details or STATUS_OF[error.code] >= 503:
        return f"To try again without repeating a finished step, {again}"
    return ""


def _refusal(error: ColonyError, way_on: str = "") -> types.CallToolResult:
    """No structured content, which some clients would check against the output schema."""
    envelope = error.envelope() | ({"next": way_on} if way_on else {})
    return types.CallToolResult(content=[_text(envelope)], is_error=True, _meta=envelope)


def _protocol_error(error: ColonyError, **data: str) -> MCPError:
    code = types.INVALID_PARAMS if STATUS_OF[error.code] < 500 else types.INTERNAL_ERROR
    return MCPError(code, error.message, {"code": error.code, **data})


def _recorder_name(tools: dict[str, Tool]) -> str | None:
    """The tool that records evidence is only offered where some intent needs evidence."""
    needed = any(tool.intent["evidence"] for tool in tools.values())
    return unused("record_evidence", set(tools)) if needed else None


def _recorder(name: str) -> types.Tool:
    operation = evidence.record_evidence
    return types.Tool(
        name=name,
        description=f"{operation.summary} Pass its id to a tool that needs evidence of that name.",
        input_schema=as_object(operation.signature.contract.schema),
        output_schema=closed_object({"evidence_id": {"type": "string"}}),
        annotations=types.ToolAnnotations(
            read_only_hint=False, destructive_hint=False, open_world_hint=False
        ),
    )


def _text(value: Any) -> types.TextContent:
    return types.TextContent(text=_json(value))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
