"""A forge written as a YAML file."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from colonyforge.contracts import Contract, resolve
from colonyforge.contracts.loading import contract_in
from colonyforge.contracts.versions import PATTERN
from colonyforge.files import read_source
from colonyforge.forges.context import Context
from colonyforge.forges.forge import NAME_PATTERN, Forge
from colonyforge.forges.templates import Template

_TEXT = Contract({"type": "string"})


class ForgeFile(BaseModel, extra="forbid"):
    name: str | None = Field(None, pattern=NAME_PATTERN)
    description: str = ""
    version: str = Field("", pattern=PATTERN)
    input: dict[str, Any] | str | None = None
    output: dict[str, Any] | str | None = None
    persistent: str = ""
    prompt: str = Field(min_length=1)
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
    known = [*parameters.fields, "evidence"] if parameters and parameters.fields else None
    prompt = Template.at(source, ("prompt",), file.prompt, known)
    persistent = Template.at(source, ("persistent",), file.persistent, known)
    parameters = parameters or _text_fields(
        sorted((prompt.names | persistent.names) - {"evidence"})
    )
    defaults = {
        name: resolve(schema, parameters.schema).get("default")
        for name, schema in parameters.fields.items()
    }

    async def answer(ctx: Context, params: dict[str, Any]) -> Any:
        values = {"evidence": dict(ctx.evidence)} | deepcopy(defaults) | params
        returns = str if output.schema == _TEXT.schema else output
        return await ctx.ask(prompt.render(values), returns, persistent=persistent.render(values))

    options = file.model_dump(exclude={"name", "input", "output", "persistent", "prompt"})
    name, schemas = file.name or path.stem, (parameters, output)
    return Forge(answer, name, **options, schemas=schemas, file=str(path.resolve()))


def _text_fields(names: list[str]) -> Contract:
    properties = {name: {"type": "string"} for name in names}
    return Contract(
        {
            "type": "object",
            "properties": properties,
            "required": names,
            "additionalProperties": False,
        }
    )
