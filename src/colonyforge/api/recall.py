"""Revoking, recomputing and erasing."""
