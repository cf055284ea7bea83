"""Learn rules about how a cell is written: spaces, missing values, numbers, dates and choices."""

from typing import Any

import polars as pl

from colonyforge.library.clean import dates, numbers
from colonyforge.library.clean.result import Kind, Rule
from colonyforge.library.clean.schema import Field

# Only in columns of numbers and dates: in text, NA is Namibia and None is an answer.
MISSING = [
    "#n/a",
    "(null)",
    "-",
    "--",
    "<na>",
    "?",
    "\\n",
    "n.a.",
    "n/a",
    "na",
    "nan",
    "none",
    "null",
]
# What a spreadsheet would run. A signed number, a telephone number or a @name does nothing.
FORMULA = r"^\s*(=\s*[^\s=]|[-+@][^\n]*([A-Za-z][0-9]*\(|\|[^\n]*!))"

_NEVER_TEXT = ["NULL", "\\N", "#N/A"]  # written by databases and spreadsheets, and not by people
MARKER_BYTES = max(map(len, MISSING))
_SAMPLE = 2000
_TRUTHS = {"true": "true yes y t 1 是", "false": "false no n f 0 否"}


def learn(column: pl.Series, field: Field | None, delimiter: str) -> list[Rule]:
    """The rules for a column, in the order in which they apply."""
    present = column.drop_nulls()
    trimmed = present.str.strip_chars()
    short = trimmed.filter(trimmed.str.len_bytes() <= MARKER_BYTES).unique()
    absent = short.filter(short.str.to_lowercase().is_in(["", *MISSING]))
    values = trimmed.filter(~trimmed.is_in(absent.implode())) if len(absent) else trimmed
    sample = values.gather_every(len(values) // _SAMPLE + 1)
    odd = values.filter(~values.str.contains(numbers.PLAIN))
    if len(sample) < len(values) and len(odd) < len(values) / 50:  # too rare for a sample
        sample = pl.concat([sample, odd.head(len(sample) // 20)])
    counts = counted(sample)

    def rule(kind: Kind, evidence: str, **settings: Any) -> Rule:
        return Rule(kind=kind, column=column.name, evidence=evidence, settings=settings)

    rules = [rule("spaces", "spaces around a value are no part of it")]
    missing = rule("missing", "a marker for a missing value becomes an empty cell", markers=MISSING)
    kind = field.kind if field else ""
    if field and field.choices:
        choices = {choice: choice for choice in field.choices}
        return [*rules, rule("choice", "the schema lists the values", choices=choices)]
    if kind == "boolean":
        choices = {word: truth for truth, words in _TRUTHS.items() for word in words.split()}
        return [*rules, missing, rule("choice", "the schema wants true or false", choices=choices)]
    if kind in ("", "date") and (found := dates.learn(counts, bool(kind))):
        return [*rules, missing, rule("date", f"dates are written {found['format']}", **found)]
    numeric = kind in ("", "integer", "number")
    if numeric and (found := numbers.learn(column.name, counts, delimiter, kind)):
        if not kind:  # a word that keeps standing in for a number is the column's own convention
            often = max(3, len(sample) / 100)
            found["words"] = [text for text, n in counts.items() if n >= often and text.isalpha()]
        return [*rules, missing, rule("number", numbers.describe(found), **found)]
    if field and kind == "string":
        # Only as spelt in a way that the schema refuses: `Nan` may be a name.
        spelt = {style(text) for text in MISSING for style in (str.lower, str.upper, str.title)}
        markers = sorted({*filter(field.fault, spelt), *_NEVER_TEXT})
        return [*rules, rule("missing", missing.evidence, markers=markers, exact=True)]
    return rules


def informed(own: list[Rule], earlier: list[Rule], column: pl.Series) -> list[Rule]:
    """A column's rules, with what it leaves open settled as in earlier rows of its table."""
    rule, before = own[-1], earlier[-1]
    if rule.kind != before.kind or rule.kind not in ("date", "number"):
        return own
    if rule.kind == "date":
        texts = column.unique().drop_nulls().str.strip_chars()
        settings = dates.informed(rule.settings, before.settings, texts.to_list())
        evidence = f"dates are written {settings['format']}"
    else:
        settings = numbers.informed(rule.settings, before.settings)
        evidence = numbers.describe(settings)
    return [*own[:-1], rule.model_copy(update={"settings": settings, "evidence": evidence})]


def counted(column: pl.Series) -> dict[str, int]:
    """How often each value occurs, the commonest first."""
    counts = column.rename("value").value_counts().sort("count", "value", descending=[True, False])
    return dict(counts.iter_rows())
