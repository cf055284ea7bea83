"""One exchange with the outside: sent, timed, retried where that is safe, and recorded."""

import asyncio
import time
from typing import Any, NamedTuple, Protocol

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context, trail_of
from colonyforge.forges.untrusted import vetted
from colonyforge.ledger import Entry

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30


class Reply(NamedTuple):
    """What came back, for the record, and what it comes to: a value or an error."""

    received: Any
    value: Any = None
    error: ColonyError | None = None


class Wire(Protocol):
    def request(self, values: dict[str, Any]) -> dict[str, Any]:
        """What to send, without any secret, since it is recorded."""

    async def send(self, request: dict[str, Any]) -> Reply:
        """An error has `acted=False` if the other side cannot have acted on the request."""


async def converse(
    ctx: Context, wire: Wire, values: dict[str, Any], *, timeout: float, retries: int
) -> Any:
    trail = trail_of(ctx)
    call = trail.call
    try:
        request = wire.request(values)
    except ColonyError as error:
        error.details["acted"] = False
        raise
    for attempt in range(retries + 1):
        parents = await trail.parents()
        try:
            async with asyncio.timeout(timeout):
                reply = await wire.send(request)
        except TimeoutError:
            message = f"The service behind '{call.intent}' did not answer within {timeout:g} s."
            reply = Reply(None, error=ColonyError("timeout", message))
        except ColonyError as error:
            reply = Reply(None, error=error)
        failure = reply.error
        data = {"request": request, "reply": reply.received, "error": failure and failure.message}
        record = call.record("exchange", parents)
        await call.commit(Entry(record, {"data": data}))
        trail.advance(record, parents)
        if failure is None:
            return reply.value

        passing = failure.code in ("timeout", "rate_limited", "colony_unavailable")
        pause = max(failure.details.get("retry_after", 0), _FIRST_PAUSE * 2**attempt)
        left = _LONGEST_PAUSE if call.deadline is None else call.deadline - time.monotonic()
        if not (passing and call.forge.repeatable and failure.details.get("outage", True)):
            break
        if attempt < retries and pause < left:
            await asyncio.sleep(pause)
        else:
            break
    assert failure
    is_ours = reply.received is None and failure.code != "forge_failed"  # which a tool's own is
    raise failure if is_ours else await vetted(trail, failure)
