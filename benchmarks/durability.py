"""Break a ledger's processes and disk, and check that nothing acknowledged is lost.

After every fault the ledger must hold what was acknowledged, verify, and accept a write.
"""

import argparse
import asyncio
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import python
from colonyforge.errors import ColonyError
from colonyforge.ledger import Entry, Ledger, Record
from colonyforge.ledger.audit import audit
from colonyforge.ledger.recall import revoke

UNAVAILABLE = 77  # the exit status when the machine cannot cause a fault
ROUNDS_PER_LEDGER = 5
_CALLS = (
    "openat,pread64,pwrite64,fsync,fdatasync,ftruncate,fcntl,fstat,newfstatat,mmap,unlink,write"
)


class Unavailable(Exception):
    """This machine cannot cause the fault."""


async def write(ledger: Ledger, told: int, size: int = 100, *parents: str) -> str | None:
    """Append a record, and note in the descriptor `told` what its caller heard."""
    entry = Entry(Record("evidence", "note", parents=parents), {"data": "x" * size})
    try:
        await ledger.append(entry)
    except ColonyError as error:
        assert error.code == "ledger_unavailable", error
        _note(told, "failed", entry.record.id)
        return None
    _note(told, "stored", entry.record.id)
    return entry.record.id


def _note(told: int, outcome: str, record_id: str) -> None:
    os.write(told, f"{outcome} {record_id}\n".encode())  # unbuffered, to outlive the process


def check(home: Path, told: Path) -> Counter[str]:
    """Reopen the ledger, and hold it to what its callers were told. Returns the tally."""
    heard = re.findall(r"(stored|failed|revoked) (\w{32})\n", told.read_text())
    with closing(Ledger(home)) as ledger, told.open("ab") as notes:
        for outcome, record_id in heard:
            state = ledger.state(record_id)
            assert state or outcome == "failed", f"{record_id} was acknowledged, and is lost"
            assert state == outcome or outcome != "revoked", f"{record_id} is no longer revoked"
        assert asyncio.run(write(ledger, notes.fileno())), "the ledger accepts no more writes"
        assert not (problems := audit(ledger.store).problems), problems
        assert ledger.store.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        ledger.store.close()  # no connection may be open across a fork
    return Counter(outcome for outcome, _ in heard)


def kill(folder: Path, rounds: int, chance: random.Random) -> str:
    """Three processes of four writers each, killed one by one while they open, write or recover."""
    total: Counter[str] = Counter()
    for number in range(rounds):
        home = folder / f"killed-{number // ROUNDS_PER_LEDGER}"
        (told := folder / f"told-{number}").touch()
        seeds = [chance.random() for _ in range(3)]
        writers = [get_context("fork").Process(target=_hammer, args=(home, told, s)) for s in seeds]
        try:
            for writer in writers:
                writer.start()
            at_work = chance.random() < 0.8
            while at_work and not told.stat().st_size and writers[0].is_alive():
                time.sleep(0.002)
            for writer in writers:
                time.sleep(chance.uniform(0, 0.08 if at_work else 0.01))
                writer.kill()
        finally:
            for writer in writers:
                writer.kill()
                writer.join()
        assert {writer.exitcode for writer in writers} == {-signal.SIGKILL}, "a writer crashed"
        total += check(home, told)
    assert total["stored"] and not total["failed"], total
    return f"{rounds} rounds, {total['stored']:,} records and {total['revoked']:,} revocations kept"


def _hammer(home: Path, told: Path, seed: float) -> None:
    chance, ledger = random.Random(seed), Ledger(home)
    notes = os.open(told, os.O_WRONLY | os.O_APPEND)

    async def writer() -> None:
        while source := await write(ledger, notes):
            # The large ones fill the write-ahead log, so that kills land in checkpoints too.
            await write(ledger, notes, chance.choice([10, 500, 5000, 1_500_000]), source)
            if chance.random() < 0.1:
                await revoke(ledger, [source], by="local", reason="drill")
                _note(notes, "revoked", source)

    async def writers() -> None:
        await asyncio.gather(*(writer() for _ in range(4)))

    asyncio.run(writers())


def full(folder: Path, rounds: int, chance: random.Random) -> str:
    """A small tmpfs where one can be mounted, else a limit on the size of files."""
    (disk := folder / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m disk "$0" && "$@"', str(disk)]
    mounts = _works([*mount, "true"])
    failed = 0
    for _ in range(rounds):
        room = chance.randrange(200_000, 7_000_000)
        command = python(__spec__.name, "--child", "fill", disk, room, mounts)
        failed += int(subprocess.check_output([*mount, *command] if mounts else command))
    return f"{rounds} rounds on {'a tmpfs' if mounts else 'RLIMIT_FSIZE'}, {failed} writes refused"


def _fill(disk: str, room: str, mounted: str) -> None:
    home, told = Path(tempfile.mkdtemp(dir=disk)), Path(disk).with_name("told")
    ballast, limits = Path(disk, "ballast"), resource.getrlimit(resource.RLIMIT_FSIZE)
    told.write_text("")

    async def work(ledger: Ledger, notes: int) -> None:
        async def writer(size: int) -> None:
            while await write(ledger, notes, size):
                pass

        if mounted == "True":
            ballast.write_bytes(bytes(shutil.disk_usage(disk).free - int(room)))
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), limits[1]))
        await asyncio.gather(*(writer(size) for size in (10, 900, 9000, 40_000)))
        assert audit(ledger.store).problems == [], "a full ledger must still be readable"
        ballast.unlink(missing_ok=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert await write(ledger, notes), "the same process must recover once there is room"

    with closing(Ledger(home)) as ledger, told.open("ab") as file:
        asyncio.run(work(ledger, file.fileno()))
    tally = check(home, told)
    assert tally["stored"] > 1 and tally["failed"], tally
    print(tally["failed"])


def errors(folder: Path, rounds: int | None, chance: random.Random) -> str:
    """EIO at each call that opens the ledger, commits to it or checkpoints it, one run for each."""
    if not _works(["strace", "-e", "trace=none", "true"]):
        raise Unavailable("strace is missing, or may not trace")
    trace, tally = _traced(folder / "clean")
    assert tally == {"stored": 2}, tally
    # strace counts each thread's calls apart, so one number may strike in two threads.
    made = Counter(re.findall(r"^(\d+) +(?!write)(\w+)\(", trace, re.MULTILINE))
    points = sorted({(call, n + 1) for (_, call), count in made.items() for n in range(count)})
    if rounds is not None:  # a short run still tries every sync, and the first open
        always = [point for point in points if "sync" in point[0] or point == ("openat", 1)]
        others = [point for point in points if point not in always]
        points = always + chance.sample(others, min(rounds, len(others)))
    total: Counter[str] = Counter()
    for call, number in points:
        inject = f"inject={call}:error=EIO:when={number}"
        trace, tally = _traced(folder / f"{call}-{number}", "-e", inject)
        total += tally + Counter(struck="(INJECTED)" in trace)
    assert total["failed"], "no error reached a commit"
    return (
        f"{total['struck']} of {len(points)} runs struck, {total['failed']} commits refused, "
        f"{total['stored']} acknowledged, each after a sync"
    )


def _traced(home: Path, *options: str) -> tuple[str, Counter[str]]:
    told, log = home.with_suffix(".told"), home.with_suffix(".trace")
    told.touch()
    check(home, told)  # leaves one acknowledged record for the fault to endanger
    earlier = told.read_text().count("\n")
    files = [told, home, *(home / f"ledger.db{suffix}" for suffix in ("", "-wal", "-shm"))]
    command = ["strace", "-fqy", "-s40", "-o", str(log), "-e", f"trace={_CALLS}", *options]
    command += [f"--trace-path={path}" for path in files]
    with told.open("ab") as notes:
        command += python(__spec__.name, "--child", "commit", home, notes.fileno())
        subprocess.run(command, pass_fds=[notes.fileno()], check=True)
    trace = log.read_text()
    tally = check(home, told) - Counter(stored=earlier)
    assert list(synced_acknowledgements(trace)) == [True] * tally["stored"], trace
    return trace, tally


def synced_acknowledgements(trace: str) -> Iterator[bool]:
    """For each acknowledgement: was the log written without an error, and then synced?"""
    stage = "idle"
    for line in trace.splitlines():
        if told := re.search(r'write\(.*"(stored|failed)', line):
            if told[1] == "stored":
                yield stage == "synced"
            stage = "idle"
        elif re.search(r"(pwrite64|sync)\(\d+<.*-wal>", line):
            if "= -1 " in line or stage == "broken":
                stage = "broken"
            elif " pwrite64(" in line:
                stage = "written"
            elif stage == "written" and line.endswith("= 0"):
                stage = "synced"


def _commit(home: str, notes: str) -> None:
    """Commit twice. An error may strike once in each thread; after that, commits must succeed."""
    try:
        ledger = Ledger(Path(home))
    except ColonyError:
        ledger = Ledger(Path(home))
    with closing(ledger):
        stored = [asyncio.run(write(ledger, int(notes), size)) for size in (9000, 100)]
        assert stored[-1] or asyncio.run(write(ledger, int(notes))), "it writes no more"


def _works(command: list[str]) -> bool:
    found = shutil.which(command[0])
    return bool(found) and subprocess.run(command, capture_output=True).returncode == 0


def main() -> None:
    faults = {"kill": (kill, 200), "full": (full, 10), "errors": (errors, None)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.durability", description=__doc__)
    parser.add_argument("faults", nargs="*", default=list(faults), help=", ".join(faults))
    parser.add_argument("--rounds", type=int, help="fewer, for a short run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        {"fill": _fill, "commit": _commit}[options.child[0]](*options.child[1:])
        return
    for name in options.faults:
        fault, rounds = faults[name]
        with tempfile.TemporaryDirectory() as folder:
            try:
                chance = random.Random(options.seed)
                seen = fault(Path(folder).resolve(), options.rounds or rounds, chance)
            except Unavailable as reason:
                print(f"{name}: not run, as {reason}")
                sys.exit(UNAVAILABLE)
        print(f"{name}: {seen}", flush=True)


if __name__ == "__main__":
    main()
