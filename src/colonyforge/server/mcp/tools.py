"""An intent as a tool: its schemas, and between its arguments and a request."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

from colonyforge.contracts import Schema
from colonyforge.errors import ColonyError
from colonyforge.forges.shapes import closed_object, moved
from colonyforge.router.envelope import MAX_KEY_LENGTH

_KEY = {
    "type": "string",
    "minLength": 1,
    "maxLength": MAX_KEY_LENGTH,
    "description": (
        "A unique name for this request, such as a UUID. To retry it or go on with it, send the "
        "same key and arguments: finished steps are not repeated. A new request needs a new key."
    ),
}
# Keywords under which a field of ours could make a good input fail, or a bad one pass.
_SEES_EVERY_FIELD = {
    *("$ref", "$dynamicRef", "const", "enum", "patternProperties", "propertyNames"),
    *("minProperties", "maxProperties"),
}
_CLOSES = {"additionalProperties", "unevaluatedProperties"}
_BRANCHES = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


@dataclass(frozen=True)
class Tool:
    """`intent` is an entry of `GET /v1/intents`."""

    name: str
    intent: dict[str, Any]

    def describe(self) -> dict[str, Any]:
        intent = self.intent
        # A forge with no side effects of its own may call one that has, so none is called
        # read-only. One that has them needs a key, and so a repeated call does nothing more.
        acts = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": True}
        output = intent["output"] if self._gives_object else _under("result", intent["output"])
        return {
            "name": self.name,
            "title": intent["intent"],
            "description": intent["description"] or f"Run the intent '{intent['intent']}'.",
            "inputSchema": self._input_schema(),
            "outputSchema": as_object(output),
            "annotations": acts if intent["side_effects"] else None,
        }

    def request(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `execute`. The router checks them."""
        given = dict(arguments)
        key, evidence = given.pop(self.key_field, None), given.pop(self._evidence_field, None)
        if key is None and self.intent["side_effects"]:
            message = (
                f"'{self.name}' has side effects, so it needs the argument `{self.key_field}`. "
                "Make up a unique one, and send the same with every retry."
            )
            raise ColonyError("invalid_input", message)
        if self._nested:
            if given.keys() != {"input"}:
                raise ColonyError("invalid_input", "Put the whole input in the argument `input`.")
            given = given["input"]
        # Any run may come to wait for a person, and a key is how a model gets back to it.
        key = uuid4().hex if key is None else key
        return {"intent": self.intent["intent"], "input": given, "evidence": evidence, "key": key}

    def structured(self, result: Any) -> Any:
        return result if self._gives_object else {"result": result}

    @property
    def key_field(self) -> str:
        return unused("idempotency_key", self._fields)

    @property
    def _evidence_field(self) -> str:
        return unused("evidence_ids", self._fields)

    @cached_property
    def _fields(self) -> set[str]:
        """Every name that the input's schema mentions, in whichever branch."""
        return set(re.findall(r'"(\w+)"', json.dumps(self.intent["input"])))

    @property
    def _gives_object(self) -> bool:
        output = self.intent["output"]
        return isinstance(output, dict) and output.get("type") == "object"

    @cached_property
    def _nested(self) -> bool:
        """Whether the input goes under `input`, because our fields cannot stand beside its own."""
        schema = self.intent["input"]
        return _objects_to_more(schema, _SEES_EVERY_FIELD) or '"$ref": "#"' in json.dumps(schema)

    def _input_schema(self) -> dict[str, Any]:
        own, names = self.intent["input"], self.intent["evidence"]
        schema = as_object(_under("input", own) if self._nested else own)
        ours: dict[str, Any] = {self.key_field: _KEY}
        required = [self.key_field] if self.intent["side_effects"] else []
        if names:
            about = {"description": "The id of the evidence recorded under each of these names."}
            ids = closed_object({name: {"type": "string"} for name in names})
            ours[self._evidence_field] = ids | about
            required.append(self._evidence_field)
        schema["properties"] = schema.get("properties", {}) | ours
        if required:
            schema["required"] = [*schema.get("required", ()), *required]
        return schema


def tools_of(intents: list[dict[str, Any]]) -> dict[str, Tool]:
    """By name. A tool's name is ASCII, so other letters are spelt as their code points."""
    taken = {intent["intent"] for intent in intents}
    tools = {}
    for intent in intents:
        name = intent["intent"]
        if not name.isascii():
            spelt = re.sub(r"[^\0-\x7f]", lambda letter: f"u{ord(letter[0]):x}", name)
            taken.add(name := unused(spelt[:100], taken))
        tools[name] = Tool(name, intent)
    return tools


def unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _objects_to_more(schema: Any, keywords: set[str]) -> bool:
    if isinstance(schema, list):
        return any(_objects_to_more(branch, keywords) for branch in schema)
    if not isinstance(schema, dict):
        return False
    branches = [schema[keyword] for keyword in _BRANCHES if keyword in schema]
    return bool(schema.keys() & keywords) or _objects_to_more(branches, keywords | _CLOSES)


def _under(field: str, schema: Schema) -> dict[str, Any]:
    inner = _spelt_out(schema)
    draft = {"$schema": inner["$schema"]} if "$schema" in inner else {}
    return draft | closed_object({field: moved(inner, f"#/properties/{field}")})


def as_object(schema: Schema) -> dict[str, Any]:
    """MCP wants `type: object` at the top, and older clients an object for each field."""
    top: dict[str, Any] = _spelt_out(schema) | {"type": "object"}
    if "properties" in top:
        top["properties"] = {name: _spelt_out(field) for name, field in top["properties"].items()}
    return top


def _spelt_out(schema: Schema) -> dict[str, Any]:
    if isinstance(schema, dict):
        return schema
    return {} if schema else {"not": {}}
