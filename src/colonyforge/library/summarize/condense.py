"""Shorten long sentences by leaving off their last clauses, where that changes nothing."""

import re
from collections.abc import Iterable

from colonyforge.forges.context import Context
from colonyforge.library.grounding import Claim, check
from colonyforge.library.summarize.source import Sentence, Source

_LONG = 30  # words
_SURE = 0.9
_AFTERTHOUGHT = re.compile(r"; |, (?=(?:and (?:he|she|they|it|I|we|the)|which|although|while)\b)")
_MAIN_CLAUSE_COMES_LATER = re.compile(
    r"(?:^|[,;—] ?|\b(?:and|but|that) )(?:when|if|as|although|though|while|since|because|no sooner"
    r"|after|before|having|whether|unless)\b",
    re.I,
)
_TAKES_IT_BACK = re.compile(r"\b(?:but|yet|unless|except|until|only|if|or so)\b")


async def condense(ctx: Context, source: Source, indexes: Iterable[int]) -> dict[int, str]:
    """Shorter wordings for those of the sentences that have one which the judge approves."""
    claims = {
        index: Claim(shorter, source.sentences[index].text)
        for index in indexes
        if (shorter := opening(source.sentences[index]))
    }
    verdicts = await check(ctx, list(claims.values()))
    return {
        index: claim.text
        for (index, claim), verdict in zip(claims.items(), verdicts, strict=True)
        if verdict.score >= _SURE
    }


def opening(sentence: Sentence) -> str | None:
    """The first half or more of a long sentence, if it can stand alone."""
    text = sentence.text
    if len(text.split()) < _LONG or sentence.narration != text or not text.endswith("."):
        return None
    for cut in _AFTERTHOUGHT.finditer(text):
        kept, rest = text[: cut.start()], text[cut.end() :]
        if _MAIN_CLAUSE_COMES_LATER.search(kept):
            return None
        # Commas that come in pairs may enclose a clause: "The house, which was old, fell."
        interrupts = cut[0] == ", " and not rest.startswith("and") and "," in rest
        unclosed = kept.count("—") % 2 or kept.count("(") != kept.count(")")
        if len(kept) >= len(rest) and not (interrupts or unclosed or _TAKES_IT_BACK.search(rest)):
            return kept + "…"
    return None
