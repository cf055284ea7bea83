"""`colony serve`."""

import logging
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import click
import uvloop

from colonyforge.cli.output import leave, show
from colonyforge.cli.run import model_option
from colonyforge.errors import ColonyError, nearest
from colonyforge.http import is_loopback
from colonyforge.router.placement import Placement
from colonyforge.router.project import routes_of
from colonyforge.router.tokens import LINK_SECONDS, OPERATOR
from colonyforge.runtime import Runtime
from colonyforge.server import supervisor
from colonyforge.server.ports import claim_port
from colonyforge.server.serve import serve
from colonyforge.state import find_project


@click.command("serve")
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--colony", metavar="NAME", help="Be this one colony, within its limits.")
@click.option("--apart", is_flag=True, help="Run each colony in a process of its own.")
@click.option("--dev", is_flag=True, help="Reload on edits and self-approve, recording both.")
@model_option
def serve_command(
    folder: Path | None,
    port: int,
    host: str,
    colony: str | None,
    apart: bool,
    dev: bool,
    model: str | None,
) -> None:
    """Serve the project in FOLDER over HTTP: the router, its colonies and the built-ins."""
    if colony and apart:
        raise click.UsageError("Give --colony or --apart, not both.")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if dev and not is_loopback(host):
        raise click.UsageError("--dev approves every change, so it serves on loopback only.")
    host, port = claim_port(host, port)
    if colony:
        supervisor.confine(folder or find_project(Path.cwd()) or Path(), colony)
    runtime = Runtime.open(folder, model=model)
    project, runtime.dev = runtime.project, dev
    if colony and colony not in project.colonies:
        hint = nearest(colony, project.colonies)
        raise ColonyError("invalid_input", f"This project has no colony '{colony}'. {hint}")
    addresses = supervisor.addresses()
    placed = {route.colony.name for route in routes_of(project.intents.values()) if route.apart}
    unplaced = [name for name in project.colonies if name not in {*placed, *addresses}]
    children = supervisor.assign_ports(unplaced) if apart else {}
    routes = project.routes.values()  # a timeout can only cut short what runs on a lane
    simple = len(project.every_colony()) == 1 and not any(route.timeout for route in routes)
    alone = next(iter(project.colonies), None) if simple else None
    runtime.placement = Placement(
        runtime.models.pool, lanes=True, alone=alone, addresses=addresses | children, only=colony
    )

    def announce() -> None:
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        show(f"Serving {f'colony {colony}' if colony else 'the router'} at {url}")
        # The link makes an admin, so it stays out of the log of a server that others can reach.
        if not colony and (is_loopback(host) or sys.stdout.isatty()):
            everywhere = host in ("0.0.0.0", "::")
            link = f"{f'http://localhost:{port}' if everywhere else url}/sign-in/"
            show(f"Open the console (once, within {LINK_SECONDS // 60} minutes):")
            show(f"  {link}{runtime.tokens.link()}")
        if all(token["name"] == OPERATOR.name for token in runtime.tokens.list()):
            show("Every request needs a token: colony token create NAME --role caller")

    async def work() -> None:
        async with AsyncExitStack() as stack:
            if children and runtime.root:
                flags = ["--model", model] if model else []
                await stack.enter_async_context(
                    supervisor.supervising(runtime.root, children, flags)
                )
            await serve(runtime, host, port, announce)

    uvloop.run(work())
    leave(0)
