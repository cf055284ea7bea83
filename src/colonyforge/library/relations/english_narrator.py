"""The "I" who tells a story, and the parents and spouse whom it leaves unnamed."""

import re
from dataclasses import replace

from colonyforge.grounding.words import FUNCTION_WORDS
from colonyforge.library.relations.english_doubt import is_fact
from colonyforge.library.relations.english_kin import ONLY_KIN, RELATIVE, WHICH, plain, sex_in
from colonyforge.library.relations.mentions import NARRATOR, SLOT, Mention, Mentions, slotted
from colonyforge.library.summarize.source import Sentence, Source

_FIRST_PERSON = re.compile(
    rf"\b(?:(?:[Mm]y|[Oo]ur(?= (?:father|mother|dad|m[ou]m)\b)) (?P<kin>{ONLY_KIN})(?!-)"
    rf"|[Mm]y|[Oo]ur(?= {WHICH}(?:{RELATIVE})s?\b)|I(?![.'’]))\b"
)
_NAMED = (
    re.compile(
        rf"\b(?:[Mm]y|[Oo]ur) (?P<kin>{ONLY_KIN})(?: |, (?=.[,.;])| is | was )(?P<a>{SLOT})(?!['’])"
    ),
    re.compile(rf"(?P<a>{SLOT}) (?:is|was) my (?P<kin>{ONLY_KIN})(?![\w'’-])"),
)
_INTRODUCES = re.compile(r"\b[Mm]y name is $")
_SHARE = 10  # with "I" in fewer sentences than one in this many, it is a letter's or the author's


def add(source: Source, mentions: Mentions) -> Mentions:
    told = [one for one in source.sentences if one.narration.strip() and not one.outside_tale]
    if _SHARE * sum(bool(_FIRST_PERSON.search(one.narration)) for one in told) < len(told):
        return mentions
    mentions = _under_own_name(source, mentions)
    named: dict[str, str] = {}
    namings = set()
    for index, sentence in enumerate(source.sentences):
        text, slots = slotted(sentence.text, mentions[index])
        for found in (one for pattern in _NAMED for one in pattern.finditer(text)):
            namings.add((index, found["kin"]))
            if _is_told(sentence) and is_fact(found, ""):
                named.setdefault(plain(found["kin"]), slots[found.start("a")].person)

    def mention(index: int, found: re.Match[str]) -> Mention:
        start, kin = found.start(), found["kin"]
        if kin and (index, kin) not in namings:
            kin = plain(kin)
            person = named.get(kin, f"{NARRATOR}'s {kin}")
            return Mention(start, found.end(), f"my {kin}", person, sex_in(kin))
        word = found[0].split()[0]
        return Mention(start, start + len(word), NARRATOR, NARRATOR, "I", owns=word != "I")

    everyone = []
    for index, (sentence, here) in enumerate(zip(source.sentences, mentions, strict=True)):
        uses = _FIRST_PERSON.finditer(sentence.text) if _is_told(sentence) else ()
        added = [mention(index, found) for found in uses if not _is_numeral(found)]
        everyone.append(sorted([*here, *added], key=lambda one: one.start))
    return everyone


def _under_own_name(source: Source, mentions: Mentions) -> Mentions:
    """After "My name is Ann", Ann is the narrator, unless another "I" gives another name."""
    names = {
        one.person
        for sentence, here in zip(source.sentences, mentions, strict=True)
        for one in here
        if _is_told(sentence) and _INTRODUCES.search(sentence.text, 0, one.start)
    }
    return [
        [replace(one, person=NARRATOR) if {one.person} == names else one for one in here]
        for here in mentions
    ]


def _is_numeral(found: re.Match[str]) -> bool:
    """As in "Charles I"."""
    before = re.search(r"\b([A-Z]\w+) $", found.string[: found.start()])
    return bool(found[0] == "I" and before and before[1].lower() not in FUNCTION_WORDS)


def _is_told(sentence: Sentence) -> bool:
    """In quotation marks, "I" is somebody else."""
    return sentence.narration == sentence.text and not sentence.outside_tale
