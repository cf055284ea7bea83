import asyncio
from pathlib import Path

from colonyforge import Context, forge


@forge
async def complain(ctx: Context, text: str) -> str:
    """Hand a customer's complaint to billing."""
    await ctx.record("complaint", text)
    return await ctx.escalate("arbitrate")


@forge
async def wait(ctx: Context, gate: str) -> str:
    """Wait until a file exists."""
    ctx.report("Waiting at the gate", 1, 2)
    while not Path(gate).exists():
        await asyncio.sleep(0.05)
    return "The gate opened."
