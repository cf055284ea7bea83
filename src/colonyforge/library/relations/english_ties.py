"""English wordings that state a relation between two named people."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product

from colonyforge.forges.split import Span
from colonyforge.library.relations.english_doubt import DOUBT, PRETENCE, is_fact
from colonyforge.library.relations.english_names import JOB, KIN, SAYS, could_be
from colonyforge.library.relations.mentions import (
    NARRATOR,
    SLOT,
    Candidate,
    Mention,
    Mentions,
    slotted,
)
from colonyforge.library.relations.result import Tie
from colonyforge.library.relations.titles import MARRIED, is_a, sex_of, title_of
from colonyforge.library.summarize.source import Source

_REACH = 2  # sentences before the one that states the relation
_A, _B = f"(?P<a>{SLOT})", f"(?P<b>{SLOT})"
_WHOLE = r"(?!['’]s|['’] )"
_WHICH = (
    r"(?:(?:own|only|[eo]lde(?:r|st)|big|younge(?:r|st)|second|third|first|little|old|young|dear(?:est)?"
    r"|good|best|poor|beloved|favou?rite|intimate|particular|faithful|close|great|new|twin"
    r"|[\w-]+-year-old) ){0,2}"
)
_KIN = rf"{_WHICH}(?P<kin>{KIN})(?![\w'’-])"
_IS = r"(?:,? (?:who )?(?:is|was|became|had been)|,)(?: now| then| also| still)?"
# In "he saw Ann's aunt, Tom and Sue", the comma makes a list.
_NO_LIST = rf"(?!,? (?:and|or) (?:{SLOT}|his|her|the)|, {SLOT})"
_NOUNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_B}['’]s? {_KIN} {_A}{_WHOLE}",
        rf"{_B}['’]s? {_KIN}, {_A}(?=[,.;]){_NO_LIST}",
        rf"{_B}['’]s? {_KIN} (?:is|was) {_A}(?=[,.;]| and )",
        rf"(?<!of ){_B}, whose {_KIN} {_A}{_WHOLE}",
        rf"(?<!of ){_B}, whose {_KIN}, {_A}(?=,){_NO_LIST}",
        rf"{_B} (?:has|had) an? {_KIN}(?:,|,? named|,? called) {_A}(?=[,.;]){_NO_LIST}",
        rf"(?<!of ){_A}{_IS} {_B}['’]s? {_KIN}{_NO_LIST}",
        rf"(?<!of ){_A}{_IS} (?:the |an? )?{_KIN} (?:of|to) {_B}{_WHOLE}",
        rf"^{_A} (?:is|was) the {_KIN} of {SLOT} and {_B}(?=\.)",
        rf"^(?:The|An?) {_KIN} of {_B}(?: in [\w ]+)?, {_A}{_WHOLE}{_NO_LIST}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN} {_A}{_WHOLE}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN}, {_A}(?=[,.;]){_NO_LIST}",
        rf"{_A}{_IS} (?P<owner>his|her) {_KIN}(?=[,.;]){_NO_LIST}",
    )
]
_TITLED_KIN = re.compile(rf"{_B}['’]s {_A}{_WHOLE}")
_PAIRED = re.compile(rf"^{_A} and {_B} (?:were|are|got) (?P<deed>married|engaged|divorced)\b")
_MUTUAL = re.compile(
    rf"{_A} and {_B} (?:were|are|became|had been) {_WHICH}"
    r"(?P<kin>brother|sister|cousin|friend|lover|partner|colleague|neighbou?r|rival)s\b"
)
_FAMILY = re.compile(
    rf"(?<!of )(?P<owners>{SLOT}(?: and {SLOT})?) (?:has|have|had) (?:two|three|four|five) {_WHICH}"
    r"(?P<kin>son|daughter|child|brother|sister)(?:s|ren)(?:[,:]|,? named|,? called) "
    rf"(?P<members>(?:{SLOT}, )*{SLOT},? and {SLOT})(?=[,.;])"
)
_DEEDS = {
    "married to": "married|marries|(?:was|is|been) married to",
    "engaged to": "(?:was|is|been|became) (?:engaged|betrothed) to",
    "works for": "work(?:s|ed) for",
    "hires": "hired",
    "divorces": "divorced",
    "loves": "loved|loves|adored|(?:was|is|been|fell|fallen) in love with",
    "hates": "hated|hates|detested|despised|disliked",
    "kills": "killed|murdered",
    "betrays": "betrayed",
    "adopts": "adopted",
    "rescues": "saved|rescued",
    "arrests": "arrested",
    "helps": "helped|assisted",
    "visits": "visited|called on",
    "kisses": "kissed",
    "embraces": "embraced",
    "strikes": "struck|slapped",
    "threatens": "threatened",
    "invites": "invited",
    "meets": "met|encountered|greeted|welcomed",
    "follows": "followed",
    "dances with": "danced with",
    "quarrels with": "quarrell?ed with",
    "writes to": "wrote to|written to",
    "accompanies": "accompanied|walked with|went with",
    "speaks to": rf"(?:{SAYS}|spoke|talked|related) to|(?:talked|conversed) with"
    "|told|asked|addressed|thanked|answered|assured|urged|begged|questioned|interrupted",
}
_REPLACES = {"married to": "engaged to", "divorces": "married to"}
_DOES = (
    rf"(?:^|(?<=[,;:] )|(?<=\b[Bb]ut )|(?<=\b[Ww]hen )|(?<=\b[Tt]hen )|(?<=upon )"
    rf"|(?<=[Ll]ater )){_A}"
    rf"(?:, [^{SLOT};“”\"]{{1,80}},| \w+ed [^{SLOT};“”\"]{{0,60}}\band)?"
    r"(?: had| has)?(?: \w+ly| then)? "
)
_DEED = re.compile(rf"{_DOES}(?P<deed>{'|'.join(_DEEDS.values())}) {_B}{_WHOLE}")
_PASSIVE = re.compile(
    rf"{_DOES}(?:was|is|been) (?:\w+ly )?(?P<deed>adopted|hired|killed|murdered|betrayed|rescued"
    rf"|saved|arrested|loved|adored|hated|helped|visited|invited|threatened) by {_B}{_WHOLE}"
)
# "Ann struck Tom as odd", "saved Tom a seat", "married Tom and Sue".
_OTHER_SENSE = re.compile(
    rf"(?:struck {SLOT} (?:as|with (?:awe|wonder))|saved {SLOT} (?:an?|the|some)"
    rf"|married {SLOT} (?:and (?:{SLOT}|[A-Z]\w+)|to|off)|[\w ]+ {SLOT} being)(?!\w)"
)
_TOOK = re.compile(rf"{_DOES}(?P<deed>took) {_B}['’]s? (?P<limb>arm|hand)\b")
_SAID_TO = re.compile(rf"\b(?P<deed>{SAYS}) {_A},? (?:turning to|addressing|to) {_B}{_WHOLE}")
_TOGETHER = re.compile(
    rf"(?:^|(?<=[,;] )|(?<=\b[Aa]s )|(?<=\b[Ww]hen )){_A} and {_B} (?:had |were )?"
    r"(?P<deed>walk(?:ed|ing)|went|sat|sitting|came|entered|returned|arrived|set (?:out|off))\b"
)
_COUPLE = re.compile(rf"{_A} and (?:the )?{_B}")
_SPOUSE = re.compile(r"\b(?:[Hh]is wife|[Hh]er husband)\b")
_PRONOUNS = {
    "his": ("he", re.compile(r"\b(?:he|his|him)\b", re.I)),
    "her": ("she", re.compile(r"\b(?:she|her)\b", re.I)),
}
_SUBJECT = re.compile(
    r"(?:^|[,;:—] ?|\b(?:but|and|when|while|as|that|then|later|last|day|night|morning|evening"
    rf"|{SAYS}) )$",
    re.I,
)
_CREATURE = r"\w*man|girl|boy|lady|baby|fellow|guest|visitor|soldier|lawyer|clerk"
_CREATURE += "|dog|cat|horse"
_SOMEBODY = re.compile(rf"\b(?:the|an?|his|her) (?:\w+ )?(?:{KIN}|{JOB}|{_CREATURE})\b")
_OPENING_PRONOUN = re.compile(r"(?:(He)|She) ")
_ACCUSATIONS = ("kills", "betrays")


def find(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    for index, here in enumerate(mentions):
        if here and not PRETENCE.search(source.sentences[index].text):
            scene = _Scene(source, mentions, index)
            kin = chain(scene.couples(), scene.nouns(), scene.families(), scene.household())
            for one in (*kin, *scene.deeds()):
                # The entailment model cannot tell who "I" is.
                is_first_person = re.search(rf"{NARRATOR}|\bmy ", one.claim)
                yield replace(one, claim="") if is_first_person else one


class _Scene:
    """One sentence, and the few before it."""

    def __init__(self, source: Source, mentions: Mentions, index: int) -> None:
        self._sentences, self._mentions, self._index = source.sentences, mentions, index
        self._sentence = source.sentences[index]
        self._text, self._slots = slotted(self._sentence.text, mentions[index])
        self._subject: Mention | None = None
        opening = _OPENING_PRONOUN.match(self._text)
        if opening and (meant := self._owner(0, "his" if opening[1] else "her")):
            self._subject = replace(meant[1], start=0, end=opening.end() - 1, owns=False)
            here = [self._subject, *mentions[index]]
            self._text, self._slots = slotted(self._sentence.text, here)

    def couples(self) -> Iterator[Candidate]:
        """Two who share a title and a surname, if they are named as a pair or as spouses."""
        for found in _COUPLE.finditer(self._text):
            a, b = self._at(found, "a"), self._at(found, "b")
            if a.end - a.start < len(a.form) and (pair := _spouses(a, b)):  # "Mr. and Mrs. Hale"
                yield Candidate(self._tie(*pair, "wife of"))
        for found in _SPOUSE.finditer(self._text):
            owner = self._owner(found.start(), found[0][:3])
            if owner and owner[0] == self._index and not DOUBT.search(self._text[: found.start()]):
                for index in self._nearby():
                    for other in self._mentions[index]:
                        if pair := _spouses(owner[1], other):
                            yield Candidate(self._tie(*pair, "wife of", index), guessed=True)

    def nouns(self) -> Iterator[Candidate]:
        for pattern in (*_NOUNS, _MUTUAL):
            for found in pattern.finditer(self._text):
                a, kin = self._at(found, "a"), found["kin"]
                guessed = "owner" in pattern.groupindex
                if guessed:
                    owner = self._owner(found.start("owner"), found["owner"], besides=a)
                else:
                    owner = self._index, self._at(found, "b")
                is_asserted = re.search(" (?:is|was|were|are|became|been|has|had) ", found[0])
                if not (owner and could_be(kin, a.sex)):
                    continue
                # "Ann's son Tom" takes the tie for granted, but "Tom is Ann's son" is a claim.
                if not (is_asserted and self._is_doubted(found, kin)):
                    index, b = owner
                    claim = f"{a.form} is the {kin} of {b.form}."
                    yield Candidate(self._tie(a, b, f"{kin} of", index), claim, guessed=guessed)

    def families(self) -> Iterator[Candidate]:
        """As in "Ann and Tom had two sons, Ben and Sam"."""
        for found in _FAMILY.finditer(self._text):
            owners, members = (
                [one for at, one in self._slots.items() if at in range(*found.span(group))]
                for group in ("owners", "members")
            )
            if not self._is_doubted(found, kin := found["kin"]):
                for a, b in product(members, owners):
                    claim = f"{a.form} is the {kin} of {b.form}."
                    yield Candidate(self._tie(a, b, f"{kin} of"), claim)

    def household(self) -> Iterator[Candidate]:
        """The kin in "my father" and "Ann's Uncle Tom"."""
        for one in self._slots.values():
            if one.form.startswith("my "):
                kin = one.form.removeprefix("my ")
                yield Candidate(Tie(one.person, NARRATOR, f"{kin} of", self._sentence.span))
        for found in _TITLED_KIN.finditer(self._text):
            a, b = self._at(found, "a"), self._at(found, "b")
            if (title := title_of(a.form)) in ("Uncle", "Aunt", "Cousin"):
                yield Candidate(self._tie(a, b, f"{title.lower()} of"))

    def deeds(self) -> Iterator[Candidate]:
        for found in _PAIRED.finditer(self._text):
            if not self._is_doubted(found, deed := found["deed"]):
                relation = "divorces" if deed == "divorced" else f"{deed} to"
                yield Candidate(self._tie(self._at(found, "a"), self._at(found, "b"), relation))
        patterns = (_DEED, _PASSIVE, _SAID_TO, _TOGETHER, _TOOK)
        for found in (one for pattern in patterns for one in pattern.finditer(self._text)):
            a, b, deed = self._at(found, "a"), self._at(found, "b"), found["deed"]
            is_narrated = b.form in self._sentence.narration or b.person == NARRATOR
            is_literal = not _OTHER_SENSE.match(self._text, found.start("deed"))
            if self._is_doubted(found, deed) or not (is_narrated and is_literal):
                continue
            if found.re in (_TOGETHER, _TOOK):
                relation = f"takes the {found['limb']} of" if found.re is _TOOK else "accompanies"
                yield Candidate(self._tie(a, b, relation), lasting=False, slight=True)
                continue
            names = (name for name, words in _DEEDS.items() if re.fullmatch(words, deed))
            relation = next(names, "speaks to")
            # A narrator gives a character's suspicions in the pluperfect, with no "he thought".
            if relation in _ACCUSATIONS and " had " in found[0]:
                continue
            if found.re is _PASSIVE:
                a, b = b, a
            claim = f"{a.form} {'spoke to' if found.re is _SAID_TO else deed} {b.form}."
            slight = relation in ("speaks to", "meets", "follows", "accompanies")
            yield Candidate(self._tie(a, b, relation), claim, lasting=False, slight=slight)

    def _owner(
        self, position: int, pronoun: str, besides: Mention | None = None
    ) -> tuple[int, Mention] | None:
        """Whom "his" or "her" means, if that is a subject just before and nobody else fits."""
        sex, forms = _PRONOUNS[pronoun.lower()]
        index, before, slots = self._index, self._text[:position], self._slots
        if SLOT not in before and index - 1 in self._nearby():
            index -= 1
            earlier = self._sentences[index]
            before, slots = slotted(earlier.text, self._mentions[index])
            if earlier.narration != earlier.text:
                return None
        fitting = [
            (offset, one)
            for offset, one in slots.items()
            if offset < len(before) and one.sex in (sex, "")
            if not (besides and one.person == besides.person)
        ]
        if len({one.person for _, one in fitting}) != 1:
            return None
        offset, owner = fitting[0]
        # An earlier pronoun, or a later "the man", is somebody else who may be the one meant.
        has_rival = forms.search(before[:offset]) or _SOMEBODY.search(before, offset)
        is_subject = _SUBJECT.search(before[:offset]) and before[offset + 1 :][:1] not in ("'", "’")
        return (index, owner) if is_subject and not has_rival else None

    def _nearby(self) -> list[int]:
        earlier = range(self._index, max(-1, self._index - _REACH - 1), -1)
        return [n for n in earlier if self._sentences[n].paragraph == self._sentence.paragraph]

    def _is_doubted(self, found: re.Match[str], word: str) -> bool:
        """Only the narrator's plain word counts: characters lie, guess and plan."""
        following = "".join(one.text for one in self._sentences[self._index + 1 : self._index + 2])
        return word not in self._sentence.narration or not is_fact(found, following)

    def _at(self, found: re.Match[str], group: str) -> Mention:
        return self._slots[found.start(group)]

    def _tie(self, a: Mention, b: Mention, relation: str, first: int | None = None) -> Tie:
        first = self._index if first is None else first
        if self._subject in (a, b):
            first = min(first, self._index - 1)
        span = Span(self._sentences[first].span.start, self._sentence.span.end)
        return Tie(a.person, b.person, relation, span, _REPLACES.get(relation, ""))


def _spouses(one: Mention, other: Mention) -> tuple[Mention, Mention] | None:
    """The wife and the husband, if their titles and surname allow them to be that."""
    for wife, husband in ((one, other), (other, one)):
        is_his_name = wife.person.split()[-1] == husband.person.split()[-1]
        is_man = (sex_of(title_of(husband.form)) or husband.sex) == "he"
        if is_a(MARRIED, title_of(wife.form)) and is_man and is_his_name:
            return wife, husband
    return None
