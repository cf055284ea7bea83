import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from colonyforge import ColonyError
from colonyforge.ledger import Entry, Ledger, Record
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.proofs.notes import Checkpoint, Key, Note, sign_note
from colonyforge.ledger.proofs.trust import Rotation, Trust
from colonyforge.runtime import wait_for


def grow(ledger):
    async def append():
        await ledger.append(Entry(Record("evidence"), {"data": 1}))

    wait_for(append())


def stranger(tmp_path):
    with closing(Ledger(tmp_path / "other")) as other:
        return Keys(other).sign()[2]


def test_processes_that_start_at_once_agree_on_one_private_key(ledger):
    script = (
        "import pathlib, sys; from colonyforge.ledger import Ledger, keys;"
        "print(keys.Keys(Ledger(pathlib.Path(sys.argv[1]))).sign()[2].key)"
    )
    command = [sys.executable, "-c", script, ledger.home]
    started = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert {each.communicate()[0].strip() for each in started} == {str(Keys(ledger).current())}
    assert {path.stat().st_mode & 0o777 for path in (ledger.home / "keys").iterdir()} == {0o600}


def test_no_changed_character_of_a_key_checkpoint_or_rotation_is_accepted(ledger):
    keys = Keys(ledger)
    _, signed, signer = keys.sign()
    keys.rotate("local")
    checks = {
        str(signer.key): Key.parse,
        signed: Trust([signer.key]).open_checkpoint,
        keys.rotations()[0]: Rotation.open,
    }
    for text, check in checks.items():
        check(text)
        for at, character in enumerate(text):
            for other in ("", chr(ord(character) ^ 1), character * 2):
                with pytest.raises(ColonyError):
                    check(text[:at] + other + text[at + 1 :])


def test_a_witness_may_add_its_signature_to_a_checkpoint(ledger, tmp_path):
    checkpoint, _, signer = Keys(ledger).sign()
    cosigned = sign_note(str(checkpoint), stranger(tmp_path), signer)
    assert Trust([signer.key]).open_checkpoint(cosigned) == (checkpoint, signer.key)


def test_rotations_lead_from_an_old_key_to_the_new_and_never_back(ledger):
    keys = Keys(ledger)
    grow(ledger)
    _, before, old = keys.sign()
    keys.rotate("local")
    new = keys.rotate("local")
    _, after, _ = keys.sign()
    assert new != old.key and new.name == old.key.name
    trust = Trust([old.key], keys.rotations())
    assert [trust.open_checkpoint(each)[1] for each in (before, after)] == [old.key, new]
    for trust, signed in ((Trust([old.key]), after), (Trust([new], keys.rotations()), before)):
        with pytest.raises(ColonyError, match="not a trusted key"):
            trust.open_checkpoint(signed)
    assert [path.name for path in (ledger.home / "keys").glob("*.pem")] == ["signing.pem"]


def test_a_kept_copy_of_a_retired_key_gains_nothing_new(ledger, tmp_path):
    keys = Keys(ledger)
    old = keys.sign()[2]
    keys.rotate("local")
    later = sign_note(str(keys.sign()[0]), old)
    with pytest.raises(ColonyError, match="retired"):
        Trust([old.key], keys.rotations()).open_checkpoint(later)
    rival = stranger(tmp_path)
    second = sign_note(str(Rotation(old.key, rival.key, 0)), old, rival)
    with pytest.raises(ColonyError, match="handed over twice"):
        Trust([old.key], [*keys.rotations(), second])


def test_a_replica_stops_signing_once_its_shared_key_is_retired(ledger, tmp_path, monkeypatch):
    first = Keys(ledger).current()
    shutil.move(ledger.home / "keys/signing.pem", "old.pem")
    stranger(tmp_path)
    new = tmp_path / "other/keys/signing.pem"
    monkeypatch.setenv("COLONY_SIGNING_KEY", "old.pem")
    replica = Keys(ledger)
    assert replica.current() == first
    with pytest.raises(ColonyError, match="--to"):
        replica.rotate("local")
    second = Keys(ledger).rotate("local", new)
    with pytest.raises(ColonyError, match="retired"):
        replica.sign()
    monkeypatch.setenv("COLONY_SIGNING_KEY", str(new))
    assert Keys(ledger).current() == second
    with pytest.raises(ColonyError, match="has been used"):
        Keys(ledger).rotate("local", tmp_path / "old.pem")


def test_a_rotation_that_stopped_after_its_commit_is_finished(ledger):
    keys, folder = Keys(ledger), ledger.home / "keys"
    keys.current()
    old = (folder / "signing.pem").read_bytes()
    new = keys.rotate("local")
    (folder / "signing.pem").rename(folder / "next.pem")
    (folder / "signing.pem").write_bytes(old)
    assert keys.current() == new


def test_a_missing_key_is_never_replaced_silently(ledger, monkeypatch):
    Keys(ledger).sign()
    (ledger.home / "keys/signing.pem").unlink()
    with pytest.raises(ColonyError, match="is missing"):
        Keys(ledger).current()
    monkeypatch.setenv("COLONY_SIGNING_KEY", "absent.pem")
    with pytest.raises(ColonyError, match=r"absent\.pem"):
        Keys(ledger).current()


@pytest.mark.parametrize("regrown", [0, 2, 5])
def test_a_tree_that_contradicts_the_last_checkpoint_is_not_signed(ledger, regrown):
    keys = Keys(ledger)
    for _ in range(2):
        grow(ledger)
    last = keys.sign()[0]
    ledger.store.db.executescript("DELETE FROM records; UPDATE head SET size = 0")
    with closing(Ledger(ledger.home)) as rewritten:
        for _ in range(regrown):
            grow(rewritten)
    for act in (keys.sign, lambda: keys.rotate("local")):
        with pytest.raises(ColonyError, match="contradicts"):
            act()
    assert Checkpoint.parse(Note.parse(keys.last_file.read_text("utf-8"), "It")) == last
