"""The official client, over HTTP and over stdio."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import jsonschema_rs
import pytest

from colonyforge.server.mcp.tools import tools_of

mcp = pytest.importorskip("mcp")

FORGES = """
import os
from colonyforge import Context, forge
from colonyforge.files.parameters import File
from pydantic import BaseModel

class Item(BaseModel):
    name: str

@forge
def item(name: str) -> Item:
    "Make an item."
    print("from a forge", end="")
    os.system("echo from a child")
    return Item(name=name)

@forge
def items(count: int, idempotency_key: str = "theirs") -> list[Item]:
    return [Item(name=idempotency_key)] * count

@forge(evidence=["order"])
async def total(ctx: Context) -> float:
    return ctx.evidence["order"]["total"]

@forge(side_effects=True)
def refund(amount: float | None) -> str:
    with open("refunds", "a") as file:
        print(amount, file=file)
    return "done"

@forge
async def careful(ctx: Context, amount: float) -> str:
    await ctx.approve("Refund?")
    return await ctx.call(refund, amount=amount)

@forge
def 读(file: File) -> str:
    return file.read_text()

@forge
async def read_later(ctx: Context, path: str) -> str:
    await ctx.approve("Read?")
    return await ctx.call(读, file=path)
"""
JSON = {"Content_Type": "application/json", "Accept": "application/json, text/event-stream"}


@pytest.fixture(autouse=True)
def project(write):
    return write("colonies/shop/forges/shop.py", FORGES)


@asynccontextmanager
async def over_http(served, who="caller", **options):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {served.token(who)}"}
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as http:
        transport = streamable_http_client(f"{served.url}/mcp", http_client=http)
        async with mcp.Client(transport, **options) as client:
            yield client


def over_stdio(**env):
    args = ["-m", "colonyforge", "mcp"]
    command = mcp.StdioServerParameters(command=sys.executable, args=args, env=os.environ | env)
    return mcp.Client(command)


async def answer(client, tool, /, **arguments):
    """The client checks it against the tool's output schema."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return json.loads(result.content[0].text)


async def code(client, tool, /, **arguments):
    return (await refusal(client, tool, **arguments))["error"]["code"]


async def approved(client, tool, /, **arguments):
    """Call, have a person approve, and give the arguments that the refusal says to go on with."""
    waiting = await refusal(client, tool, **arguments)
    assert waiting["status"] == "waiting" and waiting["run_id"] in waiting["next"]
    approve = [sys.executable, "-m", "colonyforge", "runs", "approve", waiting["run_id"]]
    subprocess.run(approve, capture_output=True)
    return arguments | {"idempotency_key": waiting["next"].split('"')[1]}


@pytest.mark.parametrize("way", ["http", "stdio", "stdio to a router"])
async def test_a_client_uses_the_project(way, serve, write, tmp_path):
    secret, refunds = write("secret.txt", "hidden"), tmp_path / "refunds"
    if way == "stdio":
        connection, caller = over_stdio(), "local:mcp"
    else:
        served, caller = serve(), "caller"
        remote = {"COLONY_URL": served.url, "COLONY_TOKEN": served.token()}
        connection = over_http(served) if way == "http" else over_stdio(**remote)

    async with connection as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["item"].description == "Make an item."
        assert tools["item"].input_schema["required"] == ["name"]
        assert tools["item"].output_schema["required"] == ["name"]
        assert tools["refund"].input_schema["required"] == ["amount", "idempotency_key"]
        assert tools["refund"].annotations.destructive_hint
        assert not tools["careful"].annotations, "it calls a side effect, so it is not read-only"
        assert "summarize" in tools

        made = await client.call_tool("item", {"name": "päron"})
        assert made.structured_content == {"name": "päron"}
        evidence_id = json.loads(made.content[1].text)["evidence_id"]
        (template,) = (await client.list_resource_templates()).resource_templates
        assert made.content[2].uri == template.uri_template.format(id=made.meta["evidence_id"])
        record = json.loads((await client.read_resource(made.content[2].uri)).contents[0].text)
        assert (record["evidence_id"], record["caller"]) == (evidence_id, caller)
        assert record["data"] == {"name": "päron"}
        listed = await answer(client, "items", count=1, idempotency_key="own field")
        assert listed == {"result": [{"name": "own field"}]}

        assert await code(client, "item", name=3) == "invalid_input"
        with pytest.raises(mcp.MCPError, match="Did you mean 'refund'"):
            await client.call_tool("refnud", {})

        assert await code(client, "total") == "evidence_missing"
        order = await answer(client, "record_evidence", name="order", data={"total": 9.5})
        ids = {"order": order["evidence_id"]}
        assert await answer(client, "total", evidence_ids=ids) == {"result": 9.5}

        assert await code(client, "refund", amount=1) == "invalid_input"
        for _ in range(2):
            await answer(client, "refund", amount=1, idempotency_key="k")
        assert await code(client, "refund", amount=2, idempotency_key="k") == "idempotency_conflict"
        again = await approved(client, "careful", amount=5)
        assert await answer(client, "careful", **again) == {"result": "done"}
        assert refunds.read_text().split() == ["1.0", "5.0"]

        assert await answer(client, "u8bfb", file={"text": "sent"}) == {"result": "sent"}
        for file in (str(secret), {"path": str(secret)}):
            assert "name a path" in str(await refusal(client, "u8bfb", file=file))
        if way == "stdio":  # not even once the person at this machine has resumed the run
            again = await approved(client, "read_later", path=str(secret))
            assert "name a path" in str(await refusal(client, "read_later", **again))


async def test_http_keeps_to_each_tokens_rights_and_follows_edits(serve, project, eventually):
    served = serve("--dev")
    async with over_http(served, "ann:caller", mode="legacy") as ann:
        uri = (await ann.call_tool("item", {"name": "hers"})).content[2].uri
        async with over_http(served, "bob:caller") as bob:
            for asked, why in [(uri, "forbidden"), ("colony://evidence/0", "not_found")]:
                with pytest.raises(mcp.MCPError) as raised:
                    await bob.read_resource(asked)
                assert raised.value.data == {"code": why, "uri": asked}
        async with over_http(served, "auditor") as auditor:
            assert "hers" in (await auditor.read_resource(uri)).contents[0].text
            assert await code(auditor, "item", name="x") == "forbidden"

        project.write_text(f"{FORGES}\n@forge\ndef added() -> int:\n    return 7\n")
        eventually(lambda: served.execute("added")[0] == 200)
        assert await answer(ann, "added") == {"result": 7}


def test_http_refuses_strangers_web_pages_and_bad_bodies(serve, tmp_path):
    served = serve()
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

    def post(body=listing, **options):
        return served.send("POST", "/mcp", body, **JSON, **options)

    def refund(amount):
        params = {"name": "refund", "arguments": {"amount": amount, "idempotency_key": "k"}}
        return post(listing | {"method": "tools/call", "params": params})

    assert post(who=None)[0] == 401 and served.headers["WWW-Authenticate"] == "Bearer"
    for origin in ("https://example.com", "null", "http://localhost.example.com"):
        assert post(Origin=origin)[0] == 403
    assert post(Origin=served.url)[0] == 200
    assert post(listing | {"params": {"_meta": {"pad": "x" * 5 * 2**20}}})[0] == 200
    status, refused = post(b" " * 11 * 2**20)
    assert (status, refused["error"]["code"]) == (413, "too_large")
    assert post(b"{")[0] == post(b"[" * 100_000)[0] == 400
    for amount in (float("nan"), "\ud800"):
        status, reply = refund(amount)
        assert status == 400 or reply["result"]["isError"]
    assert not (tmp_path / "refunds").exists()


def test_the_server_runs_without_the_sdk(serve, write):
    hiding = write("hide/sitecustomize.py", "import sys\nsys.modules['mcp'] = None")
    served = serve(PYTHONPATH=hiding.parent)
    assert served.execute("items", {"count": 0})[0] == 200
    assert "`mcp` extra" in served.send("POST", "/mcp", {}, **JSON)[1]["error"]["message"]


def test_stdout_holds_nothing_but_messages(project):
    project.write_text(f"{FORGES}\nprint('on import')")
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    requests = [("initialize", hello), ("tools/call", {"name": "item", "arguments": {"name": "a"}})]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", "colonyforge", "mcp"], text=True, **pipes
    ) as child:
        for number, (method, params) in enumerate(requests):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=child.stdin, flush=True)
            reply = json.loads(child.stdout.readline())
        rest, printed = child.communicate()
    assert [part["type"] for part in reply["result"]["content"]] == ["text", "text"]
    assert (rest, child.returncode) == ("", 0)
    assert all(words in printed for words in ("on import", "from a forge", "from a child"))


CLOSED = {"properties": {"a": {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "nested"),
    [
        (CLOSED, False),
        ({"properties": {"b": True}, "anyOf": [{"properties": CLOSED["properties"]}]}, False),
        ({"allOf": [CLOSED]}, True),
        ({"$ref": "#/$defs/it", "$defs": {"it": CLOSED}}, True),
        (CLOSED | {"maxProperties": 1}, True),
        ({"properties": {"a": {"type": "integer"}, "next": {"$ref": "#"}}}, True),
    ],
)
def test_a_tools_schemas_mean_what_the_contracts_mean(schema, nested):
    intent = {"intent": "it", "description": "", "side_effects": True, "evidence": []}
    tool = tools_of([intent | {"input": schema, "output": schema}])["it"]
    described = tool.describe()
    for value, fits in [({"a": 1}, True), ({"a": "one"}, False)]:
        arguments = ({"input": value} if nested else value) | {"idempotency_key": "k"}
        assert jsonschema_rs.is_valid(described["inputSchema"], arguments) == fits
        assert jsonschema_rs.is_valid(described["outputSchema"], tool.structured(value)) == fits
        assert tool.request(arguments)["input"] == value


SLOW = """
import asyncio, os
from colonyforge import Context, forge

@forge
async def slow(ctx: Context) -> str:
    ctx.report("Reading", 3, 40)
    while not os.path.exists("heard"):
        await asyncio.sleep(0.02)
    return "done"
"""


@pytest.mark.parametrize("way", ["http", "legacy http", "stdio"])
async def test_a_client_that_asks_hears_how_far_its_call_has_come(way, serve, write):
    write("colonies/shop/forges/slow.py", SLOW)

    async def hear(progress, total, message):
        if message == "Reading 3/40":
            write("heard", "")

    options = {"mode": "legacy"} if way == "legacy http" else {}
    async with over_stdio() if way == "stdio" else over_http(serve(), **options) as client:
        result = await client.call_tool("slow", {}, 60, progress_callback=hear)
    assert result.structured_content == {"result": "done"}
