"""Sizing: measure an intent, then work out what it needs to hold a latency target."""

from colonyforge.governance.sizing.capacity import Capacity, Figures, Target, size

__all__ = ["Capacity", "Figures", "Target", "size"]
