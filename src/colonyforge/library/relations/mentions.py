"""What the rules for each language find: mentions of people, and candidate relations."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from colonyforge.library.relations.result import Person, Tie

SLOT = "\ue000"
"""Stands for a mention, so that one pattern fits every name."""

NARRATOR = "the narrator"
CHINESE_NARRATOR = "叙述者"


@dataclass(frozen=True)
class Mention:
    start: int
    """An offset into its sentence's `text`."""
    end: int
    form: str
    person: str
    sex: str = ""
    owns: bool = False
    """It is a word like "my", which the patterns see as a name and an apostrophe."""


Mentions = list[list[Mention]]
"""For each sentence, its mentions in order."""


@dataclass(frozen=True)
class Candidate:
    tie: Tie
    claim: str = ""
    """For the entailment model, unless the wording settles it."""
    lasting: bool = True
    slight: bool = False
    guessed: bool = False
    """It rests on what a pronoun or a shortened name means."""

    @property
    def pair(self) -> frozenset[str]:
        return frozenset((self.tie.a, self.tie.b))


def slotted(text: str, mentions: Sequence[Mention]) -> tuple[str, dict[int, Mention]]:
    """The sentence with a `SLOT` for each mention, and the mention at each slot's offset."""
    result, position, slots = "", 0, {}
    text = text.replace(SLOT, "?")
    for mention in mentions:
        result += text[position : mention.start]
        slots[len(result)] = mention
        result += SLOT + "'s" * mention.owns
        position = mention.end
    return result + text[position:], slots


def any_of(names: Iterable[str]) -> re.Pattern[str]:
    """Finds the longest of the names. They share beginnings, so thousands cost little more."""

    def branches(endings: Iterable[str]) -> str:
        after = defaultdict(list)
        for ending in endings:
            after[ending[:1]].append(ending[1:])
        ways = [re.escape(first) + branches(rest) for first, rest in after.items() if first]
        return f"(?:{'|'.join(ways + [''] * ('' in after))})"

    names = set(names) - {""}
    return re.compile(branches(names) if names else "(?!)")


def uses_of(names: set[str], text: str) -> Counter[str]:
    """How often each name occurs, also inside another, from one pass over the text."""
    uses: Counter[str] = Counter()
    longest = Counter(re.findall(f"(?=({any_of(names).pattern}))", text))
    for name, count in longest.items():
        uses.update({name[:end]: count for end in range(1, len(name) + 1) if name[:end] in names})
    return uses


def roll(mentions: Mentions) -> list[Person]:
    """Everyone mentioned, the most often first."""
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sentence in mentions:
        for mention in sentence:
            forms[mention.person][mention.form] += 1
    people = [
        Person(
            name=name,
            aliases=[form for form, _ in used.most_common() if form != name],
            mentions=used.total(),
        )
        for name, used in forms.items()
    ]
    return sorted(people, key=lambda person: -person.mentions)
