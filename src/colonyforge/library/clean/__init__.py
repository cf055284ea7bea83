"""The built-in `clean` forge."""

from colonyforge.library.clean.forge import clean
from colonyforge.library.clean.result import Cleaned, Rule

__all__ = ["Cleaned", "Rule", "clean"]
