"""Where a command's work is done: here, or at the router that COLONY_URL names."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from typing import Any

import click

from colonyforge.api import Operation, Session
from colonyforge.api.client import Client
from colonyforge.errors import ColonyError
from colonyforge.ledger import Ledger
from colonyforge.ledger.ledger import LEDGER_FILE
from colonyforge.router.access import LOCAL
from colonyforge.runtime import Runtime
from colonyforge.state import find_project


def is_remote() -> bool:
    return bool(os.environ.get("COLONY_URL"))


def local_runtime() -> Runtime:
    """The project is not loaded unless it is needed, so a broken one does not bar an audit."""
    return Runtime(find_project(Path.cwd()))


def ask(operation: Operation, /, **args: Any) -> Any:
    """Do an operation and return its JSON."""
    return _ask(operation, args, "")


def ask_as_token(operation: Operation, /, **args: Any) -> Any:
    """As `ask`, for a decision that is signed with a name: COLONY_TOKEN's, if that is set."""
    return _ask(operation, args, os.environ.get("COLONY_TOKEN", "").strip())


def ask_existing(operation: Operation, /, **args: Any) -> Any:
    """As `ask`, but in the wrong folder it says so, and does not start an empty ledger there."""
    if not is_remote():
        open_ledger()
    return ask(operation, **args)


def _ask(operation: Operation, args: dict[str, Any], token: str) -> Any:
    given = {name: value for name, value in args.items() if value is not None}

    async def work() -> Any:
        if is_remote():
            async with Client() as client:
                return await client.request(operation.method, operation.path, **given)
        async with local_runtime() as runtime:
            identity = runtime.tokens.identify(token) if token else LOCAL
            return await operation(Session(runtime, identity), **given)

    return asyncio.run(work())


def listen(operation: Operation, /, **args: Any) -> Iterator[dict[str, Any]]:
    """The events of an operation that streams."""

    async def events() -> AsyncGenerator[dict[str, Any]]:
        async with Client() if is_remote() else local_runtime() as host:
            if isinstance(host, Client):
                source = host.stream(operation.path, **args)
            else:
                source = await operation(Session(host), **args)
            async for event in source:
                yield event

    async def following() -> dict[str, Any] | None:
        return await anext(stream, None)

    with asyncio.Runner() as runner:
        stream = events()
        while event := runner.run(following()):
            yield event


def has_ledger(runtime: Runtime) -> bool:
    """Whether there is one to read, without starting an empty one."""
    return bool(os.environ.get("COLONY_LEDGER")) or (runtime.home / LEDGER_FILE).exists()


def open_ledger() -> Ledger:
    """The ledger that a run from here would write to. It closes when the command ends."""
    if is_remote():
        message = "This command reads the ledger itself. Unset COLONY_URL and run it on the server."
        raise ColonyError("invalid_input", message)
    runtime = local_runtime()
    if not has_ledger(runtime):
        message = (
            f"There is no ledger in {runtime.home} yet. Run a forge first, or set COLONY_HOME."
        )
        raise ColonyError("not_found", message)
    click.get_current_context().call_on_close(runtime.ledger.close)
    return runtime.ledger
