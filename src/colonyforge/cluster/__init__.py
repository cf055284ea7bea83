"""Many machines: long runs on Temporal workers, and deployment files."""
