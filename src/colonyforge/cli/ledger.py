"""`colony ledger`: look at the evidence, and check it."""

from base64 import b64encode
from pathlib import Path

import click

from colonyforge.cli.output import (
    count,
    json_option,
    note,
    show,
    show_fields,
    show_json,
    show_table,
)
from colonyforge.errors import ColonyError
from colonyforge.ledger import Evidence, Ledger, format_time
from colonyforge.ledger.audit import audit
from colonyforge.ledger.ledger import LEDGER_FILE
from colonyforge.state import find_project, state_folder


def open_ledger() -> Ledger:
    """The ledger that a run from here would write to. It closes when the command ends."""
    home = state_folder(find_project(Path.cwd()))
    if not (home / LEDGER_FILE).exists():
        message = f"There is no ledger in {home} yet. Run a forge first, or set COLONY_HOME."
        raise ColonyError("not_found", message)
    ledger = Ledger(home)
    click.get_current_context().call_on_close(ledger.close)
    return ledger


@click.group("ledger")
def ledger_command() -> None:
    """Look at the evidence, and check it."""


@ledger_command.command("show")
@click.argument("evidence_id", metavar="[ID]", required=False)
@json_option
def show_command(evidence_id: str | None, as_json: bool) -> None:
    """Show one record in full, or list the latest."""
    ledger = open_ledger()
    if evidence_id is None:
        show_records(ledger.read(max(0, ledger.store.size() - 20)), as_json)
        return
    (show_json if as_json else show_fields)(ledger.get(evidence_id).describe())


@ledger_command.command("verify")
@json_option
def verify_command(as_json: bool) -> None:
    """Check every record, payload and link, and name any that was changed."""
    result = audit(open_ledger().store)
    root = b64encode(result.root).decode()
    if as_json:
        status = "error" if result.problems else "ok"
        show_json(
            {"status": status, "size": result.size, "root": root, "problems": result.problems}
        )
    elif result.problems:
        show("\n".join(result.problems))
        note("The ledger does not verify. Restore it from a backup.")
    else:
        erased = f", {result.erased:,} erased" if result.erased else ""
        show(f"OK: {count(result.size, 'record')} verified{erased}. Root {root}")
    if result.problems:
        raise SystemExit(1)


def show_records(records: list[Evidence], as_json: bool) -> None:
    if as_json:
        show_json([evidence.describe() for evidence in records])
    else:
        header = ("ID", "TIME", "KIND", "COLONY", "NAME", "CALLER", "STATE")
        show_table([header, *map(summary, records)])


def summary(evidence: Evidence) -> tuple[str, ...]:
    record = evidence.record
    when = format_time(record.time)
    return record.id, when, record.kind, record.colony, record.name, record.caller, evidence.state
