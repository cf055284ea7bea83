import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading

import pytest

from colonyforge.testing import Scripted

FORGES = '''
from typing import Annotated, Literal
from pydantic import BaseModel, Field
from colonyforge import Context, Document, forge

class Box(BaseModel):
    width: int

@forge
def mirror(
    body: Document,
    zip_code: Annotated[str, Field(description="Where it goes.")] = "none",
    size: Literal["s", "m"] = "s",
    count: int | None = None,
    loud: bool = False,
    tags: list[int] = [],
    box: Box | None = None,
    model: str = "",
) -> list:
    """Give back the parameters."""
    return [body, zip_code, size, count, loud, tags, box, model]

@forge
async def three(ctx: Context) -> str:
    return " ".join([await ctx.ask(word) for word in ("a", "b", "c")])
'''


@pytest.fixture(autouse=True)
def _forges(write):
    write("f.py", FORGES)


def test_a_bare_command_shows_what_to_try(colony):
    done = colony()
    assert (done.returncode, "colony run summarize --file" in done.stdout) == (0, True)


def test_help_comes_from_the_contract(colony):
    shown = " ".join(colony("run", "f.py:mirror", "--help").stdout.split())
    for part in ("Give back the parameters.", "--file PATH", "Where it goes.", "--size [s|m]"):
        assert part in shown


def test_flags_are_typed_by_the_contract_and_outrank_the_input_file(colony, write):
    write("in.json", '{"count": 1, "size": "m"}')
    flags = "--zip-code 007 --count 3 --loud --tags 1 --tags [2,3] --param-model x --input in.json"
    args = ["--json", "f.py:mirror", "--file", "-", "--box", '{"width": 2}', *flags.split()]
    envelope = json.loads(colony("run", *args, input="héllo\r\n").stdout)
    assert envelope["result"] == ["héllo\n", "007", "m", 3, True, [1, 2, 3], {"width": 2}, "x"]
    shown = json.loads(colony("ledger", "show", envelope["evidence_id"], "--json").stdout)
    assert (shown["data"], shown["state"]) == (envelope["result"], "valid")
    assert colony("ledger", "verify").stdout.startswith("OK: 2 records")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("f.py:mirror --file gone.txt", "gone.txt does not exist. Check the path."),
        ("f.py:mirror --file empty.txt", "empty.txt is empty."),
        ("f.py:mirror --file image.png", "image.png is not a text file."),
        ("f.py:mirror", "Give --file or --body."),
        ("f.py:mirror --body a --file f.py", "not both"),
        ("f.py:mirror --body a --cuont 1", "--count"),
        ("f.py:mirror --body a --count many", "'many' is not valid as integer"),
        ("f.py:mirror --body a --size xl", "size: "),
        ("f.py:mirror --body a --model gpt", "Use openai:NAME"),
        ("f.py:miror", "Did you mean 'mirror'?"),
        ("summarise", "Did you mean 'summarize'?"),
        ("", "Name what to run"),
    ],
)
def test_wrong_usage_gets_a_short_error_with_the_fix(colony, tmp_path, args, message):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    done = colony("run", *args.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 4


def test_an_unreachable_model_names_the_fix(colony):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        done = colony(
            "run", "f.py:three", "--json", "--model", "openai:m", env={"OPENAI_BASE_URL": url}
        )
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "model_unavailable")
    assert "OPENAI_BASE_URL" in done.stderr


def test_a_state_folder_that_cannot_be_written_names_the_fix(colony, tmp_path):
    (folder := tmp_path / "locked").mkdir(mode=0o500)
    # Permissions do not bind root, but nobody can make a folder under a file.
    home = tmp_path / "f.py/state" if os.geteuid() == 0 else folder
    done = colony("run", "f.py:mirror", "--body", "a", env={"COLONY_HOME": str(home)})
    assert (done.returncode, done.stdout) == (1, "")
    assert "set COLONY_HOME to a writable folder" in done.stderr


def test_a_reply_cannot_drive_the_terminal(colony, scripted):
    done = colony("run", "f.py:three", env=scripted(["\x1b]0;x\x07", "b", "c"]).env)
    assert done.stdout == "\\u001b]0;x\\u0007 b c\n"


def test_ctrl_c_loses_no_finished_step(colony, scripted):
    asked, third = [], threading.Event()

    def reply(request):
        asked.append(request["messages"][-1]["content"])
        if len(asked) == 3:
            third.set()
        return Scripted(asked[-1].upper(), delay=60 if len(asked) == 3 else 0)

    env = scripted(reply).env
    command = [sys.executable, "-m", "colonyforge", "run", "f.py:three"]
    process = subprocess.Popen(command, env=os.environ | env, stderr=subprocess.PIPE, text=True)
    assert third.wait(60)
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=20)[1]
    assert (process.returncode, "Traceback" in said) == (130, False)
    assert "interrupted" in colony("runs", "list").stdout

    resume = re.search(r"`colony (runs resume \w+)`", said)[1]
    assert colony(*resume.split(), env=env).stdout == "A B C\n"
    assert asked == ["a", "b", "c", "c"]


@pytest.mark.real_model
def test_a_new_project_runs_on_a_real_model(colony, tmp_path):
    assert colony("init", "shop").returncode == 0
    assert colony("init", "shop").returncode == 1
    inside = {"cwd": tmp_path / "shop", "env": {"COLONY_HOME": ""}}
    assert {"triage", "mood", "summarize"} <= set(colony("list", **inside).stdout.split())
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    done = colony("run", "mood", "--text", "Thank you!", "--model", model, "--json", **inside)
    envelope = json.loads(done.stdout)
    assert envelope["result"]["mood"] in ("pleased", "neutral", "angry")
    assert (envelope["colony"], envelope["usage"]["model_calls"]) == ("support", 1)
    assert (tmp_path / "shop/.colony/ledger.db").exists()
