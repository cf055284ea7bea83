"""Who speaks to whom in English dialogue, where the page names both."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from colonyforge.forges.split import Span
from colonyforge.library.relations.english_kin import KIN, could_be, plain
from colonyforge.library.relations.english_names import SAYS
from colonyforge.library.relations.mentions import SLOT, Candidate, Mention, Mentions, slotted
from colonyforge.library.relations.result import Tie
from colonyforge.library.summarize.source import Source

_LONGEST_QUOTE = 500  # characters
_TAG = re.compile(
    rf"[”\"’'] (?:{SAYS}|returned) (?P<after>{SLOT})(?!['’]| and {SLOT})"
    rf"|(?:^|[”\"’'] )(?P<before>{SLOT})(?:, [^{SLOT}“”\",]{{1,60}},)? (?:\w+ly )?(?:{SAYS})"
    r"(?=(?: \w+ly)?[,.:])"
)
_ADDRESSED = re.compile(
    rf"(?:[“\"](?:(?:My )?[Dd]ear )?(?={SLOT}, (?:you|I|what|how|do|come)\b)"
    rf"|(?<=[a-z], )(?:(?:my )?dear(?:est)? )?(?={SLOT}(?:[,.?!][”\"]|[,;] (?:I|you|we|what)\b)))"
    rf"(?P<a>{SLOT})"
)
_DESCRIBED = re.compile(rf"(?:\b(?:{KIN}|man|woman|girl|boy|[OA]h)|{SLOT}), $")
_MY = re.compile(rf"\b[Mm]y (?:dear |poor |own )?(?P<kin>{KIN}) (?P<a>{SLOT})(?!['’])")
_ELDER = "father|mother|papa|mamma|dad|m[ou]m|aunt|uncle|sister|brother"
_CALLS = re.compile(
    rf"(?:, |[“\"])(?:(?:my )?dear )?({_ELDER})[,.?!]"
    rf"|{SLOT} to (?:his|her) ({_ELDER}|wife|husband)[,.]",
    re.I,
)


class _Turn(NamedTuple):
    """A paragraph with one named speaker."""

    sentences: list[int]
    tag: int
    speaker: Mention


def find(source: Source, mentions: Mentions, *, is_script: bool) -> Iterator[Candidate]:
    sentences = source.sentences
    paragraphs = groupby(range(len(sentences)), lambda index: sentences[index].paragraph)
    turns = [_turn(source, mentions, list(indexes)) for _, indexes in paragraphs]
    exchanges = [
        (first, second)
        for first, second in pairwise(turns)
        if first and second and _follows(source, first, second)
    ]
    if is_script:  # every speech follows another, so only a reply to a reply says who is meant
        exchanges = [
            (first, second)
            for (first, second), (third, fourth) in pairwise(exchanges)
            if second is third and first.speaker.person == fourth.speaker.person
        ]
    for first, second in exchanges:
        for tie in _tie(source, second.speaker, "talks with", first.speaker, first.tag, second.tag):
            yield Candidate(tie, lasting=False, slight=True, guessed=True)
    yield from _kin_addressed(source, mentions, exchanges)
    for turn in filter(None, turns):
        yield from _named_by(source, mentions, turn)


def _follows(source: Source, first: _Turn, second: _Turn) -> bool:
    """Whether one speaks straight after the other, with no story in between."""
    edges = ((first.sentences[-1], first.tag), (second.sentences[0], second.tag))
    return all(index == tag or not source.sentences[index].narration for index, tag in edges)


def _kin_addressed(
    source: Source, mentions: Mentions, exchanges: list[tuple[_Turn, _Turn]]
) -> Iterator[Candidate]:
    """One who keeps saying "father" when talking with the same man. Once may be for a bystander."""
    heard: defaultdict[tuple[str, str], dict[int, Tie]] = defaultdict(dict)
    for turn, other in (*exchanges, *((second, first) for first, second in exchanges)):
        for index in turn.sentences:
            for call in _CALLS.finditer(slotted(source.sentences[index].text, mentions[index])[0]):
                kin = plain((call[1] or call[2]).lower())
                if other.speaker.sex and could_be(kin, other.speaker.sex):
                    held = index, turn.tag, other.tag
                    for tie in _tie(source, other.speaker, f"{kin} of", turn.speaker, *held):
                        heard[tie.b, kin][index] = tie
    for ties in heard.values():
        likeliest, times = Counter(tie.a for tie in ties.values()).most_common(1)[0]
        if times >= max(2, 0.75 * len(ties)):
            yield next(Candidate(tie, guessed=True) for tie in ties.values() if tie.a == likeliest)


def _named_by(source: Source, mentions: Mentions, turn: _Turn) -> Iterator[Candidate]:
    """Those whom the speaker addresses by name, or calls "my sister Ann"."""
    for index in turn.sentences:
        sentence = source.sentences[index]
        text, slots = slotted(sentence.text, mentions[index])
        for found in (*_ADDRESSED.finditer(text), *_MY.finditer(text)):
            other = slots[found.start("a")]
            if other.form in sentence.narration or len(sentence.open_before) > 1:
                continue
            if found.re is _MY and could_be(found["kin"], other.sex):
                ties = _tie(
                    source, other, f"{plain(found['kin'])} of", turn.speaker, turn.tag, index
                )
                yield from (Candidate(tie, guessed=True) for tie in ties)
            elif found.re is _ADDRESSED and not _DESCRIBED.search(text[: found.start()]):
                ties = _tie(source, turn.speaker, "speaks to", other, turn.tag, index)
                yield from (Candidate(tie, lasting=False, slight=True) for tie in ties)


def _tie(source: Source, a: Mention, relation: str, b: Mention, *indexes: int) -> Iterator[Tie]:
    """A tie that quotes all of these sentences, unless they are too far apart."""
    span = Span(source.sentences[min(indexes)].span.start, source.sentences[max(indexes)].span.end)
    if span.end - span.start <= _LONGEST_QUOTE and a.person != b.person:
        yield Tie(a.person, b.person, relation, span)


def _turn(source: Source, mentions: Mentions, indexes: list[int]) -> _Turn | None:
    turns, verbs = [], 0
    for index in indexes:
        sentence = source.sentences[index]
        verbs += len(re.findall(rf"\b(?:{SAYS}|returned)\b", sentence.narration))
        if mentions[index] and sentence.narration != sentence.text:
            text, slots = slotted(sentence.text, mentions[index])
            for tag in _TAG.finditer(text):
                speaker = slots[tag.start("after" if tag["after"] else "before")]
                if speaker.form in sentence.narration:
                    turns.append(_Turn(indexes, index, speaker))
    return turns[0] if len(turns) == verbs == 1 else None
