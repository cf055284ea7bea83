"""Token counts without a tokenizer: an upper estimate for budgets, a lower one for checks."""

import re
import string

# Hundredths of a token for each UTF-8 byte of a kind, measured with the embedded model.
_COSTS = [
    ((string.ascii_lowercase + " ").encode(), 27),
    (string.ascii_uppercase.encode(), 70),
    (string.digits.encode(), 140),
    (bytes(range(0x80)), 100),
    (bytes(range(0x80, 0xC0)), 105),  # every byte of a character but its first
    (bytes([0xE1, *range(0xEA, 0xEE), 0xF0]), 90),  # the first, in Hangul, emoji and rare scripts
]
_CJK = r"\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef"
_CJK_CHARACTER = re.compile(f"[{_CJK}]")
_WORD = re.compile(rf"[^\s{_CJK}]{{1,16}}")


def estimate_tokens(text: str) -> int:
    """A count that errs high, even for a small vocabulary such as the embedded model's.

    Such a vocabulary spends a token on each digit and mark, and spells other scripts almost byte
    by byte.
    """
    rest = text.encode("utf-8", "surrogatepass")
    hundredths = 0
    for kind, cost in _COSTS:
        before = len(rest)
        rest = rest.translate(None, kind)
        hundredths += (before - len(rest)) * cost
    return (hundredths + 99) // 100


def was_cut(prompt: str, reported: int) -> bool:
    """Whether `reported` tokens are too few for any tokenizer to have spelt the whole prompt."""
    # Servers cut at their context size or half of it, so a count beside a power of two is suspect
    # and gets less benefit of the doubt.
    suspect = reported > 1000 and (reported + 4) - (1 << (reported + 4).bit_length() - 1) <= 8
    if reported <= 0 or (reported * 5 >= len(prompt) and not suspect):
        return False
    per_word, per_character = (0.95, 0.5) if suspect else (0.75, 0.2)
    words = _WORD.subn("", prompt)[1]
    characters = _CJK_CHARACTER.subn("", prompt)[1]
    return reported + 128 < words * per_word + characters * per_character
