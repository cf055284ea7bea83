import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

from colonyforge import Runtime
from colonyforge.ledger import Ledger
from colonyforge.testing import ScriptedModel


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """No test sees the developer's settings, project or ledger."""
    for name in list(os.environ):
        if name.startswith(("COLONY_", "OPENAI_")) and not name.startswith("COLONY_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COLONY_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """The folder of public evaluation data."""
    if not (folder := os.environ.get("COLONY_TEST_DATA")):
        pytest.skip("set COLONY_TEST_DATA to the folder of public evaluation data")
    return Path(folder)


@pytest.fixture
def ledger(tmp_path):
    opened = Ledger(tmp_path / "state")
    yield opened
    opened.close()


@pytest.fixture
async def runtime():
    """A runtime with no project, for forges that ask no model."""
    async with Runtime.open() as opened:
        yield opened


@pytest.fixture
def scripted():
    """Starts scripted models, and stops them after the test."""
    with ExitStack() as stack:
        yield lambda script, **options: stack.enter_context(ScriptedModel(script, **options))


@pytest.fixture
def write(tmp_path):
    """Writes dedented text to a path under the test's folder."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def colony():
    """Runs the real command in a process of its own. It must never print a traceback."""

    def colony(*args, env=None, **options):
        done = subprocess.run(
            [sys.executable, "-m", "colonyforge", *map(str, args)],
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return colony
