"""JSON as sentences. Answers and evidence are worded alike, so a copied field matches exactly."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from colonyforge.grounding.support import claims_in
from colonyforge.grounding.words import is_chinese

# Field names that say nothing about their value.
_EMPTY_NAMES = re.compile(r"|(?:answer|result|value|text|reply|response|output|summary|content)s?")
_IDENTIFYING = re.compile(r"(?:.* )?(?:id|name|title|sku)|order|customer|product|item")
_LONGEST_LABEL = 5  # words


class Statement(NamedTuple):
    path: str
    text: str
    is_field: bool = False
    """It is a named value, and not free text."""


def statements(value: Any, question: str = "") -> list[Statement]:
    """Every string, number and boolean. One that has no name is read as answering `question`."""
    return list(_walk(value, "$", "", "", question, in_list=False))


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
            if _is_prose(key) or len(name.split()) > _LONGEST_LABEL:  # a key can say things too
                yield Statement(f"{path}.{key}", key)
            if label and not (in_list or naming):
                name = f"{label} {name}".strip()
            yield from _walk(item, f"{path}.{key}", name, whose, question, in_list=False)
    elif isinstance(value, str) and _is_prose(value):
        yield from (Statement(path, sentence) for sentence in claims_in(value))
    elif value is not None and (text := _text(value)):
        yield Statement(path, _sentence(value, text, label, owner, question), bool(label))


def _sentence(value: Any, text: str, label: str, owner: str, question: str) -> str:
    if not label:
        return f"{question} {text}".strip()
    if isinstance(value, bool):
        return f"{owner or 'It'} is {'' if value else 'not '}{label.removeprefix('is ')}."
    return f"The {label}{f' of {owner}' if owner else ''} is {text.removesuffix('.')}."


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
