"""Reading a value from a form, and putting its faults beside their fields."""

import json
import math
import re
from base64 import b64encode
from typing import Any

import msgspec

from colonyforge.console.entered import Entered
from colonyforge.console.fields import BLANK, Field
from colonyforge.contracts.faults import field_name
from colonyforge.errors import ColonyError
from colonyforge.files.structured import check_nesting

_REQUIRED = "This is required."

type Place = tuple[str | int, ...]


class Form:
    """A field with what was entered in it, and the faults to show beside its parts."""

    def __init__(self, name: str, schema: Any, title: str = "") -> None:
        self.field = Field(name, title, schema, schema)
        self.entered = self.field.filled()
        self.errors: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._variants: dict[str, tuple[Place, Field, Any]] = {}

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
            self._place(fault["field"].removeprefix(prefix), fault["message"])

    def _place(self, at: str, message: str) -> None:
        if at in self._variants:  # the union only says that no alternative fits
            start, chosen, value = self._variants.pop(at)
            if faults := chosen.contract.faults(value):
                for fault in faults:
                    self._place(field_name((*start, *fault.at)), fault.message)
                return
        around = [place for place in self._names if re.match(rf"{re.escape(place)}($|\.|\[)", at)]
        if around:
            place = max(around, key=len)
            said = _REQUIRED if message == "is required" else message
            inside = at.removeprefix(place).lstrip(".")
            self.errors.setdefault(self._names[place], f"{inside}: {said}" if inside else said)

    def _read(self, field: Field, at: Place) -> Any:
        if at:
            self._names[field_name(at)] = field.name
        if field.widget == "variants":
            return self._variant(field, at)
        if field.widget == "group":
            may_be_left = not field.required or field.empty is None
            if may_be_left and field.default is None and self._is_untouched(field):
                return field.empty
            values = {key: self._read(part, (*at, key)) for key, part in field.parts.items()}
            return {key: value for key, value in values.items() if value is not BLANK}
        if field.widget in ("list", "choices", "entries"):
            items = (self._entries if field.widget == "entries" else self._items)(field, at)
            return items if items or field.required or field.default else BLANK
        try:
            value = _leaf(field, self.entered)
        except ColonyError as error:
            self.errors[field.name] = error.message
            return BLANK
        return field.empty if value is BLANK else value

    def _variant(self, field: Field, at: Place) -> Any:
        for chosen in field.alternatives:
            if chosen.name == self.entered.text(field.name):
                value = self._read(chosen, at)
                self._variants[field_name(at)] = at, chosen, value
                self._names[field_name(at)] = field.name
                return value
        return field.empty

    def _entries(self, field: Field, at: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for row in map(field.row, dict.fromkeys(self.entered.all(field.name))):
            naming, valued = row.parts.values()
            name = self.entered.text(naming.name)
            if not name.strip():
                if not self._is_untouched(valued):
                    self.errors[naming.name] = _REQUIRED
            elif name in entries:
                self.errors[naming.name] = "Another has this name."
            elif (value := self._read(valued, (*at, name))) is BLANK:
                self.errors.setdefault(valued.name, _REQUIRED)
            else:
                entries[name] = value
        return entries

    def _items(self, field: Field, at: Place) -> list[Any]:
        marks = self.entered.all(field.name)
        if field.widget == "choices":
            return [field.row("0").choices.get(mark, mark) for mark in marks]
        items: list[Any] = []
        for mark in dict.fromkeys(marks):
            item = self._read(field.row(mark), (*at, len(items)))
            if item is not BLANK and item != {}:
                items.append(item)
        return items

    def _is_untouched(self, field: Field, first: Entered | None = None) -> bool:
        """Whether it is as it was at `first`, but for rows that were added and left alone."""
        first = first or field.filled()
        if field.widget == "group":
            return all(self._is_untouched(part, first) for part in field.parts.values())
        if field.widget in ("list", "entries") and field.default is None:
            return all(self._is_untouched(field.row(mark)) for mark in self.entered.all(field.name))
        return self.entered.within(field.name) == first.within(field.name)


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
        is_cleared = field.default and field.empty is BLANK and field.widget in ("line", "long")
        return text if is_cleared else BLANK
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
    if "string" in field.types and not isinstance(value, str | list | dict):
        # As numbers, an id such as 1e5 and a price such as 1.10 would not be what was typed.
        is_exact = json.dumps(value) == text.strip() and field.contract.fits(value)
        return text if not is_exact and field.contract.fits(text) else value
    return value
