"""Backing a ledger up while it is written to, and restoring one.

A backup is a folder with the ledger's file, its signing keys and a manifest. The manifest is
written last, so a backup that was cut short has none and is never restored.
"""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.files import read_text
from colonyforge.ledger.audit import audit
from colonyforge.ledger.index import INDEX_FILE
from colonyforge.ledger.ledger import LEDGER_FILE
from colonyforge.ledger.locks import Locks
from colonyforge.ledger.proofs.notes import MAX_NOTE_BYTES, Checkpoint, Note
from colonyforge.ledger.records import format_time, now
from colonyforge.ledger.sqlite import SqliteStore
from colonyforge.ledger.withdrawals import repeat_withdrawals

MANIFEST = "backup.json"
_KEYS = "keys"
_KEYS_LOCK = "lock"
_STAGING = ".restoring"
_LOGS = (f"{LEDGER_FILE}-wal", f"{LEDGER_FILE}-shm")


class Manifest(msgspec.Struct, frozen=True):
    """What a backup holds."""

    taken: str
    size: int
    root: bytes
    files: dict[str, str]  # each one's SHA-256, for what the tree does not cover, such as keys


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    replaced: Path | None
    """The folder that now holds the ledger that was there before."""
    withdrawn: int | None
    """How many records were revoked or erased again, if there was such a ledger to tell."""


def backup(home: Path, path: Path) -> Manifest:
    """Copy one moment of the ledger in `home` to the new folder `path`, and verify the copy."""
    if path.resolve().is_relative_to(home.resolve()):
        message = f"{path} is inside the state folder, and would be lost with it. Choose another."
        raise ColonyError("invalid_input", message)
    if not (home / LEDGER_FILE).is_file():
        raise ColonyError("not_found", f"There is no ledger in {home} to back up.")
    if os.path.lexists(path):
        message = f"{path} exists, and a backup never overwrites anything. Choose a new name."
        raise ColonyError("invalid_input", message)
    with _explained(f"back up to {path}"), closing(Locks.open(home / "locks")), _new_folder(path):
        taken = format_time(now())
        _snapshot(home, path)
        size, root = _verify(path, f"The ledger in {home}")
        files = {name: _digest(path / name) for name in (LEDGER_FILE, *_key_files(path))}
        manifest = Manifest(taken, size, root, files)
        _sync_tree(path)
        (path / MANIFEST).touch(0o600)
        (path / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        _sync(path / MANIFEST, path, path.absolute().parent)
    return manifest


def restore(path: Path, home: Path, *, replace: bool = False) -> Restored:
    """Verify the backup in `path`, then make it the ledger in `home`. The backup is only read.

    With `replace`, a ledger that is there already is kept in a new folder beside `home`, and
    what it had revoked or erased stays so.
    """
    if home.resolve().is_relative_to(path.resolve()):
        message = f"The state folder {home} is inside the backup. Set COLONY_HOME to another."
        raise ColonyError("invalid_input", message)
    with _explained(f"restore to {home}"):
        manifest = _read_manifest(path)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(home.iterdir()):
            _hide(home)
        with closing(Locks.open(home / "locks", alone=True)):
            present = _own_files(home)
            if present and not replace:
                message = (
                    f"{home} already has a ledger, which would be rolled back to {manifest.taken}. "
                    "Add --replace to set it aside, or set COLONY_HOME to an empty folder."
                )
                raise ColonyError("invalid_input", message)
            with _staged(path, manifest, home / _STAGING) as staged:
                replaced = _set_aside(home) if present else None
                withdrawn = repeat_withdrawals(replaced, staged) if replaced else None
                _install(staged, home)
    return Restored(manifest, replaced, withdrawn)


def _snapshot(home: Path, path: Path) -> None:
    """Copy the records and the keys as they were at one moment. It holds up no append."""
    from filelock import FileLock

    (home / _KEYS).mkdir(mode=0o700, exist_ok=True)
    (path / LEDGER_FILE).touch(0o600)
    with closing(SqliteStore(home / LEDGER_FILE)) as live, live.transaction(write=False):
        # Signing waits, or the copy could hold a checkpoint or a key from after its last record.
        with FileLock(home / _KEYS / _KEYS_LOCK, mode=0o600):
            live.size()  # the first read fixes what the transaction sees
            for name in _key_files(home):
                _copy(home / name, path / name)
        with closing(SqliteStore(path / LEDGER_FILE)) as copy:
            live.db.backup(copy.db)


def _read_manifest(path: Path) -> Manifest:
    try:
        manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=Manifest)
    except FileNotFoundError, NotADirectoryError, ValueError, msgspec.DecodeError:
        message = (
            f"{path} is not a finished backup: it has no readable {MANIFEST}. "
            "Name a folder that `colony ledger backup` wrote."
        )
        raise ColonyError("invalid_input", message) from None
    # Only names that were found on disk are ever opened, so a manifest cannot point elsewhere.
    found = set(_own_files(path)).difference(_LOGS)
    if missing := {LEDGER_FILE, *manifest.files} - (found & manifest.files.keys()):
        raise _damaged(f"The backup in {path}", f"{min(missing)} is missing.")
    return manifest


@contextmanager
def _staged(path: Path, manifest: Manifest, staged: Path) -> Iterator[Path]:
    """A verified copy. It is the copy that is checked, for that is what will be used."""
    subject = f"The backup in {path}"
    shutil.rmtree(staged, ignore_errors=True)  # left by a restore that was killed
    with _new_folder(staged):
        for name, digest in manifest.files.items():
            _copy(path / name, staged / name)
            if _digest(staged / name) != digest:
                raise _damaged(subject, f"{name} has changed since it was written.")
        if _verify(staged, subject) != (manifest.size, manifest.root):
            raise _damaged(subject, "Its records are not those that its manifest names.")
        _sync_tree(staged)
        yield staged
    shutil.rmtree(staged)


def _set_aside(home: Path) -> Path:
    """Keep the present ledger, outside the state folder, which erasures must leave clean."""
    if (home / LEDGER_FILE).exists():
        # Fold the log in, so that a crash while files are swapped cannot lose its last commits.
        with suppress(sqlite3.Error), closing(SqliteStore(home / LEDGER_FILE)) as store:
            store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    home = home.resolve()
    aside = Path(tempfile.mkdtemp(prefix=f"{home.name}.replaced-", dir=home.parent))
    try:
        _hide(aside)
        for name in _own_files(home):
            _copy(home / name, aside / name)
        _sync_tree(aside)
        _sync(aside.parent)
    except BaseException:
        shutil.rmtree(aside, ignore_errors=True)
        raise
    return aside


def _install(staged: Path, home: Path) -> None:
    # SQLite would apply the old file's log to the new one. The index holds the old one's content.
    for stale in (*(home / name for name in _LOGS), *home.glob(f"{INDEX_FILE}*")):
        stale.unlink(missing_ok=True)
    if (home / _KEYS).exists():
        (home / _KEYS).rename(staged / "old-keys")
    if (staged / _KEYS).exists():
        (staged / _KEYS).rename(home / _KEYS)
    _sync(home)
    (staged / LEDGER_FILE).replace(home / LEDGER_FILE)
    _sync(home, home.absolute().parent)


def _verify(folder: Path, subject: str) -> tuple[int, bytes]:
    """The size and root of a copy that passes the audit."""
    signed = {}
    if (last := folder / _KEYS / "checkpoint").exists():
        try:
            note = Note.parse(read_text(last, limit=MAX_NOTE_BYTES), "It")
            signed["its last signed checkpoint"] = Checkpoint.parse(note)
        except ColonyError:
            raise _damaged(subject, f"{_KEYS}/{last.name} cannot be read.") from None
    try:
        with closing(SqliteStore(folder / LEDGER_FILE)) as store:
            store.prepare()
            result = audit(store, signed)
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            raise
        raise _damaged(subject, f"{error}.") from None
    if result.problems:
        raise _damaged(subject, result.problems[0])
    return result.size, result.root


def _damaged(subject: str, problem: str) -> ColonyError:
    message = f"{subject} does not verify. {problem} Nothing was changed. Use an earlier backup."
    return ColonyError("ledger_unavailable", message)


@contextmanager
def _explained(job: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        fix = "Check the path, its permissions and the free space."
        if type(error) is sqlite3.DatabaseError:
            fix = "Run `colony ledger verify`."
        raise ColonyError("ledger_unavailable", f"Cannot {job}: {reason}. {fix}") from None


@contextmanager
def _new_folder(path: Path) -> Iterator[None]:
    """A private folder that did not exist, and does not if the block fails."""
    path.mkdir(mode=0o700, parents=True)
    try:
        _hide(path)
        yield
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise


def _hide(folder: Path) -> None:
    folder.chmod(0o700)
    (folder / ".gitignore").touch(0o600)
    (folder / ".gitignore").write_bytes(b"*\n")


def _own_files(home: Path) -> list[str]:
    return [name for name in (LEDGER_FILE, *_LOGS) if (home / name).exists()] + _key_files(home)


def _key_files(folder: Path) -> list[str]:
    files = (file for file in (folder / _KEYS).rglob("*") if file.is_file())
    return sorted(file.relative_to(folder).as_posix() for file in files if file.name != _KEYS_LOCK)


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as reading:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        target.touch(0o600)
        with target.open("wb") as writing:
            shutil.copyfileobj(reading, writing, 1 << 20)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync_tree(folder: Path) -> None:
    _sync(*folder.rglob("*"), folder)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
