"""`colony runs`."""

import json
from typing import Any

import click

from colonyforge.api import runs
from colonyforge.cli.backend import ask, is_remote
from colonyforge.cli.output import json_option, show, show_fields, show_json, show_rows
from colonyforge.cli.run import evidence_option, follow, model_option, present
from colonyforge.router.envelope import Outcome
from colonyforge.runtime import Runtime


@click.group("runs")
def runs_command() -> None:
    """List, inspect, resume, cancel and settle runs."""


@runs_command.command("list")
@click.option("--status", help="Only runs in this state, such as failed or outcome_unknown.")
@click.option("--limit", default=20, show_default=True, type=click.IntRange(1))
@json_option
def list_command(status: str | None, limit: int, as_json: bool) -> None:
    """List the latest runs."""
    listed = ask(runs.list_runs, status=status, limit=limit)["runs"]
    show_rows(listed, "run_id status intent colony caller started", as_json)


@runs_command.command("show")
@click.argument("run_id")
@json_option
def show_command(run_id: str, as_json: bool) -> None:
    """Show a run's input, and its answer or what it is waiting for."""
    (show_json if as_json else show_fields)(ask(runs.get_run, id=run_id))


@runs_command.command("resume")
@click.argument("run_id")
@model_option
@evidence_option
@json_option
def resume_command(run_id: str, model: str | None, evidence: dict[str, str], as_json: bool) -> None:
    """Go on with a run from its last finished step."""
    if is_remote():
        outcome = Outcome.from_envelope(ask(runs.resume_run, id=run_id, evidence=evidence))
        present(outcome, {}, as_json=as_json)
        return
    runtime = Runtime.open(model=model)
    follow(
        runtime,
        lambda report: runtime.runs.resume(run_id, evidence=evidence, on_progress=report),
        runtime.runs.first(run_id).data,
        as_json=as_json,
    )


@runs_command.command("cancel")
@click.argument("run_id")
def cancel_command(run_id: str) -> None:
    """Stop a run. Its finished steps are kept."""
    ask(runs.cancel_run, id=run_id)
    show(f"Cancelled. `colony runs resume {run_id}` would go on with it.")


@runs_command.command("settle")
@click.argument("run_id")
@click.option("--happened/--not-happened", default=None, help="Whether the side effect took place.")
@click.option("--result", default="null", metavar="JSON", help="What it would have returned.")
@click.option("--effect", metavar="ID", help="Which effect, if several are unsettled.")
@click.option("--reason", default="", help="How you know.")
def settle_command(run_id: str, happened: bool | None, result: str, **more: Any) -> None:
    """Say what became of a side effect whose outcome is unknown."""
    if happened is None:
        raise click.UsageError("Give --happened or --not-happened.")
    try:
        value = json.loads(result)
    except ValueError:
        value = result
    ask(runs.settle_run, id=run_id, happened=happened, result=value, **more)
    show(f"Settled. Go on with `colony runs resume {run_id}`, or send the same key again.")
