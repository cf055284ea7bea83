"""Whether one contract accepts every value that another does."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, Literal, NamedTuple

import jsonschema_rs
from jsonschema_rs.canonical import CanonicalizationError, Containment

from colonyforge.contracts.contract import Schema

Verdict = Literal["yes", "no", "unknown"]

_NAMED = {
    *("properties", "patternProperties", "dependencies", "dependentSchemas"),
    *("$defs", "definitions"),
}
_COMBINING = {
    *("allOf", "not", "if", "contains"),
    *("dependencies", "dependentSchemas", "unevaluatedProperties"),
}
_ALTERNATIVES = {"anyOf", "oneOf", "$ref"}
_SHAPING = {
    *("properties", "patternProperties", "required", "dependentRequired", "minProperties"),
    *("items", "prefixItems", *_ALTERNATIVES),
}
_NESTED = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "additionalProperties"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_ONLY_2020 = {
    *("prefixItems", "dependentRequired", "dependentSchemas", "minContains", "maxContains"),
    *("unevaluatedItems", "unevaluatedProperties", "$dynamicRef"),
}


class Finding(NamedTuple):
    """Only "yes" is proof of compatibility."""

    verdict: Verdict
    witnesses: Sequence[Any] = ()
    """At most one value, which the validators have confirmed. It may be null."""


def compare(reader: Schema, *writers: Schema) -> Finding:
    """Whether `reader` accepts every value that fits all of `writers`."""
    from colonyforge.contracts.witness import find_witness

    if _text(reader) in map(_text, writers):
        return Finding("yes")
    if found := find_witness(reader, writers):
        return Finding("no", found)
    return Finding(_prove(reader, writers))


def accepts(reader: Schema, *writers: Schema) -> Verdict:
    return compare(reader, *writers).verdict


def declared(schema: Schema) -> Schema:
    """The schema without the fields that it merely tolerates, which nobody is meant to send.

    One that builds an object from several parts is left alone: no part knows all the fields.
    """
    combined = False

    def close(part: dict[str, Any]) -> dict[str, Any]:
        nonlocal combined
        has_parts = part.keys() & _ALTERNATIVES and len(part.keys() & _SHAPING) > 1
        combined |= bool(has_parts or part.keys() & _COMBINING)
        fields = part.get("properties", {})
        needed = set(part.get("required", ())).union(*part.get("dependentRequired", {}).values())
        if needed - fields.keys() or len(fields) < max(1, part.get("minProperties", 0)):
            return part
        return {"additionalProperties": False} | part

    closed = rewrite(schema, close)
    return schema if combined else closed


def rewrite(schema: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A copy with `change` applied to the schema and every schema inside it."""
    if isinstance(schema, list):
        return [rewrite(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NESTED:
            copy[keyword] = rewrite(value, change)
        elif keyword in _NAMED and isinstance(value, dict):
            copy[keyword] = {name: rewrite(each, change) for name, each in value.items()}
    return change(copy)


def _text(schema: Schema) -> str:
    """Compared as text, because in Python `True == 1`."""
    return jsonschema_rs.canonical.json.to_string(schema)


def _prove(reader: Schema, writers: Sequence[Schema]) -> Verdict:
    with suppress(CanonicalizationError, jsonschema_rs.ReferencingError, ValueError):
        forms = [jsonschema_rs.canonicalize(each, offline=True) for each in (reader, *writers)]
        if len({form.draft for form in forms}) > 1:
            forms = [
                jsonschema_rs.canonicalize(_as_2020(form), offline=True, validate_formats=True)
                for form in forms
            ]
        found = forms[0].covers(reduce(lambda one, other: one.intersect(other), forms[1:]))
        if isinstance(found, Containment):  # or else it is the reason for not knowing
            return "yes" if found == Containment.YES else "no"
    return "unknown"


def _as_2020(form: Any) -> Any:
    """The same meaning in draft 2020-12 with formats asserted, as draft 7 asserts them."""

    def without_format(part: dict[str, Any]) -> dict[str, Any]:
        return {keyword: value for keyword, value in part.items() if keyword != "format"}

    if form.draft == jsonschema_rs.Draft202012:
        return rewrite(form.to_json_schema(), without_format)
    if form.draft != jsonschema_rs.Draft7:
        raise ValueError("only drafts 7 and 2020-12 are compared with each other")
    return rewrite(form.to_json_schema(), _from_draft_7)


def _from_draft_7(part: dict[str, Any]) -> dict[str, Any]:
    if part.keys() & {"contentEncoding", "contentMediaType"}:
        raise ValueError("draft 2020-12 cannot assert content")
    if "$ref" in part:  # its siblings are ignored
        return {key: part[key] for key in ("$ref", "definitions", "$defs") if key in part}
    part = {key: value for key, value in part.items() if key not in {"$schema", *_ONLY_2020}}
    rest = part.pop("additionalItems", True)
    if isinstance(part.get("items"), list):
        part["prefixItems"], part["items"] = part["items"], rest
    for name, needs in part.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        part.setdefault(keyword, {})[name] = needs
    return part
