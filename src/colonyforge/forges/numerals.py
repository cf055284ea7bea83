"""The value of a number that is written in figures, in English words or in Chinese."""

import re
from decimal import Decimal

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
SMALL, TENS = _SMALL.split(), _TENS.split()
FIGURE = r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?"

_DIGITS = (
    {word: value for value, word in enumerate(SMALL)}
    | {word: 10 * value for value, word in enumerate(TENS, 2)}
    | {character: value for value, character in enumerate("零一二三四五六七八九")}
    | {"两": 2, "〇": 0}
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"十": 10, "百": 100, "千": 10**3, "万": 10**4, "亿": 10**8}
_PART = re.compile(rf"{FIGURE}|[a-z]+|[^\x00-\x7f]")


def value_of(number: str) -> Decimal:
    """`number` is in lower case, such as "1.5 million", "twenty-six" or "一万五"."""
    total = group = digits = Decimal(0)
    largest, parts = 0, _PART.findall(number)
    for part in parts:
        if scale := _SCALES.get(part):
            if scale < 10**4 and part != "thousand":
                group += (digits or 1) * scale
            elif scale > largest:  # it scales all that came before, as in 三万亿
                total, group = (total + group + digits or Decimal(1)) * scale, Decimal(0)
                largest = scale
            else:
                total, group = total + (group + digits or 1) * scale, Decimal(0)
            digits = Decimal(0)
        elif part in _DIGITS:
            # Chinese years are read out digit by digit; "twenty-six" is a sum.
            digits = digits * (1 if part.isascii() else 10) + _DIGITS[part]
        elif part != "and":
            digits = Decimal(part.replace(",", ""))
    # In 一百五 the last digit counts tens; in 一百零五, ones.
    if len(parts) > 2 and parts[-2] in ("百", "千", "万", "亿"):
        digits *= _SCALES[parts[-2]] // 10
    return total + group + digits
