"""Shorten long sentences to their main clause, where that changes nothing. English only."""

import re
from collections.abc import Iterable

from colonyforge.library.summarize.source import Sentence, Source

_LONG = 22  # words
_FEWEST_KEPT = 9
_SURE = 0.9
_SAME_GIST = 0.8  # a cosine

_AFTERTHOUGHT = re.compile(
    r"; |, (?=(?:and|which|who|whom|whose|although|while|where|whereupon|for|like|as if|as though"
    r"|in order|\w{3,}ing)\b)| (?=as if|as though|in order)"
)
_DEPENDENT = re.compile(
    r"\W*(?:(?:and|but) )?(?:when|if|as|although|though|while|since|because|no sooner|after|before"
    r"|whether|unless|which|who|whom|whose|that|\w{3,}ing)\b",
    re.I,
)
_FINITE = re.compile(
    r"\w+ (?:\w+ly )?(?:was|were|had|is|are|has|would|could|did|felt|made|took|gave|came|went|saw"
    r"|stood|began|fell|found|knew|drew|left|sat|ran|told|\w{3,}ed)\b"
)
_TAKES_IT_BACK = re.compile(r"\b(?:but|yet|unless|except|until|only|(?<!as )if|or so)\b")


def condense(source: Source, indexes: Iterable[int]) -> dict[int, str]:
    """For each sentence, its shortest opening that follows from it and keeps its gist, if any."""
    from colonyforge.models.embeddings import embed  # numpy would slow every command's start
    from colonyforge.models.entailment import entails

    cuts = [(index, cut) for index in indexes for cut in openings(source.sentences[index])]
    if not cuts:
        return {}
    pairs = [(source.sentences[index].text, cut) for index, cut in cuts]
    whole, kept = (embed(texts) for texts in zip(*pairs, strict=True))
    checks = zip(cuts, entails(pairs), (whole * kept).sum(axis=1), strict=True)
    approved = [cut for cut, sure, gist in checks if sure >= _SURE and gist >= _SAME_GIST]
    return {index: cut + "…" for index, cut in reversed(approved)}


def openings(sentence: Sentence) -> list[str]:
    """The starts of a long sentence that can stand alone, shortest first."""
    text = sentence.text
    if len(text.split()) < _LONG or sentence.narration != text or not text.endswith("."):
        return []
    found = []
    for cut in _AFTERTHOUGHT.finditer(text):
        kept, rest = text[: cut.start()], text[cut.start() :]
        clauses = re.split(r", |; |—", kept)
        # A clause that leads up to the main one may have a second half: "If A, and B, then C."
        leads_up = _DEPENDENT.match(clauses[0])
        mains = [one for one in clauses if not (leads_up and one.startswith("and "))]
        whole = any(_FINITE.search(one) and not _DEPENDENT.match(one) for one in mains)
        # Commas that come in pairs may enclose a clause: "The house, which was old, fell."
        interrupts = cut[0] == ", " and rest.count(",") > 1 and not _FINITE.search(clauses[-1])
        unclosed = kept.count("—") % 2 or kept.count("(") != kept.count(")")
        stands = whole and len(kept.split()) >= _FEWEST_KEPT and not (interrupts or unclosed)
        if stands and not _TAKES_IT_BACK.search(rest):
            found.append(kept)
    return found
