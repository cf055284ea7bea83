"""`colony ledger`."""

import click

from colonyforge.cli.ledger import care, look, prove, recall

ledger_command = click.Group(
    "ledger",
    [*look.COMMANDS, *prove.COMMANDS, *recall.COMMANDS, *care.COMMANDS],
    help="Look at the evidence, prove it, recall it and erase it.",
)
