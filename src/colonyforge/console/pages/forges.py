"""The catalogue, and a form for each forge."""

import asyncio
from collections import defaultdict
from typing import Any

from starlette.responses import Response

from colonyforge.api import calls, config, drafts, runs
from colonyforge.console.forms import Form
from colonyforge.console.site import Pages, Visit, go
from colonyforge.console.snippets import snippets
from colonyforge.errors import ColonyError, nearest

pages = Pages()


async def intents_of(visit: Visit) -> dict[str, Any]:
    return {each["intent"]: each for each in (await visit.ask(calls.list_intents))["intents"]}


async def own_colonies(visit: Visit) -> list[str]:
    listed = (await visit.ask(config.list_colonies))["colonies"]
    return [each["colony"] for each in listed if each["own"]]


@pages.get("/")
async def catalogue(visit: Visit) -> Response:
    groups = defaultdict(list)
    for intent in (await intents_of(visit)).values():
        groups[intent["colonies"][0]].append(intent)
    return await visit.show("forges", groups=groups)


@pages.get("/forges/{name}")
async def forge(visit: Visit, name: str) -> Response:
    intent, form = await _form(visit, name)
    if run_id := visit.query("from"):
        form.showing((await visit.ask(runs.get_run, id=run_id)).get("input"))
    return await _show(visit, intent, form, form.read(form.entered, strict=False))


@pages.post("/forges/{name}")
async def start(visit: Visit, name: str) -> Response:
    intent, form = await _form(visit, name)
    params = None
    try:
        params = await asyncio.to_thread(form.read, visit.entered)  # it may read a PDF
        call = _call(visit, intent, params)
        started = await visit.ask(
            calls.execute, intent=name, key=visit.key, background=True, **call
        )
    except ColonyError as error:
        visit.error = error
        form.explain(error)
        return await _show(visit, intent, form, None if visit.entered.uploads else params)
    return go("runs", started["run_id"])


@pages.post("/forges/{name}/code")
async def code(visit: Visit, name: str) -> Response:
    intent, form = await _form(visit, name)
    params = await asyncio.to_thread(form.read, visit.entered, strict=False)
    return await visit.show("parts/code", code=_code(visit, intent, form, params))


async def _form(visit: Visit, name: str) -> tuple[dict[str, Any], Form]:
    intents = await intents_of(visit)
    if name not in intents:
        hint = nearest(name[:100], intents)
        raise ColonyError("not_found", f"There is no forge '{name[:100]}'. {hint}")
    return intents[name], Form("input", intents[name]["input"], "Input")


def _call(visit: Visit, intent: dict[str, Any], params: Any) -> dict[str, Any]:
    evidence = {name: visit.entered.text(f"evidence.{name}").strip() for name in intent["evidence"]}
    subject = visit.entered.text("subject").strip()
    params = {} if params is None else params
    return {"input": params, "evidence": evidence or None, "subject": subject or None}


def _code(visit: Visit, intent: dict[str, Any], form: Form, params: Any) -> dict[str, str]:
    call = _call(visit, intent, params if isinstance(params, dict) else None)
    return snippets(form, intent, call, str(visit.request.base_url).rstrip("/"))


async def _show(visit: Visit, intent: dict[str, Any], form: Form, params: Any) -> Response:
    texts = await visit.ask_if_allowed(drafts.read_forges, colony=intent["colonies"][0])
    editable = bool(texts) and intent["intent"] in texts["forges"]
    shown = _code(visit, intent, form, params)
    return await visit.show("forge", intent=intent, form=form, code=shown, editable=editable)
