"""Each speed goal, measured beside its peer. Run `python -m benchmarks --help`."""
