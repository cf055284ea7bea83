"""`colony worker`."""

import asyncio
import logging
from pathlib import Path

import click
import uvloop

from colonyforge.cli.output import leave, show
from colonyforge.cli.run import model_option
from colonyforge.errors import ColonyError, nearest
from colonyforge.router.placement import Placement
from colonyforge.router.project import BUILT_IN, LOOSE
from colonyforge.runtime import Runtime
from colonyforge.server import supervisor
from colonyforge.server.serve import stop_signal
from colonyforge.upkeep import keep_up


@click.command("worker")
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--colony", "chosen", multiple=True, metavar="NAME", help="Only this colony's work.")
@model_option
def worker_command(folder: Path | None, chosen: tuple[str, ...], model: str | None) -> None:
    """Carry out the long runs of the project in FOLDER, from Temporal at COLONY_TEMPORAL."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    runtime = Runtime.open(folder, model=model)
    runtime.placement = Placement(runtime.models.pool, lanes=True, addresses=supervisor.addresses())
    if (dispatcher := runtime.router.workers) is None:
        raise ColonyError("invalid_input", "Set COLONY_TEMPORAL to Temporal's host:port.")
    known = list(
        {colony.name: None for colony in runtime.project.every_colony()}
        | {BUILT_IN: None, LOOSE: None}
    )
    for name in set(chosen) - set(known):
        raise ColonyError("invalid_input", f"There is no colony '{name}'. {nearest(name, known)}")

    from colonyforge.cluster.dispatch import Dispatcher
    from colonyforge.cluster.worker import working

    async def work() -> None:
        assert isinstance(dispatcher, Dispatcher)
        stop = asyncio.create_task(stop_signal().wait())
        async with runtime:
            await runtime.adopt(runtime.project)
            async with working(runtime, dispatcher, chosen or known) as running:
                upkeep = asyncio.create_task(keep_up(runtime, router=False))
                show(f"Working for {', '.join(chosen or known)}")
                done, _ = await asyncio.wait([stop, *running], return_when="FIRST_COMPLETED")
                upkeep.cancel()
            if stop not in done:
                message = f"The worker has stopped: {done.pop().exception()}"
                raise ColonyError("colony_unavailable", message)

    uvloop.run(work())
    leave(0)
