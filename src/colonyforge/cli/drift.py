"""`colony drift`."""

from typing import Any

import click

from colonyforge.api import drift
from colonyforge.cli.backend import ask
from colonyforge.cli.output import json_option, show_json, show_rows

_COLUMNS = "state score traffic canaries note"


@click.group("drift", invoke_without_command=True)
@click.option("--colony", help="Show this colony's checks.")
@json_option
@click.pass_context
def drift_command(ctx: click.Context, colony: str | None, as_json: bool) -> None:
    """Show whether colonies' outputs have drifted."""
    if ctx.invoked_subcommand:
        if colony or as_json:
            raise click.UsageError("Write it as: colony drift check [COLONY] [--json]")
        return
    if not colony:
        _show(ask(drift.get_drift, limit=1)["colonies"], f"colony frozen {_COLUMNS}", as_json)
    elif as_json:
        show_json(ask(drift.get_drift, colony=colony))
    else:
        _show(ask(drift.get_drift, colony=colony)["history"], f"timestamp {_COLUMNS}", as_json)


@drift_command.command("check")
@click.argument("colony", required=False)
@json_option
@click.pass_context
def check_command(ctx: click.Context, colony: str | None, as_json: bool) -> None:
    """Check a colony, or each one, now. Exit 1 if its traffic or its canaries have shifted."""
    names = [colony] if colony else _watched()
    found = [ask(drift.check_drift, colony=name) for name in names]
    _show(found, f"colony frozen {_COLUMNS}", as_json)
    ctx.exit(int(any(each["state"] in ("shifted", "drifted") for each in found)))


def _watched() -> list[str]:
    colonies = ask(drift.get_drift, limit=1)["colonies"]
    return [each["colony"] for each in colonies if each["state"] != "ignored"]


def _show(rows: list[dict[str, Any]], columns: str, as_json: bool) -> None:
    if not as_json:
        rows = [row | {side: _look(row[side]) for side in ("traffic", "canaries")} for row in rows]
    show_rows(rows, columns, as_json)


def _look(look: dict[str, Any] | None) -> str:
    return f"{look['score']:.0%} {look['measure']}".strip() if look else "-"
