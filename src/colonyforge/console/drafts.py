"""A YAML forge as the fields of the editor, and back."""

import re
from pathlib import Path
from typing import Any

import yaml

from colonyforge.errors import ColonyError
from colonyforge.files.structured import parse_yaml
from colonyforge.forges.shapes import closed_object

_KINDS: dict[str, dict[str, Any]] = {
    "Text": {"type": "string"},
    "Long text or file": {"type": "string", "format": "document"},
    "Whole number": {"type": "integer"},
    "Number": {"type": "number"},
    "Yes or no": {"type": "boolean"},
    "List of texts": {"type": "array", "items": {"type": "string"}},
}
_APPROVALS = {"A person": "manual", "A model, if the risk is low": "model", "Nobody": "auto"}
_TEXTS = ("description", "persistent", "prompt", "result")


def _text(title: str, help: str = "", **more: Any) -> dict[str, Any]:
    return {"type": "string", "title": title, "description": help, **more}


def _rows(title: str, help: str, row: str, **fields: Any) -> dict[str, Any]:
    required = [name for name in ("name", "kind", "goal") if name in fields]
    items = closed_object(fields) | {"title": row, "required": required}
    return {"type": "array", "title": title, "description": help, "items": items}


def schema(intents: list[str]) -> dict[str, Any]:
    """The editor's own contract, from which its form is made like any other."""
    field = {
        "name": _text("Name"),
        "kind": {"title": "Kind", "enum": list(_KINDS), "default": "Text"},
        "description": _text("Help"),
        "choices": _text("Choices", examples=["Separated by commas"]),
        "required": {"type": "boolean", "default": True},
    }
    task = {
        "name": _text("Name"),
        "depends_on": _text("After", examples=["Other tasks, with commas"]),
        "goal": _text("Goal"),
    }
    fields = {
        "description": _text("What it does", "One sentence for the catalogue."),
        "input": _rows("Parameters", "What whoever runs it fills in.", "parameter", **field),
        "prompt": _text("Prompt", "Write {{ name }} where a parameter goes.", format="long"),
        "persistent": _text("Standing instructions", "Sent with every call of the model."),
        "plan": _rows("Plan", "With no tasks, the prompt is asked once.", "task", **task),
        "model_plans": {
            "type": "boolean",
            "title": "Let the model write the plan",
            "default": False,
        },
        "result": _text("Closing prompt", "Turns the results of the tasks into the answer."),
        "output": _rows("Output", "With no fields, the answer is text.", "output field", **field),
        "tools": {
            "type": "array",
            "description": "Other forges that the model may call.",
            "items": {"enum": intents},
        },
        "approval": {
            "title": "Who approves its plans and actions",
            "enum": list(_APPROVALS),
            "default": "A person",
        },
    }
    return closed_object(fields) | {"required": ["prompt", "approval"]}


def to_yaml(draft: dict[str, Any], rest: dict[str, Any]) -> str:
    """`rest` holds the keys that the editor has no fields for."""
    return yaml.dump(_forge(draft) | rest, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def from_yaml(text: str, intents: list[str]) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The draft and the rest, or None if the fields cannot hold the forge without changing it."""
    forge = parse_yaml(Path("forge.yaml"), text).value or {}
    try:
        draft = _draft(forge)
        rest = {key: forge[key] for key in forge if key not in schema([])["properties"]}
        again = {"approval": "manual"} | _forge(draft) | rest
        known = set(draft["tools"]) <= set(intents)
    except ColonyError, KeyError, TypeError, AttributeError:
        return None
    return (draft, rest) if known and again == {"approval": "manual"} | forge else None


def _forge(draft: dict[str, Any]) -> dict[str, Any]:
    if draft.get("model_plans") and draft.get("plan"):
        raise _fault("model_plans", "Remove the tasks, or turn this off.")
    tasks = [
        task | ({"depends_on": _split(task["depends_on"])} if "depends_on" in task else {})
        for task in draft.get("plan", ())
    ]
    approval = _APPROVALS[draft["approval"]]
    forge = {
        "description": draft.get("description"),
        "input": _object(draft, "input"),
        "persistent": draft.get("persistent"),
        "prompt": draft.get("prompt"),
        "plan": "model" if draft.get("model_plans") else tasks,
        "result": draft.get("result"),
        "output": _object(draft, "output"),
        "tools": draft.get("tools"),
        "approval": None if approval == "manual" else approval,
    }
    return {key: value for key, value in forge.items() if value}


def _object(draft: dict[str, Any], part: str) -> dict[str, Any] | None:
    fields: dict[str, Any] = {}
    required = []
    for number, row in enumerate(draft.get(part, ())):
        if (name := row["name"].strip()) in fields:
            raise _fault(f"{part}[{number}].name", "Another has this name.")
        if part == "input" and not name.isidentifier():
            raise _fault(f"{part}[{number}].name", "Use letters, digits and _, with no spaces.")
        field = fields[name] = dict(_KINDS[row["kind"]])
        if choices := _split(row.get("choices", "")):
            if row["kind"] != "Text":
                raise _fault(f"{part}[{number}].choices", "Only a text can have choices.")
            field["enum"] = choices
        if row.get("description"):
            field["description"] = row["description"]
        required += [name] * row["required"]
    whole = {"type": "object", "required": required, "properties": fields}
    return {key: value for key, value in whole.items() if value} if fields else None


def _draft(forge: dict[str, Any]) -> dict[str, Any]:
    plan = forge.get("plan", [])
    tasks = [
        task | ({"depends_on": ", ".join(task["depends_on"])} if "depends_on" in task else {})
        for task in ([] if plan == "model" else plan)
    ]
    if any(task.keys() - {"depends_on"} != {"name", "goal"} for task in tasks):
        raise KeyError("plan")
    approvals = {value: words for words, value in _APPROVALS.items()}
    return {key: forge[key] for key in _TEXTS if key in forge} | {
        "input": _fields(forge.get("input", {})),
        "output": _fields(forge.get("output", {})),
        "plan": tasks,
        "model_plans": plan == "model",
        "tools": forge.get("tools", []),
        "approval": approvals[forge.get("approval", "manual")],
    }


def _fields(whole: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for name, field in whole.get("properties", {}).items():
        bare = {key: value for key, value in field.items() if key not in ("description", "enum")}
        rows.append(
            {
                "name": name,
                "kind": next((kind for kind, shape in _KINDS.items() if shape == bare), None),
                "description": field.get("description"),
                "choices": ", ".join(field.get("enum", ())),
                "required": name in whole.get("required", ()),
            }
        )
    return rows


def _split(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,，、]", text) if part.strip()]


def _fault(field: str, message: str) -> ColonyError:
    return ColonyError("invalid_input", message, fields=[{"field": field, "message": message}])


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _scalar(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    """Lines stay lines. PyYAML and the project's reader disagree on what looks like a number."""
    style = "|" if "\n" in text else '"' if re.match(r"[\d.+-]", text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _scalar)
