"""Which values are misspellings of which. Being rare and alike is never enough by itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from functools import lru_cache

Counts = Mapping[str, int]

_COMMON = 3  # a right value occurs this often, and this many times as often as its misspelling
_SLIP_ODDS = 50  # nobody hits the same wrong key in more than one row in this many
_MAX_COMMON = 2000
_MAX_LENGTH = 300


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _shared(one: str, other: str) -> int:
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


def _difference(one: str, other: str) -> tuple[str, str]:
    start = _shared(one, other)
    one, other = one[start:], other[start:]
    end = _shared(one[::-1], other[::-1])
    return one[: len(one) - end], other[: len(other) - end]


@lru_cache(2**14)
def _edits(one: str, other: str) -> int:
    one, other = _difference(one, other)
    if len(one) == 2 and one == other[::-1]:
        return 1
    if min(len(one), len(other)) < 2 or max(len(one), len(other)) > _MAX_LENGTH:
        return max(len(one), len(other))
    steps = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    return sum(max(b - a, d - c) for tag, a, b, c, d in steps if tag != "equal")


@lru_cache(2**14)
def _is_variant(one: str, other: str) -> bool:
    """Whether two values differ as codes do: `Ward 3` and `Ward 4`, `Type A` and `Type B`."""
    words, others = (Counter(re.findall(r"[^\W_]+|[+#]", text)) for text in (one, other))
    own, theirs = "".join((words - others).elements()), "".join((others - words).elements())
    if re.findall(r"\d", one) != re.findall(r"\d", other):
        wrong, right = _difference(one, other)
        # A letter in place of a digit inside a number is a slip; a changed number is not.
        return not (len(wrong) == len(right) == 1 and wrong.isalpha() and theirs.isdigit()) or (
            len(theirs) < 3
        )
    return bool(own or theirs) and max(len(own), len(theirs)) <= 3 and len(other) > len(theirs)


@lru_cache(2**14)
def is_near(wrong: str, right: str) -> bool:
    """Near enough to be a typing error, once other columns say what the value should be."""
    if folded(wrong) == folded(right):
        return True
    if abs(len(wrong) - len(right)) > 2 or len(right) < 2 or _is_variant(wrong, right):
        return False
    return len(overwriter(wrong, right)) == 1 or _edits(wrong, right) <= 1 + (len(right) >= 8)


def is_slip(wrong: str, right: str) -> bool:
    """One edit inside a word. Real names mostly differ at an end: Gambia, Zambia; Iran, Iraq."""
    inside = wrong[:1] == right[:1] and wrong[-1:] == right[-1:]
    swapped = sorted(wrong) == sorted(right)
    if len(right) < 5 or abs(len(wrong) - len(right)) > 1 or not (inside or swapped):
        return False
    return _edits(wrong, right) == 1 and not _is_variant(wrong, right)


def is_fumbled(wrong: str, right: str) -> bool:
    """One character dropped, added or swapped. A code that is merely different has one replaced."""
    moved = len(wrong) != len(right) or sorted(wrong) == sorted(right)
    return bool(wrong) and moved and _edits(wrong, right) == 1


def is_rival(wrong: str, right: str, counts: Counts) -> bool:
    """Whether a letter is replaced in the same way too often for chance: nitrite, nitrate."""
    often = counts.get(wrong, 0) >= max(_COMMON, counts[right] / _SLIP_ODDS)
    return often and folded(wrong) != folded(right) and not is_fumbled(wrong, right)


def overwriter(wrong: str, right: str) -> str:
    """The one character that was written over parts of `right` to give `wrong`, if any."""
    if len(wrong) != len(right):
        return ""
    written = [mine for mine, theirs in zip(wrong, right, strict=True) if mine != theirs]
    partly = len(set(written)) == 1 and 2 * len(written) <= len(right)
    return written[0] if partly and not written[0].isdigit() else ""


def find_smudge(proved: Iterable[tuple[str, str]]) -> str:
    """The character that most proved errors consist of, as a bad scan or encoding leaves."""
    marks = Counter(overwriter(wrong, right) for wrong, right in set(proved))
    mark, times = marks.most_common(1)[0] if marks else ("", 0)
    return mark if times >= 8 and 2 * times > marks.total() else ""


def is_smudged(wrong: str, right: str, smudge: str) -> bool:
    return len(wrong) == len(right) and all(
        mine in (theirs, smudge) for mine, theirs in zip(wrong, right, strict=True)
    )


def unsmudge(counts: Counts, smudge: str) -> dict[str, str]:
    """Each smudged value that only one value of the column could have been."""
    by_length = defaultdict(list)
    for value in list(counts)[:_MAX_COMMON]:
        by_length[len(value)].append(value)
    # Where new values keep turning up, the hidden one may be none of those that were seen.
    closed = sum(n == 1 and smudge not in value for value, n in counts.items()) <= len(counts) / 10
    repairs = {}
    for wrong in [value for value in counts if smudge in value][:_MAX_COMMON]:
        pattern = re.compile(".".join(map(re.escape, wrong.split(smudge))), re.S)
        fits = [value for value in by_length[len(wrong)] if pattern.fullmatch(value)]
        least = min((value.count(smudge) for value in fits), default=0)
        fits = [value for value in fits if value.count(smudge) == least and value != wrong]
        if len(fits) == 1 and counts[fits[0]] >= 2 * counts[wrong]:
            hidden = (old for new, old in zip(wrong, fits[0], strict=True) if new != old)
            if closed or (len(wrong) > 5 and not any(map(str.isdigit, hidden))):
                repairs[wrong] = fits[0]
    return repairs


def mend_suffixes(counts: Counts, smudge: str) -> dict[str, str]:
    """In a column such as `12 nights`, the misspellings of the word after the number."""
    parts = {value: found for value in counts if (found := re.fullmatch(r"([\d.]+)(\D+)", value))}
    suffixes: Counter[str] = Counter()
    for value, found in parts.items():
        suffixes[found[2]] += counts[value]
    if not suffixes or suffixes.total() < sum(counts.values()) / 2:
        return {}
    [(usual, times)] = suffixes.most_common(1)
    return {
        value: found[1] + usual
        for value, found in parts.items()
        if found[2] != usual
        and 10 * suffixes[found[2]] <= times
        and (is_slip(found[2], usual) or (smudge and is_smudged(found[2], usual, smudge)))
    }


def lookalikes(counts: Counts, mistyped: bool) -> tuple[dict[str, str], dict[str, str]]:
    """Rare values one edit from a single common one: the certain, and the merely likely.

    `mistyped` says that many misspellings have been proved in this table.
    """
    common = [value for value, n in counts.items() if n >= _COMMON][:_MAX_COMMON]
    if sum(counts[value] for value in common) < 0.7 * sum(counts.values()):
        return {}, {}  # names and free text, where rare values are the rule
    index = defaultdict(set)
    for value in common:
        for key in _deletions(value):
            index[key].add(value)
    certain, likely, most = {}, {}, max(counts.values(), default=0)
    for wrong, times in list(counts.items())[-5 * _MAX_COMMON :]:
        if _COMMON * times > most:
            continue
        found = {right for key in _deletions(wrong) for right in index.get(key, ())}
        # In a long table misspellings recur too, and must not pass for what was meant.
        least = max([_COMMON * times, *(counts[right] / _SLIP_ODDS for right in found)])
        found = {right for right in found if counts[right] >= least}
        same = [right for right in found if folded(right) == folded(wrong)]
        near = [right for right in found if len(right) > 3 and is_near(wrong, right)]
        if len(same) == 1 and _is_restyled(wrong, same[0]):
            certain[wrong] = same[0]
        elif len(near) == 1:
            likely[wrong] = near[0]
    # In a correct column few rare values have a double. Where most have, they are errors.
    slips = {wrong: right for wrong, right in likely.items() if is_slip(wrong, right)}
    ways = Counter(slips.values())
    # Real words often differ by one replaced letter, but seldom have several such doubles.
    lone = {old for old, new in slips.items() if ways[new] == 1 and not is_fumbled(old, new)}
    rivals = {wrong for wrong in lone if is_rival(wrong, slips[wrong], counts)}
    weight = len(slips) if mistyped else len(slips) - (len(lone) + len(rivals)) / 2
    rare = sum(
        n < _COMMON or value in likely for value, n in counts.items() if value not in certain
    )
    if weight >= 3 and 2 * len(slips) > len(likely) and 3 * len(likely) >= 2 * rare:
        certain |= slips
    elif mistyped and len(slips) >= max(5, rare / 6):
        for wrong, right in slips.items():
            if len(right) >= 8 and counts[right] >= 2 * _COMMON * counts[wrong]:
                certain[wrong] = right
    return certain, {wrong: right for wrong, right in likely.items() if wrong not in certain}


def any_lookalike(values: Iterable[str], among: Iterable[str]) -> bool:
    """Whether one of `values` could be a misspelling of one of `among`."""
    index = defaultdict(list)
    for value in values:
        for key in _deletions(value):
            index[key].append(value)
    keys = set(index)
    return any(
        value != other and is_near(value, other)
        for other in among
        for key in keys & _deletions(other)
        for value in index[key]
    )


def _is_restyled(wrong: str, right: str) -> bool:
    """Whether only spacing or the case of the whole differs. `mW` and `MW` are not the same."""
    styles = (right, right.lower(), right.upper(), right.title(), right.capitalize())
    letters = sum(map(str.isalpha, right))
    plain = right in (right.lower(), right.upper(), right.capitalize())
    if letters < 3 and not (plain and letters == len(right) == 2 and wrong.islower()):
        return False
    return " ".join(wrong.split()) in (styles if plain else styles[:3])


@lru_cache(2**12)
def _deletions(value: str) -> frozenset[str]:
    value = folded(value)
    positions = range(len(value) if len(value) <= 60 else 0)
    return frozenset([value, *(value[:at] + value[at + 1 :] for at in positions)])
