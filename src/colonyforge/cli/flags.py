"""Command-line flags, generated from a contract."""

import json
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from colonyforge.contracts import Contract, resolve
from colonyforge.errors import ColonyError
from colonyforge.files.documents import read_document
from colonyforge.files.long_text import LongText
from colonyforge.files.parameters import File
from colonyforge.files.text import decode, reading


class Flags:
    """The options for a contract's fields, and the way back from their values to an input."""

    def __init__(self, contract: Contract, taken: Collection[str], *, upload: bool) -> None:
        self._upload = upload
        self._root = contract.schema
        self._taken = {*taken}
        self._required = resolve(contract.schema, contract.schema).get("required", [])
        self._flag_of: dict[str, str] = {}
        self._field_of: dict[str, str] = {}
        self._files: set[str] = set()
        self.options: list[click.Option] = []
        fields = {name: resolve(schema, self._root) for name, schema in contract.fields.items()}
        for name, schema in fields.items():
            self._add_field(name, schema, resolve(contract.fields[name], {}))
        # A parameter called `text` is as good as a document, where nothing else is.
        documents = [name for name, schema in fields.items() if schema.get("format") == "document"]
        if (
            not documents
            and "file" not in fields
            and fields.get("text", {}).get("type") == "string"
        ):
            documents = ["text"]
        self._long = {name for name in documents if "sha256" in fields[name].get("properties", {})}
        self._opened: list[LongText] = []
        for name in documents:
            self._add_file(name, alone=len(documents) == 1)

    def read(
        self, values: Mapping[str, Any], base: Mapping[str, Any], *, hold: bool
    ) -> dict[str, Any]:
        """The input: `base`, with the flags that were given on top.

        With `hold`, it is for another process, so a long text must be in it whole.
        """
        given: dict[str, Any] = {}
        for key, field in self._field_of.items():
            value = values[key]
            if value is None or value == ():
                continue
            if field in given:
                raise click.UsageError(f"Give {self._flag_of[field]}, not both.")
            if key in self._files:
                value = self._read_file(field, value, hold=hold)
            elif isinstance(value, tuple):
                value = [item for part in value for item in part]
            given[field] = value
        params = {**base, **given}
        for name in self._required:
            if name not in params and name in self._flag_of:
                raise ColonyError(
                    "invalid_input", f"'{name}' is required. Give {self._flag_of[name]}."
                )
        return params

    def _read_file(self, field: str, path: str, *, hold: bool) -> Any:
        if hold or field not in self._long:
            return read_document(path)
        self._opened.append(LongText.open(path))  # its digest finds it only while it is open
        return self._opened[-1].as_json()

    def _add_field(self, name: str, schema: dict[str, Any], own: dict[str, Any]) -> None:
        flag = self._free(name.replace("_", "-"))
        notes = [schema.get("description", "")]
        if name in self._required:
            notes.append("[required]")
        elif schema.get("default") is not None:
            notes.append(f"[default: {json.dumps(schema['default'], ensure_ascii=False)}]")
        items = resolve(schema.get("items", {}), self._root)
        if "file" in (schema.get("format"), items.get("format")):
            several = bool(items)
            notes[0] = own.get("description", "")  # and not how a file is written in JSON
            notes.insert(1, "Repeat it for several files." * several + " - is standard input.")
            self._add(name, [flag], notes, type=_File(several, self._upload), multiple=several)
        elif schema.get("type") == "array":
            notes.insert(1, "Repeat it, or give a JSON list.")
            self._add(name, [flag], notes, type=_Items(items), multiple=True)
        elif schema.get("type") == "boolean":
            self._add(name, [flag], notes, type=click.BOOL, is_flag=False, flag_value=True)
            self._add(name, [self._free(f"no-{flag[2:]}")], [], flag_value=False, hidden=True)
        else:
            self._add(name, [flag], notes, type=_Value(schema))
        self._flag_of[name] = flag

    def _add_file(self, name: str, *, alone: bool) -> None:
        short = alone and "--file" not in self._taken
        flag = self._free("file" if short else f"{name.replace('_', '-')}-file")
        notes = [f"Read {self._flag_of[name]} from a file; - is standard input."]
        self._files.add(self._add(name, [flag], notes, metavar="PATH"))
        self._flag_of[name] = f"{flag} or {self._flag_of[name]}"

    def _add(self, field: str, flags: list[str], notes: list[str], **settings: Any) -> str:
        key = f"field_{len(self.options)}"
        if f"--{field}" not in self._taken and field.isidentifier() and field not in self._flag_of:
            flags.append(f"--{field}")  # the name as the contract spells it
        text = " ".join(filter(None, notes))
        self.options.append(click.Option([*flags, key], default=None, help=text, **settings))
        self._field_of[key] = field
        return key

    def _free(self, name: str) -> str:
        """A field that shares its name with one of the command's own flags gets a prefix."""
        flag = "--" + "".join(letter if letter.isalnum() else "-" for letter in name)
        while flag in self._taken:
            flag = f"--param-{flag[2:]}"
        self._taken.add(flag)
        return flag


class _Value(click.ParamType[Any]):
    """Text stays text where the contract wants text. Anything else is read as JSON."""

    def __init__(self, schema: dict[str, Any]) -> None:
        declared = schema.get("type", [])
        self._types = {*([declared] if isinstance(declared, str) else declared)} - {"null"}
        self._choices = {
            choice if isinstance(choice, str) else json.dumps(choice): choice
            for choice in schema.get("enum", [])
        }
        if schema.get("format") == "document":
            self._types = {"string"}
        only = next(iter(self._types)) if len(self._types) == 1 else "value"
        self._is_path = schema.get("format") == "path"
        self.name = (
            "path"
            if self._is_path
            else {"string": "text", "object": "json", "array": "json"}.get(only, only)
        )

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        return f"[{'|'.join(self._choices)}]" if self._choices else None

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if any("\udc80" <= letter <= "\udcff" for letter in value):  # bytes that are not UTF-8
            value = decode(os.fsencode(value), "The argument")
        if value in self._choices:
            return self._choices[value]
        if self._is_path:  # a run may be resumed from another folder
            return str(Path(value).absolute())
        if "string" in self._types:
            return value
        try:
            return json.loads(value, parse_constant=int)
        except ValueError, RecursionError:
            if not self._types:
                return value
            self.fail(f"{value[:60]!r} is not valid as {self.name}.", param, ctx)


class _Items(_Value):
    """One item of a list, or several as JSON."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.startswith("["):
            try:
                return json.loads(value, parse_constant=int)
            except ValueError, RecursionError:
                pass  # text that merely starts with a bracket
        return [super().convert(value, param, ctx)]


class _File(click.ParamType[Any]):
    """A path, or for a remote router the content."""

    name = "path"

    def __init__(self, several: bool, upload: bool) -> None:
        self._several = several
        self._upload = upload

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        assert ctx
        if value == "-" or Path(value).is_fifo():  # a forge may need to read it twice
            with reading(value), click.open_file(value, "rb") as stream:
                spool = Path(ctx.find_root().with_resource(TemporaryDirectory()), "standard input")
                with spool.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            value = spool
        file = File.at(value)
        sent = File.of(file.name, file.read_bytes()) if self._upload else file
        described = sent.model_dump(exclude_none=True)
        return [described] if self._several else described
