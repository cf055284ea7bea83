"""The people whom a hosted model has reported so far, joined where they are the same."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

from colonyforge.forges.split import HAN
from colonyforge.library.relations.mentions import CHINESE_NARRATOR, NARRATOR
from colonyforge.library.relations.titles import MARRIED, TITLE, is_a, sex_of, title_of

_WHICH = re.compile(r"\s*[(（].*[)）]$")
_TITLED = re.compile(rf"({TITLE})\.? (.+)")


def bare(name: str) -> str:
    """Without the words in brackets that tell two people of one name apart."""
    return _WHICH.sub("", name)


@lru_cache(maxsize=4096)
def spelling(name: str) -> re.Pattern[str]:
    """Finds the name as whole words, across line breaks, and in "Mr. and Mrs. Name"."""
    if name.lower() in (NARRATOR, CHINESE_NARRATOR):
        return re.compile(r"\b(?:I|[Mm]y|me)\b|我")
    name = re.sub(r"^[Tt]he ", "", bare(name))
    pattern = ""
    if titled := _TITLED.fullmatch(name):
        pattern, name = rf"{titled[1]}\.?\s+(?:and\s+(?:{TITLE})\.?\s+)?", titled[2]
    pattern += re.sub("['’]", "['’]", r"\s+".join(map(re.escape, name.split())))
    if re.search(f"[{HAN}]", name):
        return re.compile(r"\s*".join(map(re.escape, name.replace(" ", ""))))
    return re.compile(rf"(?<![^\W_{HAN}]){pattern}(?![^\W_{HAN}])", re.I if name.islower() else 0)


@dataclass(eq=False)
class Member:
    name: str
    names: dict[str, None]
    """Every name, in order of discovery."""
    scenes: set[int] = field(default_factory=set)
    """The replies that listed this person. Two who are listed side by side are two people."""


class Cast:
    def __init__(self) -> None:
        self.members: dict[Member, int] = {}
        """Each with its turn. The most recently seen come last."""
        self._turns = count()
        self._bearers: defaultdict[str, set[Member]] = defaultdict(set)
        self._became: dict[Member, Member] = {}

    def add(self, new: Member) -> Member:
        """Add a person, who absorbs those already known under one of their names.

        An alias in common is not enough: a husband and wife share a surname.
        """
        called = self.called(new.name)
        same = called if len(called) == 1 else []
        named = {one for name in new.names for one in self._bearers[name] if one.name == name}
        same += sorted(named.difference(same), key=self.members.__getitem__)
        joined = [one for one in same if one.name == new.name or _may_be_one(one, new)]
        for known in joined:
            self._absorb(new, known)
        if joined:
            new.name = joined[0].name
        self.members[new] = next(self._turns)
        self._index(new)
        return new

    def called(self, name: str) -> list[Member]:
        bearers = sorted(self._bearers.get(name, ()), key=self.members.__getitem__)
        return [one for one in bearers if one.name == name] or bearers

    def join_short_names(self) -> None:
        """Join "Hale" to "Mr. Hale" or "Tom Hale", if there is only one such person."""
        with_word = defaultdict(list)
        for one in self.members:
            for word in set(one.name.split()):
                with_word[word].append(one)
        for short in list(self.members):
            parts = set(short.name.split())
            alike = min((with_word[word] for word in parts), key=len)
            longer = [one for one in alike if one in self.members and parts < set(one.name.split())]
            if len(longer) == 1 and _may_be_one(short, longer[0]) and short.name[0].isupper():
                is_wife = is_a(MARRIED, title_of(longer[0].name)) and not title_of(short.name)
                if not is_wife and bare(longer[0].name) == longer[0].name:
                    self._absorb(longer[0], short)
                    self._index(longer[0])

    def now(self, member: Member) -> Member:
        """Whom this person has since been joined to."""
        earlier = []
        while member in self._became:
            earlier.append(member)
            member = self._became[member]
        self._became |= dict.fromkeys(earlier, member)  # a chain has a link for each scene
        return member

    def extend(self, later: Cast) -> None:
        self._became |= later._became
        for member in later.members:
            self.add(member)

    def _index(self, member: Member) -> None:
        for name in member.names:
            self._bearers[name].add(member)

    def _absorb(self, keeper: Member, other: Member) -> None:
        for name in other.names:
            self._bearers[name].discard(other)
        keeper.names = other.names | keeper.names
        # The scenes are moved, not copied: a report may keep `other` alive to the end.
        fewer, more = sorted((keeper.scenes, other.scenes), key=len)
        more |= fewer
        keeper.scenes, other.scenes, other.names = more, set(), {}
        del self.members[other]
        self._became[other] = keeper


def _may_be_one(one: Member, other: Member) -> bool:
    if len(_sexes([*one.names, *other.names])) > 1:
        return False
    return not one.scenes & other.scenes


def _sexes(names: Iterable[str]) -> set[str]:
    return {sex_of(title_of(name)) for name in names} - {""}
