"""`colony mcp`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any, TextIO

import click

from colonyforge.api import Operation, Session
from colonyforge.api.client import Client
from colonyforge.cli.backend import is_remote
from colonyforge.cli.output import leave
from colonyforge.cli.run import model_option
from colonyforge.errors import require_extra
from colonyforge.router.access import Identity
from colonyforge.runtime import Runtime

MODEL_CALLER = Identity("local:mcp", "admin")
"""Not `local`, which may name paths. The ledger keeps the name, so a resumed or recomputed run
cannot name one either. No token can have a colon in its name."""


@click.command("mcp")
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@model_option
def mcp_command(folder: Path | None, model: str | None) -> None:
    """Offer the intents as MCP tools on standard input and output.

    They are those of the project in FOLDER, or of the router at COLONY_URL. Calls are made as
    COLONY_TOKEN's identity, if that is set.
    """
    require_extra("mcp", "mcp", "`colony mcp`")
    if is_remote() and (folder or model):
        raise click.UsageError("COLONY_URL names a router. Unset it to give FOLDER or --model.")
    wire = _take_stdout()
    asyncio.run(_serve(Client() if is_remote() else Runtime.open(folder, model=model), wire))
    leave(0)


def _take_stdout() -> TextIO:
    """From here on, whatever a forge or its child prints, even on import, goes to stderr."""
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire


async def _serve(host: Client | Runtime, wire: TextIO) -> None:
    import anyio
    from mcp.server.stdio import stdio_server

    from colonyforge.server.mcp.sdk import server_for

    token = os.environ.get("COLONY_TOKEN", "").strip()

    async def ask(operation: Operation, /, **args: Any) -> Any:
        if isinstance(host, Client):
            return await host.request(operation.method, operation.path, **args)
        identity = host.tokens.identify(token) if token else MODEL_CALLER
        return await operation(Session(host, identity), **args)

    server = server_for(ask)
    async with host, stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
