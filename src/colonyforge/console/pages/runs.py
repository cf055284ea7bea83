"""Runs: following one, deciding what it waits for, cancelling and resuming."""

from starlette.responses import Response

from colonyforge.api import progress, runs
from colonyforge.console.forms import Form
from colonyforge.console.pages.decisions import decision_forms
from colonyforge.console.pages.forges import intents_of
from colonyforge.console.rendering import download
from colonyforge.console.results import present
from colonyforge.console.site import Pages, Visit, go
from colonyforge.errors import ColonyError

PAGE = 100

pages = Pages()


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
        forms=await decision_forms(visit, found),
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
    forms = await decision_forms(visit, await visit.ask(runs.get_run, id=id))
    if (form := forms.get(visit.entered.text("about"))) is None:
        raise ColonyError("not_found", "Someone has decided this already.")
    return form


def _back(visit: Visit, id: str, done: str) -> Response:
    return go("inbox", done=done) if visit.entered.text("inbox") else go("runs", id, done=done)
