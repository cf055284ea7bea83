"""Which other sentences must be quoted with a sentence for it to stay true.

Lifted out alone, "He stole it" accuses whoever the summary mentioned last, and a line of dialogue
goes to the nearest name. So speech keeps its speaker and a pronoun keeps the last sentence about
someone whom it could mean. Speech whose speaker is unknown is marked as such, and any other
sentence for which this cannot be arranged is not quoted.
"""

import re
from functools import cache

from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Sentence, Source

_MOST_SENTENCES = 6
_REACH = 8  # sentences
_LOOSE_REACH = (
    2  # for "they" and within speech, where the meaning is often everyone or anyone there
)
_SHORT_SPEECH = 400  # characters; its point may come anywhere in it, so it is quoted whole

_POINTS_BACK = re.compile(
    r"\W*(?:(?:But|And|Then|Yet) )?(?:(?:This|That|These|Those|Such|Both|Neither|Instead|Nor"
    r"|Otherwise|It(?! (?:seem|appear|was \w+ that|is \w+ that))|Once there)\b"
    r"|这|那|于是|所以|因此|如是|接连)",
    re.I,
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur|us)\b|我")
_SAYS = re.compile(
    r"\b(?:said|says|asked|answered|replied|cried|added|exclaimed|whispered|shouted|called|wrote"
    r"|murmured|muttered|continued|remarked|told)\b"
)
_SUBJECT = re.compile("(?:^|[，；])[但而可是]*[我他她]")


class References:
    def __init__(self, source: Source, people: People) -> None:
        self._sentences = source.sentences
        self._chinese = source.chinese
        self._can_mark = source.chinese or source.english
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

    def speaker(self, index: int) -> int | None:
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
        speaker = self.speaker(index)
        if speaker is None and not self._can_mark:
            return None
        if sentence.outside_tale and _FIRST_PERSON.search(sentence.narration):
            return None
        speech = self._speech(index)
        needs = {speech[0] if speaker is None else speaker}
        size = sum(len(self._sentences[part].text) for part in speech if part != speaker)
        if size * (3 if self._chinese else 1) <= _SHORT_SPEECH and len(speech) <= 4:
            needs.update(speech)
        if sentence.text.endswith((":", "：")) and index + 1 < len(self._sentences):
            needs.add(index + 1)
        if index and not sentence.open_before and _POINTS_BACK.match(sentence.narration):
            needs.add(index - 1)
        if self._omits_subject(sentence) and index:
            needs.add(index - 1)
        narrated = self._people.dangling(sentence.narration)
        for pronoun in sorted(narrated | self._people.dangling(sentence.text)):
            if pronoun in ("they", "他们") or pronoun not in narrated:
                needs |= self._just_mentioned(index, pronoun, speaker)
                continue
            leading_up = self._back_to_antecedent(index, pronoun)
            if leading_up is None:
                return None
            needs |= leading_up
        return needs

    def _omits_subject(self, sentence: Sentence) -> bool:
        """Chinese leaves out a subject that has not changed: a pronoun that cannot be seen."""
        if not self._chinese or not _narrates(sentence):
            return False
        return not (self._people.count(sentence.narration) or _SUBJECT.search(sentence.narration))

    def _just_mentioned(self, index: int, pronoun: str, speaker: int | None) -> set[int]:
        """The sentence just before that has someone whom the pronoun could mean, if any has."""
        for earlier in range(index - 1, max(-1, index - _LOOSE_REACH - 1), -1):
            sentence = self._sentences[earlier]
            is_tag = earlier == speaker or sentence.text.endswith((":", "："))
            # Chinese opens each speech with its speaker, who is "你" and not "他" to the next.
            is_tag |= self._chinese and sentence.narration != sentence.text
            if not is_tag and self._people.could_be(pronoun, sentence.text):
                return {earlier}
        return set()

    def _back_to_antecedent(self, index: int, pronoun: str) -> set[int] | None:
        """The sentences back to the nearest one with someone whom the pronoun could mean."""
        found: set[int] = set()
        for earlier in range(index - 1, max(-1, index - _REACH - 1), -1):
            words = self._sentences[earlier].narration
            if self._people.could_be(pronoun, words):
                return found | {earlier}
            # A sentence on the way with no such pronoun may bring someone in by an unknown noun.
            if words and not self._people.dangling(words):
                found.add(earlier)
        return found if index <= _REACH else None  # the text itself has not said yet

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
