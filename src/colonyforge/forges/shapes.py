"""Putting JSON Schemas together."""

from collections.abc import Mapping
from typing import Any


def closed_object(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An object with exactly these fields."""
    return {
        "type": "object",
        "properties": dict(fields),
        "required": list(fields),
        "additionalProperties": False,
    }


def moved(schema: Any, pointer: str) -> Any:
    """A copy whose references still hold once it lies at `pointer` in a larger schema."""
    if isinstance(schema, list):
        return [moved(item, pointer) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: moved(item, pointer) for key, item in schema.items()}
    if isinstance(target := copy.get("$ref"), str) and target.partition("/")[0] == "#":
        copy["$ref"] = pointer + target[1:]
    for key in ("$id", "$schema"):
        if isinstance(copy.get(key), str) and not copy[key].startswith("json-schema:"):
            del copy[key]
    return copy
