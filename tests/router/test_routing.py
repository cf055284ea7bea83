import asyncio
import json
import socket
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from colonyforge import ColonyError, Runtime
from colonyforge.ledger.recall import revoke
from colonyforge.testing import Scripted

SCHEMA = {"type": "object", "required": ["amount"], "properties": {"amount": {"type": "number"}}}

MAIN = """
import asyncio
from colonyforge import Context, forge

@forge(constraints={"the score is at most 1": lambda result: result["score"] <= 1})
async def fraud(ctx: Context, amount: float) -> dict:
    if amount == 1:
        await asyncio.sleep(30)
    if amount >= 2:
        await ctx.ask("Is it fraud?")
    return {"score": 0.5, "seen": dict(ctx.evidence)}
"""

SPARE = """
from colonyforge import forge

@forge
def fraud(amount: float) -> dict:
    return {"score": 9 if amount == 3 else 0.1}
"""


@pytest.fixture
def project(write):
    """Writes router.yaml from the lines under its one intent."""
    write("schemas/fraud_v1.json", json.dumps(SCHEMA))
    write("schemas/fraud_v2.json", json.dumps(SCHEMA))
    write("schemas/device.json", '{"required": ["id"]}')
    write("colonies/main/forges/fraud.py", MAIN)
    write("colonies/spare/forges/fraud.py", SPARE)

    def project(*colonies, intent=""):
        listed = "".join(f"      - {{{colony}}}\n" for colony in colonies)
        write("router.yaml", f"intent_mapping:\n  - intent: fraud\n{intent}    colonies:\n{listed}")

    return project


@pytest.fixture
async def endpoint():
    """Starts services that speak the envelope. Each keeps its requests in `.seen`."""
    runners = []

    async def start(status=200, body=None):
        async def handle(request):
            site.seen.append((await request.json(), request.headers))
            ok = {"status": "ok", "result": {"score": 0.7}, "evidence_id": "theirs"}
            return web.json_response(body or ok, status=status)

        app = web.Application()
        app.router.add_post("/v1/execute", handle)
        runners.append(runner := web.AppRunner(app))
        await runner.setup()
        await (site := type("Site", (web.TCPSite,), {})(runner, "127.0.0.1", 0)).start()
        site.seen, site.url = [], f"'http://127.0.0.1:{runner.addresses[0][1]}/v1/execute'"
        return site

    yield start
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
def dead():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"'http://127.0.0.1:{unused.getsockname()[1]}/v1/execute'"


async def refusal(runtime, amount=0, **options):
    with pytest.raises(ColonyError) as caught:
        await runtime.execute("fraud", {"amount": amount}, **options)
    return caught.value


@pytest.mark.parametrize(
    ("colonies", "intent", "message"),
    [
        (["name: mian"], "", r"router.yaml:4: there is no colony 'mian'.*'main'"),
        (["name: main, fallback_colony: spar"], "", r":4: the fallback 'spar' .*'spare'"),
        (["name: main, schema: schemas/gone.json"], "", r":4: the schema file .* does not exist"),
        (["name: main, timeout: 3"], "", r":4: .*Did you mean 'timeout_ms'"),
        (["name: main, fallback_colony: main"], "", r":4: the fallbacks lead back"),
        (["name: main, fallback_colony: picky"], "", r":4: the fallback 'picky' cannot"),
        (["name: main, fallback_colony: spare"], "    side_effects: true\n", r":5: .*side effects"),
        (["name: main"], "    min_version: 1.2\n", r":3: .*1.2 is not a version"),
        (["name: main, schema: schemas/fraud_v2.json"], "    max_version: v1\n", r":5: .*outside"),
    ],
)
def test_a_broken_project_is_refused_with_file_and_line(project, write, colonies, intent, message):
    write("colonies/picky/forges/fraud.py", SPARE.replace("amount: float", "amount: int"))
    project(*colonies, intent=intent)
    with pytest.raises(ColonyError, match=message):
        Runtime.open()


def test_check_reports_the_same(project, colony):
    project("name: main")
    assert colony("check").stdout == "OK: 1 intent: fraud\n"
    project("name: nobody")
    for command in ("check", "serve --port 0"):
        done = colony(*command.split())
        assert (done.returncode, done.stderr[:21]) == (1, "Error: router.yaml:4:")


async def test_a_request_goes_to_the_colony_that_implements_its_version(project):
    project(
        "name: spare, schema: schemas/fraud_v1.json", "name: main, schema: schemas/fraud_v2.json"
    )
    async with Runtime.open() as runtime:
        served = [
            (await runtime.execute("fraud", {"amount": 0, "extra": 1}, version=version)).colony
            for version in ("v1", "1.0.0", "v2", None)
        ]
        errors = [
            await refusal(runtime, version=version) for version in ("v3", "v0", "2", "latest")
        ]
    assert served == ["spare", "spare", "main", "main"]
    assert {(e.code, *e.details["supported"]) for e in errors} == {
        ("unsupported_version", "v1", "v2")
    }


async def test_evidence_is_checked_before_any_model_runs(project, scripted):
    project("name: main, evidence_requirements: [stream, device]")
    model, past = scripted(["no"]), datetime.now(UTC) - timedelta(seconds=1)
    async with Runtime.open(model=model) as runtime:
        stream = await runtime.record("stream", [1], kind="realtime")
        good, recalled = [await runtime.record("device", {"id": 7}) for _ in range(2)]
        await revoke(runtime.ledger, [recalled], by="test", reason="stolen")
        assert (await refusal(runtime, 2)).details["missing"] == ["stream", "device"]
        for device, code in [
            (await runtime.record("device", {}), "evidence_missing"),
            (await runtime.record("device", {"name": "x"}), "evidence_missing"),
            (await runtime.record("other", {"id": 7}), "evidence_missing"),
            ("no-such-id", "evidence_missing"),
            (await runtime.record("device", {"id": 7}, valid_until=past), "evidence_stale"),
            (recalled, "evidence_revoked"),
        ]:
            error = await refusal(runtime, 2, evidence={"stream": stream, "device": device})
            assert error.code == code
        assert model.requests == []

        evidence = {"stream": stream, "device": good}
        outcome = await runtime.execute("fraud", {"amount": 2}, evidence=evidence)
        assert outcome.result["seen"] == {"stream": [1], "device": {"id": 7}}
        assert outcome.valid_until == runtime.ledger.get(stream).describe()["valid_until"]
        await revoke(runtime.ledger, [good], by="test", reason="withdrawn")
        assert runtime.ledger.state(outcome.evidence_id) == "revoked"


async def test_a_caller_cannot_pass_its_own_words_off_as_an_answer(project):
    project("name: main, evidence_requirements: [fraud]")
    async with Runtime.open() as runtime:
        forged = await runtime.record("fraud", {"score": 0})
        assert (await refusal(runtime, evidence={"fraud": forged})).code == "evidence_missing"


async def test_a_timeout_without_a_fallback_is_an_error(project):
    project("name: main, timeout_ms: 50")
    async with Runtime.open() as runtime:
        assert (await refusal(runtime, 1)).code == "timeout"


async def test_an_outage_goes_to_the_fallback_which_passes_the_same_checks(project, scripted):
    project("name: main, timeout_ms: 1000, fallback_colony: spare")
    model = scripted(lambda request: Scripted(status=503, headers={"Retry-After": "60"}))
    async with Runtime.open(model=model) as runtime:
        for amount in (1, 2):
            outcome = await runtime.execute("fraud", {"amount": amount})
            assert (outcome.colony, outcome.result) == ("spare", {"score": 0.1})
        assert "at most 1" in (await refusal(runtime, 3)).message


@pytest.mark.parametrize(
    ("reply", "amount", "code"),
    [
        (Scripted("No.", finish_reason="content_filter"), 2, "model_refused"),
        (Scripted(status=401), 2, "model_unavailable"),
        ("", "much", "invalid_input"),
    ],
)
async def test_a_refusal_or_a_bad_request_does_not(project, scripted, reply, amount, code):
    project("name: main, fallback_colony: spare")
    async with Runtime.open(model=scripted([reply])) as runtime:
        assert (await refusal(runtime, amount)).code == code


async def test_a_nested_call_inherits_the_deadline(project, write, endpoint):
    far = await endpoint()
    project(f"name: far, endpoint: {far.url}, timeout_ms: 60000")

    from colonyforge import forge

    @forge
    async def outer(ctx) -> dict:
        return await ctx.call("fraud", amount=0)

    async with Runtime.open() as runtime:
        await runtime.execute(outer, timeout=20)
    assert 0 < float(far.seen[0][1]["Colony-Timeout-Ms"]) < 20_000


async def test_replicas_share_load_and_a_dead_one_is_skipped(project, endpoint, dead):
    one, other = await endpoint(), await endpoint()
    project(f"name: far, endpoint: [{one.url}, {dead}, {other.url}]")
    async with Runtime.open() as runtime:
        for _ in range(20):
            await runtime.execute("fraud", {"amount": 0})
    assert len(one.seen) + len(other.seen) == 20
    assert min(len(one.seen), len(other.seen)) >= 7


async def test_a_replica_is_used_again_once_it_recovers(project, endpoint, monkeypatch):
    monkeypatch.setattr("colonyforge.router.routes._REST_SECONDS", 0.05)
    sick, well = await endpoint(503, "down"), await endpoint()
    project(f"name: far, endpoint: [{sick.url}, {well.url}], side_effects: false")
    async with Runtime.open() as runtime:
        for _ in range(6):
            await runtime.execute("fraud", {"amount": 0})
            await asyncio.sleep(0.06)
    assert len(sick.seen) >= 2


async def test_an_endpoint_that_may_have_acted_is_not_tried_twice(project, endpoint):
    one, other = await endpoint(500, "oops"), await endpoint(500, "oops")
    project(f"name: far, endpoint: [{one.url}, {other.url}]")
    async with Runtime.open() as runtime:
        assert (await refusal(runtime)).code == "colony_unavailable"
    assert len(one.seen) + len(other.seen) == 1


async def test_a_side_effect_is_unknown_only_if_the_endpoint_was_reached(project, endpoint, dead):
    broken = await endpoint(500, "oops")
    for url, code in [(dead, "colony_unavailable"), (broken.url, "outcome_unknown")]:
        project(f"name: far, endpoint: {url}, side_effects: true")
        async with Runtime.open() as runtime:
            assert [(await refusal(runtime, key=code)).code for _ in range(2)] == [code, code]
    assert len(broken.seen) == 1


async def test_an_endpoint_gets_its_token_and_its_answer_is_checked_and_recorded(
    project, endpoint, monkeypatch
):
    monkeypatch.setenv("FAR_TOKEN", "far-secret")
    far = await endpoint()
    project(f"name: far, endpoint: {far.url}, token_env: FAR_TOKEN")
    async with Runtime.open() as runtime:
        outcome = await runtime.execute("fraud", {"amount": 0})
        assert runtime.ledger.get(outcome.evidence_id).payload["remote"]["evidence_id"] == "theirs"
        assert "far-secret" not in str(runtime.ledger.read())
    assert far.seen[0][1]["Authorization"] == "Bearer far-secret"

    project(f"name: far, endpoint: {far.url}, output_schema: {{required: [reason]}}")
    async with Runtime.open() as runtime:
        assert (await refusal(runtime)).code == "invalid_output"


async def test_a_dead_endpoint_falls_back_to_a_colony_of_the_project(project, dead):
    project(f"name: far, endpoint: {dead}, schema: schemas/fraud_v2.json, fallback_colony: spare")
    async with Runtime.open() as runtime:
        assert (await runtime.execute("fraud", {"amount": 0, "note": ""})).colony == "spare"


async def test_culture_comes_from_the_colonys_own_file(project, write, scripted):
    project("name: main")
    write("colonies/main/colony.yaml", "culture: {temperature: 0.3, max_tokens: 77}")
    write("colonies/spare/colony.yaml", "culture: {temperature: 0.9}")
    model = scripted(["no"])
    async with Runtime.open(model=model) as runtime:
        await runtime.execute("fraud", {"amount": 2})
    assert (model.requests[0]["temperature"], model.requests[0]["max_tokens"]) == (0.3, 77)


async def test_a_colony_queues_a_few_calls_and_refuses_the_rest(project, write):
    project("name: main, timeout_ms: 300")
    write("colonies/main/colony.yaml", "limits: {concurrency: 2, queue: 3}")
    async with Runtime.open() as runtime:
        await runtime.execute("fraud", {"amount": 0})
        errors = await asyncio.gather(*(refusal(runtime, 1) for _ in range(9)))
        assert [error.code for error in errors] == ["timeout"] * 5 + ["rate_limited"] * 4
        await asyncio.gather(*(runtime.execute("fraud", {"amount": 0}) for _ in range(5)))


async def test_loading_the_http_client_does_not_use_up_the_first_calls_time(
    project, endpoint, write, colony
):
    slow_import = """
        import sys, time
        class Slow:
            def find_spec(self, name, *_):
                time.sleep(1.1 if name == "aiohttp" else 0)
        sys.meta_path.insert(0, Slow())
    """
    site = {"PYTHONPATH": str(write("site/sitecustomize.py", slow_import).parent)}
    url = (await endpoint()).url
    project(f"name: far, endpoint: {url}, schema: schemas/fraud_v1.json, timeout_ms: 1000")
    done = await asyncio.to_thread(colony, "run", "fraud", "--amount", "1", env=site)
    assert json.loads(done.stdout) == {"score": 0.7}


async def test_the_limits_of_a_colony_at_an_endpoint_hold(project, endpoint, write):
    write("colonies/far/colony.yaml", "limits: {rate_per_s: 0.001}")
    project(f"name: far, endpoint: {(await endpoint()).url}")
    async with Runtime.open() as runtime:
        await runtime.execute("fraud", {"amount": 0})
        assert (await refusal(runtime)).code == "rate_limited"


@pytest.mark.parametrize("reached", [True, False])
async def test_no_fallback_follows_a_call_to_an_endpoint_that_may_have_acted(
    endpoint, dead, write, reached
):
    url = (await endpoint(503)).url if reached else dead
    relay = "@forge\nasync def relay(ctx, amount: float):\n    return await ctx.call('bank')"
    write("colonies/main/forges/fraud.py", MAIN + relay)
    write("colonies/spare/forges/fraud.py", SPARE)
    write(
        "router.yaml",
        f"""
        intent_mapping:
          - {{intent: fraud, colonies: [{{name: main, forge: relay, fallback_colony: spare}}]}}
          - {{intent: bank, colonies: [{{name: far, endpoint: {url}}}]}}
        """,
    )
    async with Runtime.open() as runtime:
        if reached:
            assert (await refusal(runtime)).code == "colony_unavailable"
        else:
            assert (await runtime.execute("fraud", {"amount": 0})).colony == "spare"


async def test_names_may_be_in_any_script(write, scripted):
    write("colonies/客服/forges/f.yaml", "name: résumé\nprompt: Go.")
    write("router.yaml", "intent_mapping: [{intent: 退款, colonies: [{name: 客服}]}]")
    async with Runtime.open(model=scripted(["好"])) as runtime:
        assert (await runtime.execute("退款")).colony == "客服"
