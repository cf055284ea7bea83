"""A ledger's signing key, and the last checkpoint that this state folder signed.

Rotations are records, so every replica learns at once that its key has been retired.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from colonyforge.errors import ColonyError
from colonyforge.files import read_text
from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.proofs.notes import MAX_NOTE_BYTES, Checkpoint, Key, Note, Signer, sign_note
from colonyforge.ledger.proofs.trust import Rotation
from colonyforge.ledger.records import Entry, Record
from colonyforge.ledger.store import unavailable
from colonyforge.ledger.writer import Transaction

KEPT_KEY = "signing_key"

_ELSEWHERE = b"elsewhere"
"""Kept in place of the key once a database's ledger has one of its own, so that none is made."""
_ROTATIONS = "rotations:"


class Keys:
    """Its methods block, so a server calls them on a thread."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.origin = f"colonyforge/{ledger.key('origin').removeprefix('#')}"
        self._folder = ledger.home / "keys"
        self._shared = os.environ.get("COLONY_SIGNING_KEY", "")
        self._is_inline = "-----BEGIN" in self._shared
        named = "" if self._is_inline else self._shared
        self._file = Path(named or self._folder / "signing.pem").expanduser()
        self._in_database = ledger.store.is_shared and not self._shared
        self._next = self._folder / "next.pem"
        self.last_file = self._folder / "checkpoint"

    def current(self) -> Key:
        with self._locked():
            return self._signer().key

    def rotations(self) -> list[str]:
        return [each.data for each in self.ledger.under(_ROTATIONS)]

    def known(self) -> list[Key]:
        """Every key of this ledger that can be found, without making one."""
        rotations = [Rotation.open(signed) for signed in self.rotations()]
        keys = [key for rotation in rotations for key in (rotation.old, rotation.new)]
        if self._in_database:
            kept = self.ledger.store.kept(KEPT_KEY)
            return [*keys, self._load(kept).key] if kept and kept != _ELSEWHERE else keys
        if self._is_inline:
            return [*keys, self._load(self._shared.encode()).key]
        return [*keys, self._load(self._file).key] if self._file.exists() else keys

    def last(self) -> Checkpoint | None:
        if not self.last_file.exists():
            return None
        try:
            signed = read_text(self.last_file, limit=MAX_NOTE_BYTES)
            return Checkpoint.parse(Note.parse(signed, "It"))
        except ColonyError:
            message = f"{self.last_file} cannot be read. Put your latest checkpoint in its place."
            raise ColonyError("ledger_unavailable", message) from None

    def sign(self) -> tuple[Checkpoint, str, Signer]:
        """Sign the tree as it stands. The checkpoint is on disk before anyone is given it."""
        with self._locked():
            store = self.ledger.store
            size = store.size()  # before the key, so a key that is not retired yet may sign it
            signer, last = self._signer(), self.last()
            checkpoint = Checkpoint(self.origin, size, merkle.root(size, store.node))
            if last and not self._extends(last, checkpoint):
                message = (
                    f"The ledger contradicts the checkpoint in {self.last_file}, so nothing was "
                    "signed. Run `colony ledger verify`."
                )
                raise ColonyError("ledger_unavailable", message)
            signed = sign_note(str(checkpoint), signer)
            if checkpoint != last:
                _save(self.last_file, signed.encode())
            return checkpoint, signed, signer

    def rotate(self, by: str, successor: Path | None = None) -> Key:
        """Hand over to a new key and delete the old. A shared key needs the `successor` file.

        A key in the database may have one, which takes the ledger's key out of it for good.
        """
        if bool(successor) != bool(self._shared) and not self._in_database:
            message = (
                "Use --to FILE when COLONY_SIGNING_KEY is set, and not for a state folder's own "
                "key. Make the file with `openssl genpkey -algorithm ed25519`."
            )
            raise ColonyError("invalid_input", message)
        self.sign()  # no key vouches for its successor over a rewritten history
        with self._locked():
            old = self._signer()
            fresh = _generate()
            if not successor and not self._in_database:
                _save(self._next, fresh)
            new = self._load(successor or fresh)

            def hand_over(transaction: Transaction) -> None:
                claims = [_retired(old.key), _retired(new.key)]
                if old.key == new.key or transaction.store.taken(claims):
                    message = "The new key has been used, or the old one is retired. Make another."
                    raise ColonyError("invalid_input", message)
                rotation = Rotation(old.key, new.key, transaction.frontier.size)
                payload = {"data": sign_note(str(rotation), old, new)}
                record = Record("config", "signing_key", caller=by)
                transaction.append([(Entry(record, payload, [_ROTATIONS], claims[:1]), 0)])
                if self._in_database:
                    transaction.store.keep(KEPT_KEY, _ELSEWHERE if successor else fresh)

            async def commit() -> None:
                await self.ledger.transact(hand_over)

            asyncio.run(commit())
            return new.key if successor else self._signer().key

    def _extends(self, last: Checkpoint, new: Checkpoint) -> bool:
        if last.origin != new.origin or last.size > new.size:
            return False
        proof = merkle.prove_consistency(last.size, new.size, self.ledger.store.node)
        return not last.size or merkle.check_consistency(
            last.size, new.size, proof, last.root, new.root
        )

    def _signer(self) -> Signer:
        """The key that may sign now. The caller holds the lock."""
        store = self.ledger.store
        if self._in_database:  # replicas must agree on one key without being told
            kept = store.kept(KEPT_KEY) or store.kept(KEPT_KEY, _generate()) or b""
            if kept == _ELSEWHERE:
                message = "This ledger's key is not in its database. Set COLONY_SIGNING_KEY here."
                raise ColonyError("ledger_unavailable", message)
            return self._load(kept)
        if not self._shared and not self._file.exists():
            if self.last_file.exists() or self.ledger.latest(_ROTATIONS):
                message = (
                    f"This ledger has signed before, but {self._file} is missing. Put it back or "
                    "set COLONY_SIGNING_KEY. If it is lost, make a new one there with `openssl "
                    "genpkey -algorithm ed25519`."
                )
                raise ColonyError("ledger_unavailable", message)
            _save(self._file, _generate())
        signer = self._load(self._shared.encode() if self._is_inline else self._file)
        if not store.taken([_retired(signer.key)]):
            if store.is_shared:
                store.kept(KEPT_KEY, _ELSEWHERE)
            return signer
        # The second half of a rotation, which is also how one is finished after a crash.
        if not self._shared and self._next.exists():
            successors = [Rotation.open(signed).new for signed in self.rotations()]
            if self._load(self._next).key in successors:
                _replace(self._next, self._file)
                return self._signer()
        where = "COLONY_SIGNING_KEY" if self._is_inline else self._file
        message = f"The key in {where} is retired and may not sign. Use its successor."
        raise ColonyError("ledger_unavailable", message)

    def _load(self, path: Path | bytes) -> Signer:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            private = load_pem_private_key(
                path.read_bytes() if isinstance(path, Path) else path, None
            )
            if isinstance(private, Ed25519PrivateKey):
                return Signer(
                    Key(self.origin, private.public_key().public_bytes_raw()), private.sign
                )
        except OSError, ValueError, TypeError, UnsupportedAlgorithm:
            pass
        held_in = "COLONY_SIGNING_KEY" if self._shared else self.ledger.store.where
        where = path if isinstance(path, Path) else held_in
        message = (
            f"Cannot read an unencrypted Ed25519 key from {where}. Check the path and its "
            "permissions, or make one with `openssl genpkey -algorithm ed25519`."
        )
        raise ColonyError("ledger_unavailable", message)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with FileLock(self._folder / "lock", mode=0o600):
                yield
        except OSError as error:
            raise unavailable(self._folder, error) from None


def _retired(key: Key) -> str:
    return f"retired:{key.public.hex()}"


def _generate() -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    private = Ed25519PrivateKey.generate()
    return private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _save(path: Path, content: bytes) -> None:
    """Whole or not at all, and never readable by others."""
    draft = path.with_suffix(".draft")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    _replace(draft, path)


def _replace(source: Path, target: Path) -> None:
    source.replace(target)
    for folder in (target.parent, target.parent.parent):  # keys/ itself may be new
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
