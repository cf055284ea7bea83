"""Reading a value from a form, and putting its faults beside their fields."""

import math
import re
from base64 import b64encode
from typing import Any

import msgspec

from colonyforge.console.fields import Entered, Field
from colonyforge.contracts.faults import field_name
from colonyforge.errors import ColonyError
from colonyforge.files.structured import check_nesting

BLANK: Any = object()
"""What an empty field reads as."""


class Form:
    """A field with what was entered in it, and the faults to show beside its parts."""

    def __init__(self, name: str, schema: Any, title: str = "") -> None:
        self.field = Field(name, title, schema, schema)
        self.entered = self.field.filled()
        self.errors: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def showing(self, value: Any) -> Form:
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
                place for place in self._names if re.match(rf"{re.escape(place)}($|\.|\[)", at)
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
        except ValueError, OverflowError:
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
