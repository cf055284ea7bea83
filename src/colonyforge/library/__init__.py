"""The built-in forges, written on the public API as a user would write them.

Each lives in the module of its own name, which is imported only when it is asked for.
"""

BUILT_INS = ("summarize", "relations", "logs", "clean", "factcheck")
