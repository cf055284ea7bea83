"""Contracts from schema files, which may refer to other files of the same project."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs

from colonyforge.contracts.contract import Contract
from colonyforge.errors import ColonyError
from colonyforge.files import Source, read_source

# Stands for the project folder, so that a contract reads the same wherever the project lies.
_BASE = "json-schema:///"


def load_contract(path: Path, root: Path) -> Contract:
    """The contract in a JSON or YAML file. A `$ref` may name any file under `root`."""
    source = read_source(path)
    return _compile(source.value, source, (), root)


def contract_in(source: Source, at: tuple[str | int, ...], root: Path) -> Contract:
    """The contract that `source` gives at `at`: inline, or as a path from its own folder."""
    value = source.value
    for part in at:
        value = value[part]
    if not isinstance(value, str):
        return _compile(value, source, at, root)
    for folder in (source.path.parent, root):
        if (folder / value).is_file():
            return load_contract(folder / value, root)
    raise source.error(f"the schema file {value} does not exist.", at)


def _compile(schema: Any, source: Source, at: tuple[str | int, ...], root: Path) -> Contract:
    if not isinstance(schema, dict | bool):
        raise source.error("a schema must be an object.", at)
    try:
        return Contract(_self_contained(schema, source.path.resolve(), root.resolve()))
    except ColonyError as error:
        raise source.error(error.message, (*at, *error.details.get("at", ()))) from None


def _self_contained(schema: Any, path: Path, root: Path) -> Any:
    if not path.is_relative_to(root):
        root = path.parent
    base = _BASE + quote(path.relative_to(root).as_posix())
    fetched = []

    def retrieve(uri: str) -> Any:
        file = root / unquote(uri.removeprefix(_BASE))
        if not uri.startswith(_BASE) or not file.resolve().is_relative_to(root):
            raise ValueError("only the project's own files can be referred to; save a copy there")
        fetched.append(uri)
        return read_source(file).value

    try:
        bundled = jsonschema_rs.bundle(schema, retriever=retrieve, base_uri=base)
        if not fetched:
            return schema
        inlined = jsonschema_rs.dereference(schema, retriever=retrieve, base_uri=base)
    except (jsonschema_rs.ReferencingError, ValueError) as error:
        reason = getattr(error, "message", error)
        raise ColonyError("invalid_project", f"a $ref cannot be followed: {reason}") from None
    # Models and forms cope best with plain schemas, but recursion cannot be written out.
    return {"$id": base} | bundled if "'$ref'" in str(inlined) else inlined
