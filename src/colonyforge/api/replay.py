"""Replaying recorded traffic against a proposed change."""
