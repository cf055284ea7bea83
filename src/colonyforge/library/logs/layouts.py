"""Columns, XML and codes, respelt so that each value stands beside its name, as rules expect."""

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

# HAProxy's and AWS's balancers put the status and the size ahead of the request.
_BALANCER = (
    r'(?:/\+?-?[0-9]+ ([1-5][0-9]{2}) \+?([0-9]+) [^"]*'
    r"|[0-9] ([1-5][0-9]{2}) (?:[0-9]{3}|-) [0-9]+ ([0-9]+) )"
    r'("[A-Z]+ [^ ]+ HTTP/[0-9.]+")'
)
_AUDITED_COMMAND = r" (?:cmd|proctitle)=((?:[0-9A-F]{2})+)(?:[ '\x1d]|$)"
_MARIADB = (
    r"^([0-9]{4})([0-9]{2})([0-9]{2}) ([0-9:]{8}),([^,]*),([^,]*),([^,]*),[0-9]+,[0-9]+,([A-Z_]+),"
)

_line = pl.col("line")


def respell(lines: pl.DataFrame, columns: pl.Expr) -> pl.DataFrame:
    """Rewrite `line`, and its `shape` to match. What was written is kept as `text`."""
    lines = lines.with_columns(text="line", line=columns)
    # These show on each line, and one file may mix them with others.
    for sign, form in _DIALECTS:
        if (shown := lines["line"].str.contains(sign)).any():
            lines = lines.with_columns(line=pl.when(shown).then(form).otherwise(_line))
    shape = pl.when(_line != pl.col("text")).then(_line).str.replace_all("[0-9]+", "0")
    return lines.with_columns(shape=pl.coalesce(shape, "shape"))


def by_header(start: str, name: str) -> pl.Expr:
    """How to respell the lines of a log that starts so. A line that does not fit is unchanged."""
    if _JSON_ARRAY.match(start[:20_000]):
        raise ColonyError(
            "invalid_input",
            f"{name} is a JSON array, and a log needs one record on each line. "
            "Convert it with: jq -c '(.Records? // .)[]'",
        )
    if header := _IIS_HEADER.search(start[:2000]):
        return _as_access_log(header[1].split()[:_MOST_COLUMNS])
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


def _from_auditd() -> pl.Expr:
    """It writes a command in hexadecimal, or else word by word."""

    def decode(digits: str) -> str:
        return bytes.fromhex(digits).decode(errors="replace").replace("\0", " ")

    command = _line.str.extract(_AUDITED_COMMAND).map_elements(decode, return_dtype=pl.String)
    words = _line.str.replace_all('" a[0-9]+="', " ")
    return pl.concat_str(words, command, separator=" command=", ignore_nulls=True)


def _from_mariadb() -> pl.Expr:
    """Its audit log has columns and no header."""
    named = _line.str.replace(_MARIADB, "${1}-${2}-${3} ${4} host=${5} user=${6} ip=${7} op=${8} ")
    return named.str.replace(" op=(FAILED_)?CONNECT ", " op=login ${1} ")


_DIALECTS = (
    (_MARIADB, _from_mariadb()),
    ("<EventID", _line.str.replace_all(_ELEMENT, '${1}="${2}" ')),
    (_BALANCER, _line.str.replace(_BALANCER, " ${5} ${1}${3} ${2}${4}")),
    (f'{_AUDITED_COMMAND}| a0="', _from_auditd()),
)
