"""The schema of a row: which column each property means, and why a row breaks it."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from colonyforge.contracts import Contract, resolve
from colonyforge.errors import ColonyError, nearest
from colonyforge.files.tables import column_name
from colonyforge.library.clean.numbers import PLAIN

_NOTES = {"title", "description", "examples", "default", "$comment", "$schema", "$id", "type"}
_PER_CELL = _NOTES | {"properties", "required", "additionalProperties", "$defs", "definitions"}
_LOWER, _UPPER = ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")
_FORMATS = {"email": r"^[^@\s\x00-\x1f]+@[^@\s\x00-\x1f]+\.[^@\s\x00-\x1f.]+$"}


@dataclass(frozen=True)
class Field:
    name: str
    schema: dict[str, Any]
    contract: Contract
    required: bool

    @cached_property
    def types(self) -> set[str]:
        options = [self.schema, *self.schema.get("anyOf", ()), *self.schema.get("oneOf", ())]
        declared = [one.get("type", []) for one in options if isinstance(one, dict)]
        named = {kind for one in declared for kind in ([one] if isinstance(one, str) else one)}
        return named - {"null"}

    @property
    def choices(self) -> list[str]:
        return [choice for choice in self.schema.get("enum", ()) if isinstance(choice, str)]

    @property
    def kind(self) -> str:
        if self.schema.get("format") == "date":
            return "date"
        if "string" in self.types or not self.types:
            return "string"
        return "number" if "number" in self.types else min(self.types)

    def value(self, text: str) -> Any:
        """The JSON value that a cell stands for."""
        if "string" in self.types or text in self.choices:
            return text
        try:
            return json.loads(re.sub(r"^(-?)0+(?=\d)", r"\1", text), parse_constant=int)
        except ValueError, RecursionError:
            return text

    def fault(self, text: str) -> str:
        if not text:
            return "is required" if self.required and self.contract.faults(None) else ""
        if (form := self.schema.get("format")) in _FORMATS and not re.fullmatch(
            _FORMATS[form], text
        ):
            return f"{text!r} is not a valid {form}"
        return next(iter(self.contract.problems(self.value(text))), "")

    def suspects(self, values: pl.Series) -> pl.Series:
        """Which values may have a `fault`. The rest are cleared in bulk."""
        keywords = self.schema.keys() - _NOTES
        if self.kind == "string" and not keywords:
            return values.is_null()
        if "string" in self.types:
            texts = values.fill_null("").to_list()
            sound = pl.Series(list(map(self.contract.fits, texts))) & values.is_not_null()
            if pattern := _FORMATS.get(self.schema.get("format", "")):
                sound &= values.str.contains(pattern)
            return ~sound
        if self.kind not in ("integer", "number") or keywords - {*_LOWER, *_UPPER}:
            return values.eq_missing(values)
        low = max(float(self.schema.get(key, "-inf")) for key in _LOWER)
        high = min(float(self.schema.get(key, "inf")) for key in _UPPER)
        inside = values.cast(pl.Float64, strict=False).is_between(low, high, "none")
        plain = values.str.contains(PLAIN if self.kind == "number" else "^-?[0-9]+$")
        return ~(plain & inside).fill_null(False)


@dataclass(frozen=True)
class RowSchema:
    fields: dict[str, Field]
    """By the table's name for the column."""
    whole: Contract | None = None
    """Set if the schema relates cells to one another."""
    unique: bool = False
    """Whether no two rows may be the same."""

    def row_fault(self, row: dict[str, str | None]) -> str:
        value = {}
        for column, text in row.items():
            field = self.fields.get(column)
            if text:
                value[field.name if field else column] = field.value(text) if field else text
            elif field and field.required:
                value[field.name] = None
        return next(iter(self.whole.problems(value)), "") if self.whole else ""


def match(root: dict[str, Any] | None, columns: list[str]) -> RowSchema:
    """Pair properties with columns, whatever their case and spacing."""
    if root is None:
        return RowSchema({})
    try:
        Contract(root)
    except ColonyError as error:
        raise ColonyError("invalid_input", f"Cannot use --schema: {error}") from None
    row = resolve(root, root)
    unique = row.get("uniqueItems") is True
    if unique and "items" not in row:
        return RowSchema({}, unique=True)
    if "items" in row:
        row = resolve(row["items"], root)
    if not row.get("properties") and not row.keys() & {"required", "allOf", "anyOf", "oneOf"}:
        message = 'The schema names no columns. Write {"properties": {"COLUMN": {"type": ...}}}.'
        raise ColonyError("invalid_input", message)
    shared: dict[str, Any] = {
        key: root[key] for key in ("$schema", "$defs", "definitions") if key in root
    }
    required = row.get("required", [])
    by_key = {_key(column): column for column in reversed(columns)}
    fields = {}
    for name, own in (dict.fromkeys(required, True) | row.get("properties", {})).items():
        column = name if name in columns else by_key.get(_key(name))
        if column:
            contract = Contract({**shared, "allOf": [own]})
            fields[column] = Field(name, resolve(own, root), contract, name in required)
        elif name in required:
            message = f"The schema requires {name!r}, and no column has that name."
            raise ColonyError("invalid_input", f"{message} {nearest(name, columns)}")
    if row.get("additionalProperties") is False and (extra := set(columns) - fields.keys()):
        message = f"The schema does not allow the column {min(extra)!r}. Add it, or remove it."
        raise ColonyError("invalid_input", message)
    relates = row.keys() - _PER_CELL or isinstance(row.get("additionalProperties"), dict)
    return RowSchema(fields, Contract(shared | row) if relates else None, unique)


def _key(name: str) -> str:
    return column_name(name).replace("_", "")
