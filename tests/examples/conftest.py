import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(examples, tmp_path):
    """Runs an example's one command, and returns what it printed. It must leave nothing behind."""

    def files(name):
        found = [*(examples / name).rglob("*"), *tmp_path.rglob("*")]
        return {path for path in found if "__pycache__" not in path.parts}

    def run_example(name, *args, **env):
        before = files(name)
        command = [sys.executable, examples / name / "run.py", *args]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert files(name) == before
        return done.stdout

    return run_example
