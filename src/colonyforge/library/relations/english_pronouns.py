"""Whom "his" or "her" means, where the text leaves no doubt."""

import re
from collections.abc import Sequence

from colonyforge.library.relations.english_kin import KIN, could_be
from colonyforge.library.relations.english_names import FIRM, JOB, SAYS
from colonyforge.library.relations.mentions import SLOT, Mention, Mentions, slotted
from colonyforge.library.summarize.source import Sentence

_REACH = 3  # sentences
_PRONOUNS = {
    "his": ("he", re.compile(r"\b(?:he|his|him)\b", re.I)),
    "her": ("she", re.compile(r"\b(?:she|her)\b", re.I)),
}
_SUBJECT = re.compile(
    r"(?:^|[,;:—“\"] ?|\b(?:but|and|when|while|as|that|then|later|last|day|night|morning|evening"
    rf"|\d{{4}}|{SAYS}) )$",
    re.I,
)
_CREATURE = (
    r"\w*man|girl|boy|lady|baby|fellow|guest|visitor|soldier|clerk|dog|cat|horse|guy|kid|person"
    r"|tenant|lodger|client|customer|patient|owner|host(?:ess)?|bride|groom|victim|suspect|witness"
    r"|president|minister|senator|chief|director|founder|principal|professor|king|queen|vicar"
    r"|author|writer|editor|reporter|actor|actress|singer|waiter|waitress|farmer|baker|plumber"
    r"|builder|mechanic|surgeon|detective|agent|(?:dent|art|reception|journal|scient|flor)ist"
)
# Not in "Ann, a widow" or "her son Tom", which describe someone who is named.
_SOMEBODY = re.compile(
    rf"\b(?:[Tt]he|(?<!{SLOT}, )(?<!{SLOT} is )(?<!{SLOT} was )[Aa]n?|[Hh]is|[Hh]er|[Mm]y|s) "
    rf"(?:\w+ )?((?i:{KIN}|{JOB}|{_CREATURE}))\b"
    rf"(?!,? {SLOT}| of (?:the late )?{SLOT} and {SLOT})"
)
# A name that no rule took for a person's may still be one, unless it is a place or a date.
_STRANGER = re.compile(
    r"\b(?!(?:in|on|from|of|the|an?|near|into|last|next|since|until|and) )[a-z]+ "
    r"(?<!moved to )(?<!went to )(?<!came to )(?<!back to )(?<!returned to )"
    rf"(?!\w+day|(?:[A-Z]\w+ )*(?:{FIRM})\b)[A-Z][a-z]"
)
# The story goes on neither about someone's parents, nor about a finished item of a list.
_ASIDE = re.compile(
    rf"\b(?:son|daughter|child) of (?:the late )?{SLOT} and {SLOT}"
    rf"|\b(?:his|her) (?:\w+ )?\w+, (?:{SLOT}, )*(?:{SLOT},? and )?{SLOT};"
)


def owner_of(
    pronoun: str,
    opening: tuple[str, dict[int, Mention]],
    sentences: list[Sentence],
    mentions: Mentions,
    index: int,
    besides: Sequence[Mention],
) -> tuple[int, Mention] | None:
    """A subject shortly before, with its sentence, if nobody else fits.

    `opening` is the pronoun's own sentence as far as the pronoun, with its slots.
    """
    sex, forms = _PRONOUNS[pronoun.lower()]
    others = {one.person for one in besides}
    before, slots = opening
    # A speaker's "her" is not the speaker, nor anyone whom the narrator has just named.
    floor = max(map(before.rfind, '“”"')) + 1
    is_quoted = floor or sentences[index].open_before
    for at in range(index, index - 1 if is_quoted else max(-1, index - _REACH - 1), -1):
        if at < index:
            if sentences[at].has_speech:
                return None
            before, slots = slotted(sentences[at].text, mentions[at])
        asides = {offset for aside in _ASIDE.finditer(before) for offset in range(*aside.span())}
        fitting = [
            (offset, one)
            for offset, one in slots.items()
            if floor <= offset < len(before) and offset not in asides
            if one.sex in (sex, "") and one.person not in others
        ]
        offset = fitting[0][0] if fitting else 0
        if any(could_be(other[1].lower(), sex) for other in _SOMEBODY.finditer(before, offset)):
            return None
        if at < index and _STRANGER.search(before):
            return None
        if not fitting:
            if at < index and not forms.search(before):  # else it only carries the pronoun on
                return None
            continue
        owner, lead = fitting[0][1], before[floor:offset]
        is_alone = all(one.person == owner.person for _, one in fitting) and not forms.search(lead)
        is_subject = _SUBJECT.search(lead) and not before.startswith(("'", "’"), offset + 1)
        # A new paragraph may well turn to somebody else.
        is_far = sentences[at].paragraph != sentences[at + (at < index)].paragraph
        return (at, owner) if is_alone and is_subject and (owner.sex or not is_far) else None
    return None
