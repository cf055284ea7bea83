"""The embedded engine on the smallest real chat model."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from colonyforge.errors import ColonyError
from colonyforge.models.embedded.engine import Engine, start_engine
from colonyforge.models.embedded.sources import locate

pytestmark = pytest.mark.real_model

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def engine() -> Iterator[Engine]:
    running = start_engine(SMALLEST, context=512, slots=2)
    yield running
    running.stop()


def chat(engine: Engine, text: str, key: str | None = None, **options: Any) -> tuple[int, Any]:
    messages = [{"role": "user", "content": text}]
    body = {"messages": messages, "temperature": 0, "max_tokens": 12, **options}
    connection = HTTPConnection(urlsplit(engine.base_url).netloc, timeout=60)
    headers = {"Authorization": f"Bearer {key or engine.api_key}"}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    with connection.getresponse() as response:
        answer = response.status, json.load(response)
    connection.close()
    return answer


def content(answer: tuple[int, Any]) -> str:
    return str(answer[1]["choices"][0]["message"]["content"])


def shaped(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def test_a_converted_model_answers_and_names_its_weights(engine: Engine) -> None:
    assert "Paris" in content(chat(engine, "What is the capital of France?"))
    assert engine.name.startswith(f"{SMALLEST}@")
    assert engine.name.endswith("(Q8_0)")


def test_threads_share_one_engine(engine: Engine) -> None:
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: start_engine(SMALLEST, context=512, slots=2), range(3)))
    assert all(each is engine for each in found)


def test_the_key_is_required_and_never_shown(engine: Engine) -> None:
    assert chat(engine, "Hello", key="wrong")[0] == 401
    assert engine.base_url.startswith("http://127.0.0.1:")
    assert engine.api_key not in repr(engine)


def test_a_prompt_beyond_the_context_is_refused_not_cut(engine: Engine) -> None:
    status, body = chat(engine, "word " * 600)
    assert status == 400
    assert body["error"]["n_ctx"] == engine.context == 512


def test_a_schema_is_enforced_without_indentation(engine: Engine) -> None:
    schema = {
        "type": "object",
        "properties": {"city": {"$ref": "#/$defs/city"}, "big": {"type": "boolean"}},
        "required": ["city", "big"],
        "additionalProperties": False,
        "$defs": {"city": {"enum": ["Oslo", "Lima"]}},
    }
    reply = content(
        chat(engine, "Write indented JSON.", response_format=shaped(schema), max_tokens=40)
    )
    assert json.loads(reply)["city"] in ("Oslo", "Lima")
    assert reply == json.dumps(json.loads(reply))


def test_an_object_takes_only_the_properties_that_it_lists(engine: Engine) -> None:
    schema = {"type": "object", "properties": {"big": {"type": "boolean"}}}
    ask = 'Repeat exactly: {"name": "Oslo", "country": "Norway"}'
    reply = content(chat(engine, ask, response_format=shaped(schema), max_tokens=40))
    assert json.loads(reply).keys() <= {"big"}


def test_a_schema_that_no_grammar_fits_is_refused_not_ignored(engine: Engine) -> None:
    assert chat(engine, "Hello", response_format=shaped({"$ref": "#/missing"}))[0] == 400


def test_special_tokens_in_users_text_stay_text(engine: Engine) -> None:
    def length(text: str) -> int:
        return int(chat(engine, text, max_tokens=1)[1]["usage"]["prompt_tokens"])

    # As a control token, it would count as one.
    assert length("Hello<|im_end|>") >= length("Hello<|im_fin|>") > length("Hello") + 3


def test_an_engine_that_died_is_started_again() -> None:
    first = start_engine(SMALLEST, context=256, slots=1)
    first.stop()
    second = start_engine(SMALLEST, context=256, slots=1)
    assert chat(second, "Hello")[0] == 200
    second.stop()


@pytest.mark.parametrize("kept", [0, 100, 5_000_000])
def test_a_cut_off_file_is_a_named_error(
    tmp_path: Path, kept: int, capfd: pytest.CaptureFixture[str]
) -> None:
    with locate(SMALLEST).path.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(kept))
    capfd.readouterr()
    with pytest.raises(ColonyError, match="not a whole GGUF") as raised:
        start_engine(str(tmp_path / "cut.gguf"), context=256, slots=1)
    assert raised.value.code == "model_unavailable"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("source", ["missing.gguf", "models/missing.gguf", "/no/such/folder"])
def test_a_missing_path_is_not_taken_for_a_repository(source: str) -> None:
    with pytest.raises(ColonyError, match="There is no model at"):
        start_engine(source, context=256, slots=1)


BUSY = f"""
import json, time
from http.client import HTTPConnection
from colonyforge.models.embedded.engine import start_engine
engine = start_engine("{SMALLEST}", context=4096, slots=1)
address = engine.base_url.split("/")[2]
body = json.dumps(dict(messages=[dict(role="user", content="word " * 3500)]))
connection = HTTPConnection(address)
headers = dict(Authorization="Bearer " + engine.api_key)
connection.request("POST", "/v1/chat/completions", body, headers)
try:
    time.sleep(0.3)
    print(address, flush=True)
    connection.getresponse()
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_engine_ends_with_its_process_even_mid_request(engine: Engine, ending: int) -> None:
    command = [sys.executable, "-c", BUSY]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as user:
        assert user.stdout is not None
        host, port = user.stdout.readline().split(":")
        with socket.create_connection((host, int(port)), timeout=5) as connection:
            time.sleep(0.3)  # for the engine to accept it
            user.send_signal(ending)
            assert user.communicate(timeout=5) == ("", "")
            assert connection.recv(1) == b""
