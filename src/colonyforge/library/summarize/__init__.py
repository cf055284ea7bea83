"""The built-in `summarize` forge."""

from colonyforge.library.summarize.forge import summarize
from colonyforge.library.summarize.result import Citation, Summary

__all__ = ["Citation", "Summary", "summarize"]
