"""The text as sentences, each knowing which of its words are inside quotation marks."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

from colonyforge.errors import ColonyError
from colonyforge.files.long_text import LongText
from colonyforge.forges.run import Usage
from colonyforge.forges.split import Span, break_before, chunks, paragraphs, sentences, unwrap
from colonyforge.grounding.words import is_chinese, is_english

VOLUME = 3_500_000
"""The most characters that are held as sentences at once. The longest novels are one volume."""

_LETTER = re.compile(r"[^\W_]")
_CLOSERS = {"“": "”", "‘": "’", "「": "」", "『": "』", "«": "»", '"': '"', "'": "'"}
_MARK = re.compile("[“”‘’「」『』«»\"']")
_TERM = re.compile(
    r"(?<=[\w—])( ?)[“\"](\w[\w ]{0,24}\w)[”\"]"
)  # a nickname or the like, not speech
_LAST_MARK = re.compile(r"[.!?…:。！？：]\W*$")
_LABEL = re.compile(r"[\d〇一二三四五六七八九十年月日。]+|(?:CHAPTER|Chapter) \w+\.")
_INFLECTED = re.compile(r"\b(?:[a-z]{3,}ed|[A-Z][a-z]+['’]s) ")
_SAMPLE = 2000  # characters from each twentieth of the text, to tell its language
_SURROUNDINGS = 3000  # characters; a pronoun or a speaker is not looked for further back
_DEEPEST = 4  # quotations within quotations; any more are marks that were never closed
_LONGEST_WORD = 20  # characters; so that a line with no spaces is not one word
_LONGEST_SENTENCE = 1200  # characters; beyond this the text simply has no full stops


@dataclass(frozen=True, slots=True)
class Sentence:
    span: Span
    text: str
    paragraph: int
    narration: str
    """The words outside quotation marks."""
    open_before: str
    """The quotation marks that are open where it starts, outermost first."""
    open_after: str
    outside_tale: bool
    """Most of the text is one character's tale, and this is not part of it: another "I" speaks."""

    @property
    def has_speech(self) -> bool:
        return self.narration != _TERM.sub(r"\1\2", self.text)

    @property
    def closing_marks(self) -> str:
        return "".join(_CLOSERS[mark] for mark in reversed(self.open_after))


class Source:
    """Its `sentences` are those in its `windows`: all of the text, unless it has been narrowed.

    Only they take much memory, so a long text is read by `volumes` or `near` what matters.
    """

    def __init__(self, text: str | LongText) -> None:
        self.text = text = LongText.of(text)
        self.windows = [Span(0, len(text))]
        step = max(_SAMPLE, len(text) // 20)
        self.chinese = is_chinese(
            " ".join(text[at : at + _SAMPLE] for at in range(0, len(text), step))
        )
        self.english = not self.chinese and _is_english(text[: 10 * _SAMPLE])
        self.space = "" if self.chinese else " "
        self.unit = "characters" if self.chinese else "words"

    @classmethod
    def given(cls, text: str | LongText) -> Source:
        """A user's text, which must have something in it."""
        if not any(map(_LETTER.search, LongText.of(text).pages())):
            message = "The text has no words to read. Give one with --file or --text."
            raise ColonyError("invalid_input", message)
        return cls(text)

    def volumes(self, most: int | None = None) -> list[Span]:
        """The text in as few equal parts as can each be held, or have about `most` characters."""
        length = len(self.text)
        count = -(-length // (most or VOLUME))
        edges = (break_before(self.text, length * number // count) for number in range(count + 1))
        return [Span(*pair) for pair in pairwise(edges)]

    def narrowed(self, *windows: Span) -> Source:
        other = copy(self)
        other.windows = list(windows)
        for derived in ("sentences", "passage"):
            other.__dict__.pop(derived, None)
        return other

    def near(self, spans: Iterable[Span]) -> Source:
        """Narrowed to the paragraphs around these spans."""
        windows: list[Span] = []
        for span in sorted(spans):
            start = break_before(self.text, span.start - _SURROUNDINGS)
            end = break_before(self.text, span.end + _SURROUNDINGS)
            if windows and start <= windows[-1].end:
                last = windows.pop()
                start, end = last.start, max(end, last.end)
            windows.append(Span(start, end))
        return self.narrowed(*windows)

    @cached_property
    def passage(self) -> str:
        """The text in the windows, spelt as in `sentences`."""
        return normalize("NFC", "\n\n".join(window.of(self.text) for window in self.windows))

    @cached_property
    def sentences(self) -> list[Sentence]:
        blocks = []
        for window in self.windows:
            body = window.of(self.text)
            blocks += [_Block(window.start + one.start, one.of(body)) for one in paragraphs(body)]
        return list(_read(blocks))

    def as_billed(self, usage: Usage) -> Usage:
        """`estimate_tokens` errs high for safety. Hosted models' vocabularies spend this share."""
        share = 0.55 if self.chinese else 0.7
        tokens = (round(share * count) for count in (usage.input_tokens, usage.output_tokens))
        return Usage(usage.model_calls, 0, *tokens)

    def is_longer(self, length: int) -> bool:
        return self.length(self.text[: (length + 1) * _LONGEST_WORD]) > length

    def length(self, text: str) -> int:
        """Length in the unit of the limit."""
        if self.chinese:
            return len(text)
        return max(len(text.split()), len(text) // _LONGEST_WORD)

    def cut(self, text: str, limit: int) -> str:
        """As much of the text's start as fits the limit, with an ellipsis."""
        if self.chinese:
            return text[: limit - 1] + "…"
        return " ".join(text[: limit * _LONGEST_WORD].split()[:limit]).rstrip(",;:") + "…"

    def is_heading(self, sentence: Sentence) -> bool:
        """Also true of a byline, or of the date under a story."""
        if not self.chinese and sentence.text.isupper():
            return True
        if self.length(sentence.text) > 12:
            return False
        return not _LAST_MARK.search(sentence.text) or bool(_LABEL.fullmatch(sentence.text))

    def within(self, span: Span) -> range:
        """The indexes of the sentences that overlap the span; if none does, of the nearest one."""
        first = bisect_right(self.sentences, span.start, key=lambda one: one.span.end)
        first = min(first, len(self.sentences) - 1)
        after = bisect_left(self.sentences, span.end, key=lambda one: one.span.start)
        return range(first, max(after, first + 1))


def _is_english(text: str) -> bool:
    """A terse family record has few function words, but many possessives and past tenses."""
    return is_english(text) or len(text.split()) <= 10 * len(_INFLECTED.findall(text))


class _Block(NamedTuple):
    """A paragraph."""

    start: int
    text: str


def _read(blocks: list[_Block]) -> Iterator[Sentence]:
    tale = _tale([block.text for block in blocks])
    for number, (start, text) in enumerate(blocks):
        if number in tale:
            closes = number + 1 not in tale and text[-1] == _CLOSERS[text[0]]
            start, text = start + 1, text[1 : len(text) - closes]
        # A single quotation mark that never closes was an apostrophe, as in 'tis and '90s.
        elided = "'" in _scan(text, "")[1]
        still_open = ""
        for span in _short_sentences(text):
            words = unwrap(span.of(text))
            narration, after = _scan(words.replace("'", "ʼ") if elided else words, still_open)
            outside = bool(tale) and number not in tale
            if words:
                span = Span(start + span.start, start + span.end)
                yield Sentence(span, words, number, narration, still_open, after, outside)
            still_open = after


def _short_sentences(text: str) -> Iterator[Span]:
    for start, end in sentences(text):
        if end - start <= _LONGEST_SENTENCE:
            yield Span(start, end)
        else:
            parts = chunks(text[start:end], _LONGEST_SENTENCE // 4, len)
            yield from (Span(start + part.start, start + part.end) for part in parts)


def _tale(blocks: list[str]) -> set[int]:
    """The paragraphs of a story within the story, if that is most of the text.

    Print opens a quotation on each of them and closes only the last. They read as narration.
    """
    quoted = {number for number, block in enumerate(blocks) if block[0] in '“"'}
    unclosed = {
        number for number in quoted if number + 1 in quoted and _scan(blocks[number], "")[1]
    }
    if 2 * sum(len(blocks[number]) for number in unclosed) < sum(map(len, blocks)):
        return set()
    return unclosed | {number + 1 for number in unclosed}


def _scan(text: str, still_open: str) -> tuple[str, str]:
    """The words outside quotation marks, and the marks left open at the end."""
    text = _TERM.sub(r"\1\2", text)
    narration = []
    position = 0
    for found in _MARK.finditer(text):
        mark = found[0]
        before, after = text[found.start() - 1 : found.start()], text[found.end() :][:1]
        if still_open and mark == _CLOSERS[still_open[-1]]:
            if mark not in "’'" or not (_is_letter(after) or before == "s"):  # else an apostrophe
                still_open = still_open[:-1]
                position = found.end()
        elif mark == "”" and "“" in still_open:  # an inner quotation was never closed
            still_open = still_open[: still_open.rindex("“")]
            position = found.end()
        elif mark in _CLOSERS and not (mark in "'\"" and _is_letter(before)):
            if not still_open:
                narration.append(text[position : found.start()])
            still_open = (still_open + mark)[:_DEEPEST]
    if not still_open:
        narration.append(text[position:])
    return " ".join(narration).strip(), still_open


def _is_letter(character: str) -> bool:
    return character.isalnum() and character < "\u3000"
