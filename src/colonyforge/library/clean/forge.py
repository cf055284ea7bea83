"""Clean a table window by window, asking the model only about what the table cannot settle."""

import asyncio
from contextlib import ExitStack
from typing import Annotated, Any

from pydantic import Field

from colonyforge.files.parameters import File, OutPath
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.forges.run import Usage
from colonyforge.library.clean import advice
from colonyforge.library.clean.inputs import Schema, gather
from colonyforge.library.clean.result import Cleaned
from colonyforge.models.chat import Model
from colonyforge.models.tokens import estimate_tokens


def _estimate(model: Model, out: str | None = None, **params: Any) -> Usage:
    """The cost of a first run. Only the first window is ever put to the model."""
    inputs = gather(**params)
    from colonyforge.library.clean.job import opened

    with opened(inputs) as job:
        job.study()
        if not (cells := job.questions(model)):
            return Usage()
    return Usage(1, 0, estimate_tokens(advice.prompt(cells)), advice.reply_tokens(cells))


@forge(estimate=_estimate)
async def clean(
    ctx: Context,
    file: Annotated[File | None, Field(description="CSV, TSV, JSON lines or xlsx.")] = None,
    text: Annotated[str | None, Field(description="The table itself, in place of a file.")] = None,
    out: Annotated[OutPath | None, Field(description="A .csv, .tsv, .jsonl or .xlsx.")] = None,
    schema: Annotated[Schema | None, Field(description="A row's JSON Schema, or its file.")] = None,
    sheet: Annotated[str | None, Field(description="Which sheet of a workbook.")] = None,
) -> Cleaned:
    """Repair what a table itself proves wrong, set aside what breaks its schema, and list both."""
    inputs = await asyncio.to_thread(gather, file, text, schema, sheet)
    from colonyforge.library.clean.job import opened  # these two need polars
    from colonyforge.library.clean.output import Output

    notes: list[str] = []
    with ExitStack() as stack:
        job = await asyncio.to_thread(stack.enter_context, opened(inputs))
        output = Output(job, out, inputs.paths, stack)
        job.recall(remembered := await ctx.memory.get(job.memory_name, {}))
        while studied := await asyncio.to_thread(job.study):
            if not output.report.read and (cells := job.questions(ctx.model)):
                job.answers = await advice.ask(ctx, cells, job.answers, notes)
            await asyncio.to_thread(output.add, *studied)
            ctx.report("Cleaning rows", output.report.read)
        result = await asyncio.to_thread(output.close, notes)
        await ctx.record(
            "table", {"digest": job.digest.hexdigest(), "rows": result.read, "rules": result.rules}
        )
        if (learned := job.notes()) != remembered:
            await ctx.memory.set(job.memory_name, learned)
    return result
