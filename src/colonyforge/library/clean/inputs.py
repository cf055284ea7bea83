"""The table and its schema, in whichever way they were given."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo, WithJsonSchema

from colonyforge.errors import ColonyError, require_extra
from colonyforge.files import read_source
from colonyforge.files.parameters import File

_FILE_KEYS = File.model_fields.keys()


def _file_or_inline(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = json.loads(value)
    if isinstance(value, str) or (isinstance(value, dict) and value and value.keys() <= _FILE_KEYS):
        return File.model_validate(value, context=info.context)  # it refuses a remote caller's path
    return value


Schema = Annotated[
    Any,
    BeforeValidator(_file_or_inline),
    WithJsonSchema({"type": ["object", "string"], "format": "file"}),
]


@dataclass(frozen=True)
class Inputs:
    file: File
    schema: dict[str, Any] | None
    sheet: str | None
    paths: list[str]


def gather(
    file: File | None = None, text: str | None = None, schema: Any = None, sheet: str | None = None
) -> Inputs:
    require_extra("data", "polars", "Cleaning a table")
    if (file is None) == (text is None):
        raise ColonyError("invalid_input", "Give the table with either --file or --text.")
    paths = [given.path for given in (file, schema) if isinstance(given, File) and given.path]
    if isinstance(schema, File):
        schema = _read(schema)
    return Inputs(file or File(name="The text", text=text), schema, sheet, paths)


def _read(file: File) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        copy = Path(folder, f"schema{'.json' if file.name.endswith('.json') else '.yaml'}")
        copy.write_bytes(file.read_bytes())
        try:
            value = read_source(copy).value
        except ColonyError as error:
            message = error.message.replace(str(copy), file.name)
            raise ColonyError("invalid_input", message) from None
    if not isinstance(value, dict):
        raise ColonyError("invalid_input", f"{file.name} must hold the JSON Schema of a row.")
    return value
