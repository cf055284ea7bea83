"""The fields that a JSON Schema needs, and filling them from a value."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from colonyforge.console.entered import Entered
from colonyforge.console.wording import as_json, label
from colonyforge.contracts import Contract, resolve
from colonyforge.errors import ColonyError

BLANK: Any = object()
"""No value, which null is not: a default takes its place."""

_NULL = {"type": "null"}
_MAX_DEPTH = 5
_MAX_VARIANTS = 8  # a browser sends the fields of them all
_LONG_NAMES = ("text", "body", "content", "message", "prompt", "notes", "document")
_WIDGETS = {"integer": "number", "number": "number", "string": "line"}
_EXAMPLES = {"date-time": "2030-01-31T09:30:00Z", "time": "09:30:00", "duration": "PT1H30M"}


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

    @cached_property
    def contract(self) -> Contract:
        """Of this part alone, or of anything where the part cannot be told from the whole."""
        # Its references must lead where they do in the whole, so it is kept inside that.
        whole: dict[str, Any] = {"$id": "urn:form"}
        whole |= self.root if isinstance(self.root, dict) else {}
        whole["$defs"] = whole.get("$defs", {}) | {"form-part": self.given}
        draft = {"$schema": whole["$schema"]} if "$schema" in whole else {}
        part = {"$ref": f"{whole['$id'].rstrip('#')}#/$defs/form-part"}
        try:
            return Contract.of(draft | {"definitions": {"whole": whole}, "allOf": [part]})
        except ColonyError:
            return Contract.of(True)

    @cached_property
    def alternatives(self) -> list[Field]:
        """Those of a union, other than null."""
        listed = self.schema.get("anyOf") or self.schema.get("oneOf") or ()
        options = [] if self._is_deep else [each for each in listed if each != _NULL]
        return [
            self._inner(f"{self.name}.{number}", _variant_label(given, self.root, number), given)
            for number, given in enumerate(options, 1)
        ]

    @cached_property
    def types(self) -> list[str]:
        """Other than null. There are none where the schema leaves the type open."""
        named = self.schema.get("type", [])
        if not named and all(each.types for each in self.alternatives):
            named = [name for each in self.alternatives for name in each.types]
        names = [named] if isinstance(named, str) else dict.fromkeys(named)
        return [name for name in names if name != "null"]

    @property
    def default(self) -> Any:
        return self.schema.get("default", self.schema.get("const") if self.required else None)

    @cached_property
    def empty(self) -> Any:
        """What it is when left empty: null, if it allows that and leaving it out would not do."""
        must_say = self.required or self.default is not None
        return None if must_say and self._allows_null else BLANK

    @property
    def help(self) -> str:
        """A shared definition's description, such as that of `File`, is for programmers."""
        own = self.given if isinstance(self.given, dict) else {}
        return str(
            (own if self.widget in ("file", "group") else self.schema).get("description", "")
        )

    @property
    def is_structured(self) -> bool:
        return not self.types or not {"object", "array"}.isdisjoint(self.types)

    @property
    def hint(self) -> str:
        """How to write it, where the field does not show that."""
        if self.widget == "json" and self.is_structured:
            is_text = not self.types or "string" in self.types
            return "Write text, or JSON." if is_text else "Write it as JSON."
        example = _EXAMPLES.get(self.schema.get("format", ""))
        return f"Such as {example}." if example else ""

    @cached_property
    def choices(self) -> dict[str, Any]:
        """Each value by the text that stands for it, which is JSON if plain texts would not do."""
        values = [value for value in self._listed() if value is not None]
        plain = {_text(value): value for value in values}
        exact = {json.dumps(value, ensure_ascii=False): value for value in values}
        is_visible = all(text and text == " ".join(text.split()) for text in plain)
        return plain if is_visible and len(plain) == len(exact) else exact

    def _listed(self) -> list[Any]:
        if "const" in self.schema or "enum" in self.schema:
            return list(self.schema.get("enum") or [self.schema.get("const")])
        if all(lists := [each._listed() for each in self.alternatives]) and lists:
            return [value for listed in lists for value in listed]
        return [True, False] if self.types == ["boolean"] else []

    def caption(self, choice: str) -> str:
        """What a menu calls one of the `choices`."""
        value = self.choices[choice]
        for each in self.alternatives:
            if "title" in each.schema and _same(each._listed(), [value]):
                return each.label
        return ("Yes" if value else "No") if isinstance(value, bool) else choice

    @cached_property
    def widget(self) -> str:
        """What no field can express is typed as JSON."""
        schema, types = self.schema, self.types
        if schema.get("format") in ("path", "file"):
            return str(schema["format"])
        if schema.get("format") == "document" and "string" in types:
            return "document"
        has_two_states = self.empty is BLANK and (self.required or self.default is not None)
        if types == ["boolean"] and has_two_states:
            return "check"
        if self.choices:
            return "choice"
        if not self._is_deep and (widget := self._container()):
            return widget
        if types == ["string"] and schema.get("format") in ("date", "long"):
            return str(schema["format"])
        if types == ["string"] and self.label.lower() in _LONG_NAMES:
            return "long"
        return _WIDGETS.get(types[0], "json") if len(types) == 1 else "json"

    def _container(self) -> str | None:
        schema, variants = self.schema, self.alternatives
        if "array" in self.types and isinstance(schema.get("items"), dict):
            item = self.row("0")
            if item.schema.get("format") == "file":
                return "files"
            if "prefixItems" not in schema:
                return "choices" if "enum" in item.schema else "list"
        if self.types not in ([], ["object"]):
            return None
        if _lists_its_fields(schema):
            return "group"
        if schema.keys() & {"properties", "patternProperties", "allOf"}:
            return None
        if variants:
            are_groups = all(each.widget == "group" for each in variants)
            return "variants" if are_groups and len(variants) <= _MAX_VARIANTS else None
        values = schema.get("additionalProperties")
        has_rows = isinstance(values, dict) and values and not self.row("0")._is_deep
        return "entries" if has_rows else None

    @property
    def _is_deep(self) -> bool:
        return len(self.within) >= _MAX_DEPTH or self.schema in self.within

    @property
    def _allows_null(self) -> bool:
        wholes = (self.given if isinstance(self.given, dict) else {}, self.schema)
        if any(_NULL in whole.get(key, ()) for whole in wholes for key in ("anyOf", "oneOf")):
            return True
        if "enum" in self.schema:
            return None in self.schema["enum"]
        return "null" in self.schema.get("type", ())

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
        """An item of a list, or the name and the value of an entry."""
        if "array" in self.types:
            return self._inner(f"{self.name}.{number}", self.label, self.schema["items"])
        parts = {"name": {"type": "string"}, "value": self.schema["additionalProperties"]}
        entry = {"title": "entry", "properties": parts, "required": list(parts)}
        return self._inner(f"{self.name}.{number}", self.label, entry)

    def _inner(self, name: str, title: str, given: Any, required: bool = True) -> Field:
        return Field(name, title, given, self.root, required, (*self.within, self.schema))

    def fill(self, value: Any = BLANK) -> Iterator[tuple[str, list[str]]]:
        """The texts that show `value`, or else the defaults, as a browser would send them back."""
        if value is BLANK or (value is None and self.empty is BLANK):
            value = self.default
        if self.widget == "group":
            for key, part in self.parts.items():
                yield from part.fill(value.get(key, BLANK) if isinstance(value, dict) else BLANK)
        elif self.widget == "variants":
            chosen = next((each for each in self.alternatives if each.contract.fits(value)), None)
            yield self.name, [chosen.name] if chosen and value is not None else []
            for each in self.alternatives:
                yield from each.fill(value if each is chosen else BLANK)
        elif self.widget in ("list", "entries"):
            items = self._rows(value)
            yield self.name, [str(number) for number in range(len(items))]
            for number, item in enumerate(items):
                yield from self.row(str(number)).fill(item)
        elif self.widget == "choices":
            yield self.name, self.row("0")._texts_of(value if isinstance(value, list) else [])
        elif self.widget == "choice":
            yield self.name, self._texts_of([value])
        elif value is not None and self._can_show(text := _text(value)):
            yield (
                self.name,
                [as_json(value) if self.widget == "json" else re.sub("\r\n?|\0", "\n", text)],
            )

    def _rows(self, value: Any) -> list[Any]:
        if self.widget == "entries" and isinstance(value, dict):
            return [{"name": name, "value": item} for name, item in value.items()]
        return value if isinstance(value, list) else [BLANK] * self.required

    def _texts_of(self, values: list[Any]) -> list[str]:
        choices = self.choices.items()
        return [text for text, choice in choices if any(_same(choice, each) for each in values)]

    def _can_show(self, text: str) -> bool:
        if self.widget == "date":
            return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", text))
        return text == "true" if self.widget == "check" else "file" not in self.widget

    def filled(self, value: Any = BLANK) -> Entered:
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


def _variant_label(given: Any, root: Any, number: int) -> str:
    schema = resolve(given, root)
    fields = (resolve(each, root) for each in schema.get("properties", {}).values())
    tag = next((label(each["const"]) for each in fields if "const" in each), f"Option {number}")
    return str(schema.get("title", tag))


def _same(one: Any, other: Any) -> bool:
    """Compared as text, because in Python `True == 1`."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
