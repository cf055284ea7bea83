"""Sandbox colonies: no answer of an untrusted model is evidence until it has been checked."""

from colonyforge.colonies.sandbox.checker import Checker
from colonyforge.colonies.sandbox.inspection import Sandbox

__all__ = ["Checker", "Sandbox"]
