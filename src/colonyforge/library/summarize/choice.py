"""Choose the excerpts that tell the most within the limit."""

import asyncio
import math
import re
import statistics
from collections.abc import Mapping
from itertools import islice

from colonyforge.forges.context import Context
from colonyforge.forges.split import Span
from colonyforge.grounding.words import terms
from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.parts import Part
from colonyforge.library.summarize.result import Statement
from colonyforge.library.summarize.salience import salience, sifted
from colonyforge.library.summarize.source import Source

_CANDIDATES = 25  # with many more, the last of the room goes to whatever is short, however trivial
_CROWDING = 0.75  # what an excerpt is worth for each chosen sentence right beside it
_SCENES = 16  # crowding fades over this share of the text
_CONTEXT = 0.3  # how much of the weight of the sentences that it brings along counts for it
_THRIFT = 0.55  # the power of its length by which its weight is divided
_ASIDE = 0.5  # what a remark in the present tense is worth beside an event
_PRESENT = re.compile(r"\b(?:is|are|can)\b")
_PAST = re.compile(r"\b(?:was|were|had|said|\w+ed)\b")
_LONG = 300  # sentences


def extract(
    extractor: Extractor, weights: Mapping[int, float], limit: int, question: str
) -> list[Statement]:
    """A summary in the source's own words, from the sentences that have a weight. Never empty."""
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    candidates = ranked[: max(_CANDIDATES, limit // 8)]
    choice = _Choice(extractor, weights, limit)
    for alternatives in [ranked[:1]] if question else _essentials(extractor, sorted(weights)):
        choice.take(alternatives, most=1)
    choice.take(candidates)
    if choice.chosen:
        return extractor.quote(choice.chosen)

    # Nothing fits with its context. A sentence alone has no neighbour to be mistaken for.
    for index in ranked[: 10 * _CANDIDATES]:
        if extractor.length(alone := extractor.quote([index])) <= limit:
            return alone
    [whole] = extractor.quote(ranked[:1])
    return [Statement(extractor.source.cut(whole.text, limit), whole.spans)]


async def extract_without_model(
    ctx: Context, source: Source, gaps: list[Part], limit: int, question: str
) -> list[Statement]:
    """A summary of the text outside the gaps, made with no model at all."""
    source = await sifted(ctx, source, question)

    def choose() -> list[Statement]:
        extractor = Extractor(source)
        signs = salience(source, extractor.people, question)
        unread = {index for gap in gaps for index in source.within(Span(gap.start, gap.end))}
        weights = {index: weight for index, weight in signs.items() if index not in unread}
        return extract(extractor, weights or signs, limit, question)

    return await asyncio.to_thread(choose)


def _essentials(extractor: Extractor, indexes: list[int]) -> list[list[int]]:
    """Sentences of which a reader needs one each, whatever the weights: who, and how it ends."""
    lead, sentences = extractor.people.lead, extractor.source.sentences
    naming = (index for index in indexes if lead and lead in sentences[index].narration)
    first = list(islice(naming, 3)) or indexes[:1]
    describes = re.compile(rf"{lead}(?:是|,? (?:a|an|the|my|(?:is|was) (?:a|an|the))\b)")
    described = [index for index in first if describes.search(sentences[index].text)]
    essentials = [(described or first)[:1], indexes[-1:]]
    if len(indexes) > _LONG:  # its last line is then a cadence, and its outcome comes just before
        ending = indexes[-len(indexes) // 10 : -1]
        essentials += [[index for index in ending if extractor.concerns_lead(index)]] * 2
    if len(indexes) > _LONG or first[0] > indexes[len(indexes) // 4]:  # it opens without the lead
        essentials.append(indexes[: len(indexes) // 10])
    return essentials


class _Choice:
    def __init__(self, extractor: Extractor, weights: Mapping[int, float], limit: int) -> None:
        self.chosen: set[int] = set()
        self._extractor = extractor
        self._weights = weights
        self._limit = limit
        self._usual = statistics.median(weights.values())
        self._scene = (max(weights) - min(weights) + 1) / _SCENES
        self._told: set[str] = set()

    def take(self, indexes: list[int], most: int | None = None) -> None:
        """Add the best of these sentences in turn, each with its context, if it fits."""
        extractor = self._extractor
        waiting = {
            index: found for index in indexes if (found := extractor.references.excerpt(index))
        }
        about = {index: self._about(excerpt) for index, excerpt in waiting.items()}
        taken = 0
        while waiting and taken != most:
            merits = {one: self._merit(one, waiting[one], about[one]) for one in waiting}
            for best in sorted(merits, key=merits.__getitem__, reverse=True):
                longer = self.chosen | waiting.pop(best)
                is_new = not (self.chosen and about[best] <= self._told)
                if is_new and extractor.length(extractor.quote(longer)) <= self._limit:
                    self.chosen = longer
                    self._told |= about[best]
                    taken += 1
                    break  # only a choice changes the merits

    def _merit(self, index: int, excerpt: frozenset[int], about: set[str]) -> float:
        new = excerpt - self.chosen
        cost = sum(self._extractor.source.length(self._extractor.text(one)) for one in new)
        context = sum(max(0, self._weights.get(one, 0) - self._usual) for one in new - {index})
        fresh = len(about - self._told) / (len(about) + 2)
        crowding = sum(
            math.exp(-abs(index - other) / self._scene) for other in self.chosen - excerpt
        )
        gain = (self._weights[index] + _CONTEXT * context) * fresh * _CROWDING**crowding
        narration = self._extractor.source.sentences[index].narration
        if _PRESENT.search(narration) and not _PAST.search(narration):
            gain *= _ASIDE
        return float(gain / (cost + 10) ** _THRIFT)

    def _about(self, excerpt: frozenset[int]) -> set[str]:
        return {term for index in excerpt for term in terms(self._extractor.text(index))}
