"""Who a text is about, and whether a sentence says who it means. Rules of thumb, with no model."""

import re
from collections import Counter

from colonyforge.forges.split import HAN
from colonyforge.library.summarize.source import Source
from colonyforge.library.words import names

_PERSON = re.compile(
    r"\b(?:(?:grand)?(?:father|mother|son|daughter|parent)|brother|sister|uncle|aunt|cousin|wife"
    r"|husband|widow|\w*man|\w*men|boy|girl|child|children|lad(?:y|ies)|people|family|friend"
    r"|stranger|neighbou?r|king|queen|captain|officer|soldier|doctor|priest|nun|servant|master"
    r"|driver|teacher|clerk|sailor|judge|president|minister|mayor|author|owner|patient)s?\b"
    r"|掌柜|父亲|母亲|先生|太太|老爷|孩子|女人|男人|众人",
    re.I,
)
_PRONOUN = re.compile(
    r"\b(?:(?P<object>him|them|her(?=\W*$|[^\w\s]| (?:and|to|in|with|as|that|a|the|for|off)\b))"
    r"|he|she|they|his|her|their|the (?:latter|former))\b|(?<!其)[他她]",
    re.I,
)
_ADDRESS = re.compile(
    r"Mrs?|Ms|Miss|Dr|Sir|Lady|Lord|Master|Monsieur|Madame|Mademoiselle|Uncle|Aunt|God|\w+day"
    r"|January|February|March|April|June|July|August|\w+ember|October"
)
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

    def named(self, text: str) -> set[str]:
        if self._chinese:
            return {name for name in self.names if name in text}
        return self.names.keys() & re.findall(r"\w+", text)

    def count(self, text: str) -> int:
        """How many people the text mentions. A name of several words is one."""
        if self._chinese:
            return len(self.named(text)) + len(_PERSON.findall(text))
        marked = re.sub(r"\w+", lambda word: "\0" if word[0] in self.names else word[0], text)
        return len(re.findall("\0(?:(?:[.,]? |-| [dv][aeio]n? )\0)*", _PERSON.sub("\0", marked)))

    def dangles(self, text: str) -> bool:
        """Whether a pronoun comes before anyone whom it could mean."""
        # In "Anna saw her", the one seen is not Anna.
        return any(
            self.count(text[: pronoun.start()]) < (2 if pronoun["object"] else 1)
            for pronoun in _PRONOUN.finditer(text)
        )


def _english_names(source: Source) -> Counter[str]:
    capitalised = Counter(name for one in source.sentences for name in names(one.text))
    every = Counter(re.findall(r"\w+", source.text))
    as_place = Counter(_PLACE.findall(source.text))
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
    clauses = re.findall(f"[{HAN}Ａ-ＺA-Z]+", source.text)
    opening = Counter(clause[:size] for clause in clauses for size in (2, 3) if len(clause) > size)
    found = {
        word: source.text.count(word)
        for word, count in opening.most_common(300)
        if count >= 3 and not _NOT_IN_A_NAME.search(word)
    }
    for word in [word for word in found if len(word) == 3]:
        is_whole = found[word] >= 0.7 * source.text.count(word[:2])
        found.pop(word[:2] if is_whole else word, None)
    return Counter(dict(Counter(found).most_common(40)))
