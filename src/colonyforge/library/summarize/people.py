"""Who a text is about, and whether a sentence says who it means. Rules of thumb, with no model."""

import re
from collections import Counter, defaultdict

from colonyforge.forges.split import HAN
from colonyforge.grounding.words import names
from colonyforge.library.summarize.source import Source

_MALE = (
    "(?:grand)?(?:father|son)|brother|uncle|nephew|husband|boy|king|master|priest|\\w*(?<!wo)man"
)
_FEMALE = "(?:grand)?(?:mother|daughter)|sister|aunt|niece|\\w*wife|widow|girl|lady|queen|nun|woman"
_EITHER = (
    "parent|cousin|child|friend|stranger|neighbou?r|companion|captain|officer|soldier|doctor|servant"
    "|driver|teacher|clerk|sailor|judge|president|minister|mayor|author|owner|patient|suitor"
)
_GROUPS = r"\w+men|men|children|ladies|people|family"
_PERSON = re.compile(
    rf"\b(?:(?:{_MALE}|{_FEMALE}|{_EITHER})s?|{_GROUPS})\b|掌柜|父亲|母亲|先生|太太|老爷|女人|男人",
    re.I,
)
_MAY_BE = {
    "he": re.compile(rf"\b(?:{_MALE}|{_EITHER})\b", re.I),
    "she": re.compile(rf"\b(?:{_FEMALE}|{_EITHER})\b", re.I),
    "they": re.compile(
        rf"\b(?:{_GROUPS}|(?i:{_MALE}|{_FEMALE}|{_EITHER})s"
        r"|[A-Z]\w+ and [A-Z]\w+|[Tt]he [A-Z]\w+s)\b"
    ),
}
_PLURAL = re.compile(r"\b\w{3,}[^\Wsu]s\b")
_PRONOUN = re.compile(
    r"\b(?:(?P<he>he|him|his)|(?P<she>she|her)|(?P<they>they|them|their|the (?:latter|former)))\b"
    r"|(?P<他们>[他她]们)|(?<!其)(?P<他>[他她])",
    re.I,
)
_THE_PERSON = re.compile(
    r"\b(?:[Tt]he|[Tt]his) (?:\w+ ){0,2}(?:(?P<male>man|boy|fellow)|woman|girl|lady)\b"
    r"(?! (?:who|with|of|in|\w+ing)\b)"
)
# "他" goes on about someone who opened a clause, not someone to or with whom a thing was done.
_CHINESE_SUBJECT = re.compile(r"(?<!\w)[^\W和对向同与跟把给]{2,6}")
_OBJECT = re.compile(r"him|her(?= ?[^\w\s]| (?:and|to|in|with|as|that|a|the|for|off)\b)", re.I)
_ADDRESS = re.compile(
    r"Mrs?|Ms|Miss|Dr|Sir|Lady|Lord|Master|Monsieur|Madame|Mademoiselle|Uncle|Aunt|God|\w+day"
    r"|January|February|March|April|June|July|August|\w+ember|October"
)
_NAME_RUN = re.compile("\0(?:(?: |-| [dv][aeio]n? )\0)*")
_PLACE = re.compile(r"\b(?:[Ii]n|[Aa]t|[Oo]n|[Ff]rom|to|of) (?:the )?([A-Z]\w+)")
_NOT_IN_A_NAME = re.compile(
    "[的了着是在和也便就都又而但他她我你们这那一不没有因所于虽然如果只还可以自已似仿其后"
    "忽即况倘若说道看见到从对为却且今此何遂乃吾汝曰]"
)


class People:
    def __init__(self, source: Source) -> None:
        self._chinese = source.chinese
        self.names = _chinese_names(source) if source.chinese else _english_names(source)
        """How often each word of a name occurs."""
        first = source.sentences[0]
        titled = self.named(first.text) if source.is_heading(first) else set()
        fame = {name: count * (3 if name in titled else 1) for name, count in self.names.items()}
        self.lead = max(fame, key=fame.__getitem__, default="")
        self.prominence = {name: count / fame[self.lead] for name, count in fame.items()}
        self._pronouns = self._usual_pronouns(source)

    def named(self, text: str) -> set[str]:
        if self._chinese:
            return {name for name in self.names if name in text}
        return self.names.keys() & re.findall(r"\w+", text)

    def count(self, text: str) -> int:
        """How many people the text mentions. A name of several words is one."""
        if self._chinese:
            return len(self.named(text)) + len(_PERSON.findall(text))
        return len(_NAME_RUN.findall(_PERSON.sub("\0", self._marked(text))))

    def dangling(self, text: str) -> set[str]:
        """The pronouns, as "he", "she" or "they", that come before anyone whom they could mean."""
        found = {"he" if vague["male"] else "she" for vague in _THE_PERSON.finditer(text)}
        for pronoun in _PRONOUN.finditer(text):
            before, kind = text[: pronoun.start()], str(pronoun.lastgroup)
            # In "Anna saw her", the one seen is not Anna.
            is_other = _OBJECT.match(text, pronoun.start()) and (
                self.count(before) + bool(re.search(r"\b(?:I|me|[Ww]e|[Tt]hey)\b", before)) < 2
            )
            # "They" may also be things, or someone with their companions.
            covered = kind == "they" and (self.count(before) or _PLURAL.search(before))
            if is_other or not (covered or self.could_be(kind, before)):
                found.add(kind)
        return found

    def could_be(self, pronoun: str, text: str) -> bool:
        """Whether the text mentions someone whom the pronoun could mean."""
        if pronoun == "他们":
            return bool(re.search("[^他她我你]们|人|孩子", text))
        if pronoun == "他":
            return any(map(self.count, _CHINESE_SUBJECT.findall(text)))
        if _MAY_BE[pronoun].search(text):
            return True
        if pronoun == "they":
            return False
        return any(self._pronouns.get(name, pronoun) == pronoun for name in self.named(text))

    def anonymous(self, text: str) -> str:
        """The text with "someone" for each name."""
        if self._chinese:
            return re.sub("|".join(self.names), "他", text) if self.names else text
        return _NAME_RUN.sub("someone", self._marked(text))

    def _marked(self, text: str) -> str:
        return re.sub(r"\w+", lambda word: "\0" if word[0] in self.names else word[0], text)

    def _usual_pronouns(self, source: Source) -> dict[str, str]:
        """For each name, "he" or "she" if one of them nearly always follows it."""
        votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for sentence in source.sentences:
            own = re.search(r"\b(?:(he|his|himself)|she|her|herself)\b", sentence.narration)
            if own and self.count(before := sentence.narration[: own.start()]) == 1:
                for name in self.named(before):
                    votes[name]["he" if own[1] else "she"] += 1
        return {
            name: pronoun
            for name, tally in votes.items()
            for pronoun, count in tally.items()
            if count >= max(2, 0.75 * tally.total())
        }


def _english_names(source: Source) -> Counter[str]:
    capitalised = Counter(name for one in source.sentences for name in names(one.text))
    text = " ".join(one.text for one in source.sentences)
    every = Counter(re.findall(r"\w+", text))
    as_place = Counter(_PLACE.findall(text))
    return Counter(
        {
            name: every[name]
            for name, count in capitalised.items()
            if count > every[name.lower()]
            and 2 * as_place[name] < every[name]
            and not _ADDRESS.fullmatch(name)
        }
    )


def _chinese_names(source: Source) -> Counter[str]:
    """Chinese has no capitals, but a name keeps opening clauses and holds no grammar."""
    text = "\n".join(one.text for one in source.sentences)
    clauses = re.findall(f"[{HAN}Ａ-ＺA-Z]+", text)
    opening = Counter(clause[:size] for clause in clauses for size in (2, 3) if len(clause) > size)
    found = {
        word: text.count(word)
        for word, count in opening.most_common(300)
        if count >= 3 and not _NOT_IN_A_NAME.search(word)
    }
    for word in [word for word in found if len(word) == 3]:
        is_whole = found[word] >= 0.7 * text.count(word[:2])
        found.pop(word[:2] if is_whole else word, None)
    return Counter(dict(Counter(found).most_common(40)))
