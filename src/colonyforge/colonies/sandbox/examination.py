"""What the embedded checker does inside its process. It sees text, and returns scores."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import msgspec

from colonyforge.grounding.particulars import about_another, identifiers
from colonyforge.grounding.sources import Source, keys
from colonyforge.grounding.support import Support, assess
from colonyforge.grounding.words import is_english

# Cosines between a request and a sentence.
_UNRELATED = 0.12
_CLEARLY_RELATED = 0.4
_CLEAR_LEAD = 0.25


class Case(msgspec.Struct):
    claims: list[str]
    grounds: str
    request: str
    """What was asked in words, if the contract alone does not settle what the answer is about."""
    subjects: str = ""
    """The request's short values, which may name the order or the contract that is meant."""
    records: list[str] = []


class Findings(msgspec.Struct):
    supports: list[Support]
    on_topic: bool
    """False if it has nothing to do with the request."""
    responsive: bool
    """False also if it passes over what was asked for something else."""


def serve(files: Mapping[str, str]) -> None:
    entailment, embeddings = (
        str(Path(files[f"{role}/config.json"]).parent) for role in ("entailment", "embeddings")
    )
    for line in sys.stdin.buffer:
        reply: Findings | dict[str, str]
        try:
            reply = examine(msgspec.json.decode(line, type=Case), entailment, embeddings)
        except Exception as error:
            reply = {"error": type(error).__name__}
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
        sys.stdout.buffer.flush()


def examine(case: Case, entailment: str, embeddings: str) -> Findings:
    from colonyforge.models.entailment import entails

    source = Source(case.grounds, case.records)
    supports = [assess(source, claim, partial(entails, model=entailment)) for claim in case.claims]
    on_topic, responsive = _relevance(case, source, _cited(case, supports), embeddings)
    return Findings(supports, on_topic, responsive and not astray(case, supports))


def astray(case: Case, supports: list[Support]) -> bool:
    """Whether order A-1 was asked about, and the answer is all about order A-2."""
    told = " ".join([*case.claims, *_cited(case, supports)])
    return about_another(identifiers(case.subjects), told)


def _cited(case: Case, supports: list[Support]) -> list[str]:
    return [span.of(case.grounds) for support in supports for span in support.citations]


def _relevance(case: Case, source: Source, cited: list[str], model: str) -> tuple[bool, bool]:
    from colonyforge.models.embeddings import embed

    if not (asked := keys(case.request)):
        return True, True
    answer = " ".join(case.claims)
    shares_words = bool(asked & keys(answer))
    if not is_english(f"{case.request} {answer}"):
        return shares_words, shares_words
    rivals = [source.sentence(number) for number in source.match(case.request).ranked]
    ours = [answer, *case.claims, *cited]
    rows = embed([case.request, *ours, *rivals], model)
    closeness = (rows[1:] @ rows[0]).tolist()
    given, best = max(closeness[: len(ours)]), max(closeness)
    on_topic = shares_words or given >= _UNRELATED
    passed_over = best >= _CLEARLY_RELATED and best - given >= _CLEAR_LEAD
    return on_topic, on_topic and not passed_over
