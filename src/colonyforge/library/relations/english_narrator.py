"""The "I" who tells a story, and the parents and spouse whom it leaves unnamed."""

import re

from colonyforge.grounding.words import FUNCTION_WORDS
from colonyforge.library.relations.english_doubt import is_fact
from colonyforge.library.relations.english_names import ONLY_KIN
from colonyforge.library.relations.mentions import NARRATOR, SLOT, Mention, Mentions, slotted
from colonyforge.library.summarize.source import Sentence, Source

_FIRST_PERSON = re.compile(rf"\b(?:[Mm]y (?P<kin>{ONLY_KIN})(?!-)|[Mm]y|I(?![.'’]))\b")
_NAMED = (
    re.compile(rf"\b[Mm]y (?P<kin>{ONLY_KIN})(?: |, (?=.[,.;])| is | was )(?P<a>{SLOT})(?!['’])"),
    re.compile(rf"(?P<a>{SLOT}) (?:is|was) my (?P<kin>{ONLY_KIN})(?![\w'’-])"),
)
_SHARE = 10  # with "I" in fewer sentences than one in this many, it is a letter's or the author's


def add(source: Source, mentions: Mentions) -> Mentions:
    told = [one for one in source.sentences if one.narration.strip() and not one.outside_tale]
    if _SHARE * sum(bool(_FIRST_PERSON.search(one.narration)) for one in told) < len(told):
        return mentions
    named: dict[str, str] = {}
    namings = set()
    for index, sentence in enumerate(source.sentences):
        text, slots = slotted(sentence.text, mentions[index])
        for found in (one for pattern in _NAMED for one in pattern.finditer(text)):
            namings.add((index, found["kin"]))
            if _is_told(sentence) and is_fact(found, ""):
                named.setdefault(found["kin"], slots[found.start("a")].person)

    def mention(index: int, found: re.Match[str]) -> Mention:
        start, kin = found.start(), found["kin"]
        if kin and (index, kin) not in namings:
            sex = "he" if kin in ("father", "husband") else "she"
            person = named.get(kin, f"{NARRATOR}'s {kin}")
            return Mention(start, found.end(), f"my {kin}", person, sex)
        owns = found[0] != "I"
        return Mention(start, start + 1 + owns, NARRATOR, NARRATOR, "I", owns)

    everyone = []
    for index, (sentence, here) in enumerate(zip(source.sentences, mentions, strict=True)):
        uses = _FIRST_PERSON.finditer(sentence.text) if _is_told(sentence) else ()
        added = [mention(index, found) for found in uses if not _is_numeral(found)]
        everyone.append(sorted([*here, *added], key=lambda one: one.start))
    return everyone


def _is_numeral(found: re.Match[str]) -> bool:
    """As in "Charles I"."""
    before = re.search(r"\b([A-Z]\w+) $", found.string[: found.start()])
    return bool(found[0] == "I" and before and before[1].lower() not in FUNCTION_WORDS)


def _is_told(sentence: Sentence) -> bool:
    """In quotation marks, "I" is somebody else."""
    return sentence.narration == sentence.text and not sentence.outside_tale
