"""Apply rules of form. Python sees each odd value, or each shape of number, once."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from colonyforge.library.clean import dates, numbers
from colonyforge.library.clean.columns import Column
from colonyforge.library.clean.forms import MARKER_BYTES, MISSING
from colonyforge.library.clean.repair import Draft, Mark
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.spelling import folded, is_slip

_RECENT = 2**15
_FEW = 200  # values, which Python gets through sooner than polars starts
_EXACT_DIGITS = 15

Reader = Callable[[str], str | None]
"""A cell's new text, or None if it cannot be read for certain."""


class Tidier:
    """One column's rules, and what the last of them made of recent values."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._read: Reader = lru_cache(_RECENT)(partial(_read, rules[-1]))

    def apply(self, draft: Draft, name: str) -> None:
        column = draft.columns[name]
        if not len(codes := _suspects(column.values, self.rules[-1]).arg_true()):
            return
        texts, owners = column.values[codes], np.full(len(codes), -1)
        for at, rule in enumerate(self.rules):
            after = self._applied(rule, texts)
            after = texts.zip_with(unread := after.is_null(), after)
            owners[(after != texts).to_numpy()] = at
            texts = after
        rows = column.rows(codes.to_numpy())
        places = np.searchsorted(codes.to_numpy(), column.codes[rows])
        tidied = Column(texts.set(texts == "", None), places)
        if unread.any():
            nothing = Column.listing([""]).at(np.zeros_like(rows))
            why = f"not a {self.rules[-1].kind} that can be read in only one way"
            mark = Mark(name, rows, tidied, nothing, why)
            draft.doubts.append(mark.only(unread.to_numpy()[places]))
        draft.change(
            Mark(name, rows, column.at(rows), tidied, rule).only(owners[places] == at)
            for at, rule in enumerate(self.rules)
        )

    def _applied(self, rule: Rule, texts: pl.Series) -> pl.Series:
        if rule.kind == "spaces":
            trimmed = texts.str.strip_chars()  # but indentation has meaning
            return texts.zip_with(trimmed.str.contains("\n", literal=True), trimmed)
        if rule.kind == "missing":
            spelt = texts if rule.settings.get("exact") else texts.str.to_lowercase()
            return texts.set(spelt.is_in(rule.settings["markers"]), "")
        many = rule.kind == "number" and len(texts) > _FEW
        return (by_shape if many else _each)(self._read, texts)


def _suspects(values: pl.Series, last: Rule) -> pl.Series:
    """Which values the rules that end in `last` might change or doubt."""
    if last.kind == "number":
        points = last.settings["declared"] != "integer" and last.settings["decimal"] != ","
        return ~values.str.contains(numbers.PLAIN if points else "^-?[0-9]+$")
    if last.kind in ("spaces", "missing"):
        lengths = values.str.len_bytes()
        padded = values.str.strip_chars().str.len_bytes() != lengths
        return padded if last.kind == "spaces" else padded | (lengths <= MARKER_BYTES)
    if last.kind == "date" and (form := last.settings["format"]) and len(values) > _FEW:
        days = values.str.to_date(form, strict=False, cache=False)
        days = days.clip(date(1000, 1, 1), date.max)
        return days.dt.to_string(form).ne_missing(values)
    return values.is_not_null()


def _read(rule: Rule, text: str) -> str | None:
    readers = {"number": numbers.tidy, "date": dates.tidy, "choice": _choose}
    return text and readers[rule.kind](text, rule.settings)


def _each(read: Reader, texts: pl.Series) -> pl.Series:
    return pl.Series(list(map(read, texts.to_list())), dtype=pl.String)


class _Recipe(NamedTuple):
    """What becomes of every number of one shape."""

    fate: Literal["kept", "unread", "respelt", "depends"]
    sign: str = ""
    whole: int = 0
    """How many of its digits go before the point."""
    point: str = ""
    fraction: int = 0


def by_shape(read: Reader, texts: pl.Series) -> pl.Series:
    """`read` of each number. `$2,350.07` is read as `$1,110.01` is, with its own digits."""
    shapes = Column.of(texts.str.replace_all("[2-9]", "1"))
    recipes = pl.DataFrame([_recipe(shape, read(shape)) for shape in shapes.values.to_list()])
    after = texts.set((recipes["fate"] == "unread")[shapes.codes], None)
    if len(rows := shapes.rows((recipes["fate"] == "respelt").arg_true().to_numpy())):
        digits = pl.col("digits")
        parts = recipes[shapes.codes[rows]].with_columns(
            digits=texts[rows].str.replace_all("[^0-9]+", "")
        )
        respelt = pl.concat_str(
            "sign", digits.str.head("whole"), "point", digits.str.slice("whole", "fraction")
        )
        after.scatter(rows, parts.select(respelt).to_series())
    rows = shapes.rows((recipes["fate"] == "depends").arg_true().to_numpy())
    return after.scatter(rows, _each(read, texts[rows]))


def _recipe(shape: str, after: str | None) -> _Recipe:
    if after is None or after == shape:
        return _Recipe("unread" if after is None else "kept")
    digits = re.sub("[^0-9]", "", shape)
    if plain := re.fullmatch(r"(-?)([0-9]+)(\.?)([0-9]*)", after):
        sign, whole, point, fraction = plain.groups()
        if len(digits) <= _EXACT_DIGITS and digits.startswith(whole + fraction):
            return _Recipe("respelt", sign, len(whole), point, len(fraction))
    return _Recipe("depends")


def _choose(text: str, settings: Mapping[str, Any]) -> str:
    choices: Mapping[str, str] = settings["choices"]
    if text in choices:
        return choices[text]
    same = {value for word, value in choices.items() if _words(word) == _words(text)}
    near = same or {value for word, value in choices.items() if is_slip(text.lower(), word.lower())}
    if len(near) == 1:
        return near.pop()
    return "" if text.lower() in MISSING and text.lower() not in ("na", "none") else text


def _words(text: str) -> str:
    """One spelling for `On Hold`, `on-hold` and `ON_HOLD`, but not for `A-` and `A`."""
    return re.sub(r"(?<=[^\W\d])[_-](?=[^\W\d])", " ", folded(text))
