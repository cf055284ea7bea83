"""Free text in place of an intent: pick the intent, extract its input, and call it."""

import asyncio
from typing import Any

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges.context import Context, confident
from colonyforge.forges.forge import forge
from colonyforge.router import keys
from colonyforge.router.envelope import Outcome, Request
from colonyforge.router.router import Router
from colonyforge.router.routes import Intent, Route


async def _understand(
    ctx: Context, text: str, intent: str, purpose: str, schema: dict[str, Any] | bool
) -> dict[str, Any]:
    """One run holds the text, the extraction and the answer, so they are erased together."""
    from colonyforge.forges.extraction import extract

    params = await extract(ctx, text, Contract.of(schema), purpose)
    result = await ctx.call(intent, **params)
    return {"input": params, "result": result, "answer": ctx.evidence.id(intent.partition("@")[0])}


UNDERSTAND = forge(name="understand")(_understand)


async def understand(router: Router, text: str, request: Request) -> Outcome:
    """`request` brings everything but the target and the input."""
    route, confidence = await interpret(router, text, request)
    understood = await router.execute(request)
    answer = router.ledger.get(understood.result["answer"])
    outcome = Outcome.of(answer.data, answer.record, understood.usage, route.forge)
    found = {"input": understood.result["input"], "confidence": round(confidence, 3)}
    outcome.understood = {"intent": route.intent, **found}
    return outcome


async def interpret(router: Router, text: str, request: Request) -> tuple[Route, float]:
    """Pick the intent, and make `request` the one that extracts its input and calls it."""
    from colonyforge.models.classifier import rank

    intents = router.project.intents
    if not intents or not text.strip():
        raise ColonyError("intent_unclear", "There is no text, or no intent that it could ask for.")
    examples = {name: _examples(intent) for name, intent in intents.items()}
    ranked = await asyncio.to_thread(rank, text, examples)
    intent = intents[ranked[0][0]]
    route = intent.choose(request.version)[0]
    await router.control.sync(route.colony)
    confident(ranked, route.colony.setting.refusal_threshold)
    if request.remote and route.forge.side_effects:
        keys.claim(router.ledger, request, route)

    request.target, request.within, request.version = UNDERSTAND, route.colony, None
    request.key_scope = route.intent
    request.input = {
        "text": text,
        "intent": f"{intent.name}@{route.version}",
        "purpose": intent.description,
        "schema": (route.input or route.forge.input).schema,
    }
    return route, ranked[0][1]


def _examples(intent: Intent) -> list[str]:
    about = intent.description.partition("\n\n")[0] or intent.name.replace("_", " ")
    return [about, *intent.examples]
