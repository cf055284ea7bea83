"""No silent change: approval of configuration, replay, drift and sizing."""
