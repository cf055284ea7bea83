"""Code reads every line and links the stages; the model comments on a few distinct patterns."""

import asyncio
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from colonyforge.errors import ColonyError, require_extra
from colonyforge.files.parameters import File
from colonyforge.forges.context import Context
from colonyforge.forges.forge import forge
from colonyforge.forges.run import Usage
from colonyforge.library.logs import opinions
from colonyforge.library.logs.following import keep_following
from colonyforge.library.logs.result import Report
from colonyforge.models.chat import Model

if TYPE_CHECKING:
    from colonyforge.library.logs.survey import Survey

Files = Annotated[
    list[File],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
    Field(
        description="A log, plain or compressed.",
        json_schema_extra={"type": ["array", "object", "string"]},
    ),
]


def _estimate(model: Model, file: list[File] | None, text: str | None, **_: Any) -> Usage:
    with closing(_survey(file, text)) as survey:
        for _done in survey.read_all():
            pass
        return opinions.cost(model, survey.findings())


@forge(reuse=True, estimate=_estimate)
async def logs(
    ctx: Context,
    file: Files | None = None,
    text: Annotated[str | None, Field(description="Log lines, in place of a file.")] = None,
    follow: Annotated[bool, Field(description="Keep reading, and tell new findings.")] = False,
) -> Report:
    """Find attack chains and rare threats in logs of any size, citing their lines."""
    with closing(_survey(file, text)) as survey:
        if follow:
            await keep_following(ctx, survey)
        reading = survey.read_all()
        while progress := await asyncio.to_thread(next, reading, None):
            ctx.report("Reading MB", *progress)
        await ctx.record("logs_read", [source.summary() for source in survey.sources])
        findings = await asyncio.to_thread(survey.findings)
        return await opinions.add(ctx, survey.report(findings))


def _survey(files: list[File] | None, text: str | None) -> Survey:
    if bool(files) == (text is not None):
        raise ColonyError("invalid_input", "Give the log with either --file or --text.")
    require_extra("data", "polars", "Reading logs")
    from colonyforge.library.logs.survey import Survey

    return Survey(files or [File(name="text", text=text)])
