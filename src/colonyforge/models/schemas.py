"""A contract as providers want it. Replies are still checked against the contract itself."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from colonyforge.contracts import Contract

WRAPPER = "value"

_DEFINITIONS = ("$defs", "definitions")
_STRICT_KEYWORDS = {
    *_DEFINITIONS,
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "pattern"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


class WireSchema(msgspec.Struct, frozen=True):
    """`text` is a schema with an object at its root; `wrapped` if that root was added."""

    text: str
    strict: bool
    wrapped: bool


class _NotStrict(Exception):
    pass


@lru_cache(maxsize=1024)
def wire_schema(contract: Contract) -> WireSchema:
    original = contract.schema
    schema = dict(original) if isinstance(original, dict) else {}
    schema.pop("$schema", None)
    schema.pop("$id", None)
    wrapped = schema.get("type") != "object"
    if wrapped:
        schema = _wrap(schema)
    try:
        schema, strict = _close(schema), True
    except _NotStrict:
        # Strict mode has no optional fields. Faking them with nulls would change what is asked.
        strict = False
    return WireSchema(msgspec.json.encode(schema).decode(), strict, wrapped)


def instruction(contract: Contract) -> str:
    """The words that ask for the contract. DeepSeek and OpenAI insist on the word JSON."""
    return f"Reply with only a JSON object that fits this schema:\n{wire_schema(contract).text}"


def _wrap(schema: dict[str, Any]) -> dict[str, Any]:
    inner = _repoint(schema)
    definitions = {key: inner.pop(key) for key in _DEFINITIONS if key in inner}
    return {
        "type": "object",
        "properties": {WRAPPER: inner},
        "required": [WRAPPER],
        "additionalProperties": False,
        **definitions,
    }


def _repoint(node: Any) -> Any:
    """A copy whose references still reach their targets once the root has moved down."""
    if isinstance(node, list):
        return [_repoint(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _repoint(item) for key, item in node.items()}
    target = copy.get("$ref")
    if isinstance(target, str):
        first, *path = target.split("/")
        if first == "#" and not (path and path[0] in _DEFINITIONS):
            copy["$ref"] = f"#/properties/{WRAPPER}{target[1:]}"
    return copy


def _close(node: Any) -> dict[str, Any]:
    """A copy under OpenAI's strict rules: typed nodes, closed objects, every field required."""
    if not isinstance(node, dict) or not node.keys() <= _STRICT_KEYWORDS:
        raise _NotStrict
    shapes = node.keys() & {"type", "anyOf", "$ref"}
    if len(shapes) != 1 or ("$ref" in node and len(node) > 1):
        raise _NotStrict
    closed = dict(node)
    for key in node.keys() & {"properties", *_DEFINITIONS}:
        closed[key] = {name: _close(child) for name, child in node[key].items()}
    if "anyOf" in node:
        closed["anyOf"] = [_close(child) for child in node["anyOf"]]
    kinds = node.get("type", ())
    if "array" in kinds:
        closed["items"] = _close(node.get("items"))
    if "object" in kinds:
        fields = set(node.get("properties", ()))
        is_open = node.get("additionalProperties", False) is not False
        if is_open or not fields or fields != set(node.get("required", ())):
            raise _NotStrict
        closed["additionalProperties"] = False
    return closed
