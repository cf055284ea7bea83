"""Checkpoints, proofs and receipts."""
