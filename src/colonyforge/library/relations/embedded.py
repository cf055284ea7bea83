"""Code finds the people and the candidate relations, and the entailment model only confirms.

Asked who is related to whom, the embedded chat model invents both, so it is not asked at all.
"""

import asyncio
from collections import Counter
from dataclasses import replace

from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context
from colonyforge.forges.split import unwrap
from colonyforge.grounding import Claim, check
from colonyforge.library.relations import (
    chinese_cast,
    chinese_ties,
    english_cast,
    english_narrator,
    english_script,
    english_speech,
    english_ties,
)
from colonyforge.library.relations.cast import Cast, Member
from colonyforge.library.relations.mentions import Candidate, roll
from colonyforge.library.relations.result import Graph, Person, Tie
from colonyforge.library.summarize.parts import Part, account
from colonyforge.library.summarize.source import Source

_CAST = 100  # besides those who are somebody's kin
_MOST_CHECKS = 600  # each takes about a tenth of a second, so this bounds the time for any text
_TRIES = 2  # quotes checked for one relation
_BATCH = 32
_UNSEEN = "Searched for set phrases, without a model."

_Found = tuple[list[Person], list[Candidate]]


async def read(ctx: Context, source: Source) -> Graph:
    if not (source.english or source.chinese):
        message = (
            "The embedded model finds relations only in English and Chinese. "
            "For other languages, name a hosted model with --model or COLONY_MODEL."
        )
        raise ColonyError("invalid_input", message)
    found = await ctx.map(
        lambda _, volume: asyncio.to_thread(_search, source.narrowed(volume)),
        source.volumes(),
        label="Finding people",
        concurrency=1,
    )
    everyone, candidates = await asyncio.to_thread(_joined, found)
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
    note = "The whole text was searched for relations that it states outright."
    if checked:
        note += " The model was shown only the passages needed to double-check them."
    if unchecked := len(doubtful) - len(checked):
        note += f" Possible relations left out because there were too many to check: {unchecked}."
    if minor := len(everyone) - len(people):
        note += f" People left out because they are seldom mentioned: {minor}."
    note += " Finding relations that are only implied takes a larger, hosted model."
    seen = [Part(**one.tie.span._asdict(), state="read") for one in checked]
    return Graph.of(source.text, people, ties, account(source.text, seen, _UNSEEN), note)


def _search(source: Source) -> _Found:
    if not source.sentences:
        return [], []
    if source.chinese:
        mentions = chinese_cast.find(source)
        return roll(mentions), list(chinese_ties.find(source, mentions))
    script = english_script.as_prose(source)
    source = script or source
    mentions = english_narrator.add(source, english_cast.find(source))
    candidates = list(english_ties.find(source, mentions))
    if script:  # the entailment model cannot read a list of characters
        candidates = [replace(one, claim="") for one in candidates]
    candidates += english_speech.find(source, mentions, is_script=bool(script))
    return roll(mentions), candidates


def _joined(volumes: list[_Found]) -> _Found:
    """One cast for all the volumes, each of which may know a person by another name."""
    cast = Cast()
    members = {
        (number, one.name): cast.add(
            Member(one.name, dict.fromkeys([one.name, *one.aliases]), {number})
        )
        for number, (people, _) in enumerate(volumes)
        for one in people
    }
    mentions: Counter[Member] = Counter()
    candidates = []
    for number, (people, found) in enumerate(volumes):
        now = {one.name: cast.now(members[number, one.name]) for one in people}
        for person in people:
            mentions[now[person.name]] += person.mentions
        candidates += [
            replace(one, tie=replace(one.tie, a=now[one.tie.a].name, b=now[one.tie.b].name))
            for one in found
            if one.pair <= now.keys()
        ]
    everyone = [
        Person(
            name=one.name, aliases=[name for name in one.names if name != one.name], mentions=count
        )
        for one, count in mentions.most_common()
    ]
    return everyone, candidates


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
    exact = {pair for pair, relation in best if relation in ("son of", "daughter of")}
    return [tie for (pair, kind), tie in best.items() if not (kind == "child of" and pair in exact)]
