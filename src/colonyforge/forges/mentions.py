"""The values that a text mentions: to check a model's answer, and to offer it a choice."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from colonyforge.contracts import Contract
from colonyforge.forges.numerals import SMALL, value_of

_MAX_CANDIDATES = 200
_HAN = r"\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W_{_HAN}]"  # of a script that has spaces between words
_TOKEN = re.compile(rf"{_LETTER}+(?:(?:[-_./@+']|://|:(?=\d)|,(?=\d{{3}}\b)){_LETTER}+)*")
_CURRENCY = re.compile(r"[$€£¥]\s?$|(?:usd|eur|gbp|rmb|cny)\s?$", re.IGNORECASE)
_MONEY = re.compile(r"\s?(?:[元块€]|美元|(?:dollar|euro?|pound|yuan|usd|rmb)s?\b)", re.IGNORECASE)
_COUNT = re.compile(
    r"\s?(?:[%天次个件位人张遍笔年月日]|(?:time|minute|hour|day|week|month|year|item)s?\b)",
    re.IGNORECASE,
)
_PRICED = re.compile(r"amount|price|cost|fee(?!t)|金额", re.IGNORECASE)
# What people give a number to. One that follows "card ending" is no order id and no amount.
_OWNERS = (
    "order|订单|单号",
    "card|卡|尾号",
    "phone|mobile|call me|电话|手机",
    "account|账户|账号",
    "customer|user|member|客户|用户|会员",
    "invoice|发票",
    "ticket|工单",
    "tracking|快递|运单",
    "zip|postcode|postal|邮编",
)
_OWNED = re.compile(
    f"(?:{'|'.join(f'({owner})' for owner in _OWNERS)})"
    r"(?:[ #:.编号码是为]|number|no|id|code|is|was|ending|ends|in|with|at|on){0,8}$",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?:(?<![0-9a-z_#.])(?<![0-9a-z][-/:,])|(?<=usd|eur|gbp|rmb|cny))"
    r"(-?)(\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,30})(?:\.(\d{1,30})|,(\d\d?))?(?![-/:.]?\d)([百千]?[万亿]|千|)",
    re.IGNORECASE,
)
_WORDS = {word: number for number, word in enumerate(SMALL[:13])} | {"twice": 2}
# 一 also starts many words that are not numbers.
_HAN_NUMBER = re.compile(
    r"(?!一[下起直样些定共])[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]*"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH, _DAY = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?", r"\b(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = (
    r"(?<!\d)(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)(?!\d)",
    rf"\b{_MONTH} {_DAY},? (?P<year>\d{{4}})",
    rf"{_DAY} (?:of )?{_MONTH},? (?P<year>\d{{4}})",
)
_IDENTIFIER = re.compile(r"(?i:(?:^|[_ -])(?:id|no|number|code|ref|reference|sku)s?$)|[a-z]Ids?$")


class Mentions:
    """A text, with full-width characters and the like in their plain forms."""

    def __init__(self, text: str) -> None:
        self.text = _plain(text)

    def find(self, value: str | float, field: dict[str, Any]) -> Any:
        """`value` if the text gives it, else None. A string comes back as the text spells it."""
        if not isinstance(value, str):
            return value if Decimal(str(value)) in self._numbers().values() else None
        value = _plain(value).strip()
        if value in self._dates():
            return value
        if not re.search(r"[^\W_]", value):
            return None
        # Whole tokens only: order 123 is not a mention of order 12, nor A-12 of 12.
        words = r"\s+".join(map(re.escape, value.split()))
        opening = rf"(?<!{_LETTER})(?<!{_LETTER}[-_@])(?<!\d[.,](?=\d))"
        closing = rf"(?!{_LETTER}|[-_@]{_LETTER}|(?<=\d)[.,]\d)"
        opening, closing = (
            edge if re.match(_LETTER, end) else ""
            for edge, end in ((opening, value[0]), (closing, value[-1]))
        )
        pattern = opening + words + closing
        if found := re.search(pattern, self.text) or re.search(pattern, self.text, re.IGNORECASE):
            return _fitting(found[0], field) or found[0]
        # Without a point it may be an identifier, whose spelling matters.
        return value if "." in value and self._has_number(value) else None

    def allows(self, prose: str) -> bool:
        """Whether the text gives every number, address and capitalised name in a rewording."""
        for sentence in re.split(r"[.!?] ", _plain(prose)):
            for place, token in enumerate(_TOKEN.findall(sentence)):
                named = place > 0 and token[0].isupper() and not re.match(r"I\b", token)
                exact = named or re.search(r"[\d@]", token)
                if exact and not (self.find(token, {}) or self._has_number(token)):
                    return False
        return bool(prose.strip())

    def candidates(self, name: str, field: dict[str, Any]) -> list[Any]:
        """The parts of the text that could be the value of a field."""
        found: list[Any]
        if field.get("type") in ("number", "integer"):
            found = self._quantities(name)
        elif field.get("format") == "date" or "date" in name.lower().split("_"):
            found = self._dates()
        elif field.get("format") == "email" or name.lower().endswith(("email", "email_address")):
            found = [token for token in _TOKEN.findall(self.text) if "@" in token]
        elif _IDENTIFIER.search(name):
            found = self._identifiers(name)
            if "pattern" in field:  # which may allow one with no digit
                found += [token for token in _TOKEN.findall(self.text) if token.isupper()]
        else:
            found = self._phrases()
        fitting = (_fitting(each, field) for each in dict.fromkeys(found))
        return list(dict.fromkeys(each for each in fitting if each is not None))[:_MAX_CANDIDATES]

    def _has_number(self, written: str) -> bool:
        digits = written.replace(",", "")
        plain = re.fullmatch(r"\d{1,30}(?:\.\d{1,30})?", digits)
        return bool(plain) and Decimal(digits) in self._numbers().values()

    def _is_anothers(self, start: int, name: str) -> bool:
        """Whether the words before `start` say that what follows is not the field `name`."""
        owned = _OWNED.search(self.text, max(start - 40, 0), start)
        if not owned or not owned.lastindex or name.lower() in ("id", "number", "reference"):
            return False
        return not re.search(_OWNERS[owned.lastindex - 1], name, re.IGNORECASE)

    def _quantities(self, name: str) -> list[float]:
        found = []
        for (start, end), number in self._numbers().items():
            money, count = (unit.match(self.text, end) for unit in (_MONEY, _COUNT))
            spelt = self.text[start].isalpha()
            if _PRICED.search(name) and not money and (count or spelt):
                continue
            if money or not self._is_anothers(start, name):
                found.append(int(number) if number == int(number) else float(number))
        return found

    def _identifiers(self, name: str) -> list[str]:
        """Tokens with a digit that are not money, counts, dates or addresses."""
        return [
            token[0]
            for token in _TOKEN.finditer(self.text)
            if re.search(r"\d", token[0])
            and not re.search(r"@|^\d+(?:[.,:]\d+)+$|^\d+(?:st|nd|rd|th|am|pm)$", token[0])
            and not re.fullmatch(_DATES[0], token[0])
            and not _CURRENCY.search(self.text[max(token.start() - 4, 0) : token.start()])
            and not _MONEY.match(self.text, token.end())
            and not (len(token[0]) <= 4 and _COUNT.match(self.text, token.end()))
            and not self._is_anothers(token.start(), name)
        ]

    def _phrases(self) -> list[str]:
        """Clauses, then runs of words within them: names first, then the shortest."""
        clauses = [part.strip() for part in re.split(r"[,.;:!?](?:\s|$)|[。、\n]", self.text)]
        units = [list(re.finditer(f"{_TOKEN.pattern}|[{_HAN}]", clause)) for clause in clauses]
        runs = [
            clause[first.start() : last.end()]
            for extra in range(4)
            for clause, words in zip(clauses, units, strict=True)
            for first, last in zip(words, words[extra:], strict=False)
        ]
        runs.sort(key=lambda run: not all(word[0].isupper() for word in run.split()))
        return [each for each in clauses + runs if not re.fullmatch(f"[{_HAN}]?", each)]

    def _numbers(self) -> dict[tuple[int, int], Decimal]:
        """Each number, by where it starts and ends."""
        numbers = {}
        for found in _NUMBER.finditer(self.text):
            sign, whole, point, comma, scale = found.groups()
            number = Decimal(f"{sign}{whole.replace(',', '')}.{point or comma or 0}")
            numbers[found.span()] = number * value_of(f"1{scale}")
        for found in _TOKEN.finditer(self.text):
            if found[0].lower() in _WORDS:
                numbers[found.span()] = Decimal(_WORDS[found[0].lower()])
        for found in _HAN_NUMBER.finditer(self.text):
            numbers[found.span()] = value_of(found[0][:20])
        return numbers

    def _dates(self) -> list[str]:
        dates = []
        for pattern in _DATES:
            for found in re.finditer(pattern, self.text.lower()):
                month = found["month"]
                number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
                with suppress(ValueError):
                    dates.append(date(int(found["year"]), number, int(found["day"])).isoformat())
        return dates


def _plain(text: str) -> str:
    # A Chinese comma ends a clause. Without the space it would join two numbers into one.
    return unicodedata.normalize("NFKC", text.replace("，", ", "))


def _fitting(value: Any, field: dict[str, Any]) -> Any:
    """`value`, in another case if the field's pattern demands that; None if it does not fit."""
    keys = ("type", "pattern", "minLength", "maxLength", "minimum", "maximum")
    rules = Contract.of({key: field[key] for key in keys if key in field})
    forms = (value, value.upper(), value.lower()) if isinstance(value, str) else (value,)
    return next((form for form in forms if not rules.faults(form)), None)
