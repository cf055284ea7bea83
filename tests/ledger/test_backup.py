import asyncio
import hashlib
import json
import os
import sqlite3
import threading
from contextlib import closing

import pytest

from colonyforge import ColonyError
from colonyforge.ledger import Entry, Ledger, Record
from colonyforge.ledger.audit import audit
from colonyforge.ledger.backup import backup, restore
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.recall import erase, revoke
from colonyforge.ledger.search import Query, search
from colonyforge.router.access import LOCAL


def add(ledger, *texts):
    async def append():
        entries = [Entry(Record("evidence", "note"), {"data": text}) for text in texts]
        await asyncio.gather(*map(ledger.append, entries))
        return [entry.record.id for entry in entries]

    return asyncio.run(append())


def texts(home):
    with closing(Ledger(home)) as ledger:
        assert audit(ledger.store).problems == []
        return [evidence.data for evidence in ledger.read()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def saved(ledger, tmp_path):
    """A backup of two signed records, from a ledger that then got a third."""
    add(ledger, "first", "second")
    Keys(ledger).sign()
    assert len(list(search(ledger, LOCAL, Query("first")))) == 1
    backup(ledger.home, tmp_path / "saved")
    add(ledger, "afterwards")
    Keys(ledger).sign()
    return tmp_path / "saved"


def test_a_backup_taken_amid_writing_and_signing_is_one_moment(ledger, tmp_path, background):
    stop, acknowledged = threading.Event(), add(ledger, "first")
    Keys(ledger).sign()

    def work():
        while not stop.wait(0.001):
            acknowledged.extend(add(ledger, "a", "b" * 5000))
            Keys(ledger).sign()

    working = background(work)
    try:
        for number in range(5):
            before = list(acknowledged)
            backup(ledger.home, tmp_path / f"saved{number}")
            restore(tmp_path / f"saved{number}", tmp_path / f"new{number}")
            with closing(Ledger(tmp_path / f"new{number}")) as restored:
                assert all(map(restored.state, before))
                add(restored, "more")
                assert Keys(restored).sign()[2].key == Keys(ledger).current()
    finally:
        stop.set()
    working.result()


def test_backups_and_restored_ledgers_are_private_and_hold_no_index(saved, tmp_path):
    restore(saved, tmp_path / "new")
    for folder in (saved, tmp_path / "new"):
        assert (folder / "keys" / "signing.pem").exists()
        assert not list(folder.glob("search*"))
        assert [p for p in (folder, *folder.rglob("*")) if p.stat().st_mode & 0o077] == []
    with closing(sqlite3.connect(tmp_path / "new" / "ledger.db")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_backup_holds_nothing_that_was_erased_before_it(ledger, tmp_path):
    gone, _ = add(ledger, "forget me " * 2000, "keep me")
    asyncio.run(erase(ledger, [gone], by="local", reason="asked"))
    backup(ledger.home, tmp_path / "saved")
    everything = b"".join(contents(tmp_path / "saved").values())
    assert b"keep me" in everything
    assert b"forget me" not in everything


def test_a_backup_never_overwrites_or_lands_in_the_state_folder(ledger, saved, tmp_path):
    before = contents(saved)
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    for path in (saved, saved / "backup.json", tmp_path / "link", ledger.home / "copy"):
        with pytest.raises(ColonyError, match=r"never overwrites|inside the state folder"):
            backup(ledger.home, path)
    assert contents(saved) == before


def test_a_damaged_ledger_yields_no_backup(ledger, tmp_path):
    (edited,) = add(ledger, "true")
    ledger.store.db.execute("UPDATE records SET payload = replace(payload, 'true', 'fake')")
    with pytest.raises(ColonyError, match=edited):
        backup(ledger.home, tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def relist(saved, name):
    manifest = json.loads((saved / "backup.json").read_text())
    manifest["files"][name] = hashlib.sha256((saved / name).read_bytes()).hexdigest()
    (saved / "backup.json").write_text(json.dumps(manifest))


def edit_and_relist(saved):
    file = saved / "ledger.db"
    file.write_bytes(file.read_bytes().replace(b"second", b"forged"))
    relist(saved, "ledger.db")


def list_a_file_outside(saved):
    (saved.parent / "outside").write_text("not of the backup")
    relist(saved, "../outside")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda saved: (saved / "backup.json").unlink(), "not a finished backup"),
        (lambda saved: os.truncate(saved / "backup.json", 20), "not a finished backup"),
        (lambda saved: os.truncate(saved / "ledger.db", 8192), "ledger.db has changed"),
        (lambda saved: os.truncate(saved / "keys/signing.pem", 9), "signing.pem has changed"),
        (lambda saved: (saved / "keys/signing.pem").unlink(), "signing.pem is missing"),
        (edit_and_relist, "payload that was edited"),
        (list_a_file_outside, "outside is missing"),
    ],
)
def test_a_damaged_backup_changes_nothing(ledger, saved, damage, said):
    ledger.close()
    damage(saved)
    with pytest.raises(ColonyError, match=said):
        restore(saved, ledger.home, replace=True)
    assert texts(ledger.home) == ["first", "second", "afterwards"]
    assert not (ledger.home / ".restoring").exists()


def test_rolling_back_must_be_asked_for_and_keeps_the_old_ledger(ledger, saved, colony):
    assert list(search(ledger, LOCAL, Query("afterwards")))
    ledger.close()
    refused = colony("ledger", "restore", saved)
    assert (refused.returncode, "--replace" in refused.stderr) == (2, True)
    done = colony("ledger", "restore", saved, "--replace", "--json")
    assert "erasures and revocations" in done.stderr
    assert not any(b"afterward" in content for content in contents(ledger.home).values())
    assert texts(ledger.home) == ["first", "second"]
    aside = ledger.home.parent / json.loads(done.stdout)["replaced"]
    assert texts(aside) == ["first", "second", "afterwards"]
    assert colony("ledger", "verify").returncode == 0


def test_rolling_back_brings_back_nothing_that_was_revoked_or_erased(ledger, saved):
    first, second, _ = (each.id for each in ledger.read())
    asyncio.run(revoke(ledger, [first], by="local", reason="wrong"))
    asyncio.run(erase(ledger, [second], by="local", reason="asked"))
    ledger.close()
    assert restore(saved, ledger.home, replace=True).withdrawn == 2
    assert not any(b"second" in content for content in contents(ledger.home).values())
    with closing(Ledger(ledger.home)) as restored:
        assert [restored.state(each) for each in (first, second)] == ["revoked", "erased"]
        assert audit(restored.store).problems == []
        Keys(restored).sign()


def test_a_ledger_too_damaged_to_open_can_be_replaced(saved, tmp_path):
    (home := tmp_path / "broken").mkdir()
    (home / "ledger.db").write_bytes(b"rubble" * 1000)
    aside = restore(saved, home, replace=True).replaced
    assert texts(home) == ["first", "second"]
    assert (aside / "ledger.db").read_bytes() == b"rubble" * 1000


def test_a_ledger_in_use_can_be_backed_up_but_not_restored(ledger, saved, colony):
    assert "3 records" in colony("ledger", "backup", "another").stdout
    refused = colony("ledger", "restore", saved, "--replace")
    assert (refused.returncode, "in use" in refused.stderr) == (1, True)
    with pytest.raises(ColonyError, match="in use"):
        restore(saved, ledger.home, replace=True)
    assert ledger.store.size() == 3
