"""Chinese wordings that state a relation. No embedded model can confirm them, so they are few."""

import re
from collections.abc import Iterator

from colonyforge.forges.split import HAN, Span
from colonyforge.library.relations.chinese_cast import KIN, surname_of
from colonyforge.library.relations.mentions import SLOT, Candidate, Mentions, slotted
from colonyforge.library.relations.result import Tie
from colonyforge.library.summarize.source import Source

_A, _B, _KIN = f"(?P<a>{SLOT})", f"(?P<b>{SLOT})", f"(?P<kin>{KIN})"
_OPENS = f"(?<![{HAN}{SLOT}、])"
_WHOLE = f"(?![之的]|{KIN}|部|手下|家|军|兵)"
_NOUNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_B}(?:[之的]|部下|手下)?{_KIN}{_A}(?![之的])",
        rf"{_OPENS}{_B}(?:[令命遣使与同]|带|乃[令命遣与])其?{_KIN}{_A}(?![之的])",
        rf"{_A}(?:，字..)?，?(?:乃是?|即|[就正便]?是)[{HAN}]{{0,4}}?{_B}[之的]{_KIN}(?=[也，。；、！])",
        rf"{_OPENS}{_A}[^{SLOT}。]{{0,4}}[拜认]{_B}为{_KIN}(?=[，。；])(?P<reverse>)",
    )
]
# Classical prose goes on about a person by the last character of their name.
_SHORTENED = re.compile(rf"{_OPENS}(?P<given>[{HAN}])(?:之|[令命遣与])?{_KIN}{_A}(?![之的])")
_ONE_SURNAME = re.compile("[长次幼少三四]?子|[族从宗堂胞]?[兄弟]|[父侄孙叔]")
_PLAIN = {"子": "儿子", "女": "女儿", "父": "父亲", "母": "母亲", "妻": "妻子", "孙": "孙子"}
_PLAIN |= {"兄": "哥哥", "弟": "弟弟", "妹": "妹妹", "姊": "姐姐", "婿": "女婿"}
_THEN = "[遂便即乃又就急却]{0,2}"
_DEEDS = {
    relation: re.compile(_OPENS + pattern)
    for relation, pattern in {
        "结拜": rf"{_A}{_THEN}[与和同]{_B}(?:结为兄弟|结拜|结义)",
        "夫妻": rf"{_A}{_THEN}(?:娶了?|嫁给了?|[与和](?=.(?:结婚|成亲))){_B}{_WHOLE}",
        "杀死": rf"(?:{_A}{_THEN}(?:杀了|斩了|杀死了?|刺死){_B}{_WHOLE})",
        "交战": rf"{_A}[^{SLOT}。，]{{0,4}}(?:，?直取|来战|接战|[与和](?=.(?:交战|交锋|厮杀)))"
        + _B
        + _WHOLE,
        "命令": rf"{_A}(?:大[喜怒惊]，)?{_THEN}(?:令|命|遣|吩咐|分付){_B}{_WHOLE}",
        "交谈": rf"{_A}{_THEN}(?:笑?[谓问告](?=.[曰道])|[对向](?=.[说道])|[与和](?=.商[议量])){_B}",
    }.items()
}
_DOUBT = re.compile("[若倘诈假冒？]|如果|不是|并非|以为|莫非|谎|梦|听说|据说|自称")
_NEAR = 6  # sentences


def find(source: Source, mentions: Mentions) -> Iterator[Candidate]:
    for index, (sentence, here) in enumerate(zip(source.sentences, mentions, strict=True)):
        if not here or _DOUBT.search(sentence.text):
            continue
        text, slots = slotted(sentence.text, here)
        for pattern in _NOUNS:
            for found in pattern.finditer(text):
                a, b = (slots[found.start(group)].person for group in "ab")
                kin = found["kin"]
                if "reverse" in pattern.groupindex:
                    a, b = b, a
                # Without 之, one character between two names may be part of either.
                if len(found[0]) > 3 or _are_family(a, b, kin) or kin in "妻妾母":
                    yield Candidate(Tie(a, b, _PLAIN.get(kin, kin), sentence.span))
        for found in _SHORTENED.finditer(text):
            a, kin = slots[found.start("a")].person, found["kin"]
            b = surname_of(a) + found["given"]
            for earlier in range(index, max(-1, index - _NEAR), -1):
                if _are_family(a, b, kin) and any(one.person == b for one in mentions[earlier]):
                    span = Span(source.sentences[earlier].span.start, sentence.span.end)
                    yield Candidate(Tie(a, b, _PLAIN.get(kin, kin), span), guessed=True)
                    break
        for relation, pattern in _DEEDS.items():
            for found in pattern.finditer(text):
                first, second = (slots[found.start(group)] for group in "ab")
                if sentence.text[first.start : second.end] in sentence.narration:
                    tie = Tie(first.person, second.person, relation, sentence.span)
                    lasting = relation in ("结拜", "夫妻")
                    yield Candidate(tie, lasting=lasting, slight=relation == "交谈")


def _are_family(a: str, b: str, kin: str) -> bool:
    return bool(_ONE_SURNAME.fullmatch(kin)) and surname_of(a) == surname_of(b) != ""
