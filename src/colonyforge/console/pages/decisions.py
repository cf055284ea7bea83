"""The forms in which a person edits a request or gives the result of a side effect."""

from typing import Any

from colonyforge.console.forms import Form
from colonyforge.console.pages.forges import intents_of
from colonyforge.console.site import Visit
from colonyforge.forges.shapes import closed_object

_MOST_FIELDS = 200
_ANY_PLAN = {"type": ["object", "array"]}
_TASK = {
    "subtask_name": {"type": "string", "title": "Name"},
    "subtask_goal": {"type": "string", "title": "Goal"},
    "depends_on": {"type": "array", "title": "Depends on", "items": {"type": "string"}},
}
_PLAN: dict[str, Any] = {
    "required": ["tasks"],
    "properties": {
        "main_task_goal": {"type": "string", "title": "Overall goal"},
        "tasks": {"type": "array", "items": closed_object(_TASK) | {"title": "task"}},
    },
}


async def decision_forms(visit: Visit, waiting: dict[str, Any]) -> dict[str, Form]:
    """A form for editing each request and for the result of each side effect, by its id."""
    forms = {}
    for request in waiting["requests"]:
        name, value = f"value-{request['evidence_id']}", request["value"]
        schema = request["schema"]
        if request["kind"] == "plan" and schema == _ANY_PLAN and isinstance(value, dict):
            # Its other keys are titles that no task is told.
            value = {key: value[key] for key in _PLAN["properties"] if value.get(key)}
            schema, request["value"] = _PLAN, value
        form = Form(name, schema, "Your version").showing(value)
        is_small = len(form.entered.texts) <= _MOST_FIELDS
        if not (is_small and _keeps(form.read(form.entered, strict=False), value)):
            form = Form(name, True, "Your version, as JSON").showing(value)
        forms[request["evidence_id"]] = form
    intents = await intents_of(visit) if waiting["unsettled"] else {}
    for effect in waiting["unsettled"]:
        schema = intents.get(effect["intent"], {}).get("output", True)
        forms[effect["evidence_id"]] = Form(f"value-{effect['evidence_id']}", schema, "Its result")
    refused = forms.get(visit.entered.text("about"))
    if visit.error and refused:
        refused.read(visit.entered, strict=False)
        refused.explain(visit.error)
    return forms


def _keeps(read: Any, value: Any) -> bool:
    """Whether a form gave back all that it was shown. It may add defaults and leave out nulls."""
    if isinstance(read, dict) and isinstance(value, dict):
        return all(_keeps(read.get(key), item) for key, item in value.items())
    if isinstance(read, list) and isinstance(value, list):
        return len(read) == len(value) and all(map(_keeps, read, value, strict=False))
    return bool(read == value)
