"""Drift: noticing that a colony's outputs have changed when nobody approved a change."""

from colonyforge.governance.drift.journal import scores, status
from colonyforge.governance.drift.monitor import Monitor

__all__ = ["Monitor", "scores", "status"]
