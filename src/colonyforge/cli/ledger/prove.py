"""Checking the ledger, and proving what is in it."""

from base64 import b64encode

import click

from colonyforge.cli.backend import open_ledger
from colonyforge.cli.output import (
    count,
    json_option,
    note,
    show,
    show_json,
)
from colonyforge.ledger.audit import audit


@click.command("verify")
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


COMMANDS = [verify_command]
