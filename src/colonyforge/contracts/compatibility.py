"""Whether one contract accepts every value that another does."""

from typing import Literal

import jsonschema_rs
from jsonschema_rs.canonical import CanonicalizationError, Containment

from colonyforge.contracts.contract import Schema

Verdict = Literal["yes", "no", "unknown"]


def accepts(reader: Schema, *writers: Schema) -> Verdict:
    """Whether `reader` accepts every value that fits all of `writers`. Only "yes" is proof."""
    if reader in writers:
        return "yes"
    try:
        written, *others = (jsonschema_rs.canonicalize(each, offline=True) for each in writers)
        for other in others:
            written = written.intersect(other)
        found = jsonschema_rs.canonicalize(reader, offline=True).covers(written)
    except (CanonicalizationError, ValueError):
        return "unknown"
    if found == Containment.YES:
        return "yes"
    return "no" if found == Containment.NO else "unknown"
