"""Rows that repeat an earlier row. Two sales can be alike, so only a schema can forbid them."""

import numpy as np
import polars as pl

from colonyforge.library.clean.delimited import Numbers
from colonyforge.library.clean.repair import Draft


class Copies:
    """The rows so far, as sorted hashes of 8 bytes each."""

    def __init__(self) -> None:
        self._seen: Numbers = np.empty(0, np.uint64)

    def reject(self, draft: Draft) -> None:
        hashes = draft.frame().hash_rows()
        again, numbers = (~hashes.is_first_distinct()).to_numpy(), hashes.to_numpy()
        if len(self._seen):
            nearest = np.searchsorted(self._seen, numbers).clip(max=len(self._seen) - 1)
            again = again | (self._seen[nearest] == numbers)
        for row in np.flatnonzero(again).tolist():
            draft.faults.setdefault(row, "a copy of an earlier row")
        self._seen = np.sort(np.concatenate([self._seen, numbers[~again]]), kind="stable")


def mention(cells: pl.DataFrame, lines: Numbers) -> list[str]:
    """A note about the first copy among these rows, if there is one."""
    again = (~cells.hash_rows().is_first_distinct()).arg_true()
    if cells.width < 2 or not len(again):
        return []
    return [
        f"Copies of earlier rows were kept, the first on line {lines[again[0]]}. To set them "
        'aside, give the schema {"type": "array", "uniqueItems": true}.'
    ]
