"""Which other sentences must be quoted with a sentence for it to stay true.

Lifted out alone, "He stole it" accuses whoever the summary mentioned last, and a line of dialogue
goes to the nearest name. So speech keeps its speaker and a pronoun keeps the sentences back to the
last one about somebody. A sentence for which that cannot be arranged is not quoted.
"""

import re
from functools import cache

from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Sentence, Source

_MOST_SENTENCES = 6
_SHORT_SPEECH = 90  # characters; cutting a speech this short saves little and can change its sense

_POINTS_BACK = re.compile(
    r"\W*(?:(?:But|And|Then|Yet) )?(?:(?:This|That|These|Those|Such|Both|Neither|Instead|Otherwise"
    r"|It(?! (?:seem|appear|was \w+ that|is \w+ that))|Once there)\b"
    r"|这|那|于是|所以|因此|如是|接连)",
    re.I,
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur|us)\b|我")
_SAYS = re.compile(
    r"\b(?:said|says|asked|answered|replied|cried|added|exclaimed|whispered|shouted|called|wrote"
    r"|murmured|muttered|continued|remarked|told)\b"
)
_SUBJECT_LEFT_OUT = re.compile("[便又也就才却还仍再都只倒可但而幸有直见坐站看]")


class References:
    def __init__(self, source: Source, people: People) -> None:
        self._sentences = source.sentences
        self._chinese = source.chinese
        self._people = people
        self._needs = cache(self._find_needs)

    def excerpt(self, index: int) -> frozenset[int] | None:
        """The sentence with all that it leans on, or None if it cannot be quoted safely."""
        found, waiting = {index}, [index]
        while waiting:
            needs = self._needs(waiting.pop())
            if needs is None:
                return None
            waiting += needs - found
            found |= needs
            if len(found) > _MOST_SENTENCES:
                return None
        return frozenset(found)

    def _speaker(self, index: int) -> int | None:
        """The sentence that says who speaks this one; itself, if it has any narration."""
        sentence = self._sentences[index]
        if _narrates(sentence) and not (self._chinese and sentence.open_before):
            return index
        speech = self._speech(index)
        for candidate in speech:
            if _narrates(self._sentences[candidate]):
                return candidate
        before, after = speech[0] - 1, speech[-1] + 1
        if before >= 0 and self._sentences[before].text.endswith((":", "：")):
            return before
        # English gives each speaker a paragraph; Chinese often does not.
        for candidate in () if self._chinese else (before, after):
            if 0 <= candidate < len(self._sentences):
                other = self._sentences[candidate]
                if other.paragraph == sentence.paragraph and _SAYS.search(other.narration):
                    return candidate
        return None

    def _find_needs(self, index: int) -> set[int] | None:
        sentence = self._sentences[index]
        speaker = self._speaker(index)
        if speaker is None or (sentence.outside_tale and _FIRST_PERSON.search(sentence.narration)):
            return None
        needs = {speaker}
        speech = self._speech(index)
        size = sum(len(self._sentences[part].text) for part in speech if part != speaker)
        if size * (3 if self._chinese else 1) <= _SHORT_SPEECH:
            needs.update(speech)
        if sentence.text.endswith((":", "：")) and index + 1 < len(self._sentences):
            needs.add(index + 1)
        if index and _POINTS_BACK.match(sentence.text):
            needs.add(index - 1)
        if self._leans_back(sentence):
            for earlier in range(index - 1, max(-1, index - _MOST_SENTENCES - 1), -1):
                needs.add(earlier)
                if self._people.count(self._sentences[earlier].text):
                    break
        return needs

    def _leans_back(self, sentence: Sentence) -> bool:
        if self._people.dangles(sentence.text) or self._people.dangles(sentence.narration):
            return True
        # Chinese leaves out a subject that has not changed, which is a pronoun that cannot be seen.
        opening = re.split("[；：“]", sentence.narration)[0]
        return bool(_SUBJECT_LEFT_OUT.match(opening)) and not (
            self._people.count(opening) or "我" in opening
        )

    def _speech(self, index: int) -> range:
        """The sentences that share one pair of quotation marks with this one."""
        first = last = index
        while self._sentences[first].open_before and index - first < 50:
            first -= 1
        while (
            last + 1 < len(self._sentences)
            and self._sentences[last + 1].open_before
            and last - index < 50
        ):
            last += 1
        return range(first, last + 1)


def _narrates(sentence: Sentence) -> bool:
    return any(character.isalnum() for character in sentence.narration)
