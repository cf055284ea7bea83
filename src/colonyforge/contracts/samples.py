"""Numbers and strings that lie on either side of what schemas allow."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

Keywords = dict[str, Any]

MAX_SIZE = 100_000

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_LETTERS = "a0A_- .!/:@中"
_FORMATS = {
    "date": "2020-01-01",
    "date-time": "2020-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "a@example.com",
    "uri": "https://example.com/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def numbers(parts: Sequence[Keywords]) -> Iterator[float]:
    edges = [0, *_given(parts, *_BOUNDS, "const")]
    edges += [each for part in parts for each in part.get("enum", ()) if _is_number(each)][:200]
    steps = [1, *_given(parts, "multipleOf")]
    steps.append(math.prod(steps))
    for edge in edges:
        yield edge
        with suppress(OverflowError, ZeroDivisionError):
            for step in steps:
                yield from ((round(edge / step) + offset) * step for offset in (0, 1, -1, 2, -2))
            yield from (edge + 0.5, edge - 0.5, edge + 0.001, edge - 0.001)
            yield from ((edge + other) / 2 for other in edges[:8])


def sizes(parts: Sequence[Keywords], *keywords: str) -> list[int]:
    near = {int(size) + offset for size in _given(parts, *keywords) for offset in (-1, 0, 1)}
    return sorted(size for size in {0, 1, 2, *near} if 0 <= size <= MAX_SIZE)


def strings(parts: Sequence[Keywords]) -> Iterator[str]:
    lengths = sizes(parts, "minLength", "maxLength")
    yield from (letter * length for letter in _LETTERS for length in lengths)
    for part in parts:
        if isinstance(part.get("format"), str):
            yield _FORMATS.get(part["format"], "a")
        for text in matching(part["pattern"], lengths) if "pattern" in part else ():
            yield from (text, f"{text}!", f"!{text}")
            yield from (text.ljust(length, "a") for length in lengths)


def matching(pattern: str, lengths: Sequence[int] = (1,)) -> list[str]:
    """Guesses at strings that match. The validator has the last word."""
    near = (max(0, length - less) for length in lengths for less in (0, 1, 2))
    repeats = dict.fromkeys([*near, 8, 64])
    try:
        parsed = import_module("re._parser").parse(pattern)
    except re.error, OverflowError, ImportError:
        return []
    return list(dict.fromkeys(_spell(parsed, n, pick) for n in repeats for pick in (0, -1, 1)))


def _spell(parsed: Any, repeats: int, pick: int) -> str:
    text = ""
    for code, argument in parsed:
        if code.name.endswith("_REPEAT"):
            least, most, inner = argument
            once = _spell(inner, repeats, pick)
            text += once * min(max(least, repeats), most, MAX_SIZE // (len(once) or 1))
        elif code.name == "SUBPATTERN":
            text += _spell(argument[-1], repeats, pick)
        elif code.name == "BRANCH":
            text += _spell(argument[1][pick], repeats, pick)
        elif code.name == "IN":
            text += _member(argument, pick)
        elif code.name == "LITERAL":
            text += chr(argument)
        elif code.name in ("ANY", "NOT_LITERAL"):
            text += _LETTERS[pick]
    return text


def _member(members: Any, pick: int) -> str:
    letters = ""
    for code, argument in members:
        if code.name == "LITERAL":
            letters += chr(argument)
        elif code.name == "RANGE":
            letters += "".join(map(chr, range(argument[0], argument[1] + 1)[:128]))
        elif code.name == "CATEGORY":
            kind, wanted = _CLASSES[argument.name.split("_")[-1]], "NOT" not in argument.name
            letters += "".join(c for c in _LETTERS[:-1] if bool(re.match(kind, c)) == wanted)
    if members[0][0].name == "NEGATE":
        letters = "".join(letter for letter in _LETTERS if letter not in letters)
    return letters[pick % len(letters)] if letters else ""


def _given(parts: Sequence[Keywords], *keywords: str) -> list[Any]:
    found = (part.get(keyword) for part in parts for keyword in keywords)
    return list(dict.fromkeys(filter(_is_number, found)))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
