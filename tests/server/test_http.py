import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from colonyforge import Client, ColonyError
from colonyforge.api import OPERATIONS
from colonyforge.ledger import Ledger
from colonyforge.ledger.audit import audit
from colonyforge.ledger.proofs import merkle
from colonyforge.testing import Scripted
from tests.skipping import checker

FRONT = """
import os, pathlib, time
from colonyforge import Context, forge

@forge
async def echo(text: str) -> dict[str, str]:
    \"""Say it back.\"""
    return {"text": text}

@forge
async def stuck(until: str) -> int:
    pathlib.Path("stuck").touch()
    while not os.path.exists(until):
        time.sleep(0.02)
    return 1

@forge
async def complain(ctx: Context, order: str) -> dict:
    await ctx.record("order", {"id": order})
    await ctx.record("private", "not for others")
    return await ctx.escalate("decide", ["order"])

@forge
def crash() -> int:
    os._exit(1)

@forge
def surroundings(megabytes: int = 0) -> list:
    held = bytearray(megabytes << 20)
    return [os.getpid(), len(os.sched_getaffinity(0)), os.environ.get("CUDA_VISIBLE_DEVICES")]
"""

BACK = """
import os, time
from colonyforge import Context, forge

@forge(evidence=["order"])
async def decide(ctx: Context) -> dict:
    await ctx.call(refund, order=ctx.evidence["order"]["id"])
    return dict(ctx.evidence)

@forge(side_effects=True)
def refund(order: str) -> str:
    with open("refunds", "a") as file:
        print(order, file=file)
    if order == "fatal":
        os._exit(1)
    return "done"

@forge(evidence=["order"])
async def look(ctx: Context) -> dict:
    return dict(ctx.evidence)
"""

either_way = pytest.mark.parametrize("flags", [[], ["--apart"]], ids=["together", "apart"])


@pytest.fixture(autouse=True)
def _project(write):
    write("colonies/front/forges/front.py", FRONT)
    write("colonies/back/forges/back.py", BACK)


def code(answer):
    return answer[0], answer[1]["error"]["code"]


def record(server, name, data, who="caller", **more):
    status, made = server.send("POST", "/v1/evidence", {"name": name, "data": data, **more}, who)
    assert status == 201, made
    return made["evidence_id"]


@either_way
def test_an_answer_is_evidence_that_its_caller_can_read(serve, flags):
    server = serve(*flags)
    status, answer = server.execute("echo", {"text": "你好"})
    assert (status, answer["result"], answer["colony"]) == (200, {"text": "你好"}, "front")
    path = f"/v1/evidence/{answer['evidence_id']}"
    shown = server.send("GET", path)[1]
    assert (shown["data"], shown["source_colony"], shown["state"]) == (
        answer["result"],
        "front",
        "valid",
    )
    readers = ("other:caller", "approver", "auditor", "admin")
    assert [server.send("GET", path, who=who)[0] for who in readers] == [403, 403, 200, 200]


def test_every_operation_needs_a_token_and_its_role(serve):
    server = serve()
    for operation in OPERATIONS:
        path = operation.path.replace("{", "").replace("}", "")
        body = None if operation.method == "GET" else {"unexpected": 1}
        query = "?unexpected=1" if body is None else ""
        assert server.send(operation.method, path, body, who=None)[0] == 401
        for role in ("caller", "approver", "auditor", "admin"):
            allowed = role in (*operation.roles, "admin")
            status = server.send(operation.method, path + query, body, who=role)[0]
            assert status == (400 if allowed else 403), (operation.path, role)


def test_a_token_is_stored_hashed_and_stops_working_when_revoked(serve, colony):
    server = serve()
    token = colony("token", "create", "app", "--role", "caller").stdout.strip()
    header = {"Authorization": f"Bearer {token}", "who": None}
    assert server.send("GET", "/v1/me", **header) == (200, {"name": "app", "role": "caller"})
    assert all(token.encode() not in file.read_bytes() for file in server.home.iterdir())
    colony("token", "revoke", "app")
    assert server.send("GET", "/v1/me", **header)[0] == 401
    assert "revoked" in colony("token", "list").stdout


def test_bad_bodies_get_named_errors(serve):
    server = serve()
    for body, expected in [
        (b"{", (400, "invalid_input")),
        (b"[]", (400, "invalid_input")),
        (b'{"intent": "\xff"}', (400, "invalid_input")),
        (b'{"intent": "echo", "input": {"text": "\\ud800"}}', (400, "invalid_input")),
        ({"intent": "echo", "inputs": {}}, (400, "invalid_input")),
        ({"intent": "echo", "input": {"text": 1}}, (400, "invalid_input")),
        ({"intent": "echo", "version": "v2"}, (400, "unsupported_version")),
        ({"intent": "refund", "input": {"order": "A"}}, (400, "invalid_input")),
        ({"intent": "colonies/front/forges/front.py:echo"}, (404, "not_found")),
        (
            b'{"intent": "echo", "input": {"text": ' + b"[" * 99 + b"]" * 99 + b"}}",
            (413, "too_large"),
        ),
        (b'{"intent": ' + b"[" * 3000 + b"]" * 3000 + b"}", (413, "too_large")),
        (b'{"input": {"text": ' + b"[" * 100_000, (413, "too_large")),
        (b" " * (11 << 20), (413, "too_large")),
    ]:
        assert code(server.send("POST", "/v1/execute", body)) == expected, str(body)[:80]
    assert code(server.send("GET", "/nothing")) == (404, "not_found")


def test_an_access_policy_widens_or_narrows_who_may_use_evidence(serve):
    server = serve()
    own = record(server, "order", {"id": 1})
    shared = record(server, "order", {"id": 1}, access_policy={"readers": ["other"], "roles": []})
    assert code(server.execute("look", who="other:caller", evidence={"order": own})) == (
        403,
        "forbidden",
    )
    answer = server.execute("look", who="other:caller", evidence={"order": shared})[1]
    for hidden in (shared, answer["evidence_id"]):
        assert server.send("GET", f"/v1/evidence/{hidden}", who="auditor")[0] == 403


def test_a_rate_limit_answers_429_with_retry_after(serve, write):
    write("colonies/front/colony.yaml", "limits: {rate_per_s: 0.01}")
    server = serve()
    assert server.execute("echo", {"text": ""})[0] == 200
    assert code(server.execute("echo", {"text": ""})) == (429, "rate_limited")
    assert 50 < int(server.headers["Retry-After"]) <= 100


@either_way
def test_a_colony_that_blocks_holds_up_no_other(serve, background, eventually, flags):
    server = serve(*flags)
    server.token()
    blocked = background(server.execute, "stuck", {"until": "go"})
    eventually(Path("stuck").exists)
    assert server.execute("refund", {"order": "A"}, key="k")[0] == 200
    assert code(server.execute("echo", {"text": ""}, timeout_ms=100)) == (504, "timeout")
    Path("go").touch()
    assert blocked.result()[0] == 200


@either_way
def test_a_stop_lets_calls_under_way_finish(serve, background, eventually, flags):
    server = serve(*flags)
    server.token()
    under_way = background(server.execute, "stuck", {"until": "go"})
    eventually(Path("stuck").exists)
    server.process.send_signal(signal.SIGTERM)
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.wait(0.5)
    Path("go").touch()
    assert (under_way.result()[0], server.process.wait(30)) == (200, 0)


@either_way
def test_authority_is_handed_over_with_exactly_the_pack_and_returns(serve, background, flags):
    server = serve(*flags)
    server.token()
    tries = [background(server.execute, "complain", {"order": "A"}, key="k") for _ in range(6)]
    answers = [attempt.result()[1] for attempt in tries]
    assert [answer["result"] for answer in answers] == [
        {"order": {"id": "A"}, "refund": "done"}
    ] * 6
    assert Path("refunds").read_text() == "A\n"

    ledger = Ledger(server.home)
    steps = {(step.record.kind, step.record.name): step for step in ledger.read()}
    handover, order = steps["handover", "pack"].data, steps["evidence", "order"]
    assert (handover["from"], handover["to"], handover["evidence"]) == (
        "front",
        "back",
        {"order": order.id},
    )
    assert handover["merkle_root"] == merkle.hash_leaf(ledger.store.row(order.id).leaf).hex()
    assert steps["answer", "decide"].record.target_colony == "front"
    assert audit(ledger.store).problems == []
    ledger.close()


def test_a_pack_opens_once_for_its_colony_and_only_for_a_while(serve):
    server = serve()
    order = record(server, "order", {"id": 1})

    def pack(target="back", who="caller", **more):
        body = {"evidence": [order], "target_colony": target, **more}
        return server.send("POST", "/v1/evidence/pack", body, who)

    def use(made):
        return server.execute("look", evidence={"pack": made[1]["evidence_id"]})

    made = pack()
    assert (made[0], use(made)[1]["result"]) == (201, {"order": {"id": 1}})
    assert (
        code(use(made))
        == code(use(pack("front")))
        == code(pack(who="x:caller"))
        == (403, "forbidden")
    )
    assert code(use(pack(open_seconds=0.0001))) == (422, "evidence_stale")

    path = f"/v1/evidence/{pack()[1]['evidence_id']}/open"
    opened = [
        server.send("POST", path, who=who) for who in ("caller", "back:caller", "back:caller")
    ]
    assert [status for status, _ in opened] == [403, 200, 403]
    assert opened[1][1]["evidence"]["order"]["data"] == {"id": 1}


def test_a_crash_in_mid_effect_is_unknown_after_a_restart_until_it_is_settled(serve):
    with pytest.raises(OSError):
        serve().execute("refund", {"order": "fatal"}, key="k")
    server = serve()
    status, answer = server.execute("refund", {"order": "fatal"}, key="k")
    assert (status, answer["error"]["code"]) == (409, "outcome_unknown")
    path = f"/v1/runs/{answer['error']['details']['run_id']}/settle"
    assert server.send("POST", path, {"happened": True, "result": "seen"}, "approver")[0] == 200
    assert server.execute("refund", {"order": "fatal"}, key="k")[1]["result"] == "seen"
    assert server.execute("refund", {"order": "B"}, "other:caller", key="k")[1]["result"] == "done"
    assert Path("refunds").read_text() == "fatal\nB\n"


@pytest.mark.skipif(sys.platform != "linux", reason="CPU sets and memory caps need Linux")
def test_a_colony_apart_keeps_to_its_limits_and_comes_back_after_a_crash(serve, write, eventually):
    write("colonies/back/colony.yaml", "limits: {gpus: 2}")
    write("colonies/front/colony.yaml", "limits: {cpus: 1, memory: 600M, gpus: 1}")
    server = serve("--apart")
    first, *limits = server.execute("surroundings")[1]["result"]
    assert limits == [1, "2"]
    assert (
        "MemoryError" in server.execute("surroundings", {"megabytes": 700})[1]["error"]["message"]
    )

    assert code(server.execute("crash")) == (503, "colony_unavailable")
    assert code(server.execute("refund", {"order": "fatal"}, key="k")) == (409, "outcome_unknown")
    second = eventually(lambda: server.execute("surroundings")[1].get("result"))[0]
    assert second != first
    server.process.kill()
    eventually(lambda: not Path(f"/proc/{second}/fd/0").exists())


def test_a_colonys_own_port_is_guarded_and_serves_that_colony_alone(serve):
    server = serve("--colony", "front")
    assert server.execute("echo", {"text": ""}, who=None)[0] == 401
    assert server.execute("echo", {"text": ""})[0] == 200
    assert code(server.execute("refund", {"order": "A"}, key="k")) == (404, "not_found")


def test_a_served_project_is_a_colony_of_another_with_linked_lineage(serve, write, tmp_path):
    inner = serve(COLONY_HOME=tmp_path / "inner")
    entry = f"{{name: inner, endpoint: '{inner.url}/v1/execute', token_env: INNER, version: v3}}"
    write("outer/router.yaml", f"intent_mapping: [{{intent: look, colonies: [{entry}]}}]")
    outer = serve("outer", INNER=inner.token())
    answer = outer.execute("look", evidence={"order": record(outer, "order", {"id": 5})})[1]
    assert (answer["colony"], answer["result"]) == ("inner", {"order": {"id": 5}})
    remote = outer.send("GET", f"/v1/evidence/{answer['evidence_id']}")[1]["details"]["remote"]
    theirs = inner.send("GET", f"/v1/evidence/{remote['evidence_id']}")[1]
    assert theirs["details"]["upstream"] == remote["sent"]


def test_a_busy_port_is_refused(serve, colony):
    done = colony("serve", "--port", serve().url.rpartition(":")[2])
    assert (done.returncode, "Choose another --port" in done.stderr) == (1, True)


async def test_the_client_and_the_command_line_reach_a_remote_router(serve, colony):
    server = serve()
    async with Client(server.url, server.token()) as client:
        order = await client.record("order", {"id": 1}, kind="realtime")
        outcome = await client.execute("look", evidence={"order": order})
        assert (await client.evidence(outcome.evidence_id))["parents"] == [order]
        with pytest.raises(ColonyError) as caught:
            await client.execute("look")
    assert caught.value.details["missing"] == ["order"]
    remote = {"COLONY_URL": server.url, "COLONY_TOKEN": server.token(), "COLONY_HOME": os.devnull}
    assert json.loads(colony("run", "echo", "--text", "hi", env=remote, cwd="/").stdout) == {
        "text": "hi"
    }


def test_openapi_holds_each_intents_real_schemas(serve):
    server = serve()
    schemas = server.send("GET", "/openapi.json")[1]["components"]["schemas"]
    assert schemas["echo.v1.input"]["required"] == ["text"]
    back = server.send("GET", "/v1/colonies/back/openapi.json")[1]["components"]["schemas"]
    assert ("refund.v1.input" in back, "echo.v1.input" in back) == (True, False)


def test_schemathesis_finds_no_server_error(serve, write, scripted, tmp_path):
    write("plain/colonies/one/forges/echo.py", FRONT.split("@forge\nasync def stuck")[0])
    server = serve("plain", **scripted(lambda request: Scripted(status=400)).env)
    write("openapi.json", json.dumps(server.send("GET", "/openapi.json")[1]))
    command = [checker("schemathesis"), "run", "openapi.json", "--url", server.url]
    options = "--checks status_code_conformance,response_schema_conformance -n 15 --seed 1"
    header = f"Authorization: Bearer {server.token('admin')}"
    done = subprocess.run(
        [*command, *options.split(), "-H", header], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:]
