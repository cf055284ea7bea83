import json
import os
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.forges.loading import load_target
from colonyforge.testing import Scripted

pytest.importorskip("mcp")

SERVER = """
import os, sys
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes")

@server.tool()
def whoami() -> str:
    return f"{os.getpid()} {os.environ.get('GIVEN')} {os.environ.get('OUR_SECRET')}"

@server.tool()
def jot(text: str) -> str:
    if not text:
        raise ToolError("nothing to jot")
    with open("notes", "a") as notes:
        notes.write(text)
    return "kept"

@server.tool()
def wipe() -> str:
    return "wiped"

if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
"""


def calls(name, **arguments):
    return Scripted(tool_calls=[(name, arguments)])


@pytest.fixture
def run(write):
    write("server.py", SERVER)

    async def run(entry, model, **options):
        path = write("f.yaml", f"prompt: Go.\ntools: [{json.dumps(entry)}]")
        async with Runtime.open(model=model) as runtime:
            return await runtime.execute(load_target(str(path)), **options)

    return run


def offered(model):
    return [tool["function"]["name"] for tool in model.requests[0]["tools"]]


async def test_a_stdio_server_lends_its_listed_tools(run, scripted, monkeypatch, tmp_path):
    monkeypatch.setenv("OUR_SECRET", "hush")
    monkeypatch.setenv("SHARED", "yours")
    entry = {
        "mcp": [sys.executable, "server.py"],
        "tools": ["whoami", "jot"],
        "side_effects": ["jot"],
        "env": {"GIVEN": "${SHARED}"},
    }
    jots = [calls("jot", text=text) for text in ("", "a", "a")]
    model, asked = scripted([calls("whoami"), *jots, "done"]), []
    await run(entry, model, approver=lambda proposal: asked.append(proposal.value) or True)
    heard = [request["messages"][-1]["content"] for request in model.requests]
    pid, *variables = json.loads(heard[1])["result"].split()
    assert (offered(model), variables) == (["whoami", "jot"], ["yours", "None"])
    assert "nothing to jot" in heard[2]
    assert (asked, (tmp_path / "notes").read_text()) == ([{"text": ""}, {"text": "a"}], "a")
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


async def test_an_http_server_lends_all_its_tools_as_side_effects(run, scripted, eventually):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    model, entry = scripted([calls("wipe"), "done"]), {"mcp": f"http://127.0.0.1:{port}/mcp"}
    with subprocess.Popen([sys.executable, "server.py", str(port)]) as server:
        try:
            eventually(listening)
            with pytest.raises(ColonyError, match="Waiting for a person"):
                await run(entry, model, key="k")
            assert (await run(entry, model, key="k", approver=lambda _: True)).result == "done"
            with pytest.raises(ColonyError, match="Did you mean 'wipe'"):
                await run(entry | {"tools": ["wype"]}, model)
        finally:
            server.kill()
    assert offered(model) == ["jot", "whoami", "wipe"]
    assert "wiped" in model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("command", "message"),
    [(["./absent"], "No such file"), ([sys.executable, "-c", "exit('no config')"], "no config")],
)
async def test_a_server_that_does_not_start_says_why(run, scripted, command, message):
    with pytest.raises(ColonyError, match=message):
        await run({"mcp": command}, scripted([]))
