"""adapter.yaml."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from colonyforge.colonies.adapter.http import Api, Rest, Rpc
from colonyforge.colonies.adapter.mapping import Mapping, PathTemplate
from colonyforge.colonies.adapter.tool import Session, Tool
from colonyforge.colonies.adapter.wire import Wire, converse
from colonyforge.colonies.settings import Duration
from colonyforge.contracts import Contract
from colonyforge.contracts.loading import contract_in
from colonyforge.contracts.versions import PATTERN
from colonyforge.errors import ColonyError
from colonyforge.files import Source, read_source
from colonyforge.files.structured import Location
from colonyforge.forges.blueprints.mcp_tools import McpServer
from colonyforge.forges.context import Context, trail_of
from colonyforge.forges.durations import seconds
from colonyforge.forges.forge import Forge
from colonyforge.forges.untrusted import in_contract, vetted
from colonyforge.http import Pool

Refusal = Literal[
    "invalid_input", "not_found", "forbidden", "too_large", "rate_limited", "forge_failed"
]
Expressions = str | dict[str, Any] | list[Any] | None


class IntentEntry(BaseModel, extra="forbid"):
    description: str = ""
    version: str = Field(default="", pattern=PATTERN)
    examples: list[str] = []
    evidence: list[str] = []
    valid_for: Duration = "1y"
    input: str | dict[str, Any]
    output: str | dict[str, Any]
    side_effects: bool | None = None
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None
    path: str = ""
    query: dict[str, str] = {}
    body: Expressions = None
    rpc: str | None = None
    tool: str | None = None
    params: Expressions = None
    result: Expressions = None
    errors: dict[str, Refusal | Literal["colony_unavailable"]] = {}


class AdapterFile(BaseModel, extra="forbid"):
    url: str = ""
    headers: dict[str, str] = {}
    query: dict[str, str] = {}
    mcp: str | list[str] = ""
    env: dict[str, str] = {}
    token_env: str = ""
    timeout: Duration = "30s"
    retries: int = Field(default=2, ge=0, le=10)
    max_reply_bytes: int = Field(default=4 * 2**20, ge=1, le=32 * 2**20)
    intents: dict[str, IntentEntry] = Field(min_length=1)


def load_adapter(path: Path, root: Path, pool: Pool) -> list[Forge[Any]]:
    """One forge for each intent. Nothing is contacted, and no secret is read, until a call."""
    source = read_source(path)
    file: AdapterFile = Contract.of(AdapterFile).read(source)
    if bool(file.url) == bool(file.mcp):
        raise source.error("give either `url` or `mcp`.")
    peer: Api | Session
    with source.faults_at("url" if file.url else "mcp"):
        if file.url:
            peer = Api(file.url, file.headers, file.query, file.max_reply_bytes, pool)
        else:
            server = McpServer.at(file.mcp, env=file.env, token_env=file.token_env, cwd=path.parent)
            peer = Session(server, file.max_reply_bytes)
    return [_forge(source, file, name, peer, root) for name in file.intents]


def _forge(
    source: Source, file: AdapterFile, name: str, peer: Api | Session, root: Path
) -> Forge[Any]:
    entry, at = file.intents[name], ("intents", name)
    schemas = contract_in(source, (*at, "input"), root), contract_in(source, (*at, "output"), root)
    known = [*schemas[0].fields, "evidence"] if schemas[0].fields else None
    wire = _wire(source, at, entry, peer, known)
    result = Mapping(source, (*at, "result"), entry.result or "@", None)
    repeatable = entry.side_effects is False
    retries, timeout = file.retries, seconds(file.timeout)

    async def adapt(ctx: Context, params: dict[str, Any]) -> Any:
        values = {"evidence": dict(ctx.evidence)} | params if entry.evidence else params
        reply = await converse(ctx, wire, values, timeout=timeout, retries=retries)
        trail = trail_of(ctx)
        try:
            value = result.apply(reply, "invalid_output")
        except ColonyError as error:
            raise await vetted(trail, error) from None
        return await in_contract(trail, value)

    about = entry.model_dump(
        include={"description", "version", "examples", "evidence", "valid_for"}
    )
    return Forge(
        adapt,
        name,
        **about,
        side_effects=bool(entry.side_effects),
        repeatable=repeatable,
        schemas=schemas,
        file=str(source.path.resolve()),
        line=source.lines.get(at, 1),
    )


def _wire(
    source: Source, at: Location, entry: IntentEntry, peer: Api | Session, known: list[str] | None
) -> Wire:
    def mapping(key: str, default: str | None = None) -> Mapping:
        return Mapping(source, (*at, key), getattr(entry, key) or default, known)

    if isinstance(peer, Session):
        kind, foreign = "an MCP tool", {"method", "path", "query", "body", "rpc", "errors"}
    elif entry.rpc:
        kind, foreign = "a JSON-RPC call", {"method", "body", "tool"}
    else:
        kind, foreign = "a REST request", {"params", "tool"}
    for key in sorted(foreign & entry.model_fields_set):
        raise source.error(f"`{key}` has no meaning for {kind}.", (*at, key))
    if isinstance(peer, Session):
        return Tool(peer, entry.tool or str(at[-1]), mapping("params", "@"))
    path, query = PathTemplate(source, (*at, "path"), entry.path, known), mapping("query")
    if entry.rpc:
        return Rpc(peer, "POST", path, query, mapping("params", "@"), entry.errors, entry.rpc)
    method = entry.method or ("POST" if entry.body else "GET")
    return Rest(peer, method, path, query, mapping("body"), entry.errors)
