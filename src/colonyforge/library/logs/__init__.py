"""The built-in `logs` forge."""

from colonyforge.library.logs.forge import logs
from colonyforge.library.logs.result import Finding, Report

__all__ = ["Finding", "Report", "logs"]
