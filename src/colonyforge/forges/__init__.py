"""Typed AI functions, and the context in which they ask, call and record."""
