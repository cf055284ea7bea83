import asyncio
import sys

import pytest
from aiohttp import web

from colonyforge import ColonyError, Runtime

SECRET = "s3cret-s3cret"

ADAPTER = """
url: ${SERVICE_URL}/api
headers: {Authorization: "Bearer ${SERVICE_KEY}"}
timeout: 2s
max_reply_bytes: 10000
intents:
  review:
    input: {type: object, required: [id], properties: {id: {}, text: {type: string}}}
    output: {type: object, required: [risk]}
    path: /contracts/{id}/review
    query: {q: text, strict: "`true`"}
    body: {document: {content: text}, mode: "'full'"}
    result: {risk: analysis.level, clauses: "analysis.hits[].name"}
    errors: {409: invalid_input}
"""
GOOD = {"analysis": {"level": "low", "hits": [{"name": "term"}]}}


@pytest.fixture
async def service(monkeypatch):
    """Gives the responses in `script` in turn, and then GOOD. Requests are kept in `seen`."""

    async def handle(request):
        app["seen"].append((request.raw_path, request.headers, await request.json()))
        reply = app["script"].pop(0) if app["script"] else web.json_response(GOOD)
        return (
            await asyncio.sleep(reply, web.json_response(GOOD)) if isinstance(reply, int) else reply
        )

    app = {"seen": [], "script": []}
    await (runner := web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    monkeypatch.setenv("SERVICE_URL", f"http://127.0.0.1:{runner.addresses[0][1]}")
    monkeypatch.setenv("SERVICE_KEY", SECRET)
    yield app
    await runner.cleanup()


@pytest.fixture
def review(write):
    """Runs the adapter, with lines added to its intent. Gives the result or the error."""

    async def review(more="", adapter=ADAPTER, key=None, **params):
        write("colonies/legal/adapter.yaml", adapter + (f"    {more}\n" if more else ""))
        async with Runtime.open() as runtime:
            try:
                return (await runtime.execute("review", {"id": "7"} | params, key=key)).result
            except ColonyError as error:
                return error
            finally:
                review.records = runtime.ledger.read()

    return review


async def test_fields_are_mapped_both_ways_and_the_exchange_is_evidence(service, review):
    assert await review(id="a b#?", text="x&admin=1\r\nHost: y") == {
        "risk": "low",
        "clauses": ["term"],
    }
    ((path, headers, body),) = service["seen"]
    assert path == "/api/contracts/a%20b%23%3F/review?q=x%26admin%3D1%0D%0AHost%3A%20y&strict=true"
    assert body == {"document": {"content": "x&admin=1\r\nHost: y"}, "mode": "full"}
    assert headers["Authorization"] == f"Bearer {SECRET}"
    exchange, answer = review.records[-2:]
    assert (exchange.data["reply"]["body"], answer.record.parents) == (GOOD, (exchange.id,))


@pytest.mark.parametrize(
    "value", ["..", ".", "", "../admin", "a/b", "a\\b", "%2e%2e", "..;", "a\n", [1], None]
)
async def test_a_value_cannot_leave_its_part_of_the_path(service, review, value):
    assert ((await review(id=value)).code, service["seen"]) == ("invalid_input", [])


async def test_a_secret_that_the_service_repeats_is_not_kept(service, review):
    service["script"].append(web.json_response({"error": f"bad key {SECRET}"}, status=401))
    error = await review()
    assert error.code == "colony_unavailable"
    assert SECRET not in error.message + str(review.records)


async def test_a_missing_secret_is_named(service, review, monkeypatch):
    monkeypatch.delenv("SERVICE_KEY")
    assert "SERVICE_KEY" in (await review()).message


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"status": 409}, "invalid_input"),
        ({"status": 404}, "not_found"),
        ({"status": 429}, "rate_limited"),
        ({"status": 500}, "colony_unavailable"),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, "colony_unavailable"),
        ({"text": "<html>"}, "invalid_output"),
        ({"text": '{"analysis": {}}'}, "invalid_output"),
        ({"text": f'"{"x" * 20_000}"'}, "invalid_output"),
    ],
    ids=range(8),
)
async def test_faults_map_to_our_codes_and_are_not_retried_unasked(service, review, reply, code):
    service["script"].append(web.Response(**reply))
    assert ((await review()).code, len(service["seen"])) == (code, 1)


async def test_an_intent_without_side_effects_is_retried(service, review):
    service["script"] += [web.Response(status=503), web.Response(status=429)]
    assert (await review("side_effects: false"))["risk"] == "low"
    assert sum(record.record.kind == "exchange" for record in review.records) == 3


async def test_a_side_effect_that_times_out_is_unknown_and_not_sent_again(service, review):
    service["script"].append(30)
    quick = ADAPTER.replace("2s", "300ms")
    codes = [(await review("side_effects: true", quick, key="k")).code for _ in range(2)]
    assert (codes, len(service["seen"])) == (["outcome_unknown"] * 2, 1)


async def test_json_rpc(service, review):
    rpc = ADAPTER.replace("    body:", "    rpc: contracts.review\n    params:").replace("409", "7")
    service["script"] += [
        web.json_response({"jsonrpc": "2.0", "id": 1, "result": GOOD}),
        web.json_response({"jsonrpc": "2.0", "id": 1, "error": {"code": 7, "message": "no"}}),
    ]
    assert (await review(adapter=rpc))["risk"] == "low"
    assert service["seen"][0][2]["method"] == "contracts.review"
    assert (await review(adapter=rpc)).code == "invalid_input"


async def test_an_mcp_tool_is_wrapped_the_same_way(review, write):
    pytest.importorskip("mcp")
    server = """
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("legal")

        @server.tool()
        def assess(number: str) -> dict[str, str]:
            return {"level": f"low for {number}"}

        server.run()
    """
    adapter = f"""
mcp: [{sys.executable}, {write("server.py", server)}]
intents:
  review:
    input: {{type: object}}
    output: {{required: [risk]}}
    tool: assess
    params: {{number: id}}
    result: {{risk: level}}
"""
    assert await review(adapter=adapter) == {"risk": "low for 7"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("content: text", "content: txet", r"adapter.yaml:11: .*Did you mean 'text'"),
        ("analysis.level", "analysis..level", r"adapter.yaml:12: .*not a JMESPath"),
        ("path: /", "path: ", r"adapter.yaml:9: a path starts with /"),
        ("    body:", "    params:", r"adapter.yaml:11: `params` has no meaning"),
        ("${SERVICE_URL}", "ftp://x", r"adapter.yaml:1: a url is"),
    ],
)
async def test_a_mistake_is_reported_with_its_line(review, old, new, message):
    with pytest.raises(ColonyError, match=message):
        await review(adapter=ADAPTER.replace(old, new))
