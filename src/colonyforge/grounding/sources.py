"""Find the few sentences of a text, however long, that bear on a claim."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from colonyforge.forges.split import Span, chunks, sentences, unwrap
from colonyforge.grounding.particulars import about_another, identifiers, particulars, spelled_out
from colonyforge.grounding.words import terms, words

_LONGEST_SENTENCE = 400  # estimated tokens; text without full stops is cut at weaker pauses
_INSIDE_FIGURE = re.compile(r"[0-9]\. [0-9]")
_LIST_MARK = re.compile(r"^(?:[-*•]|[0-9]{1,2}[.)]) ")
_CANDIDATES = 12
_MOST_CITED = 3


@dataclass(frozen=True)
class Match:
    """Sentences by their numbers."""

    ranked: list[int]
    cover: list[int]
    """The best one, then those that add most of what it lacks."""


class Source:
    """A text as indexed sentences. `records` name the rows of any table that it was made from."""

    def __init__(self, text: str, records: Iterable[str] = ()) -> None:
        self.text = text
        self._records = {tuple(words(name)) for name in records} - {()}
        self._record_lengths = set(map(len, self._records))
        self.spans = [piece for span in _sentences(text) for piece in _pieces(text, span)]
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._verbatim: dict[str, int] = {}
        for number in range(len(self.spans)):
            sentence = self.sentence(number)
            self._verbatim.setdefault(_wording(sentence), number)
            for key in keys(sentence):
                self._holders[key].append(number)

    def sentence(self, number: int) -> str:
        return unwrap(self.spans[number].of(self.text))

    def passage(self, numbers: Iterable[int]) -> str:
        """These sentences, where they exist, in the text's order."""
        found = sorted({number for number in numbers if 0 <= number < len(self.spans)})
        return " ".join(map(self.sentence, found))

    def has(self, key: str) -> bool:
        return key in self._holders

    def quoted(self, claim: str) -> int | None:
        """The sentence that the claim repeats whole. A part may be lifted from a denial."""
        return self._verbatim.get(_wording(claim))

    def match(self, claim: str) -> Match:
        weights = {
            key: math.log(1 + len(self.spans) / len(self._holders[key]))
            for key in sorted(keys(claim))
            if self.has(key)
        }
        held: dict[int, set[str]] = defaultdict(set)
        for key in weights:
            for number in self._holders[key]:
                held[number].add(key)
        # What is said of one order is no evidence about another, however alike the wording.
        codes = {name for name in identifiers(claim) if not name.isdigit()}
        records = self._records_in(claim)
        for number in list(held) if codes or records else ():
            sentence = self.sentence(number)
            others = self._records_in(sentence) if records else set()
            if about_another(codes, sentence) or (others and others.isdisjoint(records)):
                del held[number]

        def worth(number: int, wanted: set[str]) -> float:
            return math.fsum(weights[key] for key in held[number] & wanted)

        wanted = set[str]().union(*held.values())
        ranked = heapq.nlargest(
            _CANDIDATES, held, key=lambda one: (worth(one, wanted), -self._length(one), -one)
        )
        cover = ranked[:1]
        while cover and len(cover) < _MOST_CITED and (wanted := wanted - held[cover[-1]]):
            cover.append(
                max(
                    held, key=lambda one: (worth(one, wanted), len(held[one]), -abs(one - cover[0]))
                )
            )
        if not weights and len(self.spans) <= _MOST_CITED:
            ranked = cover = list(range(len(self.spans)))
        return Match(ranked, cover)

    def _records_in(self, text: str) -> set[tuple[str, ...]]:
        found = tuple(words(text))
        runs = (found[at : at + size] for size in self._record_lengths for at in range(len(found)))
        return self._records.intersection(runs)

    def _length(self, number: int) -> int:
        return self.spans[number].end - self.spans[number].start


def keys(text: str) -> set[str]:
    """Content words, and numbers and dates however they are spelt."""
    found = {term for term in terms(spelled_out(text)) if not term.isdigit()}
    return found | particulars(text, loosely=True) - {"1"}


def _wording(sentence: str) -> str:
    return _LIST_MARK.sub("", unwrap(sentence)).casefold().rstrip(".。")


def _sentences(text: str) -> list[Span]:
    """The point of a figure that a space has broken, as in "98. 7", ends no sentence."""
    found: list[Span] = []
    for span in sentences(text):
        if found and _INSIDE_FIGURE.fullmatch(text, found[-1].end - 2, span.start + 1):
            span = Span(found.pop().start, span.end)
        found.append(span)
    return found


def _pieces(text: str, span: Span) -> list[Span]:
    if span.end - span.start <= _LONGEST_SENTENCE // 4:
        return [span]
    pieces = chunks(span.of(text), _LONGEST_SENTENCE)
    return [Span(span.start + piece.start, span.start + piece.end) for piece in pieces]
