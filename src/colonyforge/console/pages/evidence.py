"""Searching the ledger, a record with its lineage, receipts and revoking."""

import re
from typing import Any
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from colonyforge.api import evidence, proofs, recall, search
from colonyforge.console.graphs import Edge, Node, picture
from colonyforge.console.rendering import download
from colonyforge.console.results import present
from colonyforge.console.site import Pages, Visit, go
from colonyforge.console.wording import KINDS, STATES, as_json
from colonyforge.errors import ColonyError
from colonyforge.ledger import encode
from colonyforge.ledger.lineage import MAX_READS

_FILTERS = ("text", "kind", "state", "intent", "colony", "caller", "since", "until")
_USABLE = ("valid", "expired")
_PAGE = 30
_NODES = 18
_HAND_OVERS = 5
_REACH = 3000  # links that a page follows, until its visitor asks for all

pages = Pages()


@pages.get("/evidence")
async def find(visit: Visit) -> Response:
    wanted = {name: text for name in _FILTERS if (text := visit.query(name))}
    text = wanted.get("text", "")
    if re.fullmatch("[0-9a-f]{32}", text) and await visit.ask_if_allowed(
        evidence.get_evidence, id=text
    ):
        return go("evidence", text)
    found: dict[str, Any] = {"evidence": [], "cursor": None}
    ready = (await visit.ask(search.prepare_search))["ready"]
    try:
        if ready == 1:
            cursor = visit.query("cursor") or None
            found = await visit.ask(search.search_evidence, limit=_PAGE, cursor=cursor, **wanted)
    except ColonyError as error:
        visit.error = error
    older = found["cursor"] and urlencode(wanted | {"cursor": found["cursor"]})
    return await visit.show(
        "search", records=found["evidence"], wanted=wanted, older=older, ready=ready
    )


@pages.get("/search-index")
async def indexing(visit: Visit) -> Response:
    return JSONResponse(await visit.ask(search.prepare_search))


@pages.get("/evidence/{id}")
async def record(visit: Visit, id: str) -> Response:
    found = await visit.ask(evidence.get_evidence, id=id)
    reach = MAX_READS if visit.query("all") else _REACH
    graph = await visit.ask(search.get_lineage, id=id, limit=_NODES, reach=reach)
    nodes = {node["id"]: _node(node) for node in graph["nodes"]}
    edges = [Edge(edge["from"], edge["to"]) for edge in graph["edges"]]
    passed = [
        each
        for node in graph["nodes"]
        if node["kind"] == "handover"
        for each in node.get("sample", [node["id"]])
    ]
    # An answer that took no step has no run to be shown in, and holds its own input.
    stands_alone = found["kind"] == "answer" and "run" not in found and found["state"] in _USABLE
    return await visit.show(
        "record",
        shown=await present(found["data"], found["details"].get("input")) if stands_alone else None,
        record=found,
        graph=graph,
        nodes=nodes,
        reach=reach,
        picture=await picture(nodes, edges, "TB") if edges else None,
        hand_overs=[await visit.ask(evidence.get_evidence, id=one) for one in passed[:_HAND_OVERS]],
    )


def _node(node: dict[str, Any]) -> Node:
    what = KINDS.get(node["kind"], node["kind"])
    if node["count"] > 1:
        what = f"{node['count']:,} × {what}"
    state, tone = STATES[node["state"]] if node["state"] != "valid" else ("", "")
    which = node["source_colony"] if node["kind"] in ("pack", "handover") else node["intent"]
    lines = [" · ".join(filter(None, (what, state.lower()))), *filter(None, [which])]
    link = f"/evidence/{node.get('sample', [node['id']])[0]}"
    return Node(lines, f"{tone} {node['side']}".strip(), link)


@pages.get("/evidence/{id}/receipt")
async def receipt(visit: Visit, id: str) -> Response:
    issued = await visit.ask(proofs.get_receipt, id=id)
    return download(encode(issued), f"receipt-{id}.json", "application/json")


@pages.get("/evidence/{id}/content")
async def content(visit: Visit, id: str) -> Response:
    found = await visit.ask(evidence.get_evidence, id=id)
    return download(as_json(found["data"]).encode(), f"{id}.json", "application/json")


@pages.get("/evidence/{id}/revoke")
async def preview(visit: Visit, id: str) -> Response:
    reach = None if visit.query("all") else _REACH
    falls = await visit.ask(
        recall.revoke_evidence, id=id, reason="A preview.", dry_run=True, reach=reach
    )
    return await visit.show(
        "revoke", record=await visit.ask(evidence.get_evidence, id=id), falls=falls
    )


@pages.post("/evidence/{id}/revoke", preview)
async def revoke(visit: Visit, id: str) -> Response:
    replacement = visit.entered.text("replacement").strip() or None
    reason = visit.entered.text("reason")
    await visit.ask(recall.revoke_evidence, id=id, reason=reason, replacement=replacement)
    return go("evidence", id, done="revoked")
