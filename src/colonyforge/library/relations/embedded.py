"""Code finds the people and the candidate relations, and the entailment model only confirms.

Asked who is related to whom, the embedded chat model invents both, so it is not asked at all.
"""

import asyncio
from collections import Counter

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.split import unwrap
from colonyforge.grounding import Claim, check
from colonyforge.library.relations import (
    chinese_cast,
    chinese_ties,
    english_cast,
    english_narrator,
    english_speech,
    english_ties,
)
from colonyforge.library.relations.mentions import Candidate, Mentions, roll
from colonyforge.library.relations.result import Graph, Tie
from colonyforge.library.summarize.source import Source

_CAST = 100  # besides those who are somebody's kin
_MOST_CHECKS = 600  # each takes about a tenth of a second, so this bounds the time for any text
_TRIES = 2  # quotes checked for one relation
_BATCH = 32


async def read(ctx: Context, source: Source) -> Graph:
    if not (source.english or source.chinese):
        message = (
            "The embedded model finds relations only in English and Chinese. Set COLONY_MODEL."
        )
        raise ColonyError("invalid_input", message)
    ctx.report("Finding people")
    mentions, candidates = await asyncio.to_thread(_search, source)
    everyone = roll(mentions)
    main = {person.name for person in everyone[:_CAST]}
    known = {person.name for person in everyone}
    candidates = _shortlist(
        [one for one in candidates if one.pair <= (known if one.lasting else main)]
    )
    doubtful = [one for one in candidates if one.claim]
    checked = doubtful[:_MOST_CHECKS]
    confirmed = [one for one in candidates if not one.claim] + await _confirm(ctx, source, checked)
    ties = _plainest(confirmed)

    main |= {name for tie in ties for name in (tie.a, tie.b)}
    people = [person for person in everyone if person.name in main]
    note = "Code searched all of it for relations stated in so many words"
    if source.chinese:
        note += "; no embedded model reads Chinese."
    else:
        note += f", and the entailment model checked the doubtful ones ({len(checked)})."
    if unchecked := len(doubtful) - len(checked):
        note += f" {unchecked} more were left out unchecked."
    if minor := len(everyone) - len(people):
        note += f" {minor} seldom mentioned people are left out."
    note += " Set COLONY_MODEL for relations that are only implied."
    seen = {index for one in checked for index in source.within(one.tie.span)}
    length = sum(len(source.sentences[index].span.of(source.text)) for index in seen)
    return Graph.of(source.text, people, ties, length / len(source.text), note)


def _search(source: Source) -> tuple[Mentions, list[Candidate]]:
    if source.chinese:
        mentions = chinese_cast.find(source)
        return mentions, list(chinese_ties.find(source, mentions))
    mentions = english_narrator.add(source, english_cast.find(source))
    return mentions, [*english_ties.find(source, mentions), *english_speech.find(source, mentions)]


def _shortlist(candidates: list[Candidate]) -> list[Candidate]:
    """The first few quotes for each relation: lasting ones first, and the surest of those."""
    tries: Counter[tuple[frozenset[str], str]] = Counter()
    kept = []
    for one in sorted(candidates, key=lambda one: (not one.lasting, one.guessed, one.tie.span)):
        tries[one.pair, one.tie.relation] += 1
        if len(one.pair) == 2 and tries[one.pair, one.tie.relation] <= _TRIES:
            kept.append(one)
    return kept


async def _confirm(ctx: Context, source: Source, candidates: list[Candidate]) -> list[Candidate]:
    confirmed = []
    for start in range(0, len(candidates), _BATCH):
        ctx.report("Checking", start, len(candidates))
        batch = candidates[start : start + _BATCH]
        claims = [Claim(one.claim, unwrap(one.tie.span.of(source.text))) for one in batch]
        verdicts = await check(ctx, claims)
        confirmed += [
            one for one, verdict in zip(batch, verdicts, strict=True) if verdict.supported
        ]
    return confirmed


def _plainest(confirmed: list[Candidate]) -> list[Tie]:
    """One quote for each relation. That two people speak is news only if nothing else is known."""
    related = {one.pair for one in confirmed if not one.slight}
    best: dict[tuple[frozenset[str], str], Tie] = {}
    for one in sorted(confirmed, key=lambda one: one.guessed):
        if not (one.slight and one.pair in related):
            best.setdefault((one.pair, "" if one.slight else one.tie.relation), one.tie)
    return list(best.values())
