"""Finding and reading evidence."""

import click

from colonyforge.api import evidence
from colonyforge.cli.backend import ask, open_ledger
from colonyforge.cli.output import (
    json_option,
    show_fields,
    show_json,
    show_rows,
)


@click.command("show")
@click.argument("evidence_id", metavar="[ID]", required=False)
@json_option
def show_command(evidence_id: str | None, as_json: bool) -> None:
    """Show one record in full, or list the latest."""
    if evidence_id is None:
        ledger = open_ledger()
        latest = [each.describe() for each in ledger.read(max(0, ledger.store.size() - 20))]
        show_rows(latest, "evidence_id timestamp kind source_colony intent caller state", as_json)
    else:
        (show_json if as_json else show_fields)(ask(evidence.get_evidence, id=evidence_id))


COMMANDS = [show_command]
