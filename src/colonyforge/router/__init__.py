"""Finds the colony for an intent, and checks the contract and the evidence first."""
