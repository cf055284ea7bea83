"""Finds the answer in what a model wrote. Nothing is mended, and time is linear in the text."""

import re
from typing import Any

import msgspec

_NAMES = "think|thinking|thought|reasoning"
_OPENER = re.compile(rf"\s*<({_NAMES})>")
_TAG = re.compile(rf"""(?<![`"'])<(/?)({_NAMES})>""")
_CLOSER = re.compile(rf"</(?:{_NAMES})>")
_LANDMARK = re.compile(rf"<(/?)({_NAMES})>|[\[\]{{}}]")
# The closing quote is optional so that a match never fails and is never tried again further on.
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]', re.DOTALL)
_MEANT_AS_JSON = re.compile(r"""[\[\s]*\{\s*["']""")
_FENCED = re.compile(r"```[a-zA-Z]*[ \t]*\r?\n([^\n`]*)\n\s*```")
_MOST_VALUES = 1000
_MOST_RESTARTS = 8
_NOT_JSON = object()
_decoder = msgspec.json.Decoder()


class Unusable(Exception):
    """The reply is no answer. The problems are worded for the model as well as for people."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(problems)


def plain_text(text: str) -> str:
    """The text without the thinking that precedes it."""
    answer = _after_leading_thoughts(text)
    if len(answer) == len(text) and "</" in text:
        # Some chat templates put the opening tag in the prompt, so only the closing one comes back.
        tag = _TAG.search(text)
        if tag and tag[1] and tag[2] == "think" and _decode(text) is _NOT_JSON:
            answer = text[tag.end() :]
    if answer := answer.strip():
        return answer
    raise Unusable("the reply is empty")


def json_values(text: str) -> list[Any]:
    """Each outermost JSON value that the text offers as its answer."""
    if (value := _decode(text)) is not _NOT_JSON:
        return [value]
    text = _after_leading_thoughts(text)
    values, answer = _scan(text)
    if values:
        return values
    # Numbers and strings have no brackets to find them by: they count alone or in a fence.
    scalars = map(_decode, [answer, *_FENCED.findall(answer)[:_MOST_VALUES]])
    return [value for value in scalars if value is not _NOT_JSON]


def _decode(text: str) -> Any:
    try:
        return _decoder.decode(text)
    except ValueError, RecursionError:
        return _NOT_JSON


def _after_leading_thoughts(text: str) -> str:
    position = 0
    while opener := _OPENER.match(text, position):
        position = _end_of_thought(text, opener[1], opener.end())
    return text[position:]


def _end_of_thought(text: str, name: str, start: int) -> int:
    closer = f"</{name}>"
    end = text.find(closer, start)
    if end < 0:
        raise Unusable(f"the <{name}> block never ends, so there is no answer")
    return end + len(closer)


def _scan(text: str) -> tuple[list[Any], str]:
    """The bracketed values outside any thinking, and the text that follows the thinking."""
    values: list[Any] = []
    broken = False
    position = answer_start = restarts = 0
    while mark := _LANDMARK.search(text, position):
        position = mark.end()
        if mark[1]:
            values, broken, answer_start = [], False, position
        elif mark[2]:
            position = answer_start = _end_of_thought(text, mark[2], position)
        elif mark[0] in "]}":
            # A stray closer shows that what looked whole may be part of something larger.
            broken = True
        else:
            end = _end_of_brackets(text, mark.start())
            position = end or len(text)
            span = text[mark.start() : position]
            if (value := _decode(span)) is not _NOT_JSON:
                values.append(value)
            elif restarts < _MOST_RESTARTS and (closer := _CLOSER.search(span)):
                # A draft may leave brackets open. Restarts rescan text, hence their bound.
                position = mark.start() + closer.start()
                restarts += 1
            elif end is None or _MEANT_AS_JSON.match(span):
                broken = True
        if len(values) > _MOST_VALUES:
            raise Unusable("the reply holds many JSON values instead of one")
    if broken:
        raise Unusable("the reply is not valid JSON")
    return values, text[answer_start:]


def _end_of_brackets(text: str, start: int) -> int | None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        first = text[token.start()]
        if first in "[{":
            depth += 1
        elif first != '"':
            depth -= 1
            if depth == 0:
                return token.end()
    return None
