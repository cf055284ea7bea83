"""`colony ledger`."""

import click

from colonyforge.cli.ledger import care, look, prove, recall, record

ledger_command = click.Group(
    "ledger",
    [record.record_command, *look.COMMANDS, *prove.COMMANDS, *recall.COMMANDS, *care.COMMANDS],
    help="Look at the evidence, prove it, recall it and erase it.",
)
