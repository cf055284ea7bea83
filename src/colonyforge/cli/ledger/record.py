"""`colony ledger record`."""

from typing import Any, get_args

import click
import msgspec

from colonyforge.api import evidence
from colonyforge.cli.backend import ask
from colonyforge.cli.output import json_option, show, show_json
from colonyforge.errors import ColonyError
from colonyforge.forges.durations import EvidenceKind


@click.command("record")
@click.argument("name")
@click.argument("data", metavar="JSON")
@click.option(
    "--kind", type=click.Choice(get_args(EvidenceKind)), help="Sets its life. [default: user_input]"
)
@click.option("--subject", metavar="WHO", help="Whom the data is about, for erasure.")
@json_option
def record_command(name: str, data: str, as_json: bool, **options: Any) -> None:
    """Record a fact as evidence, and print its id for `colony run --evidence NAME=ID`."""
    try:
        value = msgspec.json.decode(data)
    except ValueError, RecursionError:
        value = None
    if value is None:
        message = """The data must be JSON other than null, such as '{"amount": 5}' or '"text"'."""
        raise ColonyError("invalid_input", message)
    made = ask(evidence.record_evidence, name=name, data=value, **options)
    show_json(made) if as_json else show(made["evidence_id"])
