import asyncio
from pathlib import Path
from typing import Any

from colonyforge import Context, forge


@forge
async def complain(ctx: Context, text: str) -> str:
    """Hand a customer's complaint to billing."""
    await ctx.record("complaint", text)
    return await ctx.escalate("arbitrate")


@forge
async def confirm(ctx: Context, value: Any, shape: dict[str, Any]) -> Any:
    """Ask a person about any value."""
    return (await ctx.approve("Is this right?", value, shape)).value


@forge
async def wait(ctx: Context, gate: str) -> str:
    """Wait until a file exists."""
    ctx.report("Waiting at the gate", 1, 2)
    while not Path(gate).exists():
        await asyncio.sleep(0.05)
    return "The gate opened."
