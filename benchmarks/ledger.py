"""S6 and S7: appending to the ledger, and checking one piece of evidence in it."""

import asyncio
import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from benchmarks.harness import PAYLOAD, SECONDS, WARM_UP_SECONDS, free_port, rate, serving
from colonyforge.ledger import Entry, Ledger, Record, new_id, now
from colonyforge.ledger.proofs.merkle import Frontier
from colonyforge.state import state_folder

WRITERS = 1024
RECORDS = 1_000_000
_DAY = 86_400_000


def answer(*parents: str, data: object = PAYLOAD) -> Entry:
    record = Record("answer", "echo", "support", "local", parents, now() + _DAY)
    return Entry(record, {"data": data})


async def fill(ledger: Ledger, count: int, make: Callable[[], Entry] = answer) -> list[str]:
    """Append `count` records through many writers, and return their ids."""
    ids: list[str] = []

    async def writer() -> None:
        while len(ids) < count:
            ids.append((entry := make()).record.id)
            await ledger.append(entry)

    await asyncio.gather(*(writer() for _ in range(WRITERS)))
    return ids


async def ours_append() -> float:
    with closing(Ledger(state_folder(None))) as ledger:
        return await rate(lambda: ledger.append(answer()), WRITERS)


def rocksdb() -> float:
    """The same sealing and tree hashing, in a plain loop, with no sync and no second index."""
    from rocksdict import Options, Rdict

    frontier = Frontier()
    with closing(Rdict(f"{os.environ['COLONY_HOME']}/rocks", Options(raw_mode=True))) as db:

        def put() -> None:
            entry = answer()
            hashes = frontier.append(entry.leaf_hash)
            db[entry.record.id.encode()] = hashes + entry.leaf + entry.payload

        return _serial_rate(put)


async def ours_state() -> float:
    """Ids are drawn at random from a million records, of which one in a hundred is revoked."""
    from colonyforge.ledger.recall import revoke

    with closing(Ledger(state_folder(None))) as ledger:
        ids = await fill(ledger, RECORDS)
        await revoke(ledger, ids[::100], by="local", reason="benchmark")
        return _lookup_rate(ledger.state, ids, "revoked", "valid")


def redis_get() -> float:
    import redis

    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port)]
    command += ["--save", "", "--appendonly", "no", "--dir", os.environ["COLONY_HOME"]]
    ids = [new_id() for _ in range(RECORDS)]
    with serving(command, port), redis.Redis("127.0.0.1", port) as client:
        for start in range(0, RECORDS, 10_000):
            client.mset(dict.fromkeys(ids[start : start + 10_000], "valid"))
        client.mset(dict.fromkeys(ids[::100], "revoked"))
        return _lookup_rate(client.get, ids, b"revoked", b"valid")


def _lookup_rate(look: Callable[[str], object], ids: Sequence[str], *expected: object) -> float:
    assert (look(ids[0]), look(ids[1])) == expected
    choose = random.Random(0).choice
    return _serial_rate(lambda: look(choose(ids)))


def _serial_rate(call: Callable[[], object]) -> float:
    for seconds in (WARM_UP_SECONDS, SECONDS):
        began, calls = time.perf_counter(), 0
        while time.perf_counter() < began + seconds:
            call()
            calls += 1
    return calls / (time.perf_counter() - began)
