"""Summarise in the source's own words: choose the weightiest excerpts that fit, and quote them."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice, pairwise

from colonyforge.forges.split import Span
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.references import References
from colonyforge.library.summarize.result import Statement, join
from colonyforge.library.summarize.salience import HEADING, salience
from colonyforge.library.summarize.source import Source
from colonyforge.library.words import terms

_CANDIDATES = 300
_PARTS = 6


class Extractor:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.people = People(source)
        self.references = References(source, self.people)
        self.shortened: dict[int, str] = {}
        """Sentences to quote only as far as this opening part."""

    @cached_property
    def salience(self) -> dict[int, float]:
        return salience(self.source, self.people)

    def choose(self, weights: Mapping[int, float], limit: int) -> set[int]:
        """The sentences that give the most weight for `limit`, each with what it leans on."""
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)[:_CANDIDATES]
        in_order = sorted(weights)
        opening, ending = self._introductions(in_order), in_order[-2:]
        ranked += opening + ending
        excerpts = {index: found for index in ranked if (found := self.references.excerpt(index))}
        about = {index: set(terms(self.text(index))) for index in excerpts}
        first, extent = min(weights), max(weights) - min(weights) + 1
        chosen: set[int] = set()
        told: set[str] = set()
        crowding: Counter[int] = Counter()

        def part(index: int) -> int:
            return (index - first) * _PARTS // extent

        def merit(index: int) -> float:
            new = excerpts[index] - chosen
            cost = sum(self.source.length(self.text(one)) for one in new) or 1
            context = sum(weights.get(one, 0) for one in new - {index})
            fresh = len(about[index] - told) / (len(about[index]) or 1)
            gain = (weights[index] + 0.6 * context) * fresh * 0.6 ** crowding[part(index)]
            return float(gain / (cost + 10) ** 0.6)

        def take(index: int, room: int) -> bool:
            excerpt = excerpts.pop(index)
            if index in chosen or (told and about[index] <= told):
                return False
            if self.length(self.quote(chosen | excerpt)) > room:
                return False
            chosen.update(excerpt)
            told.update(term for one in excerpt for term in terms(self.text(one)))
            crowding[part(index)] += 1
            return True

        # A reader needs to know who it is about and how it ends, whatever the weights say.
        for choices, room in (opening, limit), (ending, limit):
            for index in sorted(excerpts.keys() & choices, key=merit, reverse=True):
                if take(index, room):
                    break
        # The last few words of room would go to whatever is short, however trivial.
        floor = statistics.median(weights.values())
        usual_size = statistics.median(map(len, about.values())) if about else 0
        while excerpts:
            best = max(excerpts, key=merit)
            if chosen and (weights[best] < floor or len(about[best]) < min(4, usual_size)):
                del excerpts[best]
            else:
                take(best, limit)
        return chosen

    def extract(self, weights: Mapping[int, float], limit: int) -> list[Statement]:
        """Like `choose` and `quote`, but never empty."""
        if chosen := self.choose(weights, limit):
            return self.quote(chosen)
        # Nothing fits with its context. A sentence alone has no neighbour to be mistaken for.
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        for index in ranked[:_CANDIDATES]:
            if self.length(alone := self.quote([index])) <= limit:
                return alone
        [whole] = self.quote(ranked[:1])
        return [Statement(self.source.cut(whole.text, limit), whole.spans)]

    def extract_from(self, span: Span, limit: int) -> list[Statement]:
        """A summary of part of the text, made with no model at all."""
        return self.extract(
            {index: self.salience[index] for index in self.source.within(span)}, limit
        )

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

    def coverage(self, read: set[int]) -> float:
        """The share of the text, headings apart, that these sentences make up."""
        sizes = {
            index: len(sentence.text)
            for index, sentence in enumerate(self.source.sentences)
            if self.salience[index] > HEADING or index in read
        }
        return sum(sizes[index] for index in read) / (sum(sizes.values()) or 1)

    def _introductions(self, indexes: list[int]) -> list[int]:
        """The first sentences that could say who the text is about."""
        lead = self.people.lead
        sentences = self.source.sentences
        naming = (index for index in indexes if lead and lead in sentences[index].narration)
        first = list(islice(naming, 3))
        describes = re.compile(rf"{lead}(?:是|,? (?:a|an|the|my|(?:is|was) (?:a|an|the))\b)")
        return (
            [one for one in first if describes.search(sentences[one].text)][:1]
            or first[:1]
            or indexes[:1]
        )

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
        return re.sub(r"[.,]…", "…", wording + sentences[run[-1]].closing_marks)
