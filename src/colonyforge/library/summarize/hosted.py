"""A capable model writes freely: notes on each chunk, notes on notes, then the summary.

Every note carries the source spans behind it, so the final sentences are checked against the
source itself and not against an earlier paraphrase.
"""

import asyncio
from itertools import count
from typing import NamedTuple

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.reduce import reduce_to_fit
from colonyforge.forges.run import Usage
from colonyforge.forges.split import Span, chunks
from colonyforge.library.summarize.choice import extract_without_model
from colonyforge.library.summarize.notes import Lines, Writer, numbered_tokens, tokens
from colonyforge.library.summarize.result import Part, Summary, gap, join
from colonyforge.library.summarize.source import Source
from colonyforge.library.summarize.verify import verified
from colonyforge.models.chat import Model
from colonyforge.models.tokens import estimate_tokens

_LARGEST_CHUNK = 6000  # tokens; models cite worse from longer prompts, whatever their context
_NOTES_PER_CALL = 12  # so that combining adds about a tenth to the number of calls


class Notes(NamedTuple):
    lines: Lines
    opening: str
    """The first words of the text behind them. Unlike the notes, an edit seldom changes these."""


async def summarize(
    ctx: Context, source: Source, limit: int, question: str, partial: bool
) -> Summary:
    writer, budget = Writer(source, question), _budget(ctx.model)
    note_length = _note_length(source, budget, limit)
    spans = await asyncio.to_thread(chunks, source.text, budget, numbered_tokens)
    parts = {span: Part(start=span.start, end=span.end, state="read") for span in spans}
    failures: list[ColonyError] = []

    async def read(ctx: Context, chunk: Span) -> Notes:
        try:
            lines = await writer.write(ctx, writer.lines(chunk), note_length)
        except ColonyError as error:
            if not partial:
                raise
            parts[chunk], lines = gap(error, chunk), []
            failures.append(error)
        return Notes(_thinned(lines, budget // 4), chunk.of(source.text)[:80])

    async def combine(ctx: Context, group: list[Notes]) -> Notes:
        lines = await writer.write(ctx, _lines(group), note_length)
        # A reply with nothing in it must not lose a whole stretch of the text.
        return Notes(_thinned(lines or _lines(group), budget // 4), group[0].opening)

    if len(spans) == 1:
        lines = writer.lines(spans[0])
    else:
        notes = await ctx.map(read, spans, label="Reading")
        if len(failures) == len(spans):
            raise failures[0]
        notes = await reduce_to_fit(
            ctx,
            combine,
            notes,
            size=lambda one: tokens(one.lines),
            budget=budget,
            key=lambda one: one.opening,
        )
        lines = _lines(notes)

    # Models count words poorly, so they are asked for a little less than is allowed.
    length = max(1, limit * 9 // 10 if source.is_longer(limit) else source.length(source.text))
    draft = await writer.write(ctx, lines, length)
    if len(draft) > 1 and source.length(join(draft, source.space)) > 1.2 * limit:
        draft = await writer.write(ctx, draft, max(1, length * 2 // 3))
    statements, note = await verified(ctx, source.text, draft, limit)
    if not statements:
        if question and not draft:
            note = "It found nothing on the question."
        note += " So these sentences are quoted from the text."
        read_spans = [span for span, part in parts.items() if part.state == "read"]
        statements = await asyncio.to_thread(
            extract_without_model, source, read_spans, limit, question
        )
    return Summary.of(statements, source.space, list(parts.values()), note)


def estimate(model: Model, source: Source, limit: int, question: str) -> Usage:
    """For a model that writes as much as it is allowed to."""
    budget = _budget(model)
    sizes = [
        numbered_tokens(span.of(source.text))
        for span in chunks(source.text, budget, numbered_tokens)
    ]
    instruction = estimate_tokens(Writer(source, question).instruction(limit))
    note = int(_note_length(source, budget, limit) * _tokens_per_unit(source))
    usage, calls, waiting = Usage(), len(sizes), sum(sizes)
    while waiting > budget:
        usage.pay(calls, waiting + calls * instruction, calls * note)
        waiting = calls * note
        calls = 1 + waiting * 4 // (3 * budget)  # groups are about three quarters full
    summary = min(int(limit * _tokens_per_unit(source)), waiting)
    usage.pay(1, waiting + instruction, summary)
    usage.pay(1, 4 * summary + 2 * instruction, summary // 3)  # the check
    return usage


def _budget(model: Model) -> int:
    return min(_LARGEST_CHUNK, model.context // 2)


def _tokens_per_unit(source: Source) -> float:
    return 3.2 if source.chinese else 1.9


def _note_length(source: Source, budget: int, limit: int) -> int:
    affordable = int(budget / _NOTES_PER_CALL / _tokens_per_unit(source))
    return max(1, min(affordable, max(limit, 120)))


def _lines(group: list[Notes]) -> Lines:
    return [line for notes in group for line in notes.lines]


def _thinned(lines: Lines, budget: int) -> Lines:
    """Evenly spaced lines that fit, so that every round shrinks even if the model will not."""
    spaced = (lines[step - 1 :: step] for step in count(max(1, tokens(lines) // budget)))
    return next(some for some in spaced if tokens(some) <= budget)
