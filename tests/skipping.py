import os

import pytest


def skip_unless_required(reason):
    """Where everything should be installed, a missing tool is a failure."""
    stop = pytest.fail if os.environ.get("COLONY_TEST_REQUIRE_ALL") else pytest.skip
    stop(reason)
