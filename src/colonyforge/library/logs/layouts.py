"""Columns and XML, respelt so that each value stands beside its name, as the rules expect."""

import re

import polars as pl

from colonyforge.errors import ColonyError

_IIS_HEADER = re.compile(r"^#Fields: (.+?)\s*$", re.M)
_ACCESS_LOG = (
    '{c-ip} - {cs-username} [{date} {time}] "{cs-method} {cs-uri-stem}?{cs-uri-query} HTTP/1.1"'
    " {sc-status} {sc-bytes} {cs(User-Agent)}"
)
_TITLE = re.compile(r"[A-Za-z@_][\w .@()/-]{0,60}")
_WHEN = re.compile(r"time|date|\bts\b|\bwhen\b|created", re.I)
_JSON_ARRAY = re.compile(r'\s*(?:\{\s*"Records":\s*)?\[\s*\{(?:\s*\n|"[^\n]*\}, ?\{")')
_MOST_COLUMNS = 100
_ELEMENT = r"""<(?:Data Name=["'])?([A-Za-z]+)["']?>([^<]*)</[A-Za-z]+>"""

_line = pl.col("line")


def respelling(start: str, name: str) -> pl.Expr:
    """How to respell the lines of a log that starts so. A line that does not fit is unchanged."""
    if _JSON_ARRAY.match(start[:20_000]):
        raise ColonyError(
            "invalid_input",
            f"{name} is a JSON array, and a log needs one record on each line. "
            "Convert it with: jq -c '(.Records? // .)[]'",
        )
    if header := _IIS_HEADER.search(start[:2000]):
        return _as_access_log(header[1].split()[:_MOST_COLUMNS])
    if "<EventID" in start:
        return _line.str.replace_all(_ELEMENT, '${1}="${2}" ')
    for first in start[:2000].splitlines()[:3]:  # a title may stand above the header
        for delimiter in ",;\t|":
            titles = [title.strip(' "') for title in first.rstrip(delimiter).split(delimiter)]
            is_header = all(map(_TITLE.fullmatch, titles)) and _WHEN.search(first)
            if is_header and 3 <= len(titles) <= _MOST_COLUMNS:
                return _as_pairs(titles, delimiter)
    return _line


def _as_access_log(titles: list[str]) -> pl.Expr:
    cells = {title: f"${{{number}}}" for number, title in enumerate(titles, 1)}
    form = re.sub("{(.+?)}", lambda title: cells.get(title[1], "-"), _ACCESS_LOG)
    row = " ".join(["([^ ]+)"] * len(titles))
    return _line.str.replace(f"^{row}$", form).str.replace("?- ", " ", literal=True)


def _as_pairs(titles: list[str], delimiter: str) -> pl.Expr:
    form = ""
    for number, title in enumerate(titles, 1):
        if title.lower() in ("date", "time"):  # together they are one stamp
            form += f"${{{number}}} "
        else:
            form += re.sub(r"\W", "_", title) + f"=${{{number}}} ; "
    row = f"[{delimiter}]".join([f'("(?:[^"]|"")*"|[^{delimiter}]*)'] * len(titles))
    # An empty cell under "failure reason" is no failure.
    return _line.str.replace(f"^{row}[{delimiter}]*$", form).str.replace_all(
        r'[0-9A-Za-z_]+=(?:-|"")? ; ', ""
    )
