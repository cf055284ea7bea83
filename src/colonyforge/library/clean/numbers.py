"""Columns of numbers: separators, units and percent signs. What is ambiguous is left alone."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from statistics import median
from typing import Any, NamedTuple

PLAIN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"

_AMOUNT = re.compile(
    r"(?P<sign>[-−]?)(?P<before>[$€£¥₹]|USD|EUR|GBP|CNY|RMB)? ?(?P<inner>-?)"
    r"(?P<digits>[0-9](?:[0-9.,'’ \xa0\u202f]{0,40}[0-9])?)\s?"
    r"(?P<after>[%$€£¥₹]|°?[^\W\d_]+)?\.?(?P<label> [A-Z][^\d]*)?"
)
_SIMPLE = re.compile(r"[0-9]{1,30}(\.[0-9]{1,2})?")  # most numbers, and never ambiguous
_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}")
_UNITS = {
    spelling: spellings.split()[0]
    for spellings in [
        "% percent pct",
        "$ usd dollar",
        "€ eur euro",
        "£ gbp",
        "¥ cny rmb 元",
        "₹ inr",
        "oz ounce",
        "lb pound",
        "kg kilo kilogram 公斤 千克",
        "g gram 克",
        "mg milligram",
        "ml milliliter millilitre 毫升",
        "l liter litre 升",
        "km kilometer kilometre 公里",
        "m meter metre 米",
        "cm centimeter centimetre",
        "mm millimeter millimetre",
        "mi mile",
        "ft foot feet",
        "inch inches",
        "h hr hour 小时",
        "min minute 分钟",
        "s sec second 秒",
        "ms millisecond",
        "day 天",
        "yr year 岁",
        "pc piece 件 个",
        "unit",
        "kwh",
        "°c",
        "°f",
    ]
    for spelling in spellings.split()
}
_CURRENCIES = frozenset("$€£¥₹")
_GROUPED = {
    mark: re.compile(
        rf"([1-9][0-9]{{0,2}}([{group}'’ \xa0\u202f][0-9]{{3}})+|[0-9]+)(\{mark}[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


class Amount(NamedTuple):
    sign: str
    digits: str
    unit: str
    spelling: str
    label: str


def parse(text: str) -> Amount | None:
    """A number with at most one known unit. A name may follow it, as in `2 kg Family Pack`."""
    if _SIMPLE.fullmatch(text):
        return Amount("", text, "", "#", "")
    if not (found := _AMOUNT.fullmatch(text)):
        return None
    sign, before, inner, digits, after, label = found.groups("")
    unit = _unit(before or after)
    if (sign and inner) or (label and not after):
        return None
    if (before or after) and (not unit or (before and after and unit != _unit(after))):
        return None
    if not _SIMPLE.fullmatch(digits) and (not _readings(digits) or _ADDRESS.fullmatch(text)):
        return None
    spelling = text[len(sign) :].replace(inner + digits, "#", 1)
    return Amount("-" if sign or inner else "", digits, unit, spelling, label)


@lru_cache(1024)
def _unit(word: str) -> str:
    word = word.lower()
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s"), "") if len(word) > 2 else "")


def _readings(digits: str) -> dict[str, str]:
    """The plain number for each decimal mark that `digits` could have been written with."""
    if _SIMPLE.fullmatch(digits):
        return {".": digits} if "." in digits else {".": digits, ",": digits}
    return {
        mark: re.sub(rf"[^0-9{mark}]", "", digits).replace(",", ".")
        for mark, form in _GROUPED.items()
        if form.fullmatch(digits)
    }


def _plain(digits: str, mark: str) -> str | None:
    if _SIMPLE.fullmatch(digits):
        return digits
    readings = _readings(digits)
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    return readings.get(mark)


def learn(
    name: str, counts: Mapping[str, int], delimiter: str, declared: str
) -> dict[str, Any] | None:
    """The settings for a column of numbers, or None if it is not one."""
    amounts = [(amount, n) for text, n in counts.items() if (amount := parse(text))]
    total = sum(n for _, n in amounts)
    if not declared and (not total or total < 0.8 * sum(counts.values())):
        return None
    marks: Counter[str] = Counter()
    units: Counter[str] = Counter()
    for amount, n in amounts:
        units[amount.unit] += n
        if len(readings := _readings(amount.digits)) == 1:
            marks[next(iter(readings))] += n
    mark = next(iter(marks)) if len(marks) == 1 else ""
    settings: dict[str, Any] = {"decimal": mark, "declared": declared}

    # One way of writing, however unusual, is a convention. Only a mixture is an error.
    digits = [amount.digits for amount, _ in amounts]
    ungrouped = any(re.match("[0-9]{4}", one) for one in digits)
    foreign = delimiter != "," and mark == ","
    settings["separators"] = bool(declared or foreign or ungrouped or len(marks) > 1)
    bare = [(amount, n) for amount, n in amounts if not amount.unit]
    if not any("." in one or "," in one for one in digits) and not declared:
        settings["separators"] = False  # spaces between digits may be a telephone number

    named = {_unit(word) for word in re.findall(r"[%$€£]|[^\W\d_]+", name)} - {""}
    if len(used := units.keys() - {""}) != 1:
        used &= named  # with several units, only the header can say which is the column's
    if len(used) == 1:
        [unit] = used
        marked = [(amount, n) for amount, n in amounts if amount.unit == unit]
        spellings = {amount.spelling.rstrip("s") for amount, _ in marked}
        if unit in named and unit != "%":
            if declared or bare or len(spellings) > 1:
                settings |= {"unit": unit, "labels": True}
        elif declared and (unit in _CURRENCIES or not (bare or unit == "%")):
            settings["unit"] = unit
        elif (
            bare and (declared or units[""] > units[unit]) and (len(unit) > 1 or not unit.isalpha())
        ):
            settings |= _by_size(unit, _sizes(marked, mark), _sizes(bare, mark))
    settings["units"] = sorted(units.keys() - {""})
    settings["point_zero"] = any(amount.digits.endswith(".0") for amount, _ in bare)
    return settings


def informed(own: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """`own`, with the unit that earlier rows showed, if these have no other."""
    if "unit" in own or "unit" not in earlier or not set(own["units"]) <= {earlier["unit"]}:
        return dict(own)
    if earlier["unit"] == "%":  # whether 5% is 5 or 0.05 depends on the numbers beside it
        return dict(own)
    return {**own, "unit": earlier["unit"]}


def _sizes(amounts: list[tuple[Amount, int]], mark: str) -> list[float]:
    return [float(plain) for amount, _ in amounts if (plain := _plain(amount.digits, mark))]


def _by_size(unit: str, marked: list[float], bare: list[float]) -> dict[str, Any]:
    """A unit is noise if its numbers are like the bare ones. 5% may instead stand for 0.05."""
    if not marked or not bare:
        return {}
    # The more bare numbers there are, the better they show their range: 70°F is not among 5 to 35.
    slack = 3 if unit in _CURRENCIES else min(3, 1 + 8 / len(bare))
    low, high, usual = min(bare) / slack, max(bare) * slack, median(marked)
    same, fraction = low <= usual <= high, unit == "%" and low <= usual / 100 <= high
    if same and fraction:
        same = 1 / 3 <= usual / (median(bare) or 1) <= 3
        fraction = 1 / 3 <= usual / 100 / (median(bare) or 1) <= 3
    if same:
        return {"unit": unit}
    return {"unit": unit, "hundredths": True} if fraction and max(bare) <= 1 else {}


def tidy(text: str, settings: Mapping[str, Any]) -> str | None:
    """The cell as its column writes numbers, or None if it cannot be read for certain."""
    if not text.isascii() and re.search("[０-９]", text):
        return tidy(unicodedata.normalize("NFKC", text), settings)
    if settings["declared"] and (debit := re.fullmatch(r"\(([^()-]+)\)|([^()-]+)-", text)):
        return tidy(f"-{debit[1] or debit[2]}", settings)  # as accountants write it
    if settings["declared"] and (loose := re.fullmatch(r"\+([0-9].*)|(-?)(\.[0-9]+)", text)):
        return tidy(loose[1] or f"{loose[2]}0{loose[3]}", settings)
    if not (amount := parse(text)):
        usual = text in settings.get("words", ()) or re.fullmatch(PLAIN, text.removeprefix("+"))
        return text if usual else None
    strip = amount.unit and amount.unit == settings.get("unit")
    if amount.label and not (strip and settings.get("labels")):
        return None
    if not strip and (amount.unit or not settings["separators"]):
        return text
    mark = settings["decimal"]
    if settings["declared"] == "integer" and not mark and not amount.digits.endswith(".000"):
        mark = "." if "," in amount.digits else ""
    if not (plain := _plain(amount.digits, mark)):
        if not re.fullmatch(PLAIN, amount.digits):
            return None
        plain = amount.digits  # as it stands, which is no change
    if strip and len(plain.partition(".")[2]) > 15 and len(short := f"{float(plain):.15g}") < 12:
        plain = short  # the residue of binary arithmetic
    if strip and settings.get("hundredths"):
        plain = f"{Decimal(plain).scaleb(-2):f}"
    if settings["declared"] == "integer":
        plain = re.sub(r"\.0{1,2}$", "", plain)
    elif strip and not settings["point_zero"]:
        plain = plain.removesuffix(".0")
    return amount.sign + plain


def describe(settings: Mapping[str, Any]) -> str:
    unit = f", without {settings['unit']}" if "unit" in settings else ""
    return f"numbers are written plainly{unit}"
