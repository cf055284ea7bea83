"""`colony replay`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from colonyforge.api.replay import replay
from colonyforge.cli.backend import ask_as_token, is_remote, local_runtime
from colonyforge.cli.config import read_settings, show_replay
from colonyforge.cli.output import json_option, show_json
from colonyforge.governance.replay import replay_settings
from colonyforge.router.access import LOCAL
from colonyforge.state import is_project


@click.command("replay")
@click.argument("change_id", metavar="[CHANGE_ID]", required=False)
@click.option("--set", "settings", multiple=True, metavar="PARAMETER=VALUE", help="Try a setting.")
@click.option("--model", help="Try a model.")
@click.option(
    "--project",
    "folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Try an edited copy of the project.",
)
@click.option("--colony", help="Only this colony's settings and traffic.")
@click.option("--intent", help="Only this intent's traffic.")
@click.option("--limit", default=100, type=click.IntRange(1, 1000), help="The latest N runs.")
@json_option
def replay_command(
    change_id: str | None,
    settings: tuple[str, ...],
    model: str | None,
    folder: Path | None,
    as_json: bool,
    **scope: Any,
) -> None:
    """Run recorded traffic again, with side effects off, and report the difference.

    With no change and no flags, it tries the files as they are now. Exits 1 if a run broke, or if
    none could be replayed.
    """
    changes = read_settings(settings) | ({"model": model} if model else {})
    if folder is None:
        report = ask_as_token(replay, change_id=change_id, changes=changes or None, **scope)
    elif change_id or is_remote() or not is_project(folder):
        raise click.UsageError(
            "--project takes a project's folder, and no CHANGE_ID or COLONY_URL."
        )
    else:
        report = asyncio.run(_on_copy(folder, changes, scope))
    (show_json if as_json else show_replay)(report)
    click.get_current_context().exit(1 if report["broke"] or not report["replayed"] else 0)


async def _on_copy(folder: Path, changes: dict[str, Any], scope: dict[str, Any]) -> dict[str, Any]:
    async with local_runtime() as runtime:
        return await replay_settings(runtime, changes, LOCAL, folder=folder, **scope)
