"""The claim check, which lives in `colonyforge.grounding`."""

from colonyforge.grounding import Claim, check, missing

__all__ = ["Claim", "check", "missing"]
