"""Cut a text into sentences, and into chunks that fit a model's context.

Everything is returned as offsets into the source, so that whatever is built on a piece can cite it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

from colonyforge.errors import ColonyError
from colonyforge.files.long_text import LongText
from colonyforge.models.tokens import estimate_tokens

HAN = "\u3400-\u9fff\uf900-\ufaff"
"""The ideographs, for use inside a regular expression's character class."""

_UNSPACED = f"[{HAN}\u3000-\u30ff\uff00-\uffef]"
_WRAP_IN_CHINESE = re.compile(f"(?<={_UNSPACED}) (?={_UNSPACED})")
_STOP = re.compile(
    r"(?P<chinese>[。！？]+…*[”’」』）》)]*|[”」](?=[“「]))"
    r"|(?<![.!?…])(?P<marks>[.!?…]++)(?: ?[”’»)\]]|[\"'_*]|\[\^?\d{1,3}\])*+(?=\s)"
)
_NEXT_WORD = re.compile(r"\s*+[\"'“‘(\[_ ]{0,4}(\w*)")
_LAST_WORD = re.compile(r"[\w.]*$")
_LIST_ITEM = re.compile(r"\s*(?:[-*•+>]|#+|\d{1,3}[.)])\s")
_SET_APART = ("|", "```", "~~~", "---", "===", "<!--")  # Markdown's rows, fences and rules
_TITLES = re.compile(
    r"Mr|Mrs|Ms|Messrs|Mme|Mlle|MM|Dr|Prof|Rev|Hon|Gen|Col|Capt|Lt|Sgt|Gov|Sen|Rep|St|Mt"
    r"|vs|cf|e\.g|i\.e|[A-HJ-Z]|(?:[A-Z]\.)+[A-Z]"
)
_BEFORE_NUMBER = re.compile(
    r"no|nos|fig|vol|ch|pp?|art|sec|approx|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec", re.I
)
_COMMON_OPENER = re.compile(r"The|This|That|It|He|She|They|We|But|In")
_SPEECH_TAG = re.compile(r"""[?!][”’"']\s+(?:[A-Z][\w.]*\s+){1,2}(?:said|asked|cried|replied)\b""")
_PAUSES = (re.compile(r"[;；,，、]\s*"), re.compile(r"\s+"))
_WIDEST_WRAP = 160
_WINDOW = 2**20  # characters that are cut into chunks at a time
_UNSETTLED = 6  # chunks at the end of a window, which the text beyond it might still move
_BREAK_REACH = 2000  # characters


class Span(NamedTuple):
    """The characters `text[start:end]`."""

    start: int
    end: int

    def of(self, text: str | LongText) -> str:
        return text[self.start : self.end]


def unwrap(text: str) -> str:
    """The text on one line, with accents joined to their letters.

    A break inside Chinese was never a space, so it leaves none.
    """
    return _WRAP_IN_CHINESE.sub("", " ".join(normalize("NFC", text).split()))


def paragraphs(text: str) -> list[Span]:
    """Paragraphs, headings and list items. The lines of a hard-wrapped paragraph stay together."""
    lines = [Span(*line.span()) for line in re.finditer(r"[^\n]*\n|[^\n]+", text)]
    cuts = [
        line.end
        for line, following in pairwise(lines)
        if not _is_wrapped(line.of(text).strip(), following.of(text).rstrip())
    ]
    return list(_between(text, [0, *cuts, len(text)]))


def sentences(text: str) -> list[Span]:
    """The sentences in order, each with its closing quotes. Only whitespace lies between them."""
    return [sentence for paragraph in paragraphs(text) for sentence in _sentences(text, paragraph)]


def chunks(
    text: str | LongText, budget: int, size: Callable[[str], int] = estimate_tokens
) -> list[Span]:
    """Consecutive spans that together equal `text`, each of at most `budget` tokens.

    Cuts fall between paragraphs if they can, then between sentences, clauses, words and characters.
    Which of them is cut depends on the words there and not on the distance from the start, so an
    edit changes only the chunks near it. `size` is summed over a chunk's paragraphs, or over the
    parts of one that is too large.
    """
    found: list[Span] = []
    start, window = 0, _WINDOW
    while start < len(text):
        body = text[start : start + window]
        spans = _chunks(body, budget, size)
        if start + window < len(text):
            if len(spans) < 4 * _UNSETTLED:
                window *= 2
                continue
            # Nothing reaches across a cut between paragraphs, so the next window can start there.
            last = range(len(spans) - _UNSETTLED, len(spans) // 2, -1)
            between = (
                at for at in last if spans[at - 1].of(body).rstrip(" \t\u3000").endswith("\n")
            )
            del spans[next(between, last[0]) :]
        found += [Span(start + span.start, start + span.end) for span in spans]
        start = found[-1].end
    return found


def break_before(text: str | LongText, offset: int) -> int:
    """Where a paragraph starts shortly before `offset`; else a sentence; else `offset` itself."""
    if not 0 < offset < len(text):
        return min(max(0, offset), len(text))
    start = max(0, offset - _BREAK_REACH)
    body = text[start:offset]
    later = paragraphs(body)[1:] or sentences(body)[1:]
    return start + later[-1].start if later else offset


def _chunks(text: str, budget: int, size: Callable[[str], int]) -> list[Span]:
    edges = [0, *(paragraph.start for paragraph in paragraphs(text)[1:]), len(text)]
    paragraph_starts = set(edges)
    pieces: list[Span] = []
    sizes: list[int] = []
    for start, end in pairwise(edges):
        for piece, tokens in _fit(text, Span(start, end), budget, size):
            pieces.append(piece)
            sizes.append(tokens)
    ranks = [rank(piece.of(text)) + (piece.start in paragraph_starts) for piece in pieces]
    return [Span(pieces[run[0]].start, pieces[run[-1]].end) for run in pack(sizes, ranks, budget)]


def rank(content: str) -> float:
    """A number in [0, 1) that looks random and depends only on `content`."""
    return crc32(content.encode(errors="replace")) / 2**32


def pack(sizes: Sequence[int], ranks: Sequence[float], budget: int) -> list[range]:
    """Join neighbouring items into runs whose sizes sum to at most `budget`.

    The gap before each item is closed in order of that item's rank, unless the result would be too
    large. Filling from the left would move every later boundary after an insertion; here a
    boundary depends only on its surroundings. No two neighbouring runs would fit together.
    """
    # Each run is known at its two ends, which is all that closing a gap needs to look at.
    other_end = list(range(len(sizes)))
    total = list(sizes)
    cuts = {0, len(sizes)}
    for gap in sorted(range(1, len(sizes)), key=ranks.__getitem__):
        first, last = other_end[gap - 1], other_end[gap]
        joined = total[first] + total[last]
        if joined > budget:
            cuts.add(gap)
            continue
        other_end[first], other_end[last] = last, first
        total[first] = total[last] = joined
    return [range(start, end) for start, end in pairwise(sorted(cuts))]


def _between(text: str, edges: list[int]) -> Iterator[Span]:
    for start, end in pairwise(edges):
        piece = text[start:end]
        if stripped := piece.strip():
            first = end - len(piece.lstrip())
            yield Span(first, first + len(stripped))


def _sentences(text: str, paragraph: Span) -> Iterator[Span]:
    body = paragraph.of(text)
    cuts = [paragraph.start + stop.end() for stop in _STOP.finditer(body) if _ends(body, stop)]
    return _between(text, [paragraph.start, *cuts, paragraph.end])


def _is_wrapped(line: str, following: str) -> bool:
    if not line or not following or line.startswith("#") or _LIST_ITEM.match(following):
        return False
    if line.startswith(_SET_APART) or following.startswith(_SET_APART) or " | " in line + following:
        return False
    if following.lstrip()[0].islower():
        return True
    if following.startswith(("\u3000", "\t")) or line[-1] in "。！？":
        return False
    # A line that stops well short of the next one was ended by its author, not by the margin.
    return max(0.6 * len(following), 16) <= len(line) <= _WIDEST_WRAP


def _ends(paragraph: str, stop: re.Match[str]) -> bool:
    if stop["chinese"]:
        return not paragraph.startswith(("，", "；"), stop.end())
    following = _NEXT_WORD.match(paragraph, stop.end())
    after = following[1] if following else ""
    if after[:1].islower() or _SPEECH_TAG.match(paragraph, stop.end() - 2):
        return False
    if stop[0] != ".":
        return True
    preceding = _LAST_WORD.search(paragraph, max(0, stop.start() - 12), stop.start())
    before = preceding[0] if preceding else ""
    if _TITLES.fullmatch(before):
        return bool(_COMMON_OPENER.fullmatch(after))
    if before.isdigit() and len(before) == stop.start():  # the number of a list item
        return False
    return not (after[:1].isdigit() and _BEFORE_NUMBER.fullmatch(before))


def _fit(
    text: str, span: Span, budget: int, size: Callable[[str], int], level: int = 0
) -> Iterator[tuple[Span, int]]:
    """The span with its size or, if that is over budget, its parts at ever weaker pauses."""
    tokens = size(span.of(text))
    if tokens <= budget:
        yield span, tokens
        return
    length = span.end - span.start
    if length == 1:
        raise ColonyError(
            "invalid_input", f"A budget of {budget} tokens cannot hold one character. Raise it."
        )
    if level == 0:
        cuts = [sentence.start for sentence in _sentences(text, span)][1:]
    elif level <= len(_PAUSES):
        cuts = [pause.end() for pause in _PAUSES[level - 1].finditer(text, *span)]
    else:
        step = max(1, length * budget // (4 * tokens))
        cuts = list(range(span.start + step, span.end, step))
    for start, end in pairwise([span.start, *cuts, span.end]):
        if start < end:
            yield from _fit(text, Span(start, end), budget, size, level + 1)
