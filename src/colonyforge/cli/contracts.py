"""`colony contracts`."""

import json
from pathlib import Path
from typing import Any

import click

from colonyforge.cli.output import json_option, show, show_json
from colonyforge.contracts import Contract
from colonyforge.contracts.compatibility import compare
from colonyforge.contracts.loading import load_contract
from colonyforge.state import find_project

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_WORDS = {"yes": "yes", "no": "no", "unknown": "cannot tell"}


@click.group("contracts")
def contracts_command() -> None:
    """Compare contracts."""


@contracts_command.command("diff")
@click.argument("old", type=_FILE)
@click.argument("new", type=_FILE)
@json_option
def diff_command(old: Path, new: Path, as_json: bool) -> None:
    """Exit 0 only if NEW is proved to accept every value that OLD accepts."""
    before, after = (
        load_contract(path, find_project(path.resolve().parent) or Path.cwd())
        for path in (old, new)
    )
    backward, forward = _direction(after, before), _direction(before, after)
    compatible = backward["verdict"] == "yes"
    if as_json:
        show_json({"compatible": compatible, "backward": backward, "forward": forward})
    else:
        _show("Backward (NEW accepts all that OLD does)", backward, "NEW")
        _show("Forward (OLD accepts all that NEW does)", forward, "OLD")
    click.get_current_context().exit(0 if compatible else 1)


def _direction(reader: Contract, writer: Contract) -> dict[str, Any]:
    finding = compare(reader.schema, writer.schema)
    found: dict[str, Any] = {"verdict": finding.verdict}
    for value in finding.witnesses:
        found |= {"witness": value, "problems": reader.problems(value)}
    return found


def _show(question: str, found: dict[str, Any], reader: str) -> None:
    show(f"{question}: {_WORDS[found['verdict']]}")
    if "witness" in found:
        show(f"  {reader} rejects {json.dumps(found['witness'], ensure_ascii=False)}")
        show(f"  because {'; '.join(found['problems'])}")
