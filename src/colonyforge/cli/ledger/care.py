"""Backing the ledger up, and restoring it."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import click

from colonyforge.cli.backend import is_remote, local_runtime
from colonyforge.cli.output import count, json_option, note, show, show_json
from colonyforge.errors import ColonyError
from colonyforge.ledger.backup import Manifest, backup, restore

_folder = click.argument("path", type=click.Path(path_type=Path))


@click.command("backup")
@_folder
@json_option
def backup_command(path: Path, as_json: bool) -> None:
    """Copy the ledger and its signing keys to the new folder PATH, even while it is in use."""
    manifest = backup(_home(), path)
    if as_json:
        show_json(_describe(manifest, path))
    else:
        show(f"Backed up and verified {count(manifest.size, 'record')} in {path}")
    note("Keep it private: it holds every payload and the signing keys, and no erasure reaches it.")


@click.command("restore")
@_folder
@click.option("--replace", is_flag=True, help="Set the present ledger aside, and roll back.")
@json_option
def restore_command(path: Path, replace: bool, as_json: bool) -> None:
    """Verify the backup in PATH, then make it this state folder's ledger."""
    home = _home()
    restored = restore(path, home, replace=replace)
    manifest, aside = restored.manifest, restored.replaced
    warning = (
        f"Nothing after {manifest.taken} is in this ledger. Repeat any erasures and revocations "
        "made since, those of tokens too. A side effect done since may act again under its key."
    )
    if as_json:
        more = {"replaced": str(aside) if aside else None, "warning": warning}
        show_json(_describe(manifest, home) | more)
    else:
        show(f"Verified and restored {count(manifest.size, 'record')} to {home}")
    if aside:
        note(f"The ledger that was there is kept in {aside}, where no erasure reaches it.")
    note(warning)


def _home() -> Path:
    """Not `open_ledger`: the ledger may be missing or damaged, and a restore needs it closed."""
    if is_remote():
        message = "This command works on the ledger's files. Unset COLONY_URL, on the server."
        raise ColonyError("invalid_input", message)
    return local_runtime().home


def _describe(manifest: Manifest, path: Path) -> dict[str, Any]:
    return {
        "status": "ok",
        "path": str(path),
        "taken": manifest.taken,
        "size": manifest.size,
        "root": b64encode(manifest.root).decode(),
    }


COMMANDS = [backup_command, restore_command]
