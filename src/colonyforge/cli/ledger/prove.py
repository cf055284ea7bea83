"""Checking the ledger, and proving what is in it."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import click

from colonyforge.api import proofs
from colonyforge.cli.backend import ask, ask_existing, open_ledger
from colonyforge.cli.output import count, json_option, note, show, show_json
from colonyforge.cli.verify import read_keys
from colonyforge.errors import ColonyError
from colonyforge.files import read_text
from colonyforge.ledger.audit import audit
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.proofs.notes import MAX_NOTE_BYTES, Checkpoint, Key, to_base64
from colonyforge.ledger.proofs.trust import Trust
from colonyforge.router.access import LOCAL

size_option = click.option("--size", type=int, help="Prove it under the checkpoint of this size.")


@click.command("verify")
@click.option(
    "--checkpoint",
    "files",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="An earlier checkpoint, which shows a cut tail or a rewritten history. May be repeated.",
)
@click.option(
    "--key", "given", metavar="KEY", multiple=True, help="Its key, in place of the ledger's own."
)
@json_option
def verify_command(files: Sequence[str], given: Sequence[str], as_json: bool) -> None:
    """Check every record, payload and link, and name any that was changed."""
    ledger = open_ledger()
    checkpoints, unusable = _checkpoints(Keys(ledger), files, read_keys(given))
    result = audit(ledger.store, checkpoints)
    problems, root = result.problems + unusable, to_base64(result.root)
    if as_json:
        sizes = sorted(checkpoint.size for checkpoint in checkpoints.values())
        found = {"size": result.size, "root": root, "checkpoints": sizes, "problems": problems}
        show_json({"status": "error" if problems else "ok", **found})
    elif problems:
        show("\n".join(problems))
        note("The ledger does not verify." + " Restore it from a backup." * bool(result.problems))
    else:
        erased = f", {result.erased:,} erased" if result.erased else ""
        show(f"OK: {count(result.size, 'record')} verified{erased}. Root {root}")
        for name, checkpoint in checkpoints.items():
            show(f"It agrees with {name} ({count(checkpoint.size, 'record')}).")
    if problems:
        raise SystemExit(1)


def _checkpoints(
    keys: Keys, files: Sequence[str], trusted: list[Key]
) -> tuple[dict[str, Checkpoint], list[str]]:
    """Those to hold the ledger to, and what is wrong with any that cannot be used."""
    found, problems = {}, []
    try:
        if last := keys.last():
            found["the last checkpoint signed here"] = last
    except ColonyError as error:
        problems.append(error.message)
    for file in files:
        try:
            signed = read_text(file, limit=MAX_NOTE_BYTES).rstrip() + "\n"
            trust = Trust(trusted) if trusted else Trust(keys.known(), keys.rotations())
            found[f"the checkpoint in {file}"] = trust.open_checkpoint(signed, file)[0]
        except (ColonyError, sqlite3.Error) as error:  # the audit names damage to the file
            problems.append(str(error))
    problems += [
        f"This ledger is {keys.origin}, but {name} is of {checkpoint.origin}."
        for name, checkpoint in found.items()
        if checkpoint.origin != keys.origin
    ]
    return found, problems


@click.command("key")
def key_command() -> None:
    """Print the verifier key, for whoever is to check receipts."""
    show(ask(proofs.get_keys)["key"])


@click.command("keys")
def keys_command() -> None:
    """Print the signed rotations, for `colony verify --rotations`."""
    show_json(ask(proofs.get_keys))


@click.command("rotate")
@click.option(
    "--to",
    "successor",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The new private key, for COLONY_SIGNING_KEY to name from now on.",
)
def rotate_command(successor: Path | None) -> None:
    """Retire the signing key, and print the new verifier key."""
    show(str(Keys(open_ledger()).rotate(LOCAL.name, successor)))
    if successor:
        note(f"Point COLONY_SIGNING_KEY at {successor} on every replica, and delete any old file.")


@click.command("checkpoint")
def checkpoint_command() -> None:
    """Print a signed checkpoint. Keep it where this machine cannot change it."""
    # As bytes, because a note is UTF-8 whatever the locale.
    click.echo(ask_existing(proofs.get_checkpoint)["checkpoint"].encode(), nl=False)


@click.command("receipt")
@click.argument("evidence_id", metavar="ID")
@click.option("--payloads/--no-payloads", default=True, help="Carry the content, or only bind it.")
def receipt_command(evidence_id: str, payloads: bool) -> None:
    """Print a receipt for an answer, for `colony verify` to check offline."""
    receipt = ask_existing(proofs.get_receipt, id=evidence_id, payloads=payloads)
    show(json.dumps(receipt, indent=1))  # ASCII, which no locale or mail program changes
    if receipt["state"] != "valid":
        note(f"This evidence is {receipt['state']}, and the receipt says so.")


@click.command("inclusion")
@click.argument("evidence_id", metavar="ID")
@size_option
def inclusion_command(evidence_id: str, size: int | None) -> None:
    """Print the proof that a record is under a checkpoint."""
    show_json(ask_existing(proofs.get_inclusion_proof, id=evidence_id, size=size))


@click.command("consistency")
@click.argument("old_size", type=int)
@size_option
def consistency_command(old_size: int, size: int | None) -> None:
    """Print the proof that the ledger only grew after it had OLD_SIZE records."""
    show_json(ask_existing(proofs.get_consistency_proof, old_size=old_size, size=size))


COMMANDS = [
    verify_command,
    key_command,
    keys_command,
    rotate_command,
    checkpoint_command,
    receipt_command,
    inclusion_command,
    consistency_command,
]
