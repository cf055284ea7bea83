"""What waits for a decision."""

from typing import Any

from starlette.responses import JSONResponse, Response

from colonyforge.api import config, runs
from colonyforge.console.pages.decisions import decision_forms
from colonyforge.console.site import Pages, Visit

PAGE = 30

pages = Pages()


@pages.get("/inbox")
async def inbox(visit: Visit) -> Response:
    waiting = await _waiting(visit)
    return await visit.show(
        "inbox", forms=await decision_forms(visit, waiting), page=PAGE, **waiting
    )


@pages.get("/inbox/count")
async def count(visit: Visit) -> Response:
    sizes = list(map(len, (await _waiting(visit)).values()))
    return JSONResponse({"count": sum(sizes), "more": max(sizes) == PAGE})


async def _waiting(visit: Visit) -> dict[str, Any]:
    changes: dict[str, Any] = await visit.ask(config.list_changes, limit=PAGE)
    steps = await visit.ask_if_allowed(runs.inbox, limit=PAGE)
    return changes | (steps or {"requests": [], "unsettled": []})
