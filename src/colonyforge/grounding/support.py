"""How well a whole text supports a claim: vetoes by code, then entailment and word signals."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from colonyforge.errors import ColonyError
from colonyforge.forges.split import Span, sentences, unwrap
from colonyforge.grounding.claims import Claim, Verdict
from colonyforge.grounding.particulars import lacking, proper_names, respelt
from colonyforge.grounding.sources import Match, Source, keys
from colonyforge.grounding.tampering import tampering
from colonyforge.grounding.words import is_english, terms, words

Entails = Callable[[Sequence[tuple[str, str]]], list[float]]
Judge = Callable[[list[Claim]], Awaitable[list[Verdict]]]

MAX_CLAIMS = 200
MAX_CLAIM_CHARACTERS = 2000

# Fitted by `python -m benchmarks.factcheck_quality --fit`.
WEIGHTS = {
    "bias": -0.99,
    "entailed": 0.34,
    "weakest_clause": 0.12,
    "copied": 1.04,
    "spliced": -1.94,
}

_LEAD_IN = re.compile(
    r"^(?:[-*•] |[0-9]{1,2}[.)] )?(?:(?:according to|based on) (?:the|this|your|our) (?:provided )?"
    r"(?:agreement|context|contract|document|evidence|information|policy|record|source|text)s?, )?",
    re.I,
)
_CLAUSE_BREAK = re.compile(
    r"[,;:]\s|[()\[\]<>{}—]|\s-+\s|\s(?:and|but|because|after|while|which|who)\s"
)
_UNRELATED = 0.1  # an entailment score
_WHOLE_FOR_JUDGE = 3000  # characters


@dataclass(frozen=True)
class Support:
    score: float
    reason: str
    citations: tuple[Span, ...] = ()

    def reaches(self, threshold: float) -> bool:
        """What code has ruled out scores 0, and no threshold lets that through."""
        return self.score > 0 and self.score >= threshold


class Reading(NamedTuple):
    """What the logistic model is given about a claim that code could not settle."""

    signals: dict[str, float]
    citations: tuple[Span, ...]


def claims_in(text: str) -> list[str]:
    """Its sentences, without list marks or "according to the document"."""
    found = [unwrap(span.of(text)) for span in sentences(text)]
    return [_LEAD_IN.sub("", sentence) or sentence for sentence in found]


def check_size(claims: Sequence[str]) -> None:
    if len(claims) > MAX_CLAIMS or any(len(claim) > MAX_CLAIM_CHARACTERS for claim in claims):
        message = (
            f"A check takes up to {MAX_CLAIMS} claims of {MAX_CLAIM_CHARACTERS:,} characters each. "
            "Ask for less at a time."
        )
        raise ColonyError("too_large", message)


def assess(source: Source, claim: str, entails: Entails) -> Support:
    """The embedded checker's verdict. Blocking."""
    found = read(source, claim, entails)
    if isinstance(found, Support):
        return found
    return Support(probability(found.signals), "Scored by the embedded checker.", found.citations)


def probability(signals: dict[str, float], weights: dict[str, float] = WEIGHTS) -> float:
    return 1 / (1 + math.exp(-sum(weight * signals[name] for name, weight in weights.items())))


def read(source: Source, claim: str, entails: Entails) -> Support | Reading:
    match = source.match(claim)
    if settled := _settle(source, claim, match):
        return settled
    best = match.cover[0]
    if not is_english(f"{claim} {source.passage(match.cover)}"):
        reason = "The embedded checker reads English, and other languages only word for word."
        return Support(0.0, reason)
    if changed := tampering(claim, source.sentence(best)):
        return Support(0.0, changed, _spans(source, [best]))

    # The model misses what is in a long premise, so it is given several short ones.
    choices = [[best], match.cover, [max(0, best - 1), best], match.ranked[1:2] or [best]]
    premises = {source.passage(choice): choice for choice in choices}
    pairs = [(premise, claim) for premise in premises]
    by_clause = _clause_pairs(source, claim, match)
    pairs = list(dict.fromkeys([*pairs, *chain(*by_clause)]))
    scores = dict(zip(pairs, entails([respelt(*pair) for pair in pairs]), strict=True))
    entailed = max(scores[premise, claim] for premise in premises)
    clauses = {some[0][1]: max(scores[pair] for pair in some) for some in by_clause}
    for clause, score in clauses.items():
        if score < _UNRELATED and not any(map(source.has, keys(clause))):
            return Support(0.0, "A part of it has nothing to do with the source.")
    weakest = min(clauses.values(), default=entailed)
    sentence, near = source.sentence(best), source.passage([*match.cover, *match.ranked])
    signals = {
        "bias": 1.0,
        "entailed": _log_odds(entailed),
        "weakest_clause": _log_odds(weakest),
        "copied": float(_copied(claim, sentence, 2) == 1),
        # Phrases joined from several sentences keep their words and often lose their truth.
        "spliced": _copied(claim, near, 3) - _copied(claim, sentence, 3),
    }
    cited = next(one for one in premises if scores[one, claim] >= entailed - 0.05)
    return Reading(signals, _spans(source, premises[cited]))


def _clause_pairs(source: Source, claim: str, match: Match) -> list[list[tuple[str, str]]]:
    """For each clause of a claim that has several, its premises. One false clause hides easily."""
    pieces = _CLAUSE_BREAK.split(claim)
    foreign = [one.strip() for one in pieces if keys(one) and not any(map(source.has, keys(one)))]
    clauses = [one for one in dict.fromkeys([*pieces, ", ".join(foreign)]) if len(keys(one)) > 1]
    return [
        [
            (source.passage(source.match(clause).cover[:1] or match.cover[:1]), clause),
            (source.passage(match.cover), clause),
        ]
        for clause in clauses
        if len(clauses) > 1
    ]


async def put_to_judge(source: Source, claims: Sequence[str], judge: Judge) -> list[Support]:
    """Verdicts with a chat model in place of the embedded one. Code's vetoes still come first."""
    cases = await asyncio.to_thread(lambda: [_case(source, claim) for claim in claims])
    doubtful = [case[0] for case in cases if not isinstance(case, Support)]
    verdicts = iter(await judge(doubtful) if doubtful else ())
    found = []
    for case in cases:
        if isinstance(case, Support):
            found.append(case)
        else:
            verdict = next(verdicts)
            found.append(Support(verdict.score, verdict.reason, case[1]))
    return found


def _case(source: Source, claim: str) -> Support | tuple[Claim, tuple[Span, ...]]:
    match = source.match(claim)
    if settled := _settle(source, claim, match):
        return settled
    near = [one + step for one in (*match.cover, *match.ranked[:4]) for step in (-1, 0, 1)]
    short = len(source.text) <= _WHOLE_FOR_JUDGE
    passage = source.passage(range(len(source.spans)) if short else near)
    return Claim(claim, passage), _spans(source, match.cover)


def _settle(source: Source, claim: str, match: Match) -> Support | None:
    if (quoted := source.quoted(claim)) is not None:
        return Support(1.0, "These are the source's own words.", _spans(source, [quoted]))
    if not match.cover or not terms(claim):
        return Support(0.0, "Nothing in the source bears on it.")
    # A long text holds most numbers somewhere, so they must be among the sentences that match.
    absent = lacking(claim, source.passage([*match.cover, *match.ranked]))
    absent += [name for name in proper_names(claim) if not all(map(source.has, keys(name)))]
    if absent:
        return Support(0.0, f"The source does not mention {', '.join(dict.fromkeys(absent))}.")
    return None


def _copied(claim: str, passage: str, length: int) -> float:
    """The share of the claim's runs of words that are in the passage."""
    ours, theirs = (
        set(zip(*(found[step:] for step in range(length)), strict=False))
        for found in (words(claim), words(passage))
    )
    return len(ours & theirs) / max(1, len(ours))


def _log_odds(chance: float) -> float:
    chance = min(max(chance, 0.001), 0.999)
    return math.log(chance / (1 - chance))


def _spans(source: Source, numbers: Sequence[int]) -> tuple[Span, ...]:
    return tuple(source.spans[number] for number in sorted(set(numbers)))
