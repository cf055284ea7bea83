"""A long text as evidence: one record for each page, in the run that reads it."""

import asyncio
from itertools import batched

from colonyforge.errors import ColonyError
from colonyforge.files.long_text import PAGE, LongText
from colonyforge.forges.call import withdrawn
from colonyforge.forges.context import Context, trail_of
from colonyforge.ledger import Entry, Ledger

_PAGES_PER_COMMIT = 8


async def keep(ctx: Context, text: LongText) -> LongText:
    """Make sure that the text is in the ledger, behind every later step. Read what this returns.

    A short text is there already, as part of the input. A run that is resumed or done over finds
    a long one there, and needs its file no more.
    """
    if not text.digest:
        return text
    trail = trail_of(ctx)
    call, run = trail.call, trail.call.run
    parents = await trail.parents()
    if not text.at_hand:
        is_own = run.ledger.latest(_key(run.ledger, run.id, text, (len(text) - 1) // PAGE))
        text = kept(run.ledger, run.id if is_own else run.mode.previous, text)
    for batch in batched(enumerate(text.pages()), _PAGES_PER_COMMIT, strict=False):
        entries = []
        for number, page in batch:
            key = _key(run.ledger, run.id, text, number)
            if earlier := run.ledger.latest(key):
                record = earlier.record
            else:
                record = call.record("evidence", parents, name="page")
                entries.append(Entry(record, {"data": page, "start": number * PAGE}, [key]))
            trail.advance(record, record.parents)
        await asyncio.gather(*map(call.commit, entries))
        ctx.report("Recording pages", batch[-1][0] + 1, -(-len(text) // PAGE))
    return text


def kept(ledger: Ledger, run_id: str, text: LongText) -> LongText:
    """The text that a run was given, read from the ledger."""

    def page(number: int) -> str:
        if found := ledger.latest(_key(ledger, run_id, text, number)):
            if len(found.data) == min(PAGE, len(text) - number * PAGE):
                return str(found.data)
        elif ledger.state(run_id) == "erased":
            raise withdrawn("erased", "The text of this run")
        message = (
            "The text is neither in the input nor, whole, in the ledger. Give the text or its "
            "file again; the same key goes on with the run."
        )
        raise ColonyError("invalid_input", message)

    return LongText(len(text), page, text.digest) if text.digest else text


def _key(ledger: Ledger, run_id: str, text: LongText, number: int) -> str:
    return ledger.key("page", run_id, text.digest, number)
