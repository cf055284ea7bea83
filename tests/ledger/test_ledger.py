import asyncio
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import pytest

from colonyforge import ColonyError
from colonyforge.ledger import Entry, Ledger, Record, Taken
from colonyforge.ledger.audit import audit

pytestmark = pytest.mark.both_stores


def note(data, *parents, **options):
    return Entry(Record("evidence", "note", parents=parents), {"data": data}, **options)


async def chain(ledger, length):
    ids = []
    for number in range(length):
        await ledger.append(entry := note(f"secret {number}", *ids[-1:]))
        ids.append(entry.record.id)
    return ids


def tamper(ledger, script):
    with closing(sqlite3.connect(ledger.home / "ledger.db")) as db:
        db.executescript(script)


async def test_a_record_reads_back_with_its_parents(ledger):
    first, second = await chain(ledger, 2)
    found = ledger.get(second)
    assert (found.data, found.record.parents, found.state) == ("secret 1", (first,), "valid")
    assert uuid.UUID(second).version == 7


async def test_a_leaf_gives_nothing_away_about_its_payload(ledger):
    one, other = note("yes"), note("yes")
    assert b"yes" not in one.leaf
    assert one.record.fingerprint != other.record.fingerprint


@pytest.mark.only_sqlite
async def test_concurrent_appends_share_commits(ledger):
    statements = []
    ledger._writer._store.db.set_trace_callback(lambda sql: statements.append(sql[:6]))
    await asyncio.gather(*(ledger.append(note(number)) for number in range(2000)))
    assert ledger.store.size() == 2000
    assert 0 < statements.count("COMMIT") < 500
    assert audit(ledger.store).problems == []


async def test_only_one_record_gets_a_claim(ledger):
    appends = [ledger.append(note(number, claims=["key:a"])) for number in range(5)]
    outcomes = await asyncio.gather(*appends, return_exceptions=True)
    assert [isinstance(outcome, Taken) for outcome in outcomes] == [False, True, True, True, True]
    assert ledger.latest("key:a").data == 0


WRITER = """
import asyncio, pathlib, sys
from colonyforge.ledger import Entry, Ledger, Record

async def write(ledger):
    for _ in range(50):
        await ledger.append(entry := Entry(Record("evidence"), {"data": 1}))
        print(entry.record.id)

async def main():
    ledger = Ledger(pathlib.Path(sys.argv[1]))
    await asyncio.gather(*(write(ledger) for _ in range(4)))

asyncio.run(main())
"""


def test_processes_that_create_and_write_one_ledger_at_once_do_not_fork_it(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "new"]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    ids = [line for writer in writers for line in writer.communicate()[0].split()]
    with closing(Ledger(tmp_path / "new")) as ledger:
        assert sorted(evidence.id for evidence in ledger.read()) == sorted(ids)
        result = audit(ledger.store)
    assert (result.size, result.problems) == (800, [])


SWAP = "UPDATE records SET seq = -1 WHERE seq = 2; UPDATE records SET seq = 2 WHERE seq = 3;"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("UPDATE records SET payload = replace(payload, 'secret', 'public') WHERE seq = 3", 3),
        ("UPDATE records SET payload = zeroblob(length(payload)) WHERE seq = 3", 3),
        ("UPDATE records SET leaf = replace(leaf, 'note', 'nota') WHERE seq = 4", 4),
        ("UPDATE records SET leaf = x'ff' WHERE seq = 4", 4),
        ("UPDATE records SET expires = 1 WHERE seq = 1", 1),
        ("DELETE FROM records WHERE seq = 2", "Record 2 was removed"),
        ("DELETE FROM records WHERE seq > 3", "Records 4 to 5 were removed"),
        (SWAP + "UPDATE records SET seq = 3 WHERE seq = -1", 3),
        ("DELETE FROM links WHERE seq = 2", "lineage index"),
        ("INSERT INTO marks SELECT id, 'revoked', 1 FROM records WHERE seq = 5", 5),
    ],
)
@pytest.mark.only_sqlite
async def test_verifying_names_what_was_tampered_with(ledger, script, named):
    ids = await chain(ledger, 6)
    assert audit(ledger.store).problems == []
    tamper(ledger, script)
    assert (ids[named] if isinstance(named, int) else named) in audit(ledger.store).problems[0]


@pytest.mark.only_sqlite
async def test_an_altered_payload_is_never_handed_out(ledger):
    (only,) = await chain(ledger, 1)
    tamper(ledger, "UPDATE records SET payload = replace(payload, 'secret', 'public')")
    with pytest.raises(ColonyError, match="altered"):
        ledger.get(only)


@pytest.mark.only_sqlite
async def test_a_failed_commit_fails_its_callers_and_spares_the_next(ledger):
    await chain(ledger, 3)
    tamper(ledger, "CREATE TRIGGER t BEFORE UPDATE ON head BEGIN SELECT RAISE(FAIL, 'no'); END")
    with pytest.raises(ColonyError) as caught:
        await ledger.append(note("lost"))
    assert caught.value.code == "ledger_unavailable"
    tamper(ledger, "DROP TRIGGER t")
    await chain(ledger, 2)
    result = audit(ledger.store)
    assert (result.size, result.problems) == (5, [])


@pytest.mark.only_sqlite
def test_the_state_folder_is_private_and_ignored_by_git(ledger):
    assert ledger.home.stat().st_mode & 0o777 == 0o700
    assert (ledger.home / "ledger.db").stat().st_mode & 0o777 == 0o600
    assert (ledger.home / ".gitignore").read_text() == "*\n"


@pytest.mark.only_sqlite
def test_a_ledger_from_a_later_release_is_left_alone(ledger):
    tamper(ledger, "PRAGMA user_version = 99")
    with pytest.raises(ColonyError, match="Upgrade colonyforge"):
        Ledger(ledger.home)
