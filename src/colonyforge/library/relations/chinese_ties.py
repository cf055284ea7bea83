"""Chinese wordings that state a relation. No embedded model can confirm them, so they are few."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from colonyforge.forges.split import HAN, Span
from colonyforge.library.relations.chinese_cast import KIN, surname_of
from colonyforge.library.relations.mentions import SLOT, Candidate, Mention, Mentions, slotted
from colonyforge.library.relations.result import Tie
from colonyforge.library.summarize.source import Sentence, Source

_A, _B, _KIN = f"(?P<a>{SLOT})", f"(?P<b>{SLOT})", f"(?P<kin>{KIN})"
_OPENS = f"(?<![{HAN}{SLOT}、])"
_WHOLE = f"(?![之的]|{KIN}|部|手下|家|军|兵)"
_OF = "(?:家里?|府上)?(?:唯一|最好|最要好)?[之的](?:好|亲|[大小](?=[儿女]))?"
_NOUNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_B}(?:[之的]|部下|手下)?{_KIN}{_A}(?![之的])",
        rf"{_OPENS}{_B}(?:[令命遣使与同]|带|乃[令命遣与])其?{_KIN}{_A}(?![之的])",
        rf"{_A}(?:，字..)?，?(?:乃是?|即|(?:[就正便也]|曾经?|原来)?是)[{HAN}]{{0,4}}?{_B}{_OF}{_KIN}(?=[也，。；、！])",
        rf"{_OPENS}{_A}[和与跟]{_B}是(?:好|一对)?(?P<kin>朋友|夫妻|兄弟|姐妹|同学|同事|邻居)(?=[，。；])",
        rf"{_OPENS}{_B}(?:和{SLOT})?有一?[个位]{_KIN}，?名?叫做?{_A}(?=[，。；])",
        rf"{_OPENS}{SLOT}和{_B}有一?[个位]{_KIN}，?名?叫做?{_A}(?=[，。；])",
        rf"{_OPENS}{_B}(?:[和跟]|带着|陪着?)(?=[{HAN}]{{2}}){_KIN}{_A}(?![之的])",
        rf"{_OPENS}{_B}有[两三四]个{_KIN}[，：](?=(?:{SLOT}、)*{SLOT}和{SLOT}[，。；]){_A}",
        rf"{_OPENS}{_B}有[两三四]个{_KIN}[，：](?:{SLOT}、)*{SLOT}和{_A}(?=[，。；])",
        rf"{_OPENS}{_B}有[三四]个{_KIN}[，：]{SLOT}、{_A}(?=(?:、{SLOT})?和{SLOT}[，。；])",
        rf"^{_B}(?![之的])[^{SLOT}。他她“”]{{1,20}}，(?P<kin>儿子|女儿|哥哥|弟弟|姐姐|妹妹|父亲){_A}"
        "(?![之的])(?P<namesake>)",
        rf"{_B}的{_KIN}(?:是|名?叫做?){_A}(?=[，。；])",
        rf"{_OPENS}{_A}[^{SLOT}。]{{0,4}}[拜认]{_B}为{_KIN}(?=[，。；])(?P<reverse>)",
    )
]
# Classical prose goes on about a person by the last character of their name.
_SHORTENED = re.compile(
    rf"{_OPENS}[{HAN}](?=之?(?:{KIN}){SLOT}|(?:大[喜怒]，)?[遂便即乃又急]?[令命遣谓与问唤召]|笑?曰)"
)
_ONE_SURNAME = re.compile("[长次幼少三四]?子|[族从宗堂胞]?[兄弟]|[父侄孙叔]")
_PLAIN = {"子": "儿子", "女": "女儿", "父": "父亲", "母": "母亲", "妻": "妻子", "孙": "孙子"}
_PLAIN |= {"兄": "哥哥", "弟": "弟弟", "妹": "妹妹", "姊": "姐姐", "婿": "女婿"}
_THEN = "(?:[去前今那]年|后来|终于|已经|最后)?[遂便即乃又就急却]{0,2}"
_DEEDS = {
    relation: re.compile(_OPENS + pattern)
    for relation, pattern in {
        "结拜": rf"{_A}{_THEN}[与和同]{_B}(?:结为兄弟|结拜|结义)",
        "夫妻": rf"{_A}{_THEN}(?:娶了?|嫁给了?|[与和](?=.(?:结婚|成亲))){_B}{_WHOLE}",
        "离婚": rf"{_A}{_THEN}[与和跟]{_B}离了?婚",
        "爱上": rf"{_A}{_THEN}(?:爱上了|深?爱着){_B}{_WHOLE}",
        "杀死": rf"(?:{_A}{_THEN}(?:杀了|斩了|杀死了?|刺死){_B}{_WHOLE})",
        "交战": rf"{_A}[^{SLOT}。，]{{0,4}}(?:，?直取|来战|接战|[与和](?=.(?:交战|交锋|厮杀)))"
        + _B
        + _WHOLE,
        "命令": rf"{_A}(?:大[喜怒惊]，)?{_THEN}(?:令|命|遣|吩咐|分付|差)(?:{SLOT}、)?{_B}{_WHOLE}",
        "召见": rf"{_A}{_THEN}[唤召]{_B}(?=[入至商问分吩曰])",
        "交谈": rf"{_A}{_THEN}(?:笑?[谓问告](?=.[曰道])|[对向](?=.[说道])|[与和](?=.商[议量])){_B}",
    }.items()
}
_SPEAKS = re.compile(rf"{_OPENS}{_A}(?:大?[笑怒喜惊哭叹问答]){{0,2}}(?:曰|道|说道?)[：，:][“「]")
_SPOKE = re.compile(rf"{_A}[^，。{SLOT}]{{0,12}}[说问道][，。]")
_LONGEST_EXCHANGE = 120  # characters
_DOUBT = re.compile(
    "[若倘诈假冒？谎梦谣]|如果|要是|不是|并非|莫非|以为|认为|觉得|怀疑|相信|[听据传]说|[相据]传|[自声]称"
    f"|(?:人|都|家|{SLOT}|[他她]们?)说(?![：道起])|说是|[戏剧]里|剧中|扮|也许|或许|可能|好像|希望|其实不"
)
_SOMEBODY = re.compile(f"^[之的]|[他她人员生师长孩个位名给找见等“]|{KIN}")
_ASSERTS = re.compile("[是叫]")
_NEAR = 5  # sentences


class _Named(NamedTuple):
    mention: Mention
    sentence: int
    """Where the name was last given in full."""


def find(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    yield from _exchanges(source, mentions)
    last_speaker = None
    for index, sentence in enumerate(source.sentences):
        text, named = _expanded(source, mentions, index)
        # One speech opens the sentence straight after another has closed.
        speaks = _SPEAKS.search(text) if not sentence.open_before else None
        speaker = named[speaks.start("a")] if speaks else None
        if speaks and speaker and last_speaker and not speaks.start():
            yield from _exchange(source, index, speaker, last_speaker)
        if not sentence.open_before:
            last_speaker = speaker
        if len(named) > 1 and not _DOUBT.search(text):
            for a, b, relation in (*_kin(text, named, sentence), *_deeds(text, named, sentence)):
                yield _candidate(source, index, a, b, relation)


def _exchanges(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    """Paragraphs in a row that each open with a speech and then name its speaker."""
    sentences, speakers = source.sentences, dict[int, _Named]()
    for index, (speech, tag) in enumerate(pairwise(sentences), 1):
        if speech.paragraph == tag.paragraph and not speech.narration.strip() and mentions[index]:
            if not _SPOKE.match(slotted(tag.text, mentions[index])[0]):
                continue
            speakers[tag.paragraph] = speaker = _Named(mentions[index][0], index - 1)
            if earlier := speakers.get(tag.paragraph - 1):
                yield from _exchange(source, index, speaker, earlier)


def _exchange(source: Source, last: int, a: _Named, b: _Named) -> Iterator[Candidate]:
    reply = _candidate(source, last, a, b, "交谈")
    if reply.tie.span.end - reply.tie.span.start <= _LONGEST_EXCHANGE:
        yield reply


def _candidate(source: Source, last: int, a: _Named, b: _Named, relation: str) -> Candidate:
    first = min(a.sentence, b.sentence)
    span = Span(source.sentences[first].span.start, source.sentences[last].span.end)
    return Candidate(
        Tie(a.mention.person, b.mention.person, relation, span, "夫妻" * (relation == "离婚")),
        lasting=relation in ("结拜", "夫妻") or relation not in _DEEDS,
        slight=relation in ("交谈", "召见"),
        guessed=first < last,
    )


def _expanded(source: Source, mentions: Mentions, index: int) -> tuple[str, dict[int, _Named]]:
    """The sentence with slots, also for one character that ends just one name used nearby."""
    text, slots = slotted(source.sentences[index].text, mentions[index])
    named = {offset: _Named(mention, index) for offset, mention in slots.items()}
    if text.startswith(("他的", "她的")) and (
        subject := _lone_subject(source, mentions, index - 1)
    ):
        named[0], text = _Named(subject, index - 1), SLOT + text[1:]
    for short in _SHORTENED.finditer(text):
        bearers = {
            mention.person: _Named(replace(mention, form=short[0]), earlier)
            for earlier in range(max(0, index - _NEAR), index + 1)
            for mention in mentions[earlier]
            if mention.form == surname_of(mention.form) + short[0] == mention.person
        }
        if len(bearers) == 1:
            named[short.start()] = bearers.popitem()[1]
            text = text[: short.start()] + SLOT + text[short.end() :]
    return text, named


def _lone_subject(source: Source, mentions: Mentions, index: int) -> Mention | None:
    """The person whom a sentence opens with, if it speaks of nobody else."""
    if index < 0 or len(mentions[index]) != 1 or mentions[index][0].start:
        return None
    sentence, subject = source.sentences[index], mentions[index][0]
    is_plain = sentence.paragraph == source.sentences[index + 1].paragraph
    rest = sentence.text[subject.end :]
    is_alone = rest.startswith(("是", "今年")) or not _SOMEBODY.search(rest)
    return subject if is_plain and is_alone else None


def _kin(
    text: str, named: dict[int, _Named], sentence: Sentence
) -> Iterator[tuple[_Named, _Named, str]]:
    for pattern in _NOUNS:
        for found in pattern.finditer(text):
            if _ASSERTS.search(found[0]) and found["kin"] not in sentence.narration:
                continue  # only a character's word
            a, b, kin = named[found.start("a")], named[found.start("b")], found["kin"]
            if "reverse" in pattern.groupindex:
                a, b = b, a
            if "namesake" in pattern.groupindex and a.mention.person[0] != b.mention.person[0]:
                continue
            # Without 之, one character between two names may be part of either.
            is_clear = len(found[0]) > 3 or kin in "妻妾母"
            if is_clear or _are_family(a.mention.person, b.mention.person, kin):
                yield a, b, _PLAIN.get(kin, kin)


def _deeds(
    text: str, named: dict[int, _Named], sentence: Sentence
) -> Iterator[tuple[_Named, _Named, str]]:
    """Only what the narrator says: characters lie, guess and plan."""
    for relation, pattern in _DEEDS.items():
        for found in pattern.finditer(text):
            words = enumerate(found[0], found.start())
            said = "".join(named[at].mention.form if at in named else one for at, one in words)
            if said in sentence.narration:
                yield named[found.start("a")], named[found.start("b")], relation


def _are_family(a: str, b: str, kin: str) -> bool:
    return bool(_ONE_SURNAME.fullmatch(kin)) and surname_of(a) == surname_of(b) != ""
