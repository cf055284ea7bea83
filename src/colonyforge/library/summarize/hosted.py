"""A capable model writes freely: notes on each chunk, notes on notes, then the summary.

Every note carries the source spans behind it, so the final sentences are checked against the
source itself and not against an earlier paraphrase.
"""

from itertools import count
from typing import NamedTuple

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.run import Usage
from colonyforge.forges.split import Span, chunks
from colonyforge.library.summarize.notes import Lines, Writer, numbered_tokens, tokens
from colonyforge.library.summarize.parts import Gaps
from colonyforge.library.summarize.result import join
from colonyforge.library.summarize.source import Source
from colonyforge.models.chat import Model
from colonyforge.models.tokens import estimate_tokens

_LARGEST_CHUNK = 6000  # tokens; models cite worse from longer prompts, whatever their context
_NOTES_PER_CALL = 12  # so that combining adds about a tenth to the number of calls


class Notes(NamedTuple):
    lines: Lines
    opening: str
    """The first words of the text behind them. Unlike the notes, an edit seldom changes these."""

    def size(self) -> int:
        return tokens(self.lines)

    def key(self) -> str:
        return self.opening


class Author:
    """The steps of one summary."""

    def __init__(
        self, model: Model, source: Source, limit: int, question: str, gaps: Gaps | None = None
    ) -> None:
        self.budget = min(_LARGEST_CHUNK, model.context // 2)
        self._source, self._limit, self._gaps = source, limit, gaps or Gaps(partial=False)
        self._writer = Writer(source, question)
        self._tokens_per_unit = 3.2 if source.chinese else 1.9
        affordable = int(self.budget / _NOTES_PER_CALL / self._tokens_per_unit)
        self._note_length = max(1, min(affordable, max(limit, 120)))

    def as_it_stands(self, chunk: Span) -> Notes:
        return Notes(self._writer.lines(chunk), chunk.of(self._source.text)[:80])

    async def read(self, ctx: Context, chunk: Span) -> Notes:
        lines, opening = self.as_it_stands(chunk)
        try:
            lines = await self._writer.write(ctx, lines, self._note_length)
        except ColonyError as error:
            self._gaps.add(error, chunk)
            lines = []
        return Notes(_thinned(lines, self.budget // 4), opening)

    async def combine(self, ctx: Context, group: list[Notes]) -> Notes:
        lines = await self._writer.write(ctx, _lines(group), self._note_length)
        # A reply with nothing in it must not lose a whole stretch of the text.
        return Notes(_thinned(lines or _lines(group), self.budget // 4), group[0].opening)

    async def draft(self, ctx: Context, notes: list[Notes]) -> Lines:
        source, limit = self._source, self._limit
        # Models count words poorly, so they are asked for a little less than is allowed.
        length = limit * 9 // 10 if source.is_longer(limit) else source.length(str(source.text))
        draft = await self._writer.write(ctx, _lines(notes), max(1, length))
        if len(draft) > 1 and source.length(join(draft, source.space)) > 1.2 * limit:
            draft = await self._writer.write(ctx, draft, max(1, length * 2 // 3))
        return draft

    def estimate(self) -> Usage:
        """For a model that writes as much as it is allowed to."""
        text, budget = self._source.text, self.budget
        sizes = [numbered_tokens(span.of(text)) for span in chunks(text, budget, numbered_tokens)]
        instruction = estimate_tokens(self._writer.instruction(self._limit))
        note = int(self._note_length * self._tokens_per_unit)
        usage, calls, waiting = Usage(), len(sizes), sum(sizes)
        while waiting > budget:
            usage.pay(calls, waiting + calls * instruction, calls * note)
            waiting = calls * note
            calls = 1 + waiting * 4 // (3 * budget)  # groups are about three quarters full
        summary = min(int(self._limit * self._tokens_per_unit), waiting // 2)
        usage.pay(1, waiting + instruction, summary)
        cited = min(3 * summary, sum(sizes) // 2)
        usage.pay(1, summary + cited + 2 * instruction, summary // 3)  # the check
        return self._source.as_billed(usage)


def _lines(group: list[Notes]) -> Lines:
    return [line for notes in group for line in notes.lines]


def _thinned(lines: Lines, budget: int) -> Lines:
    """Evenly spaced lines that fit, so that every round shrinks even if the model will not."""
    spaced = (lines[step - 1 :: step] for step in count(max(1, tokens(lines) // budget)))
    return next(some for some in spaced if tokens(some) <= budget)
