"""Backing the ledger up, restoring it, and moving it or its payloads elsewhere."""

import asyncio
import os
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from colonyforge.cli.backend import is_remote, local_runtime, open_ledger
from colonyforge.cli.output import count, json_option, note, show, show_json
from colonyforge.errors import ColonyError, require_extra
from colonyforge.ledger.backup import Manifest, backup, restore
from colonyforge.ledger.ledger import LEDGER_FILE
from colonyforge.ledger.locks import Locks
from colonyforge.ledger.moving import move
from colonyforge.ledger.sqlite import SqliteStore
from colonyforge.ledger.uploads import upload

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
    withdrawals = "Repeat any erasures and revocations made since, those of tokens too."
    if restored.withdrawn is not None:
        again = count(restored.withdrawn, "record")
        withdrawals = f"The erasures and revocations made since were repeated, on {again}."
    warning = (
        f"No work after {manifest.taken} is in this ledger. {withdrawals} "
        "A side effect done since may act again under its key."
    )
    if as_json:
        more = {"replaced": str(aside) if aside else None, "warning": warning}
        show_json(_describe(manifest, home) | more)
    else:
        show(f"Verified and restored {count(manifest.size, 'record')} to {home}")
    if aside:
        note(f"The ledger that was there is kept in {aside}, where no erasure reaches it.")
    note(warning)


@click.command("move")
def move_command() -> None:
    """Move this state folder's ledger into the empty database that COLONY_LEDGER names."""
    require_extra("cluster", "psycopg", "A ledger in PostgreSQL")
    from colonyforge.ledger.postgres import PostgresStore

    home, target = local_runtime().home, PostgresStore(os.environ.get("COLONY_LEDGER", ""))
    if not (home / LEDGER_FILE).exists():
        raise ColonyError("not_found", f"There is no ledger in {home} to move.")
    key = home / "keys/signing.pem"
    shares_key = key.exists() and not os.environ.get("COLONY_SIGNING_KEY")
    with (
        closing(Locks.open(home / "locks", alone=True)),
        closing(SqliteStore(home / LEDGER_FILE)) as source,
    ):
        source.prepare()
        moved = move(source, target, key.read_bytes() if shares_key else None)
    show(f"Moved and verified {count(moved.size, 'record')} in {target.where}.")
    note(f"Delete {home / LEDGER_FILE} once you are sure: no erasure reaches it any more.")


@click.command("upload")
def upload_command() -> None:
    """Upload payloads to COLONY_PAYLOADS now. A server or a worker does this by itself."""
    ledger = open_ledger()
    if (bucket := ledger.store.bucket()) is None:
        raise ColonyError("invalid_input", "Set COLONY_PAYLOADS to s3://BUCKET/PREFIX.")
    show(f"Uploaded {count(asyncio.run(upload(ledger, bucket)), 'payload')}.")


def _home() -> Path:
    """Not `open_ledger`: the ledger may be missing or damaged, and a restore needs it closed."""
    if is_remote():
        message = "This command works on the ledger's files. Unset COLONY_URL, on the server."
        raise ColonyError("invalid_input", message)
    if os.environ.get("COLONY_LEDGER"):
        message = "This ledger is in PostgreSQL. Back it up with that database's own tools."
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


COMMANDS = [backup_command, restore_command, move_command, upload_command]
