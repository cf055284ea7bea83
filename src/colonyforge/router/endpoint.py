"""A colony elsewhere: any service that speaks the execute envelope, wrapped as a forge.

As a forge, it is checked and recorded like any other, and acts at most once if it has side effects.
"""

import os
import time
from dataclasses import dataclass
from typing import Any

import msgspec

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.files.structured import check_nesting
from colonyforge.forges.call import Call
from colonyforge.forges.context import Context, trail_of
from colonyforge.forges.forge import Forge
from colonyforge.forges.trail import Trail
from colonyforge.forges.untrusted import in_contract, vetted
from colonyforge.http import Broken, Pool, Response
from colonyforge.ledger import encode, format_time

_ANYTHING = (Contract({"type": "object"}), Contract(True))
# Our router has checked the request, so these mean that the two sides are set up differently.
_MISMATCH = (401, 403, 404, 405)


@dataclass(frozen=True)
class Endpoint:
    url: str
    token_env: str | None
    remote_intent: str | None
    side_effects: bool | None
    """None where it does not say, and is therefore never tried twice."""

    def forge(self, intent: str, pool: Pool) -> Forge[Any]:
        async def forward(ctx: Context, params: Any) -> Any:
            return await self._forward(trail_of(ctx), pool)

        return Forge(
            forward,
            intent,
            schemas=_ANYTHING,
            side_effects=bool(self.side_effects),
            repeatable=self.side_effects is False,
            file=self.url,
        )

    async def _forward(self, trail: Trail, pool: Pool) -> Any:
        call = trail.call
        colony, body = call.setting.colony, encode(self._body(call))
        try:
            response = await pool.send("POST", self.url, self._headers(call), body)
        except Broken as error:
            raise unreachable(colony, str(error), error.sent, call.forge.repeatable) from None
        try:
            envelope = read_envelope(response, colony, call.forge.repeatable)
        except ColonyError as error:
            if response.status < 500 and "remote_run_id" not in error.details:
                error.details.setdefault("acted", error.code == "outcome_unknown")
            is_ours = response.status in _MISMATCH
            raise (error if is_ours else await vetted(trail, error)) from None
        if "result" not in envelope:
            raise ColonyError("invalid_output", f"Colony '{colony}' answered without a `result`.")
        check_nesting([envelope["result"]], response.body)
        theirs = envelope.get("evidence_id")
        call.notes = {"remote": {"endpoint": self.url, "evidence_id": theirs, "sent": call.run.id}}
        call.absorb(envelope)
        return await in_contract(trail, envelope["result"])

    def _body(self, call: Call) -> dict[str, Any]:
        body: dict[str, Any] = {"intent": self.remote_intent or call.intent, "input": call.input}
        if not self.remote_intent:
            body["version"] = call.version
        if call.evidence:  # its ids mean nothing to another ledger, so the data goes along
            body["evidence"] = {name: item.id for name, item in call.evidence.items()}
            body["attachments"] = {
                name: {"data": item.data, "valid_until": format_time(call.valid_until)}
                for name, item in call.evidence.items()
            }
        return body

    def _headers(self, call: Call) -> dict[str, str]:
        run = call.run
        headers = {
            "Content-Type": "application/json",
            "Colony-Parent": run.id,
            "Colony-Hops": str(run.hops + 1),
        }
        if self.token_env:
            if not (token := os.environ.get(self.token_env, "").strip()):
                message = f"Set {self.token_env} to the token for colony '{call.setting.colony}'."
                raise ColonyError("colony_unavailable", message, outage=False, acted=False)
            headers["Authorization"] = f"Bearer {token}"
        if call.deadline is not None:
            headers["Colony-Timeout-Ms"] = (
                f"{max(call.deadline - time.monotonic(), 0.001) * 1000:.0f}"
            )
        if self.side_effects is not False and (run.claim or call.depth or self.side_effects):
            headers["Idempotency-Key"] = run.ledger.key(run.claim or run.id, call.path)[1:]
        return headers


def read_envelope(response: Response, colony: str, repeatable: bool) -> dict[str, Any]:
    """A colony's answer. Its refusal is raised as our own; anything else is an outage."""
    try:
        envelope = msgspec.json.decode(response.body, type=dict[str, Any])
    except ValueError, RecursionError:
        envelope = {}
    if response.status == 200 and envelope.get("status") == "ok":
        return envelope
    if response.status in _MISMATCH:
        message = (
            f"Colony '{colony}' answered {response.status}. Check its endpoint, its token "
            "and the intent's name in router.yaml."
        )
        raise ColonyError("colony_unavailable", message, outage=False)
    if error := ColonyError.from_envelope(envelope):
        if "run_id" in error.details:
            error.details["remote_run_id"] = error.details.pop("run_id")
        error.details.pop("acted", None)
        if error.code == "colony_unavailable":
            error.details |= {"colony": colony, "repeatable": repeatable}
        raise error
    if response.status == 429:
        raise ColonyError("rate_limited", f"Colony '{colony}' is busy. Try again.", retry_after=1)
    if response.status >= 500:
        raise unreachable(colony, f"it answered {response.status}", True, repeatable)
    message = f"Colony '{colony}' answered {response.status} without the execute envelope."
    raise ColonyError("invalid_output", message, acted=response.status < 400)


def unreachable(colony: str, reason: str, sent: bool, repeatable: bool) -> ColonyError:
    message = f"Colony '{colony}' is unavailable: {reason}. Check that it is running."
    details = {"colony": colony, "repeatable": repeatable or not sent}
    return ColonyError(
        "colony_unavailable", message, **details, **({} if sent else {"acted": False})
    )
