"""Numbers, dates, currencies and names: what must be in the source, and can be compared by code."""

import re

from colonyforge.grounding.words import names, numbers, plain, words

_MONTH_NAMES = """January February March April May June July August September October November
    December"""
_MONTHS = _MONTH_NAMES.split()
_BY_START = {month[:3].lower(): month for month in _MONTHS}
_MONTH = rf"({'|'.join([*_MONTHS, *_BY_START, 'sept'])})\b"
_DAY = r"([0-3]?[0-9])(?:st|nd|rd|th)?\b(?![.,:][0-9])"
_ISO_DATE = re.compile(r"\b([0-9]{4})-(0[1-9]|1[0-2])-([0-3][0-9])(?![0-9])T?")
_DAY_FIRST = re.compile(rf"(?<![\w.,]){_DAY} (?:of )?(?!may [a-z]){_MONTH}", re.I)
_MONTH_FIRST = re.compile(rf"\b{_MONTH}\.? {_DAY}", re.I)
_NAMED_TIME = re.compile(
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    rf"|{'|'.join(month for month in _MONTHS if month not in ('March', 'May'))})",
    re.I,
)
_NEGATIVE = re.compile(r"(?<![^\s(:=])[-−][$€£]?([0-9][0-9,.]*)")
# Text that has been through a tokenizer or a scanner has "10, 000" and "98. 7".
_BROKEN_FIGURE = re.compile(r"(?<=[0-9])(\.(?= [0-9])|,(?= [0-9]{3}\b)) ")
_FIGURE = re.compile(r"[\d$€£%]")
_CURRENCIES = {"$": " dollars ", "€": " euros ", "£": " pounds ", "%": " percent "}
_CODES = {"usd": "$", "eur": "€", "gbp": "£", "per cent": "%"}
_CURRENCY = re.compile(r"dollar|euro(?=s?\b)|pound")
_ABBREVIATED = re.compile(r"(?<=[0-9])(bn|m|k)\b")
_SCALES = {"bn": " billion", "m": " million", "k": " thousand"}
_IDENTIFIER = re.compile(r"\b(?:[a-z]{1,12}[-_]?[0-9][\w-]{0,40}|[0-9]{5,})\b", re.A | re.I)
_AMOUNT = re.compile(
    r"(?<![\w.,-])[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?(?: (?:thousand|million|billion))?\b"
)
_TITLES = frozenset({"Mr", "Mrs", "Ms", "Dr", "Yes"})


def spelled_out(text: str) -> str:
    """With ISO dates, currency signs and sums such as "£3m" as prose would have them."""
    text = plain(text)
    if not (_FIGURE.search(text) or any(map(text.casefold().__contains__, _CODES))):
        return " ".join(text.split())  # as with most sentences of a book
    text = _ISO_DATE.sub(lambda it: f"{int(it[3])} {_MONTHS[int(it[2]) - 1]} {it[1]} ", text)
    text = re.sub(rf"(?i)\b(?:{'|'.join(_CODES)})\b", lambda it: _CODES[it[0].lower()], text)
    text = re.sub(
        r"[$€£] ?[0-9.,]+\w+",
        lambda money: _ABBREVIATED.sub(lambda it: _SCALES[it[1]], money[0]),
        text,
    )
    return " ".join(re.sub("[$€£%]", lambda sign: _CURRENCIES[sign[0]], text).split())


def particulars(text: str, *, loosely: bool = False) -> set[str]:
    """The numbers, days and currencies that a text states, each in one spelling.

    `loosely` is for a source: it adds what may be meant, where a claim counts only what surely is.
    """
    found = _particulars(text, loosely)
    if loosely and (mended := _BROKEN_FIGURE.sub(r"\1", text)) != text:
        found |= _particulars(mended, loosely)
    return found


def _particulars(text: str, loosely: bool) -> set[str]:
    written, text = text, spelled_out(text)
    negative, days = set(), []
    if _FIGURE.search(text):
        negative = {f"-{value}" for found in _NEGATIVE.findall(written) for value in numbers(found)}
        days = _DAY_FIRST.findall(text) + [found[::-1] for found in _MONTH_FIRST.findall(text)]
    return (
        numbers(text, loosely=loosely)
        | negative
        | {f"{int(day)} {_BY_START[month[:3].lower()]}" for day, month in days}
        | {name.title() for name in _NAMED_TIME.findall(text)}
        | {_BY_START[month[:3].lower()] for _, month in days}
        | set(_CURRENCY.findall(text.lower()))
    )


def respelt(passage: str, claim: str) -> tuple[str, str]:
    """The two with equal amounts spelt alike. A model takes 1,200,000 and 1.2m to differ."""
    written, wanted = spelled_out(passage), spelled_out(claim)
    spellings = {frozenset(numbers(amount)): amount for amount in _AMOUNT.findall(written)}
    alike = _AMOUNT.sub(lambda it: spellings.get(frozenset(numbers(it[0])), it[0]), wanted)
    return (passage, claim) if alike == wanted else (written, alike)


def lacking(claim: str, passage: str) -> list[str]:
    """The claim's numbers, days and currencies that the passage does not state."""
    stated = particulars(passage, loosely=True)
    # A figure that is only ever negative in the passage is not the positive one.
    stated -= {one[1:] for one in stated if one[0] == "-" and one not in particulars(claim)} - (
        particulars(_NEGATIVE.sub(" ", passage), loosely=True)
    )
    wanted = particulars(claim)
    if not _CURRENCY.search(" ".join(stated)):  # a bare figure, as in a table, names no currency
        wanted = {one for one in wanted if not _CURRENCY.fullmatch(one)}
    return sorted(wanted - stated)


def identifiers(text: str) -> set[str]:
    """Codes such as "A-101", in lower case."""
    return {name.casefold() for name in _IDENTIFIER.findall(text)}


def about_another(asked: set[str], text: str) -> bool:
    """Whether the text names none of these identifiers, but another of the same series."""
    told = identifiers(text)
    series = {re.sub("[0-9]+", "0", name) for name in asked}
    return asked.isdisjoint(told) and any(re.sub("[0-9]+", "0", name) in series for name in told)


def proper_names(claim: str) -> list[str]:
    """The claim's names, other than those of times, which `particulars` compares."""
    found = names(claim)
    times = {*_MONTHS, *map(str.title, _BY_START)} if particulars(claim) else set()
    return [
        name
        for name in found
        if name not in _TITLES and name not in times and words(name)[0] not in _CODES
    ]
