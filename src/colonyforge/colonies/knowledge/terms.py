"""What is indexed of a text, and what a query asks for. SQLite stems the words afterwards."""

import re
import unicodedata
from itertools import zip_longest
from typing import NamedTuple

from colonyforge.forges.split import HAN, unwrap

_UNSPACED = f"{HAN}\u3041-\u30fa\u30fc"
_RUN = re.compile(f"[{_UNSPACED}]+")
_LETTER = f"[^\\W_{_UNSPACED}]"
_WORD = re.compile(f"{_LETTER}+")
_COMPOUND = re.compile(f"{_LETTER}+(?:[-_./@]{_LETTER}+)*")
_DIGIT = re.compile(r"\d")

# What people say around any question. It is left out of queries only.
_ENGLISH_FILLER = """
    a able about actually after again all already also am an and another any anyone anything are
    aren as at be because been before being but by can cannot cant could couldn d dear did didn do
    does doesn doing don dont down each even ever explain few find for from get gets getting give go
    going got had happen happens has hasn have haven having he hello help her here hers hey hi him
    his how i if im in info information into is isn it its just kindly know let like ll look m make
    many may me might more most much must my myself need needed needs no not now of off ok okay on
    one only or other our out over own please possible re really s same say see she should show so
    some someone something still such t take takes tell than thank thanks that the their them then
    there these they thing think this those through to too try trying up us ve very want wanted
    wants was wasn way we were what whats when where whether which while who whom whose why will
    with won wondering would yes yet you your
"""
_ENGLISH_STOPS = frozenset(_ENGLISH_FILLER.split())
_CHINESE_STOPS = re.compile(
    "请问|你好|您好|谢谢|麻烦|为什么|什么时候|什么|怎么样|怎么办|怎么|怎样|如何|可不可以|可以|能不能"
    "|能否|是不是|是否|有没有|没有|多少|多久|多长时间|哪里|哪些|哪个|需要|想要|知道|告诉|一下|一个"
    "|这个|那个|这些|那些|已经|还是|或者|但是|因为|所以|如果|关于|应该|现在"
    "|[的了吗呢吧啊呀我你您他她它们是被把和在这那想谁就都也很]"
)


class Unit(NamedTuple):
    """A word or a Chinese character of a query. A passage has it if it has one of the terms."""

    terms: tuple[str, ...]
    size: float
    """In words."""


def terms(text: str) -> str:
    """Words, Chinese characters and their pairs, in the order of the text and spaced apart."""

    def spaced(run: re.Match[str]) -> str:
        pairs = zip_longest(run[0], _pairs(run[0]), fillvalue="")
        return "".join(f" {character} {pair} " for character, pair in pairs)

    text = _fold(text)
    if not text.isascii():
        text = _RUN.sub(spaced, unwrap(text))
    return " ".join(re.findall(r"[^\W_]+", text))


def units(query: str) -> list[Unit]:
    """The parts of a query that say what it is about, each once."""
    query = _fold(query)
    found = []
    for compound in _COMPOUND.findall(query):
        words = _WORD.findall(compound)
        # The parts of `ORD-17` or `4.5` mean something only together.
        for word in [" ".join(words)] if _DIGIT.search(compound) else words:
            if word not in _ENGLISH_STOPS:
                found.append(Unit((word,), 1))
    for run in _RUN.findall(_CHINESE_STOPS.sub(" ", query)):
        # Where words end is unknown, so a character counts if it is next to either neighbour.
        around = [run[max(0, index - 1) : index + 2] for index in range(len(run))]
        found += [Unit((*(_pairs(part) or [part]),), 0.5) for part in around]
    sizes: dict[tuple[str, ...], float] = {}
    for unit in found:
        sizes[unit.terms] = min(1, sizes.get(unit.terms, 0) + unit.size)
    return [Unit(*unit) for unit in sizes.items()]


def identifier(cell: str) -> str:
    """The cell as `identifiers` would find it in a query, or "" if it is not a single token."""
    token = _fold(cell).removeprefix("#") if len(cell) <= 100 else ""
    return token if _COMPOUND.fullmatch(token) and _names_something(token) else ""


def identifiers(query: str) -> set[str]:
    """A short number in a sentence is a count. Alone, it is an identifier too."""
    tokens = _COMPOUND.findall(_fold(query))
    alone = len(units(query)) <= 1
    return {token for token in tokens if _names_something(token) and (alone or len(token) > 2)}


def is_code(token: str) -> bool:
    """Whether an identifier could not be a quantity, a date or a word: `a-17`, `0042`."""
    return bool(re.match(r"0\d+$|\d{7,}$|[^\W\d].*\d|.+@|\d+\D+\d+[^\W\d]", token))


def form(token: str) -> str:
    """What the identifiers of one series have in common."""
    return re.sub(r"\d", "0", token) if token.isdigit() else re.sub(r"\d+", "0", token)


def _names_something(token: str) -> bool:
    return bool(re.search(r"[\d@_-]", token))


def _pairs(run: str) -> list[str]:
    return [run[index : index + 2] for index in range(len(run) - 1)]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
