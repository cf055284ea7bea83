"""Telling people that something needs them: in the log, in the metrics and at a webhook."""

import asyncio
import logging
import os
from collections import Counter

from colonyforge.http import Broken, Pool
from colonyforge.ledger import encode, format_time, new_id, now

log = logging.getLogger("colonyforge")

counts: Counter[tuple[str, str]] = Counter()
"""The alerts that this process has raised, by kind and colony."""

_PAUSES = (0, 0.5, 2)
_SECONDS_PER_TRY = 5


async def alert(pool: Pool, kind: str, colony: str, message: str, **figures: float) -> None:
    """Raise an alert. A webhook that fails is logged, and fails nothing else.

    An alert leaves the ledger and cannot be erased, so `message` must hold no user's content.
    """
    counts[kind, colony] += 1
    log.warning("%s", message)
    if not (url := os.environ.get("COLONY_ALERT_WEBHOOK", "").strip()):
        return
    about = {"id": new_id(), "kind": kind, "colony": colony, "timestamp": format_time(now())}
    if problem := await _post(pool, url, encode(about | {"text": message, "figures": figures})):
        # The address is left out because a webhook's path is its secret.
        log.error("An alert did not reach COLONY_ALERT_WEBHOOK: %s.", problem)


async def _post(pool: Pool, url: str, body: bytes) -> str:
    """Why it could not be delivered, or "" if it was."""
    if not url.lower().startswith(("http://", "https://")):
        return "it must start with http:// or https://"
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            async with asyncio.timeout(_SECONDS_PER_TRY):
                response = await pool.send("POST", url, {"Content-Type": "application/json"}, body)
        except ValueError:
            return "it is not a URL"
        except (Broken, TimeoutError) as error:
            problem = str(error) or "it did not answer in time"
            continue
        if response.status < 300:
            return ""
        problem = f"it answered {response.status}"
        if response.status < 500 and response.status != 429:
            break
    return problem
