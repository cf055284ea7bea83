"""JSON Schema contracts: compiled from files or type hints, versioned and compared."""

from colonyforge.contracts.contract import Contract, Schema, resolve
from colonyforge.contracts.faults import Fault, field_name

__all__ = ["Contract", "Fault", "Schema", "field_name", "resolve"]
