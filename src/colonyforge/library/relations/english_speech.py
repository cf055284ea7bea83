"""Who speaks to whom in English dialogue, where the page names both."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from colonyforge.forges.split import Span
from colonyforge.library.relations.english_names import KIN, SAYS
from colonyforge.library.relations.mentions import SLOT, Candidate, Mention, Mentions, slotted
from colonyforge.library.relations.result import Tie
from colonyforge.library.summarize.source import Source

_LONGEST_QUOTE = 450  # characters
_TAG = re.compile(
    rf"[”\"’'] (?P<verb>{SAYS}) (?P<after>{SLOT})(?!['’])"
    rf"|(?:^|[”\"’'] )(?P<before>{SLOT})(?:, [^{SLOT}“”\",]{{1,60}},)? (?:\w+ly )?(?P<late>{SAYS})\b"
    r"(?=(?: \w+ly)?[,.:])"
)
_ANSWERS = re.compile("replied|answered|retorted")
_ADDRESSED = re.compile(
    rf"(?:“(?:(?:My )?[Dd]ear )?(?={SLOT}, (?:you|I|what|how|do|come)\b)"
    rf"|(?<=[a-z], )(?:(?:my )?dear(?:est)? )?(?={SLOT}[,.?!]”))(?P<a>{SLOT})"
)
_DESCRIBED = re.compile(rf"(?:\b(?:{KIN}|man|woman|girl|boy)|{SLOT}), $")
_MY = re.compile(rf"\b[Mm]y (?:dear |poor |own )?(?P<kin>{KIN}) (?P<a>{SLOT})(?!['’])")


class _Turn(NamedTuple):
    """A paragraph with one named speaker."""

    sentences: list[int]
    tag: int
    speaker: Mention
    verb: str


def find(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    sentences = source.sentences
    paragraphs = groupby(range(len(sentences)), lambda index: sentences[index].paragraph)
    turns = [_turn(source, mentions, list(indexes)) for _, indexes in paragraphs]

    def tie(a: Mention, b: Mention, relation: str, *indexes: int) -> Iterator[Tie]:
        span = Span(sentences[min(indexes)].span.start, sentences[max(indexes)].span.end)
        if span.end - span.start <= _LONGEST_QUOTE:
            yield Tie(a.person, b.person, relation, span)

    for first, second in pairwise(turns):
        if first and second and _ANSWERS.fullmatch(second.verb):
            for one in tie(second.speaker, first.speaker, "speaks to", first.tag, second.tag):
                yield Candidate(one, lasting=False, slight=True, guessed=True)
    for turn in filter(None, turns):
        for index in turn.sentences:
            sentence = sentences[index]
            text, slots = slotted(sentence.text, mentions[index])
            for found in (*_ADDRESSED.finditer(text), *_MY.finditer(text)):
                other = slots[found.start("a")]
                if other.form in sentence.narration or len(sentence.open_before) > 1:
                    continue
                if found.re is _MY:
                    for one in tie(other, turn.speaker, f"{found['kin']} of", turn.tag, index):
                        yield Candidate(one, guessed=True)
                elif not _DESCRIBED.search(text[: found.start()]):
                    for one in tie(turn.speaker, other, "speaks to", turn.tag, index):
                        yield Candidate(one, lasting=False, slight=True)


def _turn(source: Source, mentions: Mentions, indexes: list[int]) -> _Turn | None:
    turns, verbs = [], 0
    for index in indexes:
        sentence = source.sentences[index]
        verbs += len(re.findall(rf"\b(?:{SAYS})\b", sentence.narration))
        if mentions[index] and sentence.narration != sentence.text:
            text, slots = slotted(sentence.text, mentions[index])
            for tag in _TAG.finditer(text):
                speaker = slots[tag.start("after" if tag["after"] else "before")]
                if speaker.form in sentence.narration:
                    turns.append(_Turn(indexes, index, speaker, tag["verb"] or tag["late"]))
    return turns[0] if len(turns) == verbs == 1 else None
