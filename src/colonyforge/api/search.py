"""Searching evidence, its lineage, and the feed."""
