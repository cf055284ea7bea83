"""How commands print results and errors."""

import json
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from colonyforge.errors import ColonyError

_JSON = "colonyforge.json"
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _remember_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    ctx.meta[_JSON] = wanted
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print JSON."
)


@contextmanager
def reporting(ctx: click.Context) -> Iterator[None]:
    """Turn a `ColonyError` into one short message and an exit status."""
    try:
        yield
    except ColonyError as error:
        if os.environ.get("COLONY_DEBUG"):
            traceback.print_exception(error)
        if ctx.meta.get(_JSON):
            show_json(error.envelope())
        if error.code == "waiting":
            note(error.message)
            ctx.exit(3)
        note(f"Error: {error.message}")
        if error.code == "rejected" and (check := error.details.get("evidence_id")):
            note(f"To see why, claim by claim: colony ledger show {check}")
        ctx.exit(2 if error.code == "invalid_input" and "run_id" not in error.details else 1)


def leave(status: int) -> NoReturn:
    """Exit without waiting for a forge's thread that was given up on. The ledger is closed."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def show(text: str) -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    """Something for the person and not for a pipe."""
    click.echo(printable(text), err=True)


def show_json(value: Any, indent: int | None = 2) -> None:
    show(json.dumps(value, ensure_ascii=False, indent=indent))


def show_fields(fields: dict[str, Any]) -> None:
    """One field a line, leaving out those that are empty."""
    for name, value in fields.items():
        if value in (None, "", [], {}):
            continue
        if not isinstance(value, str):
            short = json.dumps(value, ensure_ascii=False)
            value = short if len(short) < 85 else json.dumps(value, ensure_ascii=False, indent=2)
        show(f"{name + ':':15}{value}")


def show_rows(rows: Sequence[dict[str, Any]], columns: str, as_json: bool) -> None:
    """Objects as JSON, or as a table of the named columns."""
    if as_json:
        show_json(rows)
        return
    names = columns.split()
    cells = [[_cell(row.get(name)) for name in names] for row in rows]
    show_table([[name.upper() for name in names], *cells])


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value).partition("\n")[0]


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Columns, aligned. The last may be of any length."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        show("  ".join(cells).rstrip())


def printable(text: str) -> str:
    """Text from a model or a file must not be able to drive the terminal."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
