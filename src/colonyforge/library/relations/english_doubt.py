"""English wordings that deny a statement, or make it only somebody's word."""

import re

from colonyforge.library.relations.mentions import SLOT

DOUBT = re.compile(
    r"\b(?:not|never|no|nor|neither|nobody|if|unless|whether|would|might|could|should|suppos\w+"
    r"|pretend\w*|wish\w*|hop\w+|dream\w*|imagin\w+|rumou?r\w*|believ\w+|thought|claim\w*|den[yi]\w*"
    r"|false\w*|mist[ao]\w+|perhaps|like)\b|n['’]t\b",
    re.I,
)
_HEARSAY = re.compile(
    r"\b(?:sa(?:id|ys?)|t(?:old|ells?)|according to|sure|convinced|certain that|untrue|seem\w*"
    r"|accus\w+|suspect\w*|fear(?:ed|s)|alleg\w+|insist\w+|swore|heard|reported|legend|gossip\w*"
    r"|assum\w+|thinks?|wrote that|declared|testified|guess\w+|doubt\w*)\b|^Had\b",
    re.I,
)
_TAKEN_BACK = re.compile(
    r"\b(?:[Oo]r so|a lie|lied|untrue|not true|in name only|no longer|no more|only a dream"
    r"|(?:was|were) (?:false|wrong|mistaken))"
    rf"|, (?:so )?(?:{SLOT}|s?he|they|people) (?:said|thought|believed|claimed|supposed)\b"
)
PRETENCE = re.compile(
    r"\b(?:[Ii]n (?:his|her|my|a|the) (?:dream|play|film|game|novel|opera|imagination)"
    r"|on (?:the )?stage|(?:him|her|my)self (?:off )?as"
    r"|(?:pos(?:ed|ing)|disguised) as|passed for)\b"
)
_REMARK = re.compile(r"(?:Or so|But|That|This|It)\b")


def is_fact(statement: re.Match[str], next_sentence: str) -> bool:
    """Whether the words around a statement let it stand."""
    text = statement.string
    clause = re.split("[;“”]", text[: statement.end()])[-1]
    before = re.split('[;“”"]', text[: statement.start()])[-1]
    after = text[statement.end() :]
    is_question = re.match(r"[^.!;“”]*\?", after)
    if _REMARK.match(next_sentence):
        after += " " + next_sentence
    is_denied = DOUBT.search(clause) or _TAKEN_BACK.search(after)
    return not (is_question or is_denied or _HEARSAY.search(before))
