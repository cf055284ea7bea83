"""`colony verify`, which opens no ledger and no project."""

import json
import re
from collections.abc import Sequence

import click
import msgspec

from colonyforge.cli.output import json_option, note, show, show_fields, show_json
from colonyforge.errors import ColonyError
from colonyforge.files import read_text
from colonyforge.ledger.proofs.notes import KEY_PATTERN, MAX_NOTE_BYTES, Key, rejected
from colonyforge.ledger.proofs.receipts import MAX_RECEIPT_BYTES, check_receipt
from colonyforge.ledger.proofs.trust import Trust

LIMITS = (
    "A receipt proves what was recorded, not that it is true. It cannot know of a revocation "
    "after it was issued: ask for a fresh one to find out."
)
_REVOKED = "The receipt is authentic, but what it records was revoked. Do not rely on it."
_REMARKS = {
    "expired": " It had expired when the receipt was issued.",
    "erased": " Its content has been erased.",
}
_WIDTH = 300


class _Keys(msgspec.Struct):
    rotations: list[str]


@click.command("verify")
@click.argument("receipt")
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    multiple=True,
    required=True,
    help="A verifier key that you trust, or a file of them. May be repeated.",
)
@click.option("--rotations", metavar="FILE", help="Follow what `colony ledger keys` printed.")
@json_option
def verify_command(receipt: str, keys: Sequence[str], rotations: str | None, as_json: bool) -> None:
    """Check a receipt, with no ledger at hand. Exit 1 if it is altered or its answer revoked."""
    try:
        trust = Trust(read_keys(keys), _read_rotations(rotations) if rotations else ())
        proved = check_receipt(read_text(receipt, limit=MAX_RECEIPT_BYTES), trust)
    except ColonyError as error:  # a failed check, which is not wrong usage
        if as_json:
            show_json(error.envelope())
        note(f"Error: {error.message}")
        raise SystemExit(1) from None
    facts, revoked = proved.describe(), proved.state == "revoked"
    if as_json:
        refusal = ColonyError("evidence_revoked", _REVOKED).envelope()
        show_json({**(refusal if revoked else {"status": "ok"}), **facts, "limits": LIMITS})
    else:
        passed = f"OK: the key's ledger recorded this.{_REMARKS.get(proved.state, '')}"
        show(f"REVOKED: {_REVOKED}" if revoked else passed)
        show_fields({name: _line(value) for name, value in facts.items()})
        show(LIMITS)
    if revoked:
        raise SystemExit(1)


def read_keys(given: Sequence[str]) -> list[Key]:
    """Each is a key, or a file with one on each line."""
    keys: list[Key] = []
    for text in given:
        if not re.fullmatch(KEY_PATTERN, text.strip()):
            try:
                text = read_text(text, limit=MAX_NOTE_BYTES)
            except ColonyError as error:
                raise rejected(f"--key takes a verifier key or a file: {error}") from None
        keys += map(Key.parse, text.split())
    return keys


def _read_rotations(path: str) -> list[str]:
    try:
        return msgspec.json.decode(read_text(path), type=_Keys).rotations
    except msgspec.DecodeError, RecursionError:
        raise rejected(f"{path} is not what `colony ledger keys` prints. Save it again.") from None


def _line(value: object) -> str:
    """Recorded text must not be able to pass for a line of the report."""
    if value in (None, "", []):
        return ""
    text = value if isinstance(value, str) and value.isprintable() else None
    text = text or json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}... (--json prints it all)"
