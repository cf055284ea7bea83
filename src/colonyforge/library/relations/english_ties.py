"""English wordings that state a relation between two named people."""

import re
from collections.abc import Iterator

from colonyforge.forges.split import Span
from colonyforge.library.relations.english_names import KIN, SAYS, could_be
from colonyforge.library.relations.mentions import SLOT, Candidate, Mention, Mentions, slotted
from colonyforge.library.relations.result import Tie
from colonyforge.library.relations.titles import MARRIED, is_a, sex_of, title_of
from colonyforge.library.summarize.source import Source

_REACH = 2  # sentences before the one that states the relation
_A, _B = f"(?P<a>{SLOT})", f"(?P<b>{SLOT})"
_WHOLE = r"(?!['’]s|['’] )"
_WHICH = (
    r"(?:(?:own|only|elde(?:r|st)|younge(?:r|st)|second|third|first|little|old|young|dear(?:est)?"
    r"|good|best|poor|beloved|favou?rite|intimate|particular|faithful|close|great|new|twin"
    r"|[\w-]+-year-old) ){0,2}"
)
_KIN = rf"{_WHICH}(?P<kin>{KIN})(?![\w'’-])"
_IS = r"(?:,? (?:who )?(?:is|was|became|had been)|,)"
# In "he saw Ann's aunt, Tom and Sue", the comma makes a list.
_NO_LIST = rf"(?!,? (?:and|or) (?:{SLOT}|his|her|the)|, {SLOT})"
_NOUNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_B}['’]s? {_KIN} {_A}{_WHOLE}",
        rf"{_B}['’]s? {_KIN}, {_A}(?=[,.;]){_NO_LIST}",
        rf"{_B}['’]s? {_KIN} (?:is|was) {_A}(?=[,.;]| and )",
        rf"{_B} (?:has|had) an? {_KIN}(?:,|,? named|,? called) {_A}(?=[,.;]){_NO_LIST}",
        rf"(?<!of ){_A}{_IS} {_B}['’]s? {_KIN}{_NO_LIST}",
        rf"(?<!of ){_A}{_IS} (?:the |an? )?{_KIN} (?:of|to) {_B}{_WHOLE}",
        rf"^(?:The|An?) {_KIN} of {_B}(?: in [\w ]+)?, {_A}{_WHOLE}{_NO_LIST}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN} {_A}{_WHOLE}",
        rf"\b(?P<owner>[Hh]is|[Hh]er) {_KIN}, {_A}(?=[,.;]){_NO_LIST}",
        rf"{_A}{_IS} (?P<owner>his|her) {_KIN}(?=[,.;]){_NO_LIST}",
    )
]
_MUTUAL = re.compile(
    rf"{_A} and {_B} (?:were|are|became|had been) {_WHICH}"
    r"(?P<kin>brother|sister|cousin|friend|lover|partner|colleague|neighbou?r|rival)s\b"
)
_DEEDS = {
    "married to": "married|marries|(?:was|is) married to",
    "engaged to": "(?:was|is|became) (?:engaged|betrothed) to",
    "works for": "work(?:s|ed) for",
    "divorces": "divorced",
    "loves": "loved|loves|adored|(?:was|is|fell|fallen) in love with",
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
    rf"(?:^|(?<=[,;:] )|(?<=\b[Bb]ut )|(?<=\b[Ww]hen )|(?<=\b[Tt]hen )|(?<=upon )){_A}"
    rf"(?:, [^{SLOT};“”\"]{{1,80}},| \w+ed [^{SLOT};“”\"]{{0,60}}\band)?"
    r"(?: had| has)?(?: \w+ly| then)? "
)
_DEED = re.compile(rf"{_DOES}(?P<deed>{'|'.join(_DEEDS.values())}) {_B}{_WHOLE}(?! being)")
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
_SOMEBODY = re.compile(rf"\b(?:the|an?|his|her) (?:\w+ )?(?:{KIN}|\w*man|girl|boy|lady)\b")
_DOUBT = re.compile(
    r"\b(?:not|never|no|nor|neither|nobody|if|unless|whether|would|might|could|should|suppos\w+"
    r"|pretend\w*|wish\w*|hop\w+|dream\w*|imagin\w+|rumou?r\w*|believ\w+|thought|claim\w*|den[yi]\w*"
    r"|false\w*|mist[ao]\w+|perhaps|like)\b|n['’]t\b",
    re.I,
)


def find(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    for index, here in enumerate(mentions):
        if here:
            scene = _Scene(source, mentions, index)
            yield from (*scene.couples(), *scene.nouns(), *scene.deeds())


class _Scene:
    """One sentence, and the few before it."""

    def __init__(self, source: Source, mentions: Mentions, index: int) -> None:
        self._sentences, self._mentions, self._index = source.sentences, mentions, index
        self._sentence = source.sentences[index]
        self._text, self._slots = slotted(self._sentence.text, mentions[index])

    def couples(self) -> Iterator[Candidate]:
        """Two who share a title and a surname, if they are named as a pair or as spouses."""
        for found in _COUPLE.finditer(self._text):
            a, b = self._at(found, "a"), self._at(found, "b")
            if a.end - a.start < len(a.form) and (pair := _spouses(a, b)):  # "Mr. and Mrs. Hale"
                yield Candidate(self._tie(*pair, "wife of"))
        for found in _SPOUSE.finditer(self._text):
            owner = self._owner(found.start(), found[0][:3])
            if owner and owner[0] == self._index and not _DOUBT.search(self._text[: found.start()]):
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
                if not (is_asserted and self._is_doubted(found)):
                    index, b = owner
                    claim = f"{a.form} is the {kin} of {b.form}."
                    yield Candidate(self._tie(a, b, f"{kin} of", index), claim, guessed=guessed)

    def deeds(self) -> Iterator[Candidate]:
        """Only what the narrator says: characters lie, guess and plan."""
        patterns = (_DEED, _SAID_TO, _TOGETHER, _TOOK)
        for found in (one for pattern in patterns for one in pattern.finditer(self._text)):
            a, b, deed = self._at(found, "a"), self._at(found, "b"), found["deed"]
            narration = self._sentence.narration
            if self._is_doubted(found) or not (deed in narration and b.form in narration):
                continue
            if found.re in (_TOGETHER, _TOOK):
                relation = f"takes the {found['limb']} of" if found.re is _TOOK else "accompanies"
                yield Candidate(self._tie(a, b, relation), lasting=False, slight=True)
                continue
            names = (name for name, words in _DEEDS.items() if re.fullmatch(words, deed))
            relation = next(names, "speaks to")
            claim = f"{a.form} {deed if found.re is _DEED else 'spoke to'} {b.form}."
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

    def _is_doubted(self, found: re.Match[str]) -> bool:
        clause = re.split("[;“”]", self._text[: found.end()])[-1]
        return bool(_DOUBT.search(clause) or re.match(r"[^.!;“”]*\?", self._text[found.end() :]))

    def _at(self, found: re.Match[str], group: str) -> Mention:
        return self._slots[found.start(group)]

    def _tie(self, a: Mention, b: Mention, relation: str, first: int | None = None) -> Tie:
        opening = self._sentence if first is None else self._sentences[first]
        span = Span(opening.span.start, self._sentence.span.end)
        return Tie(a.person, b.person, relation, span, _REPLACES.get(relation, ""))


def _spouses(one: Mention, other: Mention) -> tuple[Mention, Mention] | None:
    """The wife and the husband, if their titles and surname allow them to be that."""
    for wife, husband in ((one, other), (other, one)):
        is_his_name = wife.person.split()[-1] == husband.person.split()[-1]
        is_man = (sex_of(title_of(husband.form)) or husband.sex) == "he"
        if is_a(MARRIED, title_of(wife.form)) and is_man and is_his_name:
            return wife, husband
    return None
