"""`colony runs`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from colonyforge.api import runs
from colonyforge.cli.backend import ask, is_remote, listen
from colonyforge.cli.follow import follow, present
from colonyforge.cli.output import json_option, show, show_fields, show_json, show_rows
from colonyforge.cli.run import evidence_option, model_option, yes_option
from colonyforge.files import read_source
from colonyforge.router.envelope import Outcome
from colonyforge.runtime import Runtime


@click.group("runs")
def runs_command() -> None:
    """List, follow, approve, resume, cancel and settle runs."""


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


@runs_command.command("follow")
@click.argument("run_id")
@json_option
def follow_command(run_id: str, as_json: bool) -> None:
    """Show a run's steps as they finish, and then how it ended."""

    def tell(event: dict[str, Any]) -> None:
        if as_json:
            show_json(event, indent=None)
        elif event["event"] == "step":
            name = f"{event['kind']} {event.get('label') or event['intent']}"
            show(f"{event['timestamp']}  {event['evidence_id']}  {'  ' * event['depth']}{name}")
        elif event["event"] == "end":
            show_fields(
                {name: value for name, value in event.items() if name not in ("event", "input")}
            )
        if event["event"] == "end" and event["status"] != "finished":
            raise SystemExit(3 if event["status"] == "waiting" else 1)

    for event in listen(runs.follow_run, id=run_id):
        tell(event)


@runs_command.command("resume")
@click.argument("run_id")
@model_option
@evidence_option
@yes_option
@json_option
def resume_command(run_id: str, model: str | None, as_json: bool, **options: Any) -> None:
    """Go on with a run from its last finished step."""
    _resume(run_id, model, as_json, **options)


@runs_command.command("approve")
@click.argument("run_id")
@click.option("--edit", metavar="FILE", help="Approve the JSON or YAML in FILE instead.")
@click.option("--reject", is_flag=True, help="End the run.")
@click.option("--revise", is_flag=True, help="Send it back, with --comment.")
@click.option("--comment", default="", help="Why, or what should change.")
@click.option("--request", metavar="ID", help="Which request, if several are waiting.")
@model_option
@json_option
def approve_command(
    run_id: str,
    edit: str | None,
    reject: bool,
    revise: bool,
    model: str | None,
    as_json: bool,
    **more: Any,
) -> None:
    """Decide on what a run is waiting for, which `colony runs show` shows, and go on with it."""
    verdicts = [name for name, on in [("edit", edit), ("reject", reject), ("revise", revise)] if on]
    if len(verdicts) > 1:
        raise click.UsageError("Give only one of --edit, --reject and --revise.")
    value = read_source(Path(edit)).value if edit else None
    decided = ask(
        runs.decide_run, id=run_id, verdict=[*verdicts, "approve"][0], value=value, **more
    )
    if not is_remote():
        _resume(run_id, model, as_json)
    elif as_json:
        show_json(decided)
    else:
        show(f"Recorded. Follow the run with `colony runs follow {run_id}`.")


def _resume(run_id: str, model: str | None, as_json: bool, **options: Any) -> None:
    if is_remote():
        present(
            Outcome.from_envelope(ask(runs.resume_run, id=run_id, **options)), {}, as_json=as_json
        )
        return
    runtime = Runtime.open(model=model)
    resume = partial(runtime.runs.resume, run_id, **options)
    follow(runtime, resume, runtime.runs.first(run_id).data, as_json=as_json)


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
