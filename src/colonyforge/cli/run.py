"""`colony run`."""

import asyncio
import subprocess
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

from colonyforge.api import calls
from colonyforge.api.client import Client
from colonyforge.cli.backend import ask, is_remote
from colonyforge.cli.flags import Flags
from colonyforge.cli.follow import cost, follow
from colonyforge.cli.output import json_option, note, show, show_json
from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError, nearest
from colonyforge.files import read_source
from colonyforge.forges.forge import Forge
from colonyforge.forges.loading import load_target, names_file
from colonyforge.forges.run import Mode, Usage
from colonyforge.ledger import new_id
from colonyforge.router.access import LOCAL
from colonyforge.router.envelope import Outcome, Request
from colonyforge.router.project import BUILT_IN
from colonyforge.runtime import Runtime


def _pairs(ctx: click.Context, _: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair for pair in given):
        raise click.BadParameter("write it as NAME=ID.")
    return dict(pair.split("=", 1) for pair in given)


model_option = click.option(
    "--model", metavar="MODEL", help="Such as openai:NAME or local:FILE.gguf."
)
yes_option = click.option("--yes", is_flag=True, help="Approve every step that would ask a person.")
evidence_option = click.option(
    "--evidence", multiple=True, metavar="NAME=ID", callback=_pairs, help="Evidence to bring."
)


@click.command()
@click.option("--input", "input_file", metavar="FILE", help="Take parameters from JSON or YAML.")
@model_option
@click.option("--key", metavar="KEY", help="The same key resumes or returns the same run.")
@yes_option
@click.option("--estimate", is_flag=True, help="Print the expected calls and tokens, and stop.")
@click.option("--background", is_flag=True, help="Start it, print the run's id, and return.")
@evidence_option
@click.option("--subject", metavar="WHO", help="Whom the data is about, for erasure.")
@click.option("--intent-version", metavar="V", help="The version to ask for. [default: newest]")
@json_option
def _common() -> None:
    """The flags that every target has."""


_OWN_FLAGS = {flag: option for option in _common.params for flag in option.opts}


class _Run(click.Command):
    """Its flags depend on its target, so the target is found before anything is parsed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        position = 0
        while position < len(args) and (own := _OWN_FLAGS.get(args[position].partition("=")[0])):
            position += 1 if getattr(own, "is_flag", False) or "=" in args[position] else 2
        if position >= len(args) or args[position].startswith("-"):
            if {"-h", "--help"} & set(args):
                show(ctx.get_help())
                ctx.exit()
            ctx.fail("Name what to run first, as in `colony run summarize`. See `colony list`.")
        ctx.params = {"name": args[position], "args": args[:position] + args[position + 1 :]}
        return []


@click.command(
    "run", cls=_Run, params=_common.params, options_metavar="TARGET [--PARAM VALUE ...] [OPTIONS]"
)
@click.pass_context
def run_command(ctx: click.Context, name: str, args: list[str]) -> None:
    """Run an intent of this project, a built-in, FILE.yaml or FILE.py:NAME.

    `colony run TARGET --help` lists the target's own flags.
    """
    early = _common.make_context("", list(args), ctx, resilient_parsing=True, **_LENIENT).params
    try:
        target = _find_remote(name) if is_remote() and not names_file(name) else _find(name, early)
    except ColonyError as error:
        if error.code != "not_found":
            raise
        raise ColonyError("invalid_input", error.message) from None
    flags = Flags(target.contract, [*_OWN_FLAGS, "--help"], upload=isinstance(target.host, Client))
    command = click.Command(name, params=[*flags.options, *_common.params], help=target.description)
    ctx.command = click.Command("run", options_metavar="")
    values = command.make_context(name, args, ctx).params

    hold = values["background"] or not target.is_here
    params = flags.read(values, _read_input(values["input_file"]), hold=hold)
    options = {
        "version": values["intent_version"],
        "evidence": values["evidence"],
        "subject": values["subject"],
        "key": values["key"],
    }
    if values["estimate"]:
        usage = _estimate(target, params, options["version"])
        show_json({"usage": usage}) if values["as_json"] else show(f"About {cost(Usage(**usage))}")
        return
    if values["background"]:
        run_id = _start(target, params, values["yes"], values["model"], options)
        show_json({"status": "started", "run_id": run_id}) if values["as_json"] else show(run_id)
        note(f"Follow it with `colony runs follow {run_id}`.")
        return
    execute = partial(target.execute, params, yes=values["yes"], **options)
    follow(target.host, execute, params, as_json=values["as_json"])


class _Target(NamedTuple):
    contract: Contract
    description: str
    host: Runtime | Client
    execute: Callable[..., Awaitable[Outcome]]
    name: str | Forge[Any]
    is_here: bool = False
    """This process runs the forge itself."""


def _estimate(target: _Target, params: Any, version: str | None) -> Any:
    if isinstance(runtime := target.host, Client):
        return ask(calls.estimate, intent=target.name, input=params, version=version)["usage"]
    request = Request(target.name, params, version=version)
    return msgspec.to_builtins(asyncio.run(runtime.router.estimate(request)))


def _start(target: _Target, params: Any, yes: bool, model: str | None, options: Any) -> str:
    """A server carries the run out, or else a process of its own that outlives this one."""
    if isinstance(runtime := target.host, Client):
        started = ask(
            calls.execute, intent=target.name, input=params, background=True, yes=yes, **options
        )
        return str(started["run_id"])

    async def enqueue() -> tuple[str, bool]:
        async with runtime:
            request = Request(target.name, params, mode=Mode(yes=LOCAL.name * yes), **options)
            first, workers = await runtime.router.enqueue(request), runtime.router.workers
            # Workers have the project, but neither a loose file nor this command's model.
            if workers and isinstance(target.name, str) and not model:
                await workers.carry(first)
                return first.id, True
            return first.id, False

    run_id, is_carried = asyncio.run(enqueue())
    if is_carried:
        return run_id
    command = [sys.executable, "-m", "colonyforge", "runs", "resume", run_id]
    silent: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(
        command + (["--model", model] if model else []), start_new_session=True, **silent
    )
    return run_id


def _find(name: str, flags: dict[str, Any]) -> _Target:
    runtime = Runtime.open(model=flags["model"])
    target: str | Forge[Any] = load_target(name) if names_file(name) else name
    intent = runtime.project.intent(target)
    route = intent.choose(flags["intent_version"])[0]
    contract = route.input or route.forge.input
    is_here = not (route.apart or route.input or route.fallback)
    execute = partial(runtime.execute, target)
    return _Target(contract, intent.description, runtime, execute, target, is_here)


def _find_remote(name: str) -> _Target:
    intents = {intent["intent"]: intent for intent in ask(calls.list_intents)["intents"]}
    if (intent := intents.get(name)) is None:
        raise ColonyError("not_found", f"There is no intent '{name}'. {nearest(name, intents)}")
    client = Client()

    async def execute(
        params: Any, on_progress: object, approver: object, **options: Any
    ) -> Outcome:
        if intent["side_effects"] and not options["key"]:
            options["key"] = new_id()
            note(f"To retry this safely, add --key {options['key']}")
        outcome = await client.execute(name, params, **options)
        if outcome.colony == BUILT_IN:  # so that it can be shown as it would be here
            outcome.contract = Runtime(None).project.intent(name).newest.forge.output
        return outcome

    return _Target(Contract(intent["input"]), intent["description"], client, execute, name)


_LENIENT: dict[str, Any] = {"ignore_unknown_options": True, "allow_extra_args": True}


def _read_input(file: str | None) -> dict[str, Any]:
    try:
        value = read_source(Path(file)).value if file else {}
    except ColonyError as error:
        raise ColonyError("invalid_input", error.message) from None
    if not isinstance(value, dict):
        raise ColonyError("invalid_input", f"{file} must hold an object of parameters by name.")
    return value
