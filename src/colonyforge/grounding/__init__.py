"""The claim check that the built-in forges and sandbox colonies share."""

from colonyforge.grounding.claims import Claim, Verdict, check, missing

__all__ = ["Claim", "Verdict", "check", "missing"]
