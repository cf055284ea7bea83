import asyncio
import json
import os
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.api import Session
from colonyforge.api.drift import check_drift, get_drift
from colonyforge.colonies.snapshot import Snapshot
from colonyforge.governance import alerts
from colonyforge.governance.changes import Changes, Terms
from colonyforge.governance.drift import Monitor, features, scores
from colonyforge.governance.drift.looks import level_of, look
from colonyforge.http import Pool
from colonyforge.ledger import recall
from colonyforge.models import embeddings
from colonyforge.router.access import Identity
from colonyforge.router.retention import erase
from colonyforge.testing import Scripted

ASK = "name: ask\nprompt: '{} {{{{ text }}}}'\n"
DECLARED = "canaries: [{intent: ask, input: {text: one}}, {intent: ask, input: {text: two}}]"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "no-models"}


@pytest.fixture(autouse=True)
def _no_embedding_model(request, monkeypatch):
    def refuse(*_):
        raise ColonyError("model_unavailable", "The hub cannot be reached.")

    if not request.node.get_closest_marker("real_model"):
        monkeypatch.setattr(embeddings, "embed", refuse)


@pytest.fixture
def model(scripted):
    """It repeats the question in its `manner`, and shouts when it is hot."""

    def reply(request):
        text = model.manner(request["messages"][-1]["content"])
        hot = request.get("temperature", 0) > 0.5 and isinstance(text, str)
        return text.upper() if hot else text

    model = scripted(reply)
    model.manner = "You said: {}.".format
    return model


@pytest.fixture
def project(write, model, tmp_path):
    def project(drift="", temperature=0.3, prompt="Say"):
        settings = f"culture: {{temperature: {temperature}}}\ndrift: {{sample_rate: 1, {drift}}}\n"
        write("colonies/desk/colony.yaml", settings)
        write("colonies/desk/forges/ask.yaml", ASK.format(prompt))
        return Runtime.open(tmp_path, model=model)

    return project


@pytest.fixture
def webhook(monkeypatch):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(404 if "gone" in self.path else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("COLONY_ALERT_WEBHOOK", f"http://127.0.0.1:{server.server_port}/hook")
        yield received
        server.shutdown()


def swap(model):
    model.manner = "Certainly! Here is a much longer answer about {}, as you wished!".format


async def traffic(runtime, count, topic="card", intent="ask", **options):
    texts = (f"{topic} {number % 10}" for number in range(count))
    return await asyncio.gather(*(runtime.execute(intent, {"text": x}, **options) for x in texts))


def check(runtime, colony="desk"):
    return check_drift(Session(runtime), colony=colony)


async def approve(runtime, colony="desk", **changes):
    desk = Changes(runtime)
    terms = Terms(Identity("one", "approver"), "other", "wanted")
    change = await desk.propose(colony, changes, terms, None)
    await desk.approve(change, Identity("other", "approver"))


async def test_a_model_swapped_behind_its_name_freezes_the_colony_until_it_is_unfrozen(
    project, model, webhook
):
    async with project() as runtime:
        await traffic(runtime, 100, "secret")
        await Monitor()(runtime)
        assert ((await check(runtime))["state"], scores(runtime)) == ("steady", {"desk": 0})
        swap(model)
        await traffic(runtime, 30, "secret")
        found = await check(runtime)
        assert (found["state"], found["frozen"]) == ("drifted", True)
        assert scores(runtime)["desk"] > 0.15
        assert [each["kind"] for each in webhook] == ["traffic_shift", "drift"]
        ours = [each.payload for each in runtime.ledger.read() if each.record.kind == "change"]
        assert "secret" not in json.dumps([webhook, ours])
        with pytest.raises(ColonyError, match="frozen"):
            await traffic(runtime, 1)

        await runtime.router.control.set_frozen("desk", False, by="local", reason="It is fine.")
        await Monitor()(runtime)
        found = await check(runtime)
        assert (found["state"], found["frozen"]) == ("steady", False)
        history = (await get_drift(Session(runtime), colony="desk"))["history"]
        states = ["learning", "steady", "drifted", "learning", "steady"]
        assert [each["state"] for each in history] == states


async def test_a_change_of_topic_alerts_once_and_freezes_nothing(project, webhook):
    async with project() as runtime:
        await traffic(runtime, 100)
        await Monitor()(runtime)
        for _ in range(2):
            await traffic(runtime, 25, "the weather in the mountains")
            found = await check(runtime)
            assert (found["state"], found["frozen"]) == ("shifted", False)
        assert (found["traffic"]["recent"], found["canaries"]["score"]) == (50, 0)
        assert [each["kind"] for each in webhook] == ["traffic_shift"]


@pytest.mark.parametrize("edit", [{"temperature": 0.9}, {"prompt": "Kindly tell me all about"}])
async def test_an_edit_noticed_at_load_is_caught_against_the_old_baseline(project, edit):
    async with project(DECLARED) as runtime:
        await Monitor()(runtime)
    async with project(DECLARED, **edit) as runtime:
        await Monitor()(runtime)
        assert (await Changes(runtime).colony("desk")).frozen


async def test_only_an_approved_change_that_bears_on_outputs_starts_a_new_baseline(project, model):
    async with project(DECLARED) as runtime:
        await Monitor()(runtime)
        await approve(runtime, temperature=0.9)
        await Monitor()(runtime)
        assert (await check(runtime))["state"] == "steady"
        swap(model)
        await approve(runtime, concurrency=9, drift={"action": "alert"})
        found = await check(runtime)
        assert (found["state"], found["frozen"]) == ("drifted", False)
        with pytest.raises(ColonyError, match="cannot be changed"):
            await approve(runtime, canaries=[])


async def test_approving_an_edit_of_another_colony_excuses_no_drift(
    project, model, write, tmp_path
):
    write("colonies/other/colony.yaml", "culture: {temperature: 0.3}")
    async with project(DECLARED) as runtime:
        await Monitor()(runtime)
        swap(model)
        write("colonies/other/colony.yaml", "culture: {temperature: 0.4}")
        held = await Changes(runtime).hold(Snapshot.take(tmp_path))
        await Changes(runtime).approve(held.id, Identity("other", "approver"))
        assert (await check(runtime))["state"] == "drifted"


async def test_neither_an_outage_nor_a_bad_minute_freezes_or_loses_the_baseline(project, model):
    async with project(DECLARED) as runtime:
        await Monitor()(runtime)
        usual, model.manner = model.manner, lambda _: Scripted("No.", status=401)
        assert "model_unavailable" in (await check(runtime))["note"]
        until = len(model.requests) + 100
        model.manner = lambda text: "WHAT?" if len(model.requests) <= until else usual(text)
        assert (await check(runtime))["state"] == "steady"
        model.manner = lambda _: Scripted("I cannot", finish_reason="content_filter")
        assert (await check(runtime))["frozen"]


async def test_replicas_run_the_canaries_once_between_them_and_never_sample_them(project, model):
    async with project(DECLARED) as one, project(DECLARED) as other:
        for _ in range(2):
            await asyncio.gather(Monitor()(one), Monitor()(other))
        assert len(model.requests) == 120
        await check(one)
        assert (await check(other))["traffic"] is None


async def test_canaries_keep_to_their_budget(project, model):
    async with project(f"{DECLARED}, canary_tokens: 50") as runtime:
        found = await check(runtime)
        assert "canary_tokens" in found["note"]
        assert 50 <= found["tokens"] <= 50 + found["tokens"] / len(model.requests)


CODE = """
from pathlib import Path
from colonyforge import Context, forge, ledger

@forge(side_effects=True)
def refund(text: str) -> str:
    with open("refunds", "a") as file:
        file.write("x")
    return "done"

@forge(reuse=True)
async def settle(ctx: Context, text: str) -> str:
    return f"{await ctx.call(refund, text=text)} {await ctx.ask(text)} {ledger.new_id()}"

@forge
async def dated(ctx: Context, text: str) -> str:
    return await ctx.ask(f"{Path('today').read_text()} {text}")

@forge
async def shout(ctx: Context, text: str) -> str:
    return (await ctx.call(plain, text=text)).upper()

@forge
def plain(text: str) -> str:
    return text
"""


async def test_canaries_bypass_reuse_and_repeat_no_side_effect(project, model, write, tmp_path):
    write("colonies/desk/forges/code.py", CODE)
    async with project() as runtime:
        await traffic(runtime, 3, intent="settle")
        await check(runtime)
        assert (await check(runtime))["state"] == "steady"
        assert (len(model.requests), (tmp_path / "refunds").read_text()) == (3 + 120 + 100, "xxx")


async def test_a_prompt_that_changes_with_the_world_is_not_drift(project, write):
    write("colonies/desk/forges/code.py", CODE)
    write("today", "Monday")
    async with project("canaries: [{intent: dated, input: {text: Hello}}]") as runtime:
        await check(runtime)
        write("today", "The first Tuesday after the long holidays")
        assert [(await check(runtime))["state"] for _ in range(2)] == ["learning", "steady"]


async def test_a_colony_answers_for_its_own_model_and_not_for_one_that_it_calls(
    project, model, write
):
    front = """
    from colonyforge import Context, forge

    @forge
    async def greet(ctx: Context, text: str) -> str:
        return await ctx.ask(await ctx.ask(text) + await ctx.call("ask", text=text))
    """
    write("colonies/front/forges/greet.py", front)
    write("colonies/front/colony.yaml", "drift: {sample_rate: 1}")
    async with project() as runtime:
        await traffic(runtime, 2, intent="greet")
        await check(runtime, "front")
        await approve(runtime, temperature=0.9)
        assert (await check(runtime, "front"))["state"] == "learning"
        await traffic(runtime, 2, intent="greet")
        await check(runtime)
        swap(model)
        assert (await check(runtime))["frozen"]


async def test_erasure_reaches_the_canaries_and_the_rest_go_on(project, model, tmp_path):
    async with project() as runtime:
        ledger = runtime.ledger
        await traffic(runtime, 1, "zanzibar", subject="someone")
        await traffic(runtime, 4)
        await check(runtime)
        await erase(ledger, [ledger.key("subject", "someone")], by="local", reason="Asked.")
        model.requests.clear()
        assert (await check(runtime))["canaries"]["baseline"] == 96
        assert "zanzibar" not in json.dumps([model.requests, [x.payload for x in ledger.read()]])
        await recall.revoke(ledger, ["model:scripted"], by="local", reason="Withdrawn.")
        assert (await check(runtime))["state"] == "learning"


async def test_about_the_stated_share_of_answers_is_sampled(project, write, tmp_path, model):
    project()
    write("colonies/desk/colony.yaml", "drift: {sample_rate: 0.3, canary_tokens: 0}")
    async with Runtime.open(tmp_path, model=model) as runtime:
        for number in range(300):  # one by one, so that the records come in a fixed rhythm
            await runtime.execute("ask", {"text": str(number)})
        await Monitor()(runtime)
        [batch] = [each for each in runtime.ledger.read() if each.record.name == "drift-samples"]
        assert 65 <= len(batch.data["answer_ids"]["desk"]) <= 115
        assert len(model.requests) == 300


def test_a_colony_that_asks_no_model_costs_no_record_and_no_import(project, write):
    write("colonies/desk/forges/code.py", CODE)
    project()
    program = """
import asyncio, sys
from colonyforge import Runtime
from colonyforge.governance.drift import Monitor
async def main():
    async with Runtime.open(".") as runtime:
        await asyncio.gather(*(runtime.execute("shout", {"text": "a"}) for _ in range(150)))
        size = runtime.ledger.store.size()
        await Monitor()(runtime)
        print(runtime.ledger.store.size() - size, "colonyforge.models.embeddings" in sys.modules)
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0 False\n"


@pytest.mark.parametrize("flags", [[], ["--apart"]], ids=["together", "apart"])
def test_a_server_takes_the_baseline_by_itself_and_the_command_checks_it(
    project, model, serve, colony, eventually, flags
):
    project(DECLARED)
    server = serve(*flags, **model.env, **OFFLINE)
    eventually(lambda: server.send("GET", "/v1/drift?colony=desk", who="auditor")[1]["history"])
    assert server.send("POST", "/v1/drift/check", {"colony": "desk"})[0] == 403
    assert server.send("GET", "/v1/drift?colony=dusk", who="auditor")[0] == 404
    swap(model)
    remote = {"COLONY_URL": server.url, "COLONY_TOKEN": server.token("approver")}
    assert colony("drift", "check", env=remote).returncode == 1
    assert server.execute("ask", {"text": "hi"})[1]["error"]["code"] == "colony_frozen"
    assert "drifted" in colony("drift", "--colony", "desk").stdout


def sentences(chance, words, count):
    return [" ".join(chance.choices(words, k=chance.randint(3, 9))) for _ in range(count)]


def test_false_alarms_come_as_often_as_their_level_says():
    chance, words = random.Random(0), ["a", "Bee", "sea,", "4", "east", "Far", "go!"]
    sides = [[{"": sentences(chance, words, 20)} for _ in range(2)] for _ in range(150)]
    alarms = sum(look(*pair, 0.1, 0, seed).shifted for seed, pair in enumerate(sides))
    assert 5 <= alarms <= 25
    assert sum(level_of(earlier, 7, 0.01) for earlier in range(50)) < 0.01


def test_the_score_is_near_the_share_of_outputs_that_changed():
    before = {"": ["approved"] * 200}
    small, large = ({"": ["approved"] * (200 - n) + ["refused"] * n} for n in (20, 100))
    assert look(before, large, 0.01, 0.15).score == pytest.approx(0.5, abs=0.05)
    slight = look(before, small, 0.01, 0.15)
    assert (slight.p_value < 0.01, slight.shifted) == (True, False)


def test_an_embedding_model_that_cannot_load_is_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(features, "_reported", set())
    same = {"": ["yes"] * 20}
    assert [look(same, same, 0.01, 0.15).score for _ in range(2)] == [0, 0]
    assert caplog.text.count("without embeddings") == 1


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("plain", "florid"),
    [
        ("退款 已经 处理 请 查收 订单 明天 到账", "亲爱的 非常 抱歉 给您 带来 不便 哦 呢"),
        ("your refund is sent check the order today", "dear friend we are so very sorry indeed"),
    ],
    ids=["chinese", "english"],
)
def test_a_shift_is_told_from_chance_with_real_embeddings(plain, florid, caplog):
    chance = random.Random(1)
    before, same, other = (
        {
            "": [
                x if x.isascii() else x.replace(" ", "")
                for x in sentences(chance, words.split(), 25)
            ]
        }
        for words in (plain, plain, florid)
    )
    assert [look(before, each, 0.01, 0.15, 0).shifted for each in (same, other)] == [False, True]
    assert "meaning" in features.describe(before[""]).spaces


@pytest.mark.parametrize("fault", ["{}/gone", "hook.{}"])
async def test_a_webhook_that_fails_is_logged_without_its_address(
    webhook, monkeypatch, caplog, fault
):
    monkeypatch.setenv("COLONY_ALERT_WEBHOOK", fault.format(os.environ["COLONY_ALERT_WEBHOOK"]))
    before, pool = alerts.counts["trial", "desk"], Pool()
    await alerts.alert(pool, "trial", "desk", "Look at this.")
    await pool.close()
    assert alerts.counts["trial", "desk"] == before + 1
    assert "Look at this." in caplog.text and "did not reach" in caplog.text
    assert "127.0.0.1" not in caplog.text
