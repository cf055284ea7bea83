"""The tamper-evident log of evidence."""

from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.records import (
    Entry,
    Evidence,
    Kind,
    Policy,
    Record,
    encode,
    format_time,
    new_id,
    now,
    parse_time,
)
from colonyforge.ledger.writer import Taken

__all__ = [
    "Entry",
    "Evidence",
    "Kind",
    "Ledger",
    "Policy",
    "Record",
    "Taken",
    "encode",
    "format_time",
    "new_id",
    "now",
    "parse_time",
]
