"""JSON lines as windows of rows, and rows as JSON lines."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, compress
from operator import methodcaller
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from colonyforge.files.tables import json_row
from colonyforge.library.clean.columns import Column
from colonyforge.library.clean.delimited import BLANK, Aside, Sources, Window
from colonyforge.library.clean.repair import Rows
from colonyforge.library.clean.schema import Field

_NUMBER = r"^-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?$"
_ESCAPED = r'["\\\x00-\x1f]'

_json = json.JSONEncoder(ensure_ascii=False).encode
_SPELLERS: dict[type, Callable[[Any], str | None]] = {
    int: repr,
    float: repr,
    bool: ("false", "true").__getitem__,
    NoneType: lambda _: None,
}


def keys_in(block: str) -> dict[str, None]:
    sources, _ = _parse(block, 1)
    return dict.fromkeys(chain.from_iterable(sources.objects))


def windows(blocks: Iterable[str], keys: list[str], names: list[str]) -> Iterator[Window]:
    start = 1
    for block in blocks:
        sources, rejected = _parse(block, start)
        lines = np.arange(start, start := start + len(sources.texts) + len(rejected))
        lines = lines[~np.isin(lines, [one.line for one in rejected])]
        columns = [_texts(map(methodcaller("get", key), sources.objects)) for key in keys]
        cells = pl.DataFrame(columns, dict.fromkeys(names, pl.String), orient="col")
        yield Window(cells, lines, block.encode(), rejected, sources=sources)


def _parse(block: str, start: int) -> tuple[Sources, list[Aside]]:
    texts, objects, rejected = [], [], []
    for line, text in enumerate(block.split("\n")[:-1], start):
        try:
            objects.append(json_row(text))
            texts.append(text)
        except ValueError as error:
            why = f"not a JSON object: {error}" if text.strip() else BLANK
            rejected.append(Aside(line, why, text))
    return Sources(texts, objects), rejected


def _texts(values: Iterable[Any]) -> list[str | None]:
    return [
        (value or None) if type(value) is str else _SPELLERS.get(type(value), _json)(value)
        for value in values
    ]


def spelt(rows: Rows, keys: list[str], fields: Mapping[str, Field]) -> bytes:
    """The rows that passed. `keys` names their columns in the input."""
    if rows.window.sources:
        lines = _edited(rows, rows.window.sources, keys, fields)
    else:
        parts: list[pl.Expr] = []
        for name, column in rows.draft.columns.items():
            field = fields.get(name)
            key = f"{', ' if parts else '{'}{_json(field.name if field else name)}: "
            parts += [pl.lit(key), pl.lit(_literals(column.at(rows.passed), field))]
        lines = pl.select(pl.concat_str(*parts, pl.lit("}"))).to_series().to_list()
    return "\n".join([*lines, ""]).encode()


def _edited(
    rows: Rows, sources: Sources, keys: list[str], fields: Mapping[str, Field]
) -> Iterable[str]:
    """The input's own lines, with only those that differ written afresh."""
    typed = [(key, fields.get(name)) for key, name in zip(keys, rows.draft.columns, strict=True)]
    renamed = any(field and field.name != key for key, field in typed)
    lines, fresh = list(sources.texts), np.flatnonzero(rows.passed & (rows.changed | renamed))
    for row, cells in zip(fresh.tolist(), rows.draft.frame(fresh).iter_rows(), strict=True):
        source = sources.objects[row]
        written = {
            field.name if field else key: _value(text, source.get(key), field)
            for (key, field), text in zip(typed, cells, strict=True)
            if text or key in source
        }
        if written != source:
            lines[row] = _json(written)
    return compress(lines, rows.passed.tolist())


def _literals(column: Column, field: Field | None) -> pl.Series:
    if not field or "string" in field.types:
        texts, odd = '"' + column.values + '"', column.values.str.contains(_ESCAPED)
    else:
        texts = column.values.clone()
        odd = ~texts.str.contains(_NUMBER) | texts.is_in(field.choices)
    if cells := column.where(odd):
        texts.scatter(list(cells), [_json(_value(text, None, field)) for text in cells.values()])
    return texts.fill_null("null")[column.codes]


def _value(text: str | None, old: Any, field: Field | None) -> Any:
    """A cell as a JSON value: of the schema's type, or else of the type that it had."""
    if not text:
        return "" if old == "" else None
    if field:
        return field.value(text)
    if old is not None and not isinstance(old, str):
        with suppress(ValueError):
            return json.loads(text)
    return text
