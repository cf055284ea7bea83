"""Texts as numbers: their style, their wording and their meaning."""

import logging
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from colonyforge.errors import ColonyError
from colonyforge.ledger.words import spaced

Numbers = NDArray[np.float64]

STYLE = ("length", "punctuation", "capitals", "digits", "lines", "script", "failures")

_BUCKETS = 4096
# Wording and meaning are read from a text's opening, so that a check's cost has a bound.
_WORDED, _EMBEDDED = 20_000, 600
_MARKS = [re.compile(pattern) for pattern in (r"[^\w\s]", "[A-Z]", r"\d", "\n", r"[^\W\x00-\x7f]")]


class Features(NamedTuple):
    """One row for each text. The product of two rows of a space is their cosine."""

    style: Numbers
    spaces: dict[str, Numbers]


def describe(texts: Sequence[str | None]) -> Features:
    """None stands for a reply that was cut off, refused or unusable."""
    plain = [text or "" for text in texts]
    style = [[*_style(text or ""), text is None] for text in texts]
    spaces = {"wording": np.array([_wording(text) for text in plain])}
    if (meaning := _meaning(plain)) is not None:
        spaces["meaning"] = meaning
    return Features(np.array(style, float), spaces)


def _style(text: str) -> list[float]:
    opening = text[:_WORDED]
    return [len(text), *(len(mark.findall(opening)) / (len(opening) or 1) for mark in _MARKS)]


def _wording(text: str) -> Numbers:
    """Which words and pairs of words it has. A Chinese character counts as a word."""
    words = ["", *re.findall(r"\w+|[^\w\s]", spaced(text[:_WORDED]).lower()), ""]
    row = np.zeros(_BUCKETS)
    terms = {*words[1:-1], *map(" ".join, pairwise(words))}
    row[[crc32(term.encode()) % _BUCKETS for term in terms]] = 1
    unit: Numbers = row / np.sqrt(row.sum())
    return unit


def _meaning(texts: Sequence[str]) -> Numbers | None:
    from colonyforge.models import embeddings

    openings = [text[:_EMBEDDED] for text in texts]
    distinct = {text: place for place, text in enumerate(dict.fromkeys(openings))}
    letters = [letter for text in distinct for letter in text if letter.isalpha()]
    english = sum(map(str.isascii, letters)) >= 0.95 * len(letters)
    model = embeddings.ENGLISH if english else embeddings.MULTILINGUAL
    try:
        rows = embeddings.embed(list(distinct), model)
    except (ColonyError, OSError) as error:
        _report_missing(model, error)
        return None
    return rows[[distinct[text] for text in openings]].astype(float)


_reported: set[str] = set()


def _report_missing(model: str, error: Exception) -> None:
    if model not in _reported:
        _reported.add(model)
        logging.getLogger("colonyforge").error("Drift is checked without embeddings: %s", error)
