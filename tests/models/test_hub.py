"""Downloading and converting, each from a fresh process against a hub on loopback."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

from colonyforge.models import hub
from colonyforge.models.embedded.sources import locate

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "ab" * 20

# In a daemon thread, as the runtime does it.
USER = """
import sys, threading
from colonyforge.errors import ColonyError
from colonyforge.models.embedded.engine import start_engine
from colonyforge.models.embedded.sources import locate

def work():
    try:
        _, source, action = sys.argv
        model = start_engine(source, context=256, slots=1) if action == "start" else locate(source)
        print(model.name)
    except ColonyError as error:
        print(error.code, error)

thread = threading.Thread(target=work, daemon=True)
thread.start()
thread.join()
"""


class Hub(ThreadingHTTPServer):
    """Serves `files` as the repository acme/model."""

    def __init__(self, home: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.home = home
        self.files: dict[str, bytes] = {}
        self.requests: list[str] = []
        self.agents: set[str] = set()
        self.claimed_size: int | None = None
        self.may_send = threading.Event()
        self.may_send.set()

    def user(self, source: str, action: str = "locate") -> subprocess.Popen[str]:
        environment = {key: value for key, value in os.environ.items() if key[:3] != "HF_"}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "XDG_CACHE_HOME": str(self.home),
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", USER, source, action]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True)

    def ask(self, source: str, action: str = "locate") -> tuple[str, str]:
        return self.user(source, action).communicate(timeout=60)

    def interrupt(self, source: str, once_there_is: str) -> None:
        with self.user(source) as user:
            while not list(self.home.rglob(once_there_is)):
                assert user.poll() is None
                time.sleep(0.01)
            user.send_signal(signal.SIGINT)
            user.communicate(timeout=5)


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_HEAD(self) -> None:
        self.answer()

    def do_GET(self) -> None:
        body = self.answer()
        if "/resolve/" not in self.path or self.server.may_send.is_set():
            self.wfile.write(body)
        else:
            self.server.may_send.wait()

    def answer(self) -> bytes:
        self.server.requests.append(self.path)
        self.server.agents.add(self.headers["User-Agent"])
        body = self.server.files.get(self.path.partition("/resolve/")[2].partition("/")[2])
        if self.path.partition("?")[0] == "/api/models/acme/model":
            siblings = [
                {"rfilename": name, "size": self.server.claimed_size or len(data)}
                for name, data in self.server.files.items()
            ]
            body = json.dumps({"id": "acme/model", "siblings": siblings}).encode()
        self.send_response(404 if body is None else 200)
        body = body or b""
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        return body

    def log_message(self, *_: Any) -> None:
        pass


@pytest.fixture
def mock(tmp_path: Path) -> Iterator[Hub]:
    with Hub(tmp_path / "cache") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_send.set()
        server.shutdown()


@pytest.mark.real_model
def test_a_download_is_announced_and_happens_once(mock: Hub) -> None:
    mock.files = {"model-Q8_0.gguf": locate(SMALLEST).path.read_bytes()}
    name, said = mock.ask("acme/model", "start")
    assert name == "acme/model@abababababab/model-Q8_0.gguf (Q8_0)\n"
    assert re.match(r"Downloading acme/model \(14\d MB\)", said)
    assert not any("agent" in text for text in [*mock.agents, *mock.requests])

    mock.requests.clear()
    assert mock.ask("acme/model", "start") == (name, "")
    assert mock.requests == []


@pytest.mark.parametrize(
    ("wanted", "fetched"),
    [
        ("", ["m-Q4_K_M.gguf"]),
        (":f16", ["m-F16.gguf"]),
        (":m-BF16.gguf", ["m-BF16.gguf"]),
        (":Q8_0", ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]),
        (":Q3", []),
    ],
)
def test_only_the_chosen_quantisation_is_fetched(
    mock: Hub, wanted: str, fetched: list[str]
) -> None:
    kinds = ["BF16", "F16", "Q2_K", "Q4_K_M", "Q8_0-00001-of-00002", "Q8_0-00002-of-00002"]
    mock.files = {f"m-{kind}.gguf": kind.encode() for kind in kinds} | {"mmproj-F16.gguf": b"eye"}
    printed, _ = mock.ask(f"acme/model{wanted}")
    assert sorted(path.name for path in mock.home.rglob("*.gguf")) == fetched
    assert (fetched[0] if fetched else "no GGUF file matching 'Q3'") in printed


def test_an_unknown_repository_is_a_named_error(mock: Hub) -> None:
    assert mock.ask("acme/other")[0].startswith("model_unavailable The hub has no repository")


def test_an_unreachable_hub_is_a_named_error(mock: Hub) -> None:
    mock.shutdown()
    mock.server_close()
    printed, said = mock.ask("acme/model")
    assert printed.startswith("model_unavailable Cannot download")
    assert said == ""


def test_another_architecture_is_refused_before_its_weights_are_fetched(mock: Hub) -> None:
    config = b'{"model_type": "mamba"}'
    mock.files = {"config.json": config, "tokenizer.json": b"{}", "model.safetensors": b"x"}
    assert "architecture 'mamba'. Use a GGUF" in mock.ask("acme/model")[0]
    assert not any("safetensors" in path for path in mock.requests)


def test_a_model_larger_than_the_disk_is_refused_at_once(mock: Hub) -> None:
    mock.files, mock.claimed_size = {"m.gguf": b"x"}, 10**16
    assert "is free. Set HF_HOME" in mock.ask("acme/model")[0]


def test_a_cache_that_cannot_be_written_is_a_named_error(mock: Hub) -> None:
    mock.home.write_text("a file where the folder should be")
    assert mock.ask("acme/model")[0].startswith("model_unavailable Cannot write the model")


def test_ctrl_c_during_a_download_leaves_nothing_behind(mock: Hub) -> None:
    mock.files = {"m.gguf": b"weights"}
    mock.may_send.clear()
    mock.interrupt("acme/model", once_there_is="*.incomplete")
    assert list(mock.home.rglob("*.incomplete")) == []
    mock.may_send.set()
    assert mock.ask("acme/model")[0] == "acme/model@abababababab/m.gguf\n"


@pytest.mark.real_model
def test_ctrl_c_during_a_conversion_costs_only_the_time(mock: Hub) -> None:
    needed = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder, _ = hub.fetch(SMALLEST, lambda _: needed)
    mock.interrupt(str(folder), once_there_is="*.partial")
    assert list(mock.home.rglob("*.gguf")) == []
    name, said = mock.ask(str(folder), "start")
    assert name.endswith("(Q8_0)\n")
    assert said.startswith("Converting")
    assert list(mock.home.rglob("*.partial")) == []
