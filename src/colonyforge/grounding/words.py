"""What code can tell about English and Chinese words without a model: terms, names and numbers."""

import re
import unicodedata

from colonyforge.forges.numerals import FIGURE, SMALL, TENS, value_of
from colonyforge.forges.split import HAN

_HAN_RUN = re.compile(f"[{HAN}]+")
_WORD = re.compile(f"[^\\W_{HAN}]+")
_OPENING = re.compile(r"(?:^|[.!?:…\n“‘\"])[\s“‘\"'(—-]*$")
_FUNCTION_WORDS = """
    a about after again all also although am an and another any are as at be because been before
    being both but by can could d did do does down during each even ever every for from had has have
    he her here hers herself him himself his how however i if in into is it its itself just ll m may
    me might more most much must my myself no nor not now of off on once one only or other our out
    over own re s said same shall she should since so some still such t than that the their them
    themselves then there these they this those though through thus to too under until up upon us ve
    very was we well were what when where which while who whom whose why will with would yet you
    your
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_PARTICLES = re.compile("[的了着是在和也便就都又而他她我你们这那个么呢吗]")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ing|ed|es|ly|e|(?<!s)s)$")

_SCALE = r"(?:dozen|hundred|thousand|million|billion)\b"
_SPELLED = (
    rf"(?:(?:{'|'.join(TENS)})(?:[- ](?:{'|'.join(SMALL[1:10])}))?"
    rf"|{'|'.join(SMALL)})\b"
)
_NUMBER = re.compile(
    rf"{FIGURE}(?: {_SCALE}|[百千万亿]+)?"
    rf"|\b(?:{_SPELLED}|{_SCALE})(?: {_SCALE}(?:(?: and)? {_SPELLED})?)*"
    r"|[零〇一二两三四五六七八九十百千][零〇一二两三四五六七八九十百千万亿]*"
)
# These are as often an article or an idiom as a count.
_SELDOM_COUNTS = frozenset({"one", "一", "十", "百", "千", "千万", "一一"})


def is_chinese(text: str) -> bool:
    return sum(map(len, _HAN_RUN.findall(text))) > len(_WORD.findall(text))


def is_english(text: str) -> bool:
    """Function words are half of English prose. A few Latin words get the benefit of the doubt."""
    found = words(text[:20_000])
    if is_chinese(text[:20_000]):
        return False
    if len(found) < 12:
        return all(word.isascii() for word in found)
    return sum(word in FUNCTION_WORDS and len(word) > 1 for word in found) >= 0.12 * len(found)


def plain(text: str) -> str:
    """Without accents or full-width forms, which people and models spell either way."""
    if text.isascii():
        return text
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


def words(text: str) -> list[str]:
    """The words and figures of a spaced script, in lower case."""
    return _WORD.findall(plain(text).casefold())


def terms(text: str) -> list[str]:
    """What a text is about: roughly stemmed content words and, for Chinese, character pairs."""
    found = [_SUFFIX.sub("", word) for word in words(text) if word not in FUNCTION_WORDS]
    for run in _HAN_RUN.findall(_PARTICLES.sub(" ", text)):
        found += [run[index : index + 2] for index in range(max(1, len(run) - 1))]
    return found


def names(text: str) -> list[str]:
    """Capitalised words, except where opening a sentence would explain the capital."""
    return [
        word[0]
        for word in _WORD.finditer(text)
        if word[0][0].isupper()
        and word[0].casefold() not in FUNCTION_WORDS
        and not _OPENING.search(text, max(0, word.start() - 6), word.start())
    ]


def numbers(text: str, *, loosely: bool = False) -> set[str]:
    """The numbers stated, in one spelling: "19", "nineteen" and "十九" all give "19".

    `loosely` also counts the likes of "one", which seldom are meant as numbers.
    """
    return {
        f"{value_of(number).normalize():f}"
        for number in _NUMBER.findall(" ".join(plain(text).casefold().split()))
        if loosely or number not in _SELDOM_COUNTS
    }
