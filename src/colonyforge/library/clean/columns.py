"""A column as values and a code for each row, so that a value that recurs is examined once."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from colonyforge.library.clean.delimited import Numbers

_GLANCE = 1000  # rows


@dataclass(frozen=True)
class Column:
    """An empty cell is null in a series, and "" in Python."""

    values: pl.Series
    """Some may repeat, and some may be in no row."""
    codes: Numbers

    @classmethod
    def of(cls, cells: pl.Series) -> Column:
        if len(cells) > _GLANCE and cells.head(_GLANCE).n_unique() > 0.9 * _GLANCE:
            return cls(cells, np.arange(len(cells)))  # too few repeat to be worth finding
        categories = pl.Categories.random()
        coded = cells.cast(pl.Categorical(categories))  # the categories last only as long as this
        codes, values = coded.to_physical(), categories.to_series()
        if codes.has_nulls():
            codes, values = codes.fill_null(len(values)), values.extend_constant(None, 1)
        return cls(values.alias(cells.name), codes.to_numpy().astype(np.intp))

    @classmethod
    def listing(cls, texts: Iterable[str]) -> Column:
        values = pl.Series([text or None for text in texts], dtype=pl.String)
        return cls(values, np.arange(len(values)))

    def series(self) -> pl.Series:
        return self.values[self.codes]

    def texts(self) -> list[str]:
        return [text or "" for text in self.series().to_list()]

    @cached_property
    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        tally = np.bincount(self.codes, minlength=len(self.values)).tolist()
        for text, count in zip(self.values.to_list(), tally, strict=True):
            if count:
                counts[text or ""] = counts.get(text or "", 0) + count
        return counts

    def at(self, rows: Numbers) -> Column:
        return Column(self.values, self.codes[rows])

    def where(self, mask: pl.Series) -> dict[int, str]:
        """By code, the values that `mask` picks."""
        codes = mask.arg_true()
        texts = self.values[codes].to_list()
        return {code: text or "" for code, text in zip(codes.to_list(), texts, strict=True)}

    def among(self, texts: Collection[str]) -> dict[int, str]:
        values = self.values.fill_null("") if "" in texts else self.values
        return self.where(values.is_in(list(texts)))

    def rows(self, codes: Collection[int] | Numbers) -> Numbers:
        wanted = np.zeros(len(self.values), bool)
        wanted[codes if isinstance(codes, np.ndarray) else list(codes)] = True
        return np.flatnonzero(wanted.take(self.codes))

    def put(self, rows: Numbers, cells: Column) -> Column:
        codes = self.codes.copy()
        codes[rows] = cells.codes + len(self.values)
        return Column(self.values.clone().append(cells.values), codes)
