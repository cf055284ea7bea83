"""JSON as sentences. Answers and evidence are worded alike, so a copied field matches exactly."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from colonyforge.grounding.support import claims_in
from colonyforge.grounding.words import is_chinese

# Field names that say nothing about their value.
_EMPTY_NAMES = re.compile(r"|(?:answer|result|value|text|reply|response|output|summary|content)s?")
_IDENTIFYING = re.compile(r"(?:.* )?(?:id|name|title|sku)|order|customer|product|item")
_YES_OR_NO = re.compile(r"(yes|no)[.!]?", re.I)
_CLOSED_QUESTION = re.compile(
    r"(is|are|was|were|can|could|may|must|shall|should|will|would|do|does|did|has|have) "
    r"((?:(?:the|an?|my|our|your|this|that) )?\S+) ([^?]+)\??",
    re.I,
)
_OPEN_QUESTION = re.compile(r"(?:what|who|when|how much) (is|are|was|were) the ([^?]+)\??", re.I)
_LONGEST_LABEL = 2  # words


class Statement(NamedTuple):
    path: str
    text: str
    is_field: bool = False
    """It is a named value, and not free text."""
    record: str = ""
    """The name of the row that it is about."""


def claims_of(answer: Any, question: str, schema: Any) -> list[Statement]:
    """Every string, number and boolean. One that has no name is read as answering `question`."""
    stated = statements(answer, question)
    # A key can say things too, where it is neither the contract's nor part of a claim already.
    known = json.dumps(schema, ensure_ascii=False)
    said = " ".join(statement.text for statement in stated)
    return stated + [
        Statement(path, _label(key))
        for path, key in _keys(answer, "$")
        if (_is_prose(key) or len(_label(key).split()) > _LONGEST_LABEL)
        and json.dumps(key, ensure_ascii=False) not in known
        and _label(key).removeprefix("is ") not in said
    ]


def statements(value: Any, question: str = "") -> list[Statement]:
    return list(_walk(value, "$", "", "", question, in_list=False))


def _keys(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _keys(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}", key
            yield from _keys(item, f"{path}.{key}")


def _walk(
    value: Any, path: str, label: str, owner: str, question: str, *, in_list: bool
) -> Iterator[Statement]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, f"{path}[{index}]", label, owner, question, in_list=True)
    elif isinstance(value, dict):
        # Without its record's name, a value could be borne out by any other record.
        naming = _naming_key(value, in_list=in_list)
        for key, item in value.items():
            name, whose = _label(key), owner if naming in (None, key) else _text(value[naming])
            if label and not (in_list or naming):
                name = f"{label} {name}".strip()
            yield from _walk(item, f"{path}.{key}", name, whose, question, in_list=False)
    elif isinstance(value, str) and _is_prose(value):
        for sentence in claims_in(value):
            bare = _YES_OR_NO.fullmatch(sentence)
            yield Statement(path, _answering(question, sentence) if bare else sentence)
    elif value is not None and (text := _text(value)):
        yield Statement(path, _sentence(value, text, label, owner, question), bool(label), owner)


def _sentence(value: Any, text: str, label: str, owner: str, question: str) -> str:
    if not label:
        return _answering(question, text)
    if isinstance(value, bool):
        return f"{owner or 'It'} is {'' if value else 'not '}{label.removeprefix('is ')}."
    return f"The {label}{f' of {owner}' if owner else ''} is {text.removesuffix('.')}."


def _answering(question: str, answer: str) -> str:
    """ "No" to "Is the fee due?" claims that the fee is not due."""
    bare, closed = _YES_OR_NO.fullmatch(answer), _CLOSED_QUESTION.fullmatch(question)
    if not bare and len(answer.split()) < 3 and (asked := _OPEN_QUESTION.fullmatch(question)):
        return f"The {asked[2]} {asked[1].lower()} {answer.removesuffix('.')}."
    if not (bare and closed):
        return f"{question} {answer}".strip()
    verb = closed[1].lower() + (" not" if bare[1].lower() == "no" else "")
    return f"{closed[2][0].upper()}{closed[2][1:]} {verb} {closed[3]}."


def _naming_key(record: dict[str, Any], *, in_list: bool) -> str | None:
    short = [
        key
        for key, value in record.items()
        if type(value) in (str, int) and _text(value) and not _is_prose(_text(value))
    ]
    named = [key for key in short if _IDENTIFYING.fullmatch(_label(key))]
    texts = [key for key in short if isinstance(record[key], str)] if in_list else []
    return next(iter(named + texts), None)


def _label(key: str) -> str:
    label = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", key).lower().split())
    return "" if _EMPTY_NAMES.fullmatch(label) else label


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes." if value else "No."
    if isinstance(value, float):
        return f"{Decimal(repr(value)).normalize():f}"
    return " ".join(str(value).split())


def _is_prose(text: str) -> bool:
    if is_chinese(text):
        return len(text) > 12 or text.endswith(("。", "！", "？"))
    count = len(text.split())
    return count > 5 or (count > 2 and text.rstrip().endswith((".", "!", "?")))
