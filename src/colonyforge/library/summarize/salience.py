"""How likely each sentence is to matter, from signs that cost no model time."""

import asyncio
import heapq
import math
import re
from collections import Counter

from colonyforge.forges.context import Context
from colonyforge.forges.split import Span
from colonyforge.grounding.words import terms
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Sentence, Source

# The entailment model finds turning points in English. It cannot read Chinese.
_TURN = re.compile("终于|原来|有一天|从此|自此|竟|决定|决计|死了|杀|偷|打[伤断折死]|被|结果")
_ASKS_OR_SUPPOSES = re.compile(r"[?？]\W*$|^\W*If\b")
_MODAL = re.compile(r"\b(?:would|could|might)\b")
HEADING = 0.01
_PASSAGES = 500  # with their surroundings, about one volume


def is_unreal(sentence: Sentence) -> bool:
    """Whether it asks or supposes, and so tells of no event."""
    return bool(_ASKS_OR_SUPPOSES.search(sentence.text) or _MODAL.search(sentence.narration))


async def sifted(ctx: Context, source: Source, question: str) -> Source:
    """The source or, if it is too long to hold, its two ends and the best of each volume."""
    if len(volumes := source.volumes()) == 1:
        return source

    def best(volume: Span) -> list[Span]:
        part = source.narrowed(volume)
        if not part.sentences:
            return []
        signs = salience(part, People(part), question)
        indexes = heapq.nlargest(1 + _PASSAGES // len(volumes), signs, key=signs.__getitem__)
        return [part.sentences[index].span for index in indexes]

    found = await ctx.map(
        lambda _, volume: asyncio.to_thread(best, volume), volumes, label="Sifting", concurrency=1
    )
    ends = [Span(0, 0), Span(len(source.text), len(source.text))]
    return await asyncio.to_thread(source.near, [*ends, *(one for some in found for one in some)])


def salience(source: Source, people: People, question: str) -> dict[int, float]:
    """A weight for every sentence, about 1 for an ordinary one."""
    sentences = source.sentences
    about = [set(terms(people.anonymous(sentence.text))) for sentence in sentences]
    spread = Counter(term for one in about for term in one)
    last_seen = {term: index for index, one in enumerate(about) for term in one}
    first_seen = {term: index for index in reversed(range(len(about))) for term in about[index]}
    asked = set(terms(question))
    unmet = set(people.prominence)
    weights = {}
    for index, sentence in enumerate(sentences):
        if source.is_heading(sentence):
            weights[index] = HEADING
            continue
        named = people.named(sentence.text)
        # Short narration says little, but a short line of speech may say the most.
        substance = max(len(about[index]), 8 if sentence.open_before else 0)
        weight = 0.4 + 0.4 * math.log1p(min(substance, 12))
        weight += 0.4 * max((people.prominence[name] for name in named), default=0)
        weight += 1.1 * bool(_TURN.search(sentence.text))
        weight += 0.25 * (index == 0 or sentences[index - 1].paragraph != sentence.paragraph)
        # The first and last mentions of what a text keeps returning to say what it is, and how it
        # was settled.
        for seen, share in ((first_seen, 0.25), (last_seen, 0.4)):
            marks = sum(math.log(spread[term]) for term in about[index] if seen[term] == index)
            weight += share * min(1, marks / math.sqrt(len(about[index]) + 6))
        # Where a narrator first names someone is usually where we are told who they are.
        if met := unmet & people.named(sentence.narration):
            weight += 0.5 * max(people.prominence[name] for name in met)
            unmet -= met
        weight += 2 * len(asked.intersection(terms(sentence.text))) if asked else 0
        weights[index] = weight * (0.7 if is_unreal(sentence) else 1)
    return weights
