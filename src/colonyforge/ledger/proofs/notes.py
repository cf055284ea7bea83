"""C2SP signed notes and checkpoints, with no I/O.

Every note that a ledger's key signs says in its first line what it is, so that none can pass for
another: a checkpoint starts with the origin, and the others with the name of their format.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256

from colonyforge.errors import ColonyError
from colonyforge.ledger.proofs.merkle import HASH_SIZE

MAX_NOTE_BYTES = 2**16
SIZE_PATTERN = "(0|[1-9][0-9]{0,17})"
KEY_PATTERN = r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})"

_ED25519 = b"\x01"
_ID_SIZE = 4
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S+)")
_CHECKPOINT = re.compile(rf"(.+)\n{SIZE_PATTERN}\n(.+)\n(?:.+\n)*")


def rejected(problem: str) -> ColonyError:
    """The error for anything that does not check. It may quote a file, so it is cut to a line."""
    return ColonyError("invalid_input", " ".join(problem[:500].split()))


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str, what: str, size: int | None = None) -> bytes:
    """Only one spelling is accepted, so that no character can change unnoticed."""
    try:
        data = b64decode(text, validate=True)
        if to_base64(data) == text and size in (None, len(data)):
            return data
    except ValueError:
        pass
    raise rejected(f"{what} is not valid base64 of the right length. Get a fresh copy.")


@dataclass(frozen=True)
class Key:
    """A verifier key. `str` gives the form that is handed out."""

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Key:
        if match := re.fullmatch(KEY_PATTERN, text):
            key = cls(match[1], b64decode(match[2])[1:])
            if text.isprintable() and str(key) == text:
                return key
        raise rejected("That is not a verifier key. `colony ledger key` prints one.")

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.public).digest()[:_ID_SIZE]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.public)}"

    def signed(self, text: str, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.public).verify(signature, text.encode())
        except InvalidSignature:
            return False
        return True


@dataclass(frozen=True)
class Signer:
    key: Key
    sign: Callable[[bytes], bytes]


def sign_note(text: str, *signers: Signer) -> str:
    lines = (
        f"— {signer.key.name} {to_base64(signer.key.id + signer.sign(text.encode()))}\n"
        for signer in signers
    )
    return f"{text}\n{''.join(lines)}"


@dataclass(frozen=True)
class Note:
    """A note as parsed. Nothing in it is to be believed until `signer` has returned."""

    what: str
    text: str
    signatures: list[tuple[str, bytes]]

    @classmethod
    def parse(cls, note: str, what: str) -> Note:
        text, _, block = note[:MAX_NOTE_BYTES].rpartition("\n\n")
        lines = [_SIGNATURE.fullmatch(line) for line in block.removesuffix("\n").split("\n")]
        whole = len(note) <= MAX_NOTE_BYTES and text and block.endswith("\n")
        if not whole or not all(lines) or _UNPRINTABLE.search(note):
            raise rejected(f"{what} is not a signed note. Get a fresh copy.")
        signatures = [
            (line[1], from_base64(line[2], f"{what}'s signature")) for line in lines if line
        ]
        return cls(what, f"{text}\n", signatures)

    def signer(self, keys: Iterable[Key]) -> Key:
        """The first of `keys` to have signed. Signatures by others, such as witnesses, may stay."""
        known = {(key.name, key.id): key for key in keys}
        signers = []
        for name, signature in self.signatures:
            if key := known.get((name, signature[:_ID_SIZE])):
                if not key.signed(self.text, signature[_ID_SIZE:]):
                    raise rejected(f"{self.what} does not match its signature: it was altered.")
                signers.append(key)
        if not signers:
            name, signature = self.signatures[0]
            raise rejected(
                f"{self.what} is signed by {name}+{signature[:_ID_SIZE].hex()}, which is not a "
                "trusted key. Get that key from the ledger's owner and pass it with --key."
            )
        return signers[0]


@dataclass(frozen=True)
class Checkpoint:
    """What a ledger held at one moment. `str` gives the text that is signed."""

    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, note: Note) -> Checkpoint:
        if not (match := _CHECKPOINT.fullmatch(note.text)):
            raise rejected(
                f"{note.what} is not a checkpoint. `colony ledger checkpoint` prints one."
            )
        root = from_base64(match[3], f"{note.what}'s root", HASH_SIZE)
        return cls(match[1], int(match[2]), root)

    def __str__(self) -> str:
        return f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n"
