"""Read a play or a transcript as if it were prose, so that the same rules fit it.

"LEO: Come in." becomes "Leo said, “Come in.”" Only the words change: every span is the text's own.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from colonyforge.forges.split import Span, sentences, unwrap
from colonyforge.library.summarize.source import Sentence, Source

_CAPITALS = r"[A-ZÀ-Þ][A-ZÀ-Þ'’-]+"
_LABEL = re.compile(
    r"^[ \t]*(?!(?i:act|scene|chapter|cast|characters|setting|time|place|note)\b)"
    rf"(?P<name>(?:(?:MRS?|MS|DR)\. )?{_CAPITALS}(?: {_CAPITALS}){{0,2}}"
    r"|(?:(?:Mrs?|Ms|Dr)\. )?[A-Z][a-z]+(?: [A-Z][a-z]+)?(?=:))"
    r"(?: [(\[][^)\]\n]{1,60}[)\]])?(?<!\bMR)(?<!\bMRS)(?<!\bMS)(?<!\bDR)[:.]\s",
    re.M,
)
_SPEECH_ENDS = re.compile(r"\n[ \t]*(?:\n|[(\[]|(?i:act|scene) )")
_I_OR_YOU = re.compile(r"\b(?:I|[Mm]y|[Yy]our?|[Tt]hou)\b")
_LINES_A_SPEECH = 8  # with more, the labels are headings in prose


def as_prose(source: Source) -> Source | None:
    """The one window of the source retold, or None if it is no script."""
    [window] = source.windows
    text = window.of(source.text)
    labels = list(_LABEL.finditer(text))
    speakers = Counter(label["name"] for label in labels)
    lines = sum(1 for line in text.split("\n") if line.strip())
    if sum(count > 1 for count in speakers.values()) < 2 or _LINES_A_SPEECH * len(labels) < lines:
        return None
    ends = [label.start() for label in labels[1:]] + [len(text)]
    speeches = [text[label.end() : end] for label, end in zip(labels, ends, strict=True)]
    # The fields of a form or a letter are labelled too, but seldom are sentences.
    spoken = sum(bool(re.match(r"[^\n]*[.?!,]", speech.lstrip())) for speech in speeches)
    if 2 * spoken <= len(labels) or 8 * sum(map(bool, map(_I_OR_YOU.search, speeches))) < spoken:
        return None

    retold = list(_cast_list(text[: labels[0].start()]))
    for number, (label, end) in enumerate(zip(labels, ends, strict=True), 1):
        retold += _turn(label, end, 2 * number)
    prose = source.narrowed(window)
    prose.sentences = [
        replace(one, span=Span(window.start + one.span.start, window.start + one.span.end))
        for one in retold
    ]
    prose.passage = "\n".join(one.text for one in retold)
    return prose


def _cast_list(text: str) -> Iterator[Sentence]:
    for line in re.finditer(r"\S(?:[^\n]*\S)?", text):
        words = re.sub(r" ?(?:[:–—]| -) ", ", ", unwrap(_plain(line[0])), count=1).rstrip(".") + "."
        yield Sentence(Span(*line.span()), words, 0, words, "", "", outside_tale=False)


def _turn(label: re.Match[str], end: int, paragraph: int) -> Iterator[Sentence]:
    """The speech, and then whatever lies before the next one, which nobody vouches for."""
    text, tag = label.string, f"{_plain(label['name'])} said,"
    stop = _SPEECH_ENDS.search(text, label.end(), end)
    edges = label.end(), stop.start() if stop else end, end
    for is_aside, (first, last) in enumerate(pairwise(edges)):
        found = sentences(body := _plain(text[first:last]))
        for span in found:
            start, words = first + span.start, unwrap(span.of(body))
            opens, closes = span == found[0], span == found[-1]
            words = "“" * opens + words + "”" * closes
            narration = tag if opens and not is_aside else ""
            yield Sentence(
                Span(label.start("name") if narration else start, first + span.end),
                f"{narration} {words}".lstrip(),
                paragraph + is_aside,
                narration,
                open_before="" if opens else "“",
                open_after="" if closes else "“",
                outside_tale=False,
            )


def _plain(text: str) -> str:
    """Names as prose spells them, and of the same length."""
    text = re.sub(r"\b[A-ZÀ-ÖØ-Þ]{2,}\b", lambda word: word[0].capitalize(), text)
    return re.sub(r"\b(?:Enter|Re-enter|Exit|Exeunt)\b", lambda word: word[0].lower(), text)
