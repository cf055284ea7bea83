"""Runs: following one, deciding what it waits for, cancelling and resuming."""

from typing import Any

from starlette.responses import Response

from colonyforge.api import progress, runs
from colonyforge.console.forms import Form
from colonyforge.console.pages.forges import intents_of
from colonyforge.console.rendering import download
from colonyforge.console.results import present
from colonyforge.console.site import Pages, Visit, go
from colonyforge.errors import ColonyError
from colonyforge.forges.shapes import closed_object

PAGE = 100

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

pages = Pages()


async def decisions(visit: Visit, waiting: dict[str, Any]) -> dict[str, Form]:
    """A form for editing each request and for the result of each side effect, by its id."""
    forms = {}
    for request in waiting["requests"]:
        name, value = f"value-{request['evidence_id']}", request["value"]
        schema = request["schema"]
        if request["kind"] == "plan" and schema == _ANY_PLAN and isinstance(value, dict):
            # Its other keys are titles that no task is told.
            schema, value = (
                _PLAN,
                {key: value[key] for key in _PLAN["properties"] if value.get(key)},
            )
            request["value"] = value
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


@pages.get("/runs")
async def listing(visit: Visit) -> Response:
    found = await visit.ask(runs.list_runs, limit=PAGE)
    return await visit.show("runs", runs=found["runs"], page=PAGE)


@pages.get("/runs/{id}")
async def run(visit: Visit, id: str) -> Response:
    found = await visit.ask(runs.get_run, id=id)
    has_result = found["status"] == "finished" and "result" in found
    error = found.get("error") or {}
    was_refused = found["status"] == "failed" and error.get("code") == "invalid_input"
    return await visit.show(
        "run",
        run=found,
        can_correct=was_refused and found["intent"] in await intents_of(visit),
        progress=await visit.ask(progress.get_progress, id=id),
        forms=await decisions(visit, found),
        shown=await present(found["result"], found["input"], (visit.runtime.ledger, id))
        if has_result
        else None,
    )


@pages.get("/runs/{id}/live")
async def live(visit: Visit, id: str) -> Response:
    return await visit.show(
        "parts/progress", progress=await visit.ask(progress.get_progress, id=id)
    )


@pages.get("/runs/{id}/tables/{part}")
async def table(visit: Visit, id: str, part: str) -> Response:
    found = await visit.ask(runs.get_run, id=id)
    shown = await present(found.get("result"), None)
    if part not in shown.get("tables", ()):
        raise ColonyError("not_found", "This run has no such table.")
    # The mark tells a spreadsheet that it is UTF-8.
    content = shown["result"].contents[part].removeprefix("\ufeff").encode("utf-8-sig")
    return download(content, f"{part}.csv", "text/csv")


@pages.post("/runs/{id}/cancel", run)
async def cancel(visit: Visit, id: str) -> Response:
    await visit.ask(runs.cancel_run, id=id)
    return go("runs", id)


@pages.post("/runs/{id}/resume", run)
async def resume(visit: Visit, id: str) -> Response:
    await visit.ask(runs.resume_run, id=id, background=True)
    return go("runs", id, done="resumed")


@pages.post("/runs/{id}/decide", run)
async def decide(visit: Visit, id: str) -> Response:
    about, verdict, comment = map(visit.entered.text, ("about", "verdict", "comment"))
    try:
        value = None
        if verdict in ("approve", "edit"):
            form = await _form(visit, id)
            original, value = form.read(form.entered), form.read(visit.entered)
            if value == original:
                verdict, value = "approve", None
            elif verdict == "approve":  # nobody must think that an edit was taken when it was not
                message = "You have edited it. Approve it with the edits, or load the page again."
                raise ColonyError("invalid_input", message)
        await visit.ask(
            runs.decide_run, id=id, request=about, verdict=verdict, value=value, comment=comment
        )
    except ColonyError as error:
        error.details["edited"] = verdict in ("approve", "edit")
        raise
    return _back(visit, id, verdict)


@pages.post("/runs/{id}/settle", run)
async def settle(visit: Visit, id: str) -> Response:
    about, verdict, reason = map(visit.entered.text, ("about", "verdict", "comment"))
    happened = {"happened": True, "did_not": False}.get(verdict)
    result = (await _form(visit, id)).read(visit.entered) if happened else None
    await visit.ask(
        runs.settle_run, id=id, effect=about, happened=happened, result=result, reason=reason
    )
    return _back(visit, id, "settled")


async def _form(visit: Visit, id: str) -> Form:
    forms = await decisions(visit, await visit.ask(runs.get_run, id=id))
    if (form := forms.get(visit.entered.text("about"))) is None:
        raise ColonyError("not_found", "Someone has decided this already.")
    return form


def _back(visit: Visit, id: str, done: str) -> Response:
    return go("inbox", done=done) if visit.entered.text("inbox") else go("runs", id, done=done)
