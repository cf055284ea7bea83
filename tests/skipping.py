import os
from pathlib import Path

import pytest


def skip_unless_required(reason):
    """Where everything should be installed, a missing tool is a failure."""
    stop = pytest.fail if os.environ.get("COLONY_TEST_REQUIRE_ALL") else pytest.skip
    stop(reason)


def checker(program):
    """A program from the separate environment that holds requirements-checkers.txt."""
    if not (folder := os.environ.get("COLONY_TEST_CHECKERS")):
        skip_unless_required("set COLONY_TEST_CHECKERS; see CONTRIBUTING.md")
    return Path(folder, "bin", program)
