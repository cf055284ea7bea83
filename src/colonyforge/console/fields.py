"""The fields that a JSON Schema needs, and filling them from a value."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from colonyforge.console.wording import as_json, label
from colonyforge.contracts import resolve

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
        return self.schema.get("default", self.schema.get("const") if self.required else None)

    @property
    def help(self) -> str:
        """A shared definition's description, such as that of `File`, is for programmers."""
        own = self.given if isinstance(self.given, dict) else {}
        return str(
            (own if self.widget in ("file", "group") else self.schema).get("description", "")
        )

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
        if schema.get("format") == "document" and "string" in types:
            return "document"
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
        if types in ([], ["object"]) and _lists_its_fields(schema):
            return "group"
        if types == ["string"] and schema.get("format") in ("date", "long"):
            return str(schema["format"])
        if types == ["string"] and self.label.lower() in _LONG_NAMES:
            return "long"
        return _WIDGETS.get(types[0], "json") if len(types) == 1 else "json"

    @cached_property
    def parts(self) -> dict[str, Field]:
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

    def row(self, number: str) -> Field:
        return self._inner(f"{self.name}.{number}", self.label, self.schema["items"], True)

    def _inner(self, name: str, title: str, given: Any, required: bool) -> Field:
        return Field(name, title, given, self.root, required, (*self.within, self.schema))

    def fill(self, value: Any = None) -> Iterator[tuple[str, list[str]]]:
        """The texts that show `value`, or else the defaults, as a browser would send them back."""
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
            chosen = list(map(_text, value if isinstance(value, list) else []))
            yield self.name, [choice for choice in self.row("0").choices if choice in chosen]
        elif value is not None and self._can_show(text := _text(value)):
            yield (
                self.name,
                [as_json(value) if self.widget == "json" else re.sub("\r\n?|\0", "\n", text)],
            )

    def _can_show(self, text: str) -> bool:
        if self.widget == "date":
            return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", text))
        if self.widget == "check":
            return text == "true"
        return text in self.choices if self.widget == "choice" else "file" not in self.widget

    def filled(self, value: Any = None) -> Entered:
        return Entered(dict(self.fill(value)))


def _lists_its_fields(schema: dict[str, Any]) -> bool:
    """False where some of them are only named in a branch, or not at all."""
    named = schema.get("properties", {})
    branches = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ())]
    hidden = any(
        isinstance(each, dict) and ("$ref" in each or each.get("properties", {}).keys() - named)
        for each in branches
    )
    return bool(named) and not hidden and named.keys() >= set(schema.get("required", ()))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
