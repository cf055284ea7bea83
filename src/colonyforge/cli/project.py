"""`colony init`, `list` and `check`."""

import shlex
import shutil
from contextlib import closing, nullcontext
from pathlib import Path

import click

from colonyforge.api import calls
from colonyforge.cli.backend import ask, has_ledger
from colonyforge.cli.output import count, json_option, note, show, show_rows
from colonyforge.errors import ColonyError
from colonyforge.router.checks import check_contracts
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
    intents = ask(calls.list_intents)["intents"]
    show_rows(intents, "intent versions colonies description", as_json)


@click.command("check")
@click.argument("folder", required=False, type=click.Path(path_type=Path))
def check_command(folder: Path | None) -> None:
    """Check the project in FOLDER without running it."""
    runtime = Runtime.open(folder)
    project = runtime.project
    if project.folder is None or not is_project(project.folder):
        message = "There is no project here. Start one with `colony init`."
        raise ColonyError("invalid_project", message)
    shelves = [colony.shelf for colony in project.colonies.values() if colony.shelf]
    problems = [problem.message for shelf in shelves for problem in shelf.problems()]
    with closing(runtime.ledger) if has_ledger(runtime) else nullcontext() as ledger:
        for concern in check_contracts(project, ledger):
            (problems.append if concern.fatal else note)(concern.message)
    if problems:
        raise ColonyError("invalid_project", "\n".join(problems))
    show(f"OK: {count(len(project.intents), 'intent')}: {', '.join(project.intents)}")
