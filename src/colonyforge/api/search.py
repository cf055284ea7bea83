"""Searching evidence, its lineage, and the feed."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from colonyforge.api.operations import ANYONE, Id, Limit, Session, operation
from colonyforge.errors import ColonyError
from colonyforge.ledger import Evidence, Kind, feed, parse_time
from colonyforge.ledger.index import readiness
from colonyforge.ledger.lineage import MAX_NODES, MAX_READS, lineage
from colonyforge.ledger.records import State
from colonyforge.ledger.search import Query, search
from colonyforge.ledger.words import excerpt

Text = Annotated[str, Field(max_length=1000)]

_POLL_SECONDS = 0.1

# A first search may take long. It must not take the threads that forges run on.
_threads = ThreadPoolExecutor(4, thread_name_prefix="search")


@operation("GET", "/v1/evidence", ANYONE)
async def search_evidence(
    session: Session,
    text: Text = "",
    colony: Text | None = None,
    intent: Text | None = None,
    caller: Text | None = None,
    kind: Kind | None = None,
    model: Text | None = None,
    state: State | None = None,
    since: Text | None = None,
    until: Text | None = None,
    limit: Limit = 50,
    cursor: Id | None = None,
) -> dict[str, Any]:
    """Find records, newest first. Send `cursor` back for the next page; it is null on the last."""
    ledger = session.ledger
    times = _time("since", since), _time("until", until)
    query = Query(text, colony, intent, caller, kind, model, state, *times)

    def find() -> dict[str, Any]:
        before = feed.position_of(ledger, cursor) if cursor else None
        found = search(ledger, session.identity, query, before)
        page: list[dict[str, Any]] = [
            feed.outline(each) | {"excerpt": excerpt(each, text)} for each in islice(found, limit)
        ]
        more = next(found, None) is not None
        return {
            "evidence": page,
            "cursor": feed.cursor_at(ledger, page[-1]["index"]) if more else None,
        }

    return await _apart(find)


@operation("GET", "/v1/search-index", ANYONE)
async def prepare_search(session: Session) -> dict[str, Any]:
    """Begin the search index. `ready` runs from 0 to 1, at which a search has no long wait."""
    return await _apart(lambda: {"ready": readiness(session.ledger)})


@operation("GET", "/v1/evidence/{id}/lineage", ANYONE)
async def get_lineage(
    session: Session,
    id: Id,
    limit: Limit = MAX_NODES,
    reach: Annotated[int, Field(ge=1, le=MAX_READS)] = MAX_READS,
) -> dict[str, Any]:
    """What a record came from and what came from it. Past `limit` nodes, like ones are folded."""
    ledger, reader = session.ledger, session.identity
    return await _apart(
        lambda: lineage(ledger, reader, reader.read(ledger, id).record, limit, reach)
    )


@operation("GET", "/v1/feed", ANYONE)
async def read_feed(
    session: Session,
    after: Id | None = None,
    last: Annotated[int, Field(ge=0, le=1000)] | None = None,
    limit: Limit = 100,
    wait: Annotated[float, Field(ge=0, le=60)] = 0,
    content: bool = False,
) -> dict[str, Any]:
    """Records in order: from the start, `after` a cursor, or the `last` few.

    With nothing new, it waits up to `wait` seconds. Erasure cannot reach a copy of `content`.
    """
    if after is not None and last is not None:
        raise ColonyError("invalid_input", "Give `after` or `last`, not both.")
    ledger, reader = session.ledger, session.identity
    describe = Evidence.describe if content else feed.outline

    def read(cursor: str | None) -> dict[str, Any]:
        if cursor is None and last is not None:
            page = feed.latest(ledger, reader, last, limit)
        else:
            start = feed.position_of(ledger, cursor or feed.START)
            page = feed.following(ledger, reader, start, limit)
        records = [
            describe(each) | {"cursor": feed.cursor_at(ledger, each.index + 1)}
            for each in page.records
        ]
        more = page.end < ledger.store.size()
        return {"evidence": records, "cursor": feed.cursor_at(ledger, page.end), "more": more}

    give_up = time.monotonic() + wait
    answer = await (asyncio.to_thread(read, after) if last is None else _apart(lambda: read(None)))
    while not answer["evidence"] and time.monotonic() < give_up:
        if not answer["more"]:  # other processes write too, so there is no event to wait for
            await asyncio.sleep(_POLL_SECONDS)
        answer = await asyncio.to_thread(read, answer["cursor"])
    return answer


async def _apart(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


def _time(name: str, text: str | None) -> int | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError, OverflowError:
        message = f"`{name}` must be a date or a time, such as 2026-03-01 or 2026-03-01T09:30:00Z."
        raise ColonyError("invalid_input", message) from None
