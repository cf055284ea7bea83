"""Sampling live answers from the ledger's tail, and reading the samples back."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import islice, takewhile
from typing import Any

from colonyforge.governance.candidate import REPLAY
from colonyforge.governance.drift import journal
from colonyforge.governance.drift.looks import LEAST, Outputs
from colonyforge.ledger import Evidence, Ledger, Record, now
from colonyforge.ledger.ledger import to_evidence
from colonyforge.ledger.records import decode_leaf

SIDE = 100
"""The most outputs in a baseline, and in what is compared with it."""

# These bound one pass, however far behind it is and however busy a colony.
_MOST_READ = 20_000
_MOST_KEPT = 2 * SIDE
_STEPS_READ = 32
# Their hundreds of rehearsals would crowd a quiet colony's answers out of those that are kept.
_OURS = (journal.DRIFT.name, REPLAY.name)


class Sampler:
    """The places to sample follow from their numbers alone, so every process picks the same ones,
    and no other record is read.
    """

    def __init__(self) -> None:
        self._cursor = 0

    async def catch_up(self, ledger: Ledger, rates: Mapping[str, float]) -> None:
        """The caller holds the lock that keeps other processes from recording the same samples."""
        end, last = ledger.store.size(), ledger.latest(journal.key("samples"))
        start = max(self._cursor, last.payload.get("data", {}).get("end", 0) if last else 0)
        if start < end and (found := await asyncio.to_thread(_sample, ledger, start, end, rates)):
            keys = [journal.key("samples", colony) for colony in found]
            await journal.write(ledger, "samples", "", {"end": end, "answer_ids": found}, keys)
        self._cursor = end


def _sample(
    ledger: Ledger, start: int, end: int, rates: Mapping[str, float]
) -> dict[str, list[str]]:
    stride = int(1 / max(rates.values()))
    found = defaultdict(list)
    # One place in each block, and not every nth, which could keep step with the records of a run.
    for block in range(start // stride, end // stride + 1)[-_MOST_READ:]:
        luck = int.from_bytes(blake2b(block.to_bytes(8), digest_size=8).digest())
        place = block * stride + (luck >> 32) % stride
        for row in list(ledger.store.rows(place, 1)) if start <= place < end else ():
            record = decode_leaf(row.leaf)
            wanted = luck % 2**32 < rates.get(record.colony, 0) * stride * 2**32
            if wanted and record.kind == "answer" and record.run and record.caller not in _OURS:
                found[record.colony].append(row.id)
    kept = {}
    for colony, ids in found.items():
        places = sorted(random.sample(range(len(ids)), min(len(ids), _MOST_KEPT)))
        if live := [ids[at] for at in places if _is_live_output(ledger, ledger.get(ids[at]))]:
            kept[colony] = live
    return kept


def _is_live_output(ledger: Ledger, answer: Evidence) -> bool:
    """Whether its colony's model had a say in it, for someone who was really asking."""
    record, below = answer.record, f"{answer.payload.get('step', '')}/"
    steps = list(ledger.store.last_linked(f"run:{record.run}", answer.index, _STEPS_READ))
    asked = any(
        is_reply_in(decode_leaf(row.leaf), record.colony)
        and to_evidence(row).payload.get("step", "").startswith(below)
        for row in steps
    )
    return asked and not ledger.get(record.run).payload.get("mode", {}).get("rehearsal")


def is_reply_in(record: Record, colony: str) -> bool:
    return record.kind == "reply" and record.colony == colony


async def baseline(ledger: Ledger, colony: str, since: int) -> list[Evidence]:
    """The first samples after the index `since`. Once it is complete, it is recorded."""
    stored = ledger.latest(journal.key("baseline", colony))
    if stored and journal.usable(stored) and stored.data["since"] == since:
        ids = stored.data["answer_ids"]
        left = await asyncio.to_thread(lambda: list(filter(journal.usable, map(ledger.get, ids))))
        if len(left) >= LEAST:
            return left
        # Erasure has worn it away. The newest samples are those that retention will spare longest.
        found = (await asyncio.to_thread(recent, ledger, colony, since, now()))[::-1]
        complete = len(found) == SIDE
    else:
        found, complete = await asyncio.to_thread(_first, ledger, colony, since)
    if complete:
        data = {"since": since, "answer_ids": [each.id for each in found]}
        await journal.write(ledger, "baseline", colony, data)
    return found


def _first(ledger: Ledger, colony: str, since: int) -> tuple[list[Evidence], bool]:
    found: list[Evidence] = []
    for answer in _answers(ledger, ledger.under(journal.key("samples", colony), since), colony, 1):
        # What follows an edit is compared with the baseline, and must not become part of it.
        edited = len(found) >= LEAST and answer.record.config != found[-1].record.config
        if edited or len(found) == SIDE:
            return found, True
        if answer.index > since:
            found.append(answer)
    return found, len(found) == SIDE


def recent(ledger: Ledger, colony: str, after: int, window: int) -> list[Evidence]:
    """The last samples after the index `after` and within the window, newest first."""
    opening = now() - window

    def is_recent(each: Evidence) -> bool:
        return each.index > after and each.record.time > opening

    batches = takewhile(is_recent, ledger.walk(journal.key("samples", colony)))
    return list(islice(takewhile(is_recent, _answers(ledger, batches, colony, -1)), SIDE))


def _answers(
    ledger: Ledger, batches: Iterable[Evidence], colony: str, direction: int
) -> Iterator[Evidence]:
    for batch in filter(journal.usable, batches):
        yield from filter(
            journal.usable, map(ledger.get, batch.data["answer_ids"][colony][::direction])
        )


def outputs(answers: Iterable[Evidence]) -> Outputs:
    """By intent, so that a change in the mix of intents is no shift."""
    grouped = defaultdict(list)
    for answer in answers:
        grouped[f"{answer.record.name}@{answer.record.version}"].append(text_of(answer.data))
    return grouped


def text_of(value: Any) -> str:
    """The values in a result. Field names are the same every time, and would water them down."""
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value)]
    return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value)
