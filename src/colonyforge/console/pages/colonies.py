"""The map of colonies, and each one's health, culture and drift."""

from typing import Any

from starlette.responses import Response

from colonyforge.api import config, drafts, drift, traffic
from colonyforge.console.forms import Form
from colonyforge.console.graphs import Edge, Node, picture
from colonyforge.console.pages.changes import propose
from colonyforge.console.site import Pages, Visit, address, go
from colonyforge.console.wording import STATES, count
from colonyforge.errors import ColonyError

_HISTORY = 30
_IDLE = {"calls": 0, "calls_per_s": 0, "errors": 0, "p50_ms": None, "p95_ms": None}
_CULTURE = {
    "temperature": ("number", "How varied its replies are, from 0 to 2. Empty leaves it open."),
    "max_tokens": ("integer", "How long a reply may be. Empty leaves it open."),
    "refusal_threshold": ("number", "It refuses when its confidence, from 0 to 1, is under this."),
    "knowledge_refresh": ("string", "How often its knowledge is read again, such as 30m or 1h."),
}

pages = Pages()


async def _survey(visit: Visit) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each colony with its figures, the built-ins' included once they are used; and the traffic."""
    seen = await visit.ask(traffic.get_traffic)
    unlisted = {"description": "", "own": False, "frozen": False, "intents": []}
    listed = {each["colony"]: each for each in (await visit.ask(config.list_colonies))["colonies"]}
    colonies = {}
    for name in listed | seen["colonies"]:
        colony = listed.get(name, unlisted | {"colony": name}) | seen["colonies"].get(name, _IDLE)
        busy = "errors" if colony["errors"] else "healthy" if colony["calls"] else "idle"
        colonies[name] = colony | {
            "health": "frozen" if colony["frozen"] else busy,
            "listed": name in listed,
        }
    return colonies, seen


@pages.get("/colonies")
async def overview(visit: Visit) -> Response:
    colonies, seen = await _survey(visit)
    nodes = {"": Node(["Callers"], "outside")}
    for name, colony in colonies.items():
        health, tone = STATES[colony["health"]]
        nodes[name] = Node([name, health], tone, address("colonies", name))
    offered = [name for name, colony in colonies.items() if colony["intents"]]
    calls = {("", name): 0 for name in offered}
    calls |= {(edge["caller"] or "", edge["colony"]): edge["calls"] for edge in seen["edges"]}
    edges = [
        Edge(caller, name, count(number, "call") if number else "", "" if number else "quiet")
        for (caller, name), number in calls.items()
        if caller != name
    ]
    edges += [
        Edge(one["colony"], one["fallback"], "falls back to", "quiet") for one in seen["fallbacks"]
    ]
    drawn = await picture(nodes, edges) if colonies else None
    return await visit.show(
        "colonies", colonies=colonies, seconds=seen["seconds"], picture=drawn, edges=edges
    )


@pages.get("/colonies/{name}")
async def colony(visit: Visit, name: str) -> Response:
    colonies, seen = await _survey(visit)
    if name not in colonies:
        raise ColonyError("not_found", f"There is no colony '{name[:100]}'.")
    settings = watch = texts = None
    form = _culture_form()
    if colonies[name]["own"]:
        settings = await visit.ask(config.get_config, colony=name)
        watch = await visit.ask_if_allowed(drift.get_drift, colony=name)
        texts = await visit.ask_if_allowed(drafts.read_forges, colony=name)
        form.showing(settings["culture"])
    refused = visit.error if visit.request.url.path.endswith("/culture") else None
    if refused and settings and visit.entered.text("config") in ("", settings["config"]):
        form.read(visit.entered, strict=False)
        form.explain(refused, "culture.")
    return await visit.show(
        "colony",
        colony=colonies[name],
        seconds=seen["seconds"],
        settings=settings,
        form=form,
        drift=watch,
        editable=list(texts["forges"]) if texts else [],
        history=await visit.ask_if_allowed(config.config_history, colony=name, limit=_HISTORY),
    )


@pages.post("/colonies/{name}/culture", colony)
async def change_culture(visit: Visit, name: str) -> Response:
    now = _culture_form().showing((await visit.ask(config.get_config, colony=name))["culture"])
    before, after = now.read(now.entered), _culture_form().read(visit.entered)
    changes = {key: after.get(key) for key in _CULTURE if after.get(key) != before.get(key)}
    if not changes:
        raise ColonyError("invalid_input", "This would change nothing.")
    return await propose(visit, name, changes)


@pages.post("/colonies/{name}/freeze", colony)
async def freeze(visit: Visit, name: str) -> Response:
    await visit.ask(config.freeze, name=name, reason=visit.entered.text("reason"))
    return go("colonies", name, done="freeze")


@pages.post("/colonies/{name}/unfreeze", colony)
async def unfreeze(visit: Visit, name: str) -> Response:
    await visit.ask(config.unfreeze, name=name, reason=visit.entered.text("reason"))
    return go("colonies", name, done="unfreeze")


def _culture_form() -> Form:
    fields = {key: {"type": kind, "description": help} for key, (kind, help) in _CULTURE.items()}
    required = ["refusal_threshold", "knowledge_refresh"]
    return Form("culture", {"type": "object", "properties": fields, "required": required})
