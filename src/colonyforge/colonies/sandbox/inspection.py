"""Check an answer, record the judgement, and let it through or withdraw what led to it."""

import asyncio
from dataclasses import dataclass
from typing import Any

import msgspec

from colonyforge.colonies.sandbox.checker import Checker
from colonyforge.colonies.sandbox.examination import Case, Findings
from colonyforge.colonies.sandbox.grounds import gather
from colonyforge.colonies.sandbox.judge import Hearing, own_judge
from colonyforge.colonies.sandbox.statements import Statement, claims_of
from colonyforge.errors import Rejected
from colonyforge.forges.call import Call
from colonyforge.forges.trail import Trail
from colonyforge.grounding.support import Support, check_size
from colonyforge.ledger import Entry, Evidence
from colonyforge.ledger.recall import revoke
from colonyforge.models.chat import Model

_LONGEST_REQUEST = 1000  # a longer value is material to work on, not a question


@dataclass(frozen=True)
class Sandbox:
    judge: Checker | Model

    async def inspect(self, trail: Trail, result: Any) -> None:
        """Returns only if the answer has passed. The check is then the one step behind it."""
        call = trail.call
        values = [text for text in _strings(msgspec.json.decode(call.input)) if text.strip()]
        values = [text for text in values if len(text) <= _LONGEST_REQUEST]
        question = " ".join(text for text in values if len(text.split()) > 2 or not text.isascii())
        stated = await asyncio.to_thread(claims_of, result, question, call.forge.output.schema)
        claims = [statement.text for statement in stated]
        check_size(claims)
        await trail.parents()
        replies = _replies(call)
        grounds = await gather(trail, [*claims, question])

        # Named fields answer what their contract asks. Free text could be about anything.
        fields_only = all(statement.is_field for statement in stated)
        request = question or ("" if fields_only else call.forge.description)
        case = Case(claims, grounds.text, request, " ".join(values), grounds.records)
        findings, model = await self._examine(call, case, replies)

        threshold = call.setting.refusal_threshold
        judged = [
            _describe(statement, support, threshold)
            | {"citations": [grounds.cite(span) for span in support.citations]}
            for statement, support in zip(stated, findings.supports, strict=True)
        ]
        failing = [claim for claim in judged if not claim["supported"]]
        reason = _reason(findings, bool(failing))
        data: dict[str, Any] = {
            "passed": not reason,
            "reason": reason,
            "threshold": threshold,
            "claims": judged,
        }
        if isinstance(self.judge, Checker):
            data |= {"judge": "embedded", "isolation": self.judge.options.isolation}
        else:
            data["judge"] = self.judge.name
        parents = await trail.parents()
        record = call.record("check", parents, model=model)
        await call.commit(Entry(record, {"data": data}))
        trail.advance(record, parents)
        if reason:
            await _withdraw(call, replies, reason)
            # Quotations stay in the record, under its access policy.
            shown = [
                {key: value for key, value in claim.items() if key != "citations"}
                for claim in failing or judged
            ]
            raise Rejected(reason, shown, record.id)

    async def _examine(
        self, call: Call, case: Case, replies: list[Evidence]
    ) -> tuple[Findings, str]:
        """The findings, and the chat model that gave them, if any."""
        if not case.claims:
            return Findings([], on_topic=False, responsive=False), ""
        if not case.grounds.strip():
            nothing = Support(0.0, "There is no evidence or knowledge to check it against.")
            return Findings([nothing] * len(case.claims), on_topic=True, responsive=True), ""
        if isinstance(self.judge, Checker):
            return await self.judge.examine(case, call.run.ledger.home), ""
        if replies and self.judge.name == call.setting.model.name:
            raise own_judge(self.judge.name)
        hearing = Hearing(self.judge, call)
        findings = await hearing.examine(case)
        # Two names may lead to one model.
        for name in {reply.record.model for reply in replies}.intersection(hearing.answered_by):
            raise own_judge(name)
        return findings, next(iter(hearing.answered_by), "")


def _reason(findings: Findings, failing: bool) -> str | None:
    if failing and findings.on_topic:
        return "fact_mismatch"
    return None if findings.responsive and not failing else "intent_mismatch"


def _describe(statement: Statement, support: Support, threshold: float) -> dict[str, Any]:
    return {
        "claim": statement.text,
        "path": statement.path,
        "supported": support.reaches(threshold),
        "score": round(support.score, 4),
        "reason": support.reason,
    }


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [str(value)] if type(value) in (str, int) else []


def _replies(call: Call) -> list[Evidence]:
    """What the untrusted model has said in this call."""
    return [
        step
        for step in call.run.ledger.under(f"run:{call.run.id}")
        if (step.record.kind, step.record.colony) == ("reply", call.setting.colony)
        and step.state == "valid"
        and step.payload["step"].startswith(f"{call.path}/")
    ]


async def _withdraw(call: Call, replies: list[Evidence], reason: str) -> None:
    """So that no later or resumed run is handed them, and what the forge made of them falls."""
    if replies:
        ids, why = [reply.id for reply in replies], f"Rejected by the sandbox: {reason}."
        await revoke(call.run.ledger, ids, by=call.run.caller, reason=why)
