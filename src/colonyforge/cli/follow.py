"""A run at the terminal: its progress, its questions, and its answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from colonyforge.api.client import Client
from colonyforge.cli.approver import terminal_approver
from colonyforge.cli.output import count, note, show, show_json
from colonyforge.cli.progress import ProgressLine, duration
from colonyforge.forges.run import Usage
from colonyforge.router.envelope import Outcome
from colonyforge.runtime import Runtime

INTERRUPTED = 130


def follow(
    host: Runtime | Client,
    start: Callable[..., Awaitable[Outcome]],
    params: dict[str, Any],
    *,
    as_json: bool,
) -> None:
    """Show a run's progress, and then its answer."""
    line, began = ProgressLine(), time.monotonic()

    async def work() -> Outcome:
        async with host:
            return await start(on_progress=line.update, approver=terminal_approver(line))

    try:
        try:
            outcome = asyncio.run(work())
        finally:
            line.clear()
    except KeyboardInterrupt:
        how = (
            f" Finished steps are kept: `colony runs resume {line.run_id}`." if line.run_id else ""
        )
        note(f"Interrupted.{how}")
        raise SystemExit(INTERRUPTED) from None
    present(outcome, params, time.monotonic() - began, as_json=as_json)


def present(outcome: Outcome, params: dict[str, Any], seconds: float = 0, *, as_json: bool) -> None:
    if as_json:
        show_json(outcome.envelope())
        return
    if render := getattr(outcome.value, "render", None):
        show(render(params))
    elif isinstance(outcome.result, str):
        show(outcome.result)
    else:
        show_json(outcome.result)
    # A result that is meant for a pipe keeps standard output to itself.
    tell = show if render else note
    took = f" · {duration(seconds)}" if seconds else ""
    tell(f"Cost: {cost(outcome.usage)}{took}\nEvidence: {outcome.evidence_id}")


def cost(usage: Usage) -> str:
    parts = [count(usage.model_calls, "model call")]
    if usage.reused_steps:
        parts.append(f"{count(usage.reused_steps, 'step')} reused")
    if usage.model_calls:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    return " · ".join(parts)
