"""English wordings that state a relation between two named people."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product

from colonyforge.forges.split import Span
from colonyforge.library.relations.english_doubt import DOUBT, PRETENCE, is_fact
from colonyforge.library.relations.english_kin import KIN, SEVERAL, WHICH, could_be, one_of, plain
from colonyforge.library.relations.english_names import SAYS
from colonyforge.library.relations.english_pronouns import owner_of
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

_REACH = 2  # sentences before the one that speaks of a spouse
_A, _B = f"(?P<a>{SLOT})", f"(?P<b>{SLOT})"
_WHOLE = r"(?!['’]s|['’] )"
_KIN = rf"(?P<which>{WHICH})(?P<kin>{KIN})(?![\w'’-])"
_DATES = r"(?: \([^()]{4,30}\))?"
_IS = rf"{_DATES}(?:,? (?:who )?(?:is|was|became|ha[ds] been)|,)(?: now| then| also| still)?"
# In "he saw Ann's aunt, Tom and Sue", the comma makes a list.
_NO_LIST = rf"(?!,? (?:and|or) (?:{SLOT}|(?:his|her|the)\b(?! (?:\w+ )?\w+,? {SLOT}))|, {SLOT})"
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
        rf"^{_A}{_IS} the \w+ of {SLOT},? and (?:the )?{_KIN} of {_B}(?=[.;])",
        rf"^{_A} was born[^{SLOT};]{{0,40}}, (?:the|an?) {_KIN} of {_B}{_WHOLE}",
        rf"^{_A} (?P<once>used to be) {_B}['’]s? {_KIN}{_NO_LIST}",
        rf"^(?:The|An?) {_KIN} of {_B}(?: in [\w ]+)?, {_A}{_WHOLE}{_NO_LIST}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN} {_A}{_WHOLE}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN}, {_A}(?=[,.;]){_NO_LIST}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN} (?:is|was) {_A}(?=[.;])",
        rf"{_A}{_IS} (?P<owner>his|her) {_KIN}(?=[,.;]){_NO_LIST}",
    )
]
_ASSERTS = re.compile(" (?:is|was|were|are|became|be|been|has|have|had|married|wed) ")
_TITLED_KIN = re.compile(rf"{_B}['’]s {_A}{_WHOLE}")
_PAIRED = re.compile(rf"^{_A} and {_B} (?:were|are|got) (?P<deed>married|engaged|divorced)\b")
_MUTUAL = re.compile(
    rf"(?<!of ){_A} and {_B} (?:were|are|became|ha(?:d|ve) been) (?P<which>{WHICH})"
    r"(?P<kin>brother|sister|sibling|twin|cousin|friend|lover|(?:business )?partner|colleague"
    r"|co-?worker|(?:class|room|flat|team)mate|neighbou?r|rival)s\b"
)
_MEMBERS = rf"(?P<members>(?:{SLOT}, )*{SLOT},? and {SLOT}){_WHOLE}"
_SEVERAL = rf"(?:(?:two|three|four|five|six|seven) )?(?P<which>{WHICH})(?P<kin>{SEVERAL})"
_LISTS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!of )(?P<owners>{SLOT}(?: and {SLOT})?) (?:has|have|had) {_SEVERAL}"
        rf"(?:[,:]|,? named|,? called) {_MEMBERS}(?=[,.;])",
        rf"(?<!of )(?P<owners>{SLOT} and {SLOT}) (?:has|have|had) (?:an?|one) {_KIN}"
        rf"(?:,|,? named|,? called) (?P<members>{SLOT})(?=[,.;]){_NO_LIST}",
        rf"(?:(?P<owners>{SLOT})['’]s?|\b(?P<owner>[Hh]is|[Hh]er)) {_SEVERAL}"
        rf"(?:, (?=[^,]*(?:, {SLOT})*,? and {SLOT}[,.;])| |: ){_MEMBERS}",
        rf"(?<!of )(?P<members>{SLOT})(?:{_IS}| was born[^{SLOT};]{{0,40}},) (?:the |an? )?"
        rf"(?={WHICH}(?:son|daughter|child|father|mother) of){_KIN} of "
        rf"(?:the late )?(?P<owners>{SLOT} and {SLOT})(?=\.|, (?:was|were)\b)",
    )
]
_THEY_HAD = r"\b(?:[Tt]hey|[Tt]he couple|[Ww]e) (?:ha(?:d|ve)|raised)"
_OFFSPRING = [
    re.compile(pattern)
    for pattern in (
        rf"{_THEY_HAD} {_SEVERAL}(?:[,:]|,? named) {_MEMBERS}(?=[,.;])",
        rf"{_THEY_HAD} (?:an?|one) {_KIN}(?:,|,? named) (?P<members>{SLOT})(?=[,.;]){_NO_LIST}",
        rf"\b[Tt]heir {_SEVERAL}(?:[,:]| are| were)? {_MEMBERS}",
        rf"\b[Tt]heir {_KIN}(?: |, (?={SLOT}[,.;]{_NO_LIST}))(?P<members>{SLOT}){_WHOLE}",
    )
]
_CHILD = re.compile(r"(?:grand)?(?:son|daughter|child)|twin")
_OTHERS = re.compile(
    r"\b(?:the|his|her|my|some|two) (?:\w+ )?(?:[a-z]+[^\Wsu]s|couple|family)\b", re.I
)
_COUPLED = ("married to", "wife of", "husband of")
_DEEDS = {
    "married to": "(?:met and )?married|marries|wed|(?:was|is|been)(?: now)? married to",
    "engaged to": "(?:was|is|been|became)(?: now)? (?:engaged|betrothed) to",
    "works for": "work(?:s|ed) for",
    "reports to": "reports to",
    "manages": "manages|supervises",
    "hires": "hired",
    "dismisses": "sacked|fired",
    "sues": "sued",
    "is dating": "(?:was|is|been) dating",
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
_WHEN = r"(?:(?:In|By) (?:\w+ )?\d{4}|Later|Then|Soon),? "
_DOES = (
    rf"(?:^|(?<=[,;:] )|(?<=\b[Bb]ut )|(?<=\b[Ww]hen )|(?<=\b[Tt]hen )|(?<=upon )|(?<=where )"
    rf"|(?<=[Ll]ater )|(?<=\d{{4}} )|^(?:{SLOT}['’]s|His|Her) {WHICH}(?:{KIN})(?P<aside>,)? )"
    rf"{_A}{_DATES}(?(aside),)"
    rf"(?:, who|, [^{SLOT};“”\"]{{1,80}},| \w+ed [^{SLOT};“”\"]{{0,60}}\band)?"
    r"(?: had| has)?(?: \w+ly| then| now| later)? "
)
_DESCRIBED = (
    rf"(?:(?:his|her|{SLOT}['’]s) {WHICH}(?:{KIN})(?: |, (?={SLOT}[,.;]{_NO_LIST}))"
    r"|an? (?:\w+ ){1,2}(?:named|called) )?"
)
_DEED = re.compile(rf"{_DOES}(?P<deed>{'|'.join(_DEEDS.values())}) {_DESCRIBED}{_B}{_WHOLE}")
_PASSIVE = re.compile(
    rf"{_DOES}(?:was|is|been) (?:\w+ly )?(?P<deed>adopted|hired|fired|sacked|sued|killed|murdered"
    rf"|betrayed|rescued|saved|arrested|loved|adored|hated|helped|visited|invited|threatened)"
    rf" by {_B}{_WHOLE}"
)
# "Ann struck Tom as odd", "saved Tom a seat", "married Tom and Sue".
_OTHER_SENSE = re.compile(
    rf"(?:fired {SLOT} (?:with|up)|struck {SLOT} (?:as|with (?:awe|wonder))"
    rf"|saved {SLOT} (?:an?|the|some)"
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
_SUBJECT_PRONOUN = re.compile(
    rf"(?:^(?:{_WHEN})?|, where (?=s?he married))(?P<pronoun>(?P<he>[Hh]e)|[Ss]he) "
)
_ACCUSATIONS = ("kills", "betrays")


def find(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    couples: list[Tie] = []
    for index, here in enumerate(mentions):
        found: list[Candidate] = []
        earlier, couples = couples, []
        if here and not PRETENCE.search(source.sentences[index].text):
            scene = _Scene(source, mentions, index)
            found += chain(scene.couples(), scene.nouns(), scene.lists(), scene.household())
            found += scene.deeds()
            couples = [one.tie for one in found if one.tie.relation in _COUPLED]
            found += scene.offspring(earlier, couples)
        for one in found:
            # The entailment model cannot tell who "I" is.
            is_first_person = re.search(rf"{NARRATOR}|\bmy ", one.claim)
            yield replace(one, claim="") if is_first_person else one


class _Scene:
    """One sentence, and the few before it."""

    def __init__(self, source: Source, mentions: Mentions, index: int) -> None:
        self._sentences, self._mentions, self._index = source.sentences, mentions, index
        self._first = index
        """The sentence that names whom an opening pronoun means."""
        self._sentence = source.sentences[index]
        self._text, self._slots = slotted(self._sentence.text, mentions[index])
        self._subjects: list[Mention] = []
        self._name_pronouns()

    def _name_pronouns(self) -> None:
        """Give a slot to a "he" or "she" that is the subject, if it is clear who that is."""
        here = self._mentions[self._index]
        for found in _SUBJECT_PRONOUN.finditer(self._sentence.text):
            start, end = found.span("pronoun")
            before = [one for one in here if one.start < start]
            position = len(slotted(self._sentence.text[:start], before)[0])
            if meant := self._owner(position, "his" if found["he"] else "her"):
                self._first = min(self._first, meant[0])
                self._subjects.append(replace(meant[1], start=start, end=end, owns=False))
                here = [*before, self._subjects[-1], *here[len(before) :]]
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
                owners = [self._at(found, "b")] if "b" in pattern.groupindex else []
                yield from self._kin(found, found["kin"], [self._at(found, "a")], owners)

    def lists(self) -> Iterator[Candidate]:
        """As in "Ann and Tom had two sons, Ben and Sam"."""
        for found in (one for pattern in _LISTS for one in pattern.finditer(self._text)):
            members = self._within(*found.span("members"))
            kin = one_of(found["kin"]) if len(members) > 1 else found["kin"]
            yield from self._kin(found, kin, members, self._within(*found.span("owners")))

    def offspring(self, earlier: list[Tie], here: list[Tie]) -> Iterator[Candidate]:
        """In "Ann married Tom. They had a son, Ben", "they" are the one couple just named."""
        for found in (one for pattern in _OFFSPRING for one in pattern.finditer(self._text)):
            members, before = self._within(*found.span("members")), self._within(0, found.start())
            kin = one_of(found["kin"]) if len(members) > 1 else found["kin"]
            couples = {frozenset((one.a, one.b)): one for one in (here if before else earlier)}
            if len(couples) != 1 or not _CHILD.fullmatch(kin) or self._is_doubted(found, kin):
                continue
            [(parents, couple)] = couples.items()
            is_ours = found[0].lower().startswith("we ")
            if is_ours != (NARRATOR in parents) or any(one.person not in parents for one in before):
                continue
            lead = self._text[: found.start()] if before else self._sentences[self._index - 1].text
            if _OTHERS.search(lead):
                continue
            span = Span(couple.span.start, self._sentence.span.end)
            relation = "child of" if kin == "twin" else f"{kin} of"
            for child, parent in product(members, (couple.a, couple.b)):
                yield Candidate(Tie(child.person, parent, relation, span), guessed=True)

    def _kin(
        self, found: re.Match[str], kin: str, members: list[Mention], owners: list[Mention]
    ) -> Iterator[Candidate]:
        """Each member is kin to each owner or, if there is none, to whom the pronoun means."""
        # "Ann's son Tom" takes the tie for granted, but "Tom is Ann's son" is a claim.
        if _ASSERTS.search(found[0]) and self._is_doubted(found, kin):
            return
        first, guessed = self._index, not owners
        if guessed and (meant := self._owner(found.start("owner"), found["owner"], members)):
            first, owners = meant[0], [meant[1]]
        kin = "child" if kin == "twin" and len(members) > 1 else plain(kin)
        if "former" in found["which"] or "once" in found.re.groupindex:
            kin = f"former {kin}"
        for a, b in product(members, owners):
            if could_be(kin, a.sex):
                claim = f"{a.form} is the {kin} of {' and '.join(one.form for one in owners)}."
                yield Candidate(self._tie(a, b, f"{kin} of", first), claim, guessed=guessed)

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
        self, position: int, pronoun: str, besides: Sequence[Mention] = ()
    ) -> tuple[int, Mention] | None:
        opening = self._text[:position], self._slots
        return owner_of(pronoun, opening, self._sentences, self._mentions, self._index, besides)

    def _nearby(self) -> list[int]:
        earlier = range(self._index, max(-1, self._index - _REACH - 1), -1)
        return [n for n in earlier if self._sentences[n].paragraph == self._sentence.paragraph]

    def _is_doubted(self, found: re.Match[str], word: str) -> bool:
        """Only the narrator's plain word counts: characters lie, guess and plan."""
        following = "".join(one.text for one in self._sentences[self._index + 1 : self._index + 2])
        return word not in self._sentence.narration or not is_fact(found, following)

    def _within(self, start: int, end: int) -> list[Mention]:
        return [one for offset, one in self._slots.items() if start <= offset < end]

    def _at(self, found: re.Match[str], group: str) -> Mention:
        return self._slots[found.start(group)]

    def _tie(self, a: Mention, b: Mention, relation: str, first: int | None = None) -> Tie:
        first = self._index if first is None else first
        if a in self._subjects or b in self._subjects:
            first = min(first, self._first)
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
