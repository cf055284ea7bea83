"""`colony config`."""

import json
from pathlib import Path
from typing import Any

import click

from colonyforge.api import config
from colonyforge.cli.backend import ask, ask_as_token
from colonyforge.cli.output import count, json_option, show, show_fields, show_json, show_rows
from colonyforge.files.structured import parse_yaml

_reason = click.option("--reason", required=True, help="Why.")
_approver = click.option("--approver", required=True, metavar="NAME", help="Who must approve it.")


@click.group("config")
def config_command() -> None:
    """Show and change colonies' configuration. COLONY_TOKEN says who is asking."""


@config_command.command("show")
@click.argument("colony", required=False)
@json_option
def show_command(colony: str | None, as_json: bool) -> None:
    """Show a colony's configuration, or list the colonies."""
    if colony:
        (show_json if as_json else show_fields)(ask(config.get_config, colony=colony))
    else:
        show_rows(ask(config.list_colonies)["colonies"], "colony frozen config intents", as_json)


@config_command.command("set")
@click.argument("colony")
@click.argument("settings", metavar="PARAMETER=VALUE...", nargs=-1, required=True)
@_reason
@_approver
@json_option
def set_command(
    colony: str, settings: tuple[str, ...], reason: str, approver: str, as_json: bool
) -> None:
    """Propose a change, such as temperature=0.5."""
    who = {"change_reason": reason, "approver_id": approver}
    _show_change(
        ask_as_token(config.propose_change, colony=colony, changes=read_settings(settings), **who),
        as_json,
    )


@config_command.command("changes")
@click.argument("change_id", metavar="[ID]", required=False)
@json_option
def changes_command(change_id: str | None, as_json: bool) -> None:
    """Show one change, or all that wait for a decision."""
    found = (
        [ask(config.get_change, id=change_id)] if change_id else ask(config.list_changes)["changes"]
    )
    if as_json:
        show_json(found[0] if change_id else found)
        return
    for change in found:
        _show_change(change, as_json=False)
    if not found:
        show("No change is waiting.")


@config_command.command("approve")
@click.argument("change_id", metavar="ID")
def approve_command(change_id: str) -> None:
    """Apply a change, as the approver whose token is in COLONY_TOKEN."""
    show(f"Applied. Evidence: {ask_as_token(config.approve_change, id=change_id)['evidence_id']}")


@config_command.command("reject")
@click.argument("change_id", metavar="ID")
@_reason
def reject_command(change_id: str, reason: str) -> None:
    """Refuse a change, or withdraw your own."""
    ask_as_token(config.reject_change, id=change_id, reason=reason)
    show("Rejected.")
    if not ask_as_token(config.get_change, id=change_id)["colony"]:
        show("The files still have the edit, and a restart would load it. Undo it there.")


@config_command.command("rollback")
@click.argument("change_id", metavar="ID")
@_reason
@_approver
@json_option
def rollback_command(change_id: str, reason: str, approver: str, as_json: bool) -> None:
    """Propose to undo an applied change."""
    who = {"change_reason": reason, "approver_id": approver}
    _show_change(ask_as_token(config.roll_back_change, id=change_id, **who), as_json)


@config_command.command("history")
@click.option("--colony")
@click.option("--parameter")
@click.option("--approver")
@click.option("--limit", default=100, type=click.IntRange(1, 1000), help="The latest N.")
@json_option
def history_command(as_json: bool, **filters: Any) -> None:
    """List what has changed, when, why and on whose word."""
    history = ask(config.config_history, **filters)["history"]
    if not as_json:
        for each in history:
            each["what"] = list(map(_difference, each["differences"]))
            each["colony"] = each["colony"] or each.get("colonies")
    show_rows(history, "timestamp colony event approver change_id what reason", as_json)


@config_command.command("freeze")
@click.argument("colony")
@_reason
def freeze_command(colony: str, reason: str) -> None:
    """Make a colony refuse every call."""
    ask_as_token(config.freeze, name=colony, reason=reason)
    show(f"Colony '{colony}' is frozen.")


@config_command.command("unfreeze")
@click.argument("colony")
@_reason
def unfreeze_command(colony: str, reason: str) -> None:
    """Let a frozen colony answer again."""
    ask_as_token(config.unfreeze, name=colony, reason=reason)
    show(f"Colony '{colony}' answers again.")


def read_settings(settings: tuple[str, ...]) -> dict[str, Any]:
    """Each value is read as it would be in colony.yaml."""
    if any("=" not in setting for setting in settings):
        raise click.UsageError("Write each change as PARAMETER=VALUE.")
    pairs = (setting.split("=", 1) for setting in settings)
    return {name: parse_yaml(Path(name), text).value for name, text in pairs}


def show_replay(report: dict[str, Any]) -> None:
    verdicts = ", ".join(f"{report[verdict]} {verdict}" for verdict in ("same", "changed", "broke"))
    only = f" of '{report['intent']}'" if report["intent"] else ""
    show(f"Replayed {count(report['replayed'], 'run')}{only}: {verdicts}.")
    if skipped := report["skipped"]:
        show(f"Skipped: {', '.join(f'{number} {reason}' for reason, number in skipped.items())}.")
    for cost, before in report["cost"]["before"].items():
        show(f"  {cost}: {before:,} -> {report['cost']['after'][cost]:,}")
    for run in report["runs"]:
        if run["verdict"] != "skipped":
            show(f"{run['verdict']}: {run['intent']} {run['run_id']} {run['reason'] or ''}".strip())
            show_fields({f"  {part}": run.get(part) for part in ("before", "after", "error")})


def _show_change(change: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json(change)
        return
    show(f"Change {change['change_id']} is {change['status']}: {change['reason']}")
    for difference in change["differences"]:
        show(f"  {_difference(difference)}")
    if change["diff"]:
        show(change["diff"])
    if change["replay"]:
        show_replay(change["replay"])
    if decision := change["decision"]:
        why = f": {decision['reason']}" if decision["reason"] else "."
        show(f"{change['status'].capitalize()} by {decision['by']} at {decision['timestamp']}{why}")
    if change["status"] == "pending":
        who = change["approver"] or "an approver"
        show(f"For {who}: colony config approve {change['change_id']}")


def _difference(difference: dict[str, Any]) -> str:
    name: str = difference["parameter"]
    if name.startswith(("files.", "forges.")):  # digests tell a reader nothing
        return name
    values = {part: json.dumps(value, ensure_ascii=False) for part, value in difference.items()}
    where = f" in {difference['colony']}" if "colony" in difference else ""
    stays = f" (stays {values['stays']}, as a change set it)" if "stays" in values else ""
    return f"{name}{where}: {values['before']} -> {values['after']}{stays}"
