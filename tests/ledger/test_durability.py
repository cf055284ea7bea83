import asyncio
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from colonyforge import ColonyError
from colonyforge.ledger import Entry, Ledger, Record, now
from colonyforge.ledger.audit import audit
from colonyforge.ledger.locks import Locks
from colonyforge.ledger.recall import revoke
from tests.skipping import skip_unless_required


def python(*args):
    command = [sys.executable, *map(str, args)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(("fault", "rounds"), [("kill", 10), ("full", 2), ("errors", 6)])
def test_nothing_acknowledged_is_lost_to_a_fault(fault, rounds):
    done = python("-m", "benchmarks.durability", fault, "--rounds", rounds)
    if done.returncode == 77:
        skip_unless_required(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_a_bad_entry_fails_alone(ledger):
    await ledger.append(first := Entry(Record("evidence"), {}))
    entries = [Entry(Record("evidence"), {}) for _ in range(50)]
    entries[7] = Entry(Record("evidence", id=first.record.id), {})
    entries[30] = Entry(Record("evidence", valid_until=2**63), {})
    outcomes = await asyncio.gather(*map(ledger.append, entries), return_exceptions=True)
    assert [at for at, outcome in enumerate(outcomes) if outcome != ""] == [7, 30]
    result = audit(ledger.store)
    assert (result.size, result.problems) == (49, [])


@pytest.mark.parametrize("whole_model", [False, True])
async def test_a_reply_reused_while_its_revocation_commits_is_revoked(ledger, whole_model):
    await ledger.append(reply := Entry(Record("reply", model="m"), {}))
    await revoke(ledger, ["model:m" if whole_model else reply.record.id], by="a", reason="wrong")
    later = now() + 1000
    copy = Entry(Record("reply", model="m", copy_of=reply.record.id), {})
    assert await ledger.append(copy, began=later) == "revoked"
    assert audit(ledger.store).problems == []


async def test_closing_commits_what_is_waiting_and_refuses_the_rest(ledger):
    waiting = [ledger.append(Entry(Record("evidence"), {})) for _ in range(100)]
    ledger.close()
    assert await asyncio.gather(*waiting) == [""] * 100
    with pytest.raises(ColonyError, match="closed"):
        ledger.append(Entry(Record("evidence"), {}))


FORKING = """
import asyncio, os, pathlib, sys
from colonyforge.ledger import Entry, Ledger, Record

async def write():
    await asyncio.wait_for(ledger.append(Entry(Record("evidence"), {})), 30)

ledger = Ledger(pathlib.Path(sys.argv[1]))
if os.fork():
    os.wait()
asyncio.run(write())
"""


def test_a_forked_child_is_refused_rather_than_left_waiting(tmp_path):
    done = python("-c", FORKING, tmp_path / "state")
    assert (done.returncode, "opened before a fork" in done.stderr) == (0, True)


def test_closing_frees_a_ledgers_own_locks_and_no_others(ledger):
    other = Ledger(ledger.home)
    assert ledger.locks.try_acquire("mine")
    assert other.locks.try_acquire("theirs")
    other.close()
    other.close()
    assert (ledger.locks.is_held("mine"), ledger.locks.is_held("theirs")) == (True, False)


def test_a_ledger_does_not_open_during_a_restore(ledger, colony):
    ledger.close()
    with closing(Locks.open(ledger.home / "locks", alone=True)):
        assert "being restored" in colony("ledger", "verify").stderr
