"""A forge written as a YAML file."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from colonyforge.contracts import Contract, resolve
from colonyforge.contracts.loading import contract_in
from colonyforge.contracts.versions import PATTERN
from colonyforge.files import Source, read_source
from colonyforge.files.structured import Location
from colonyforge.forges.approval import ApprovalPolicy
from colonyforge.forges.blueprints.actions import attach
from colonyforge.forges.blueprints.blueprint import BY_MODEL, Blueprint, fixed_plan
from colonyforge.forges.blueprints.budgets import Budget
from colonyforge.forges.blueprints.following import RESULTS
from colonyforge.forges.blueprints.plans import Plan
from colonyforge.forges.blueprints.templates import Template
from colonyforge.forges.context import Context
from colonyforge.forges.forge import NAME_PATTERN, Forge
from colonyforge.forges.shapes import closed_object
from colonyforge.forges.yaml_tools import ToolReader

_TEXT = Contract({"type": "string"})
_ANYTHING = Contract({})
_OPTIONS = {"description", "version", "approval", "examples", "evidence", "reuse", "valid_for"}


class _Limits(BaseModel, extra="forbid"):
    steps: int | None = None
    tokens: int | None = None
    time: str | float | None = None


class ForgeFile(BaseModel, extra="forbid"):
    name: str | None = Field(None, pattern=NAME_PATTERN)
    description: str = ""
    version: str = Field("", pattern=PATTERN)
    input: dict[str, Any] | str | None = None
    output: dict[str, Any] | str | None = None
    persistent: str = ""
    prompt: str = Field(min_length=1)
    plan: Any = None
    tools: list[Any] = []
    approval: ApprovalPolicy = "manual"
    result: str = ""
    actions: dict[str, Any] = {}
    budget: _Limits = _Limits()
    examples: list[str] = []
    evidence: list[str] = []
    reuse: bool = False
    valid_for: str | float = "1y"


def load_yaml_forge(path: Path, root: Path) -> Forge[Any]:
    """Schemas may be files under `root`. With no `input`, the prompts' names are text fields."""
    source = read_source(path)
    file: ForgeFile = Contract.of(ForgeFile).read(source)
    parameters = contract_in(source, ("input",), root) if file.input else None
    output = contract_in(source, ("output",), root) if file.output else _TEXT
    with source.faults_at("plan"):
        plan = file.plan if file.plan in (None, *BY_MODEL) else fixed_plan(file.plan)
    names = _check_templates(source, file, plan, parameters)
    parameters = parameters or Contract(closed_object(dict.fromkeys(names, _TEXT.schema)))
    defaults = {
        name: resolve(schema, parameters.schema).get("default")
        for name, schema in parameters.fields.items()
    }
    reader = ToolReader(source, root)
    blueprint = _blueprint(source, file, plan, output, reader)

    async def answer(ctx: Context, params: dict[str, Any]) -> Any:
        values = {"evidence": dict(ctx.evidence)} | deepcopy(defaults) | params
        return await ctx.follow(blueprint, **values)

    options: Any = file.model_dump(include=_OPTIONS) | {"intents": reader.intents}
    # With actions, `output` is what the model chooses among, and a callback gives the result.
    schemas = parameters, _ANYTHING if file.actions else output
    return Forge(
        answer, file.name or path.stem, **options, schemas=schemas, file=str(path.resolve())
    )


def _blueprint(
    source: Source, file: ForgeFile, plan: Any, output: Contract, reader: ToolReader
) -> Blueprint:
    callbacks = {}
    for tag, entry in file.actions.items():
        with source.faults_at("actions", tag):
            callbacks[tag] = reader.target(entry, "actions", tag)
    with source.faults_at("actions"):
        callbacks = attach(callbacks, output)
    with source.faults_at("budget"):
        budget = Budget(**file.budget.model_dump())
    return Blueprint(
        file.prompt,
        persistent=file.persistent,
        plan=plan,
        tools=reader.tools(file.tools),
        result=file.result or None,
        output=str if output.schema == _TEXT.schema else output,
        actions=callbacks,
        budget=budget,
    )


def _check_templates(
    source: Source, file: ForgeFile, plan: Any, parameters: Contract | None
) -> list[str]:
    """Returns the parameters that the templates use."""
    texts: dict[Location, str] = {
        ("prompt",): file.prompt,
        ("persistent",): file.persistent,
        ("result",): file.result,
    }
    if isinstance(plan, Plan):
        texts["plan", "main_task_goal"] = plan.goal
        texts |= {("plan", *task.at["goal"]): task.goal for task in plan.tasks}
    used: set[str] = set()
    for at, text in texts.items():
        given = {"evidence", RESULTS} if at == ("result",) else {"evidence"}
        known = [*parameters.fields, *given] if parameters and parameters.fields else None
        used |= Template.at(source, at, text, known).names - given
    return sorted(used)
