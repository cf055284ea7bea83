import json
import os
import re
import subprocess
import sys
import textwrap
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks import services
from colonyforge import Runtime
from colonyforge.ledger import Ledger
from colonyforge.router.tokens import Tokens
from colonyforge.runtime import wait_for
from colonyforge.testing import ScriptedModel
from tests.skipping import skip_unless_required


def pytest_generate_tests(metafunc):
    """A test marked `both_stores` runs on SQLite and on PostgreSQL."""
    if metafunc.definition.get_closest_marker("both_stores"):
        only_sqlite = metafunc.definition.get_closest_marker("only_sqlite")
        metafunc.parametrize(
            "_own_folder", ["sqlite", "postgres"][: 1 if only_sqlite else 2], indirect=True
        )


def service(kind, library):
    if not (kind.find() and find_spec(library)):
        skip_unless_required(f"needs the program `{kind.program}` and the `cluster` extra")
    return kind()


@pytest.fixture(scope="session")
def postgres():
    with service(services.Postgres, "psycopg") as running:
        yield running


@pytest.fixture(scope="session")
def s3():
    with service(services.S3, "obstore") as running:
        yield running


@pytest.fixture(scope="session")
def temporal():
    with service(services.Temporal, "temporalio") as running:
        yield running


@pytest.fixture
def use(monkeypatch):
    """Points this process, and those that it starts, at services."""

    def use(*running):
        for each in running:
            for name, value in each.environment().items():
                monkeypatch.setenv(name, value)

    return use


@pytest.fixture(autouse=True)
def _own_folder(request, tmp_path, monkeypatch, use):
    """No test sees the developer's settings, project or ledger."""
    for name in list(os.environ):
        if name.startswith(("COLONY_", "OPENAI_")) and not name.startswith("COLONY_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COLONY_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    if getattr(request, "param", "") == "postgres":
        use(request.getfixturevalue("postgres"))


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


class Served:
    """A real `colony serve`, and a plain HTTP client for it."""

    def __init__(self, args, env):
        self.env = os.environ | env
        self.home = Path(self.env["COLONY_HOME"])
        self.process = subprocess.Popen(
            [sys.executable, "-m", "colonyforge", "serve", "--port", "0", *map(str, args)],
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.greeting = self.process.stdout.readline()
        self.url = re.search(r"http://\S+", self.greeting)[0]
        self._tokens = {}

    def token(self, who="caller"):
        """The token of `role` or `name:role`."""
        if who not in self._tokens:
            name, role = who.split(":")[0], who.split(":")[-1]
            with closing(Ledger(self.home)) as ledger:
                self._tokens[who] = wait_for(Tokens(ledger).create(name, role, by="local"))
        return self._tokens[who]

    def send(self, method, path, body=None, who="caller", **headers):
        """The status and the JSON, or else the text, of the answer. Its headers are kept."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if who:
            headers["Authorization"] = f"Bearer {self.token(who)}"
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, content, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = direct.open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            self.headers, text = response.headers, response.read().decode()
        is_json = "json" in response.headers.get("Content-Type", "")
        return response.status, json.loads(text) if is_json else text

    def execute(self, intent, input=None, who="caller", key=None, **more):
        headers = {"Idempotency_Key": key} if key else {}
        body = {"intent": intent, "input": input or {}, **more}
        return self.send("POST", "/v1/execute", body, who, **headers)

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=60)


@pytest.fixture
def serve():
    """Starts servers on free loopback ports, and stops them after the test."""
    with ExitStack() as stack:

        def serve(*args, **env):
            served = Served(args, {name: str(value) for name, value in env.items()})
            stack.callback(lambda: served.process.returncode is None and served.stop())
            return served

        yield serve


@pytest.fixture
def background():
    """Calls a function on a thread, and gives its future."""
    with ThreadPoolExecutor(32) as threads:
        yield threads.submit


@pytest.fixture
def eventually():
    """Waits for a condition, and returns what made it true."""

    def eventually(condition, seconds=60):
        give_up = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < give_up, "it never came true"
            time.sleep(0.03)
        return found

    return eventually
