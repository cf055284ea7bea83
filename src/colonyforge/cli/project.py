"""`colony init` and `colony list`."""

import shlex
import shutil
from pathlib import Path

import click

from colonyforge.cli.output import json_option, show, show_json, show_table
from colonyforge.errors import ColonyError
from colonyforge.runtime import Runtime
from colonyforge.state import is_project

_STARTER = Path(__file__).parent / "starter"


@click.command("init")
@click.argument("folder", default=".", type=click.Path(path_type=Path))
def init_command(folder: Path) -> None:
    """Start a project in FOLDER, with one Python forge and one YAML forge."""
    if is_project(folder):
        message = f"{folder.resolve()} holds a project already. Name a new folder."
        raise ColonyError("invalid_project", message)
    try:
        for file in sorted(_STARTER.rglob("*")):
            if file.suffix in (".py", ".yaml"):
                copy = folder / file.relative_to(_STARTER)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
                show(f"Wrote {copy}")
    except OSError as error:
        message = f"Cannot write to {folder}: {error.strerror}. Name another folder."
        raise ColonyError("invalid_project", message) from None
    enter = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    show(f'\nNext:\n{enter}  colony list\n  colony run triage --text "I was charged twice."')


@click.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the intents that can be run here, the built-ins included."""
    intents = [intent.describe() for intent in Runtime.open().project.catalogue()]
    if as_json:
        show_json(intents)
        return
    rows = [
        (
            intent["intent"],
            ", ".join(intent["versions"]),
            ", ".join(intent["colonies"]),
            intent["description"].partition("\n")[0],
        )
        for intent in intents
    ]
    show_table([("INTENT", "VERSIONS", "COLONY", "DESCRIPTION"), *rows])
