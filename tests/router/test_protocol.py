"""docs/protocol.md and its schemas are true of real traffic, and enough for another language."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import jsonschema_rs
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.api import Session, evidence, proofs, recall
from colonyforge.errors import Code
from colonyforge.ledger import Kind, Record
from tests.skipping import skip_unless_required

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/node-colony"


def schema(name):
    return json.loads((ROOT / f"docs/protocol/{name}.json").read_text())


def check(name, value):
    jsonschema_rs.validate(schema(name), value, validate_formats=True)


@pytest.fixture
def route_to(write, tmp_path, monkeypatch):
    """The example's project, with its colony at another address."""
    monkeypatch.setenv("COURIER_TOKEN", "the courier's token")

    def route_to(url):
        table = (EXAMPLE / "router.yaml").read_text()
        write("router.yaml", table.replace("http://127.0.0.1:8001", url))
        return Runtime.open(tmp_path)

    return route_to


@pytest.fixture
async def wired(route_to):
    """A runtime, the replies that its colony will give, and the requests that it got."""
    replies, requests = [], []

    async def answer(request):
        requests.append((request.headers, await request.json()))
        status, body = replies.pop(0)
        return web.json_response(body, status=status)

    app = web.Application()
    app.router.add_post("/execute", answer)
    async with TestServer(app) as server, route_to(f"http://127.0.0.1:{server.port}") as runtime:
        yield runtime, replies, requests


def error(code, **details):
    return {"status": "error", "error": {"code": code, "message": "No.", "details": details}}


async def refusal(call):
    with pytest.raises(ColonyError) as raised:
        await call
    check("reply", raised.value.envelope())
    return raised.value


async def test_the_router_sends_what_the_page_says(wired):
    runtime, replies, requests = wired
    usage = {"model_calls": 2}
    replies += [(200, {"status": "ok", "result": {"price": 1, "parcel": 1}, "usage": usage})] * 2
    address = await runtime.record("address", {"country": "NO"})

    outcome = await runtime.execute("quote", {"kilos": 2}, evidence={"address": address}, key="k")
    await runtime.execute("book", {"kilos": 2})

    (headers, body), (acting, plain) = requests
    for sent in (body, plain):
        check("request", sent)
    check("reply", outcome.envelope())
    assert outcome.usage.model_calls == 2
    assert body.keys() == schema("request")["properties"].keys()
    assert body["evidence"] == {"address": address}
    assert body["attachments"]["address"]["data"] == {"country": "NO"}
    assert plain == {"intent": "book", "version": "v1", "input": {"kilos": 2}}
    assert headers["Authorization"] == "Bearer the courier's token"
    assert headers["Colony-Hops"] == "1" and 0 < int(headers["Colony-Timeout-Ms"]) <= 30_000
    recorded = runtime.ledger.get(outcome.evidence_id).describe()
    assert headers["Colony-Parent"] == recorded["details"]["remote"]["sent"]
    assert "Idempotency-Key" in acting and "Idempotency-Key" not in headers


@pytest.mark.parametrize(
    ("status", "body", "code", "sent_again"),
    [
        (400, error("invalid_input"), "invalid_input", True),
        (429, error("rate_limited", retry_after=3), "rate_limited", True),
        (202, {"status": "waiting", "run_id": "theirs", "title": "Heavy"}, "waiting", True),
        (422, {"status": "rejected", "reason": "fact_mismatch", "claims": []}, "rejected", True),
        (404, error("not_found"), "colony_unavailable", True),
        (400, error("invalid_input", run_id="theirs"), "invalid_input", False),
        (409, error("outcome_unknown"), "outcome_unknown", False),
        (502, error("forge_failed"), "forge_failed", False),
        (429, "slow down", "rate_limited", True),
        (500, "oops", "outcome_unknown", False),
        (200, {"parcel": 1}, "invalid_output", False),
    ],
)
async def test_the_router_reads_a_reply_as_the_page_says(wired, status, body, code, sent_again):
    runtime, replies, requests = wired
    replies += [(status, body), (200, {"status": "ok", "result": {"parcel": 1}})]
    assert jsonschema_rs.is_valid(schema("reply"), body) == ("status" in body)

    assert (await refusal(runtime.execute("book", {"kilos": 2}, key="k"))).code == code

    retry = runtime.execute("book", {"kilos": 2}, key="k")
    if sent_again:
        assert (await retry).result == {"parcel": 1}
        assert len({headers["Idempotency-Key"] for headers, _ in requests}) == 1
    else:
        assert (await refusal(retry)).code == "outcome_unknown"
        assert len(requests) == 1


async def test_every_record_and_receipt_fits_its_schema(scripted, monkeypatch):
    for name, value in scripted(["Hi."]).env.items():
        monkeypatch.setenv(name, value)

    @forge(evidence=["note"])
    async def reword(ctx: Context) -> str:
        return (await ctx.approve("Fine?", await ctx.ask(ctx.evidence["note"]))).value

    async with Runtime.open(forges=[reword]) as runtime:
        session = Session(runtime)
        note = await runtime.record("note", "Hello.")
        answer = await runtime.execute("reword", evidence={"note": note}, yes=True)
        receipts = [await proofs.get_receipt(session, id=answer.evidence_id)]
        await recall.erase_evidence(session, id=note, reason="Asked to.")
        receipts.append(await proofs.get_receipt(session, id=answer.evidence_id))

        kinds = set()
        for receipt in receipts:
            check("receipt", receipt)
            for item in receipt["records"]:
                check("leaf", leaf := json.loads(item["leaf"]))
                check("evidence", await evidence.get_evidence(session, id=leaf["id"]))
                kinds.add(leaf["kind"])
        assert kinds >= {"evidence", "input", "reply", "decision", "answer", "config"}
        assert "result" in receipts[0] and receipts[1]["state"] == "erased"


def test_the_schemas_keep_up_with_the_code():
    failure = schema("reply")["oneOf"][1]["properties"]["error"]
    assert set(failure["properties"]["code"]["enum"]) == set(get_args(Code))
    assert set(schema("leaf")["properties"]) == set(Record.__struct_fields__)
    for name in ("leaf", "evidence"):
        assert set(schema(name)["properties"]["kind"]["enum"]) == set(get_args(Kind))


def test_the_pages_examples_fit_the_schemas():
    page = (ROOT / "docs/protocol.md").read_text()
    examples = dict(re.findall(r"```json (\w+)\n(.*?)```", page, re.DOTALL))
    for name in ("request", "reply"):
        check(name, json.loads(examples[name]))


@pytest.fixture
def courier(route_to):
    if not shutil.which("node"):
        skip_unless_required("needs node")
    command, env = ["node", EXAMPLE / "colony.mjs"], os.environ | {"PORT": "0"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as node:
        try:
            yield node.stdout.readline().strip()
        finally:
            node.terminate()


async def test_a_colony_in_node_is_routed_to(courier, route_to, monkeypatch):
    async with route_to(courier) as runtime:
        address = await runtime.record("address", {"country": "NO"})
        quoted = await runtime.execute("quote", {"kilos": 1.5}, evidence={"address": address})
        record = runtime.ledger.get(quoted.evidence_id).record
        assert (quoted.result, quoted.colony) == ({"price": 18}, "courier")
        assert address in record.parents
        assert record.valid_until - record.time <= 3_600_000

        booked = [await runtime.execute("book", {"kilos": 2}, key=key) for key in "aab"]
        assert [outcome.result["parcel"] for outcome in booked] == [1, 1, 2]
        assert "30 kilos" in (await refusal(runtime.execute("book", {"kilos": 31}))).message

        monkeypatch.setenv("COURIER_TOKEN", "another")
        assert (await refusal(runtime.execute("book", {"kilos": 2}))).code == "colony_unavailable"
