"""A form for any JSON Schema: its fields, filling them from a value, and reading one back."""

import json
import math
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from colonyforge.console.wording import as_json, label
from colonyforge.contracts import resolve
from colonyforge.contracts.faults import field_name
from colonyforge.errors import ColonyError
from colonyforge.files.structured import check_nesting

BLANK: Any = object()
"""What an empty field reads as."""

_MAX_DEPTH = 5
_LONG_NAMES = ("text", "body", "content", "message", "prompt", "notes", "document")
_WIDGETS = {"integer": "number", "number": "number", "string": "line"}


class Upload(NamedTuple):
    name: str
    content: bytes


@dataclass
class Entered:
    """What is in a form, by the names of its fields."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    uploads: dict[str, list[Upload]] = field(default_factory=dict)

    def all(self, name: str) -> list[str]:
        return self.texts.get(name, [])

    def text(self, name: str) -> str:
        return next(iter(self.all(name)), "")


@dataclass(frozen=True)
class Field:
    """One part of a schema. `name` is unique on its page; `within` are the schemas around it."""

    name: str
    label: str
    given: Any
    root: Any
    required: bool = True
    within: tuple[Any, ...] = ()

    @cached_property
    def schema(self) -> dict[str, Any]:
        return resolve(self.given, self.root)

    @property
    def types(self) -> list[str]:
        named = self.schema.get("type", [])
        return [each for each in ([named] if isinstance(named, str) else named) if each != "null"]

    @property
    def default(self) -> Any:
        return self.schema.get("default")

    @property
    def choices(self) -> dict[str, Any]:
        """Each value by the text that stands for it."""
        schema = self.schema
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        if self.types == ["boolean"] and not values:
            values = [True, False]
        return {_text(value): value for value in values if value is not None}

    @cached_property
    def widget(self) -> str:
        """What no field can express is typed as JSON."""
        schema, types = self.schema, self.types
        if schema.get("format") in ("path", "file"):
            return str(schema["format"])
        if types == ["boolean"] and (self.required or self.default is not None):
            return "check"
        if self.choices:
            return "choice"
        if len(self.within) >= _MAX_DEPTH or self.schema in self.within:
            return _WIDGETS.get(types[0], "json") if len(types) == 1 else "json"
        if "array" in types and isinstance(schema.get("items"), dict):
            item = self.row("0")
            if item.schema.get("format") == "file":
                return "files"
            if "prefixItems" not in schema:
                return "choices" if "enum" in item.schema else "list"
        if types in ([], ["object"]) and schema.get("properties"):
            return "group"
        if types == ["string"] and schema.get("format") in ("document", "date", "long"):
            return str(schema["format"])
        if types == ["string"] and self.label.lower() in _LONG_NAMES:
            return "long"
        return _WIDGETS.get(types[0], "json") if len(types) == 1 else "json"

    @cached_property
    def parts(self) -> dict[str, "Field"]:
        """A group's fields. A path on the server is not for a browser to name."""
        parts = {}
        for key, given in self.schema.get("properties", {}).items():
            title = given.get("title") if isinstance(given, dict) else None
            name = f"{self.name}.{quote(key, safe='').replace('.', '%2E')}"
            required = key in self.schema.get("required", ())
            part = self._inner(name, title or label(key), given, required)
            if part.widget != "path":
                parts[key] = part
        return parts

    def row(self, number: str) -> "Field":
        return self._inner(f"{self.name}.{number}", self.label, self.schema["items"], True)

    def _inner(self, name: str, title: str, given: Any, required: bool) -> "Field":
        return Field(name, title, given, self.root, required, (*self.within, self.schema))

    def fill(self, value: Any = None) -> Iterator[tuple[str, list[str]]]:
        """The texts that show `value`, or else the defaults."""
        value = self.default if value is None else value
        if self.widget == "group":
            for key, part in self.parts.items():
                yield from part.fill(value.get(key) if isinstance(value, dict) else None)
        elif self.widget == "list":
            items = value if isinstance(value, list) else [None] * self.required
            yield self.name, [str(number) for number in range(len(items))]
            for number, item in enumerate(items):
                yield from self.row(str(number)).fill(item)
        elif self.widget == "choices":
            yield self.name, list(map(_text, value if isinstance(value, list) else []))
        elif value is not None and (self.widget != "check" or value):
            yield self.name, [as_json(value) if self.widget == "json" else _text(value)]

    def filled(self, value: Any = None) -> Entered:
        return Entered(dict(self.fill(value)))


class Form:
    """A field with what was entered in it, and the faults to show beside its parts."""

    def __init__(self, name: str, schema: Any, title: str = "") -> None:
        self.field = Field(name, title, schema, schema)
        self.entered = self.field.filled()
        self.errors: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def showing(self, value: Any) -> "Form":
        self.entered = self.field.filled(value)
        return self

    def read(self, entered: Entered, *, strict: bool = True) -> Any:
        """The value that was entered. Whether it fits the contract is for an operation to say."""
        self.entered = entered
        value = self._read(self.field, ())
        if self.errors and strict:
            raise ColonyError("invalid_input", "Some fields need another look.")
        return None if value is BLANK else value

    def explain(self, error: ColonyError, prefix: str = "") -> None:
        """Put each fault that an operation found beside its field, or the nearest around it."""
        for fault in error.details.get("fields", ()):
            at = fault["field"].removeprefix(prefix)
            around = [
                place
                for place in self._names
                if f"{at}.".replace("[", ".[").startswith(f"{place}.".replace("[", ".["))
            ]
            if around:
                place = max(around, key=len)
                said = (
                    "This is required." if fault["message"] == "is required" else fault["message"]
                )
                inside = at.removeprefix(place).lstrip(".")
                self.errors.setdefault(self._names[place], f"{inside}: {said}" if inside else said)

    def _read(self, field: Field, at: tuple[str | int, ...]) -> Any:
        if at:
            self._names[field_name(at)] = field.name
        if field.widget == "group":
            if not field.required and field.default is None and self._is_untouched(field):
                return BLANK
            values = {key: self._read(part, (*at, key)) for key, part in field.parts.items()}
            return {key: value for key, value in values.items() if value is not BLANK}
        if field.widget in ("list", "choices"):
            items = self._items(field, at)
            return items if items or field.required or field.default else BLANK
        try:
            value = _leaf(field, self.entered)
        except ColonyError as error:
            self.errors[field.name] = error.message
            return BLANK
        return None if value is BLANK and field.required and _allows_null(field) else value

    def _items(self, field: Field, at: tuple[str | int, ...]) -> list[Any]:
        marks = self.entered.all(field.name)
        if field.widget == "choices":
            return [field.row("0").choices.get(mark, mark) for mark in marks]
        items: list[Any] = []
        for mark in dict.fromkeys(marks):
            item = self._read(field.row(mark), (*at, len(items)))
            if item is not BLANK and item != {}:
                items.append(item)
        return items

    def _is_untouched(self, field: Field) -> bool:
        if field.widget == "group":
            return all(map(self._is_untouched, field.parts.values()))
        if field.widget == "list" and field.default is None:
            return all(self._is_untouched(field.row(mark)) for mark in self.entered.all(field.name))
        same = self.entered.text(field.name) == field.filled().text(field.name)
        return same and field.name not in self.entered.uploads


def _leaf(field: Field, entered: Entered) -> Any:
    text, uploads = entered.text(field.name), entered.uploads.get(field.name, [])
    if field.widget in ("file", "files"):
        files = [{"name": name, "base64": b64encode(data).decode()} for name, data in uploads]
        return BLANK if not files else files if field.widget == "files" else files[0]
    if field.widget == "document" and uploads:
        from colonyforge.files.documents import document_text

        if text.strip() and text != field.default:
            raise ColonyError("invalid_input", "Type a text or choose a file, not both.")
        return document_text(uploads[0].content, uploads[0].name)
    if field.widget == "check":
        return bool(text)
    if not text.strip():
        return text if field.default and field.widget in ("line", "long") else BLANK
    if field.widget == "choice":
        return field.choices.get(text, text)
    if field.widget == "number":
        return _number(text)
    return _json(field, text) if field.widget == "json" else text


def _number(text: str) -> float:
    for kind in (int, float):
        try:
            if math.isfinite(number := kind(text)):
                return number
        except (ValueError, OverflowError):
            continue
    raise ColonyError("invalid_input", "Enter a number, such as 12 or 0.5.")


def _json(field: Field, text: str) -> Any:
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        is_structured = text.lstrip().startswith(("{", "["))
        if not is_structured and (not field.types or "string" in field.types):
            return text
        raise ColonyError("invalid_input", f"This is not valid JSON: {error}.") from None
    check_nesting(value, text.encode())
    return value


def _allows_null(field: Field) -> bool:
    given = field.given if isinstance(field.given, dict) else {}
    return "null" in field.schema.get("type", ()) or {"type": "null"} in given.get("anyOf", ())


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
