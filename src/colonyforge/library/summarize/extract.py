"""Quote a text: whole sentences, each with the sentences that it leans on."""

import re
from collections.abc import Iterable
from itertools import pairwise

from colonyforge.forges.split import Span
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.references import References
from colonyforge.library.summarize.result import Statement, join
from colonyforge.library.summarize.source import Source


class Extractor:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.people = People(source)
        self.references = References(source, self.people)
        self.shortened: dict[int, str] = {}
        """Sentences to quote only as far as this opening part."""

    def quote(self, indexes: Iterable[int]) -> list[Statement]:
        """The sentences in order. One that does not follow on from the last starts a new line."""
        runs: list[list[int]] = []
        quoted = sorted(indexes)
        # What a shortened sentence leaves off may be what another one refers to.
        leaned_on = {index - 1 for index in quoted}
        for index in quoted:
            leaned_on |= (self.references.excerpt(index) or frozenset()) - {index}
        texts = {
            index: self.source.sentences[index].text if index in leaned_on else self.text(index)
            for index in quoted
        }
        for index in quoted:
            if runs and self._same_speech(runs[-1][-1], index):
                runs[-1].append(index)
            else:
                runs.append([index])
        return [
            Statement(
                self._wording(run, texts),
                tuple(self._span(index) for index in run),
                starts_line=number == 0 or runs[number - 1][-1] + 1 != run[0],
            )
            for number, run in enumerate(runs)
        ]

    def text(self, index: int) -> str:
        return self.shortened.get(index) or self.source.sentences[index].text

    def length(self, statements: list[Statement]) -> int:
        return self.source.length(join(statements, self.source.space))

    def concerns_lead(self, index: int) -> bool:
        """Whether the sentence has the lead character in it, by name or through a pronoun."""
        excerpt = self.references.excerpt(index) or [index]
        return any(self.people.lead in self.source.sentences[one].text for one in excerpt)

    def _span(self, index: int) -> Span:
        return self.source.sentences[index].span

    def _same_speech(self, earlier: int, later: int) -> bool:
        between = self.source.sentences[earlier + 1 : later + 1]
        if self.text(earlier).endswith((":", "：")):
            between = between[1:]
        return all(sentence.open_before for sentence in between)

    def _wording(self, run: list[int], texts: dict[int, str]) -> str:
        """The run's words with balanced quotation marks, and an ellipsis for skipped speech."""
        sentences, space = self.source.sentences, self.source.space
        reopened = sentences[run[0]].open_before
        wording = (reopened and reopened + "…") + texts[run[0]]
        for earlier, later in pairwise(run):
            gap = space
            if later != earlier + 1:
                was_open, now_open = sentences[earlier].open_after, sentences[later].open_before
                same = was_open == now_open
                gap = (
                    f"…{space}" if same else f"{sentences[earlier].closing_marks}{space}{now_open}…"
                )
            wording += gap + texts[later]
        if self.references.speaker(run[0]) is None:
            # Unmarked, the words would go to whoever the summary mentioned last.
            wording = ("[有人说] " if self.source.chinese else "[Someone says] ") + wording
        return re.sub(r"[.,]…", "…", wording + sentences[run[-1]].closing_marks)
