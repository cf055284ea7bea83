import json
import shutil

import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.api import Session
from colonyforge.api.replay import replay
from colonyforge.api.runs import inbox
from colonyforge.governance.candidate import candidate
from colonyforge.ledger.recall import erase, revoke
from colonyforge.router.envelope import Request
from colonyforge.router.recompute import recompute

ASK = "colonies/one/forges/ask.yaml"
CODE = """
    from pathlib import Path
    from colonyforge import Context, forge

    @forge(side_effects=True)
    def pay() -> str:
        with Path("paid").open("a") as file:
            file.write("x")
        return "paid"

    @forge
    async def order(ctx: Context) -> str:
        return await ctx.call("pay")

    @forge(evidence=["fact"])
    def echo(ctx: Context) -> str:
        return ctx.evidence["fact"]

    @forge(evidence=["ask"])
    def read(ctx: Context) -> str:
        return ctx.evidence["ask"]

    @forge
    async def tally(ctx: Context) -> int:
        await ctx.memory.set("n", n := await ctx.memory.get("n", 0) + 1)
        return n

    @forge
    async def look(ctx: Context) -> str:
        return (await ctx.knowledge.search("refunds"))[0].text

    @forge
    async def careful(ctx: Context) -> bool:
        return bool(await ctx.approve(await ctx.ask("What?")))
"""


@pytest.fixture
def model(scripted, write, monkeypatch):
    write("colonies/one/colony.yaml", "culture: {temperature: 0.3}\n")
    write(ASK, "prompt: 'Say {{ text }}'\n")
    write("colonies/one/forges/code.py", CODE)
    write("colonies/one/knowledge/terms.txt", "Refunds take five days.")
    model = scripted(lambda sent: f"{sent['temperature']} {sent['messages'][-1]['content']}")
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    return model


@pytest.fixture
async def live(model):
    async with Runtime.open(".") as runtime:
        yield runtime


def warmer(runtime):
    return replay(Session(runtime), changes={"temperature": 0.7})


@pytest.mark.parametrize("flags", [[], ["--apart"]], ids=["together", "apart"])
def test_the_approver_sees_a_report_that_holds_no_content(serve, model, flags):
    server = serve(*flags)
    server.execute("ask", {"text": "private"})
    body = {"colony": "one", "changes": {"temperature": 0.7}, "change_reason": "warmer"}
    change = server.send("PUT", "/v1/config", body | {"approver_id": "approver"})[1]
    wanted = {"change_id": change["change_id"]}
    assert server.send("POST", "/v1/replay", wanted)[0] == 403
    assert "private" not in json.dumps(server.send("POST", "/v1/replay", wanted, "approver"))
    (run,) = server.send("POST", "/v1/replay", wanted, "admin")[1]["runs"]
    assert (run["before"], run["after"]) == ("0.3 Say private", "0.7 Say private")
    (pending,) = server.send("GET", "/v1/config/changes", who="approver")[1]["changes"]
    assert (pending["replay"]["changed"], "private" in json.dumps(pending)) == (1, False)
    assert [cost["model_calls"] for cost in pending["replay"]["cost"].values()] == [1, 1]
    assert server.execute("ask", {"text": "hi"})[1]["result"] == "0.3 Say hi"


async def test_nothing_acts_and_memory_and_knowledge_stay_as_they_were(live, tmp_path):
    answers = [await live.execute(name) for name in ("pay", "order", "tally", "tally", "look")]
    forges = {"forges": {"ask": "prompt: Shout"}}
    report = await replay(Session(live), colony="one", changes=forges)
    assert (report["same"], report["replayed"], report["skipped"]) == (4, 4, {"side_effects": 1})
    assert (tmp_path / "paid").read_text() == "xx"
    assert {live.ledger.state(answer.evidence_id) for answer in answers} == {"valid"}
    assert (await live.execute("tally")).result == 3


async def test_expired_evidence_is_replayed_and_withdrawn_runs_are_counted(live, monkeypatch):
    facts = [await live.record("fact", "x", kind="realtime") for _ in range(3)]
    for fact in facts:
        await live.execute("echo", evidence={"fact": fact})
    await revoke(live.ledger, facts[:1], by="local", reason="wrong")
    await erase(live.ledger, facts[1:2], by="local", reason="asked")
    expiry = live.ledger.get(facts[2]).record.valid_until
    monkeypatch.setattr("time.time_ns", lambda: (expiry + 1) * 1_000_000)
    assert live.ledger.state(facts[2]) == "expired"
    report = await warmer(live)
    assert (report["same"], report["skipped"]) == (1, {"revoked": 1, "erased": 1})


async def test_a_rehearsal_is_no_evidence_and_no_traffic_and_is_erased_with_its_run(live):
    first = await live.execute("ask", {"text": "hi"})
    (run,) = (await warmer(live))["runs"]
    with pytest.raises(ColonyError, match="rehearsal"):
        await live.execute("read", evidence={"ask": run["after_id"]})
    assert ((await warmer(live))["replayed"], len(live.runs.list())) == (1, 1)
    await erase(live.ledger, [first.evidence_id], by="local", reason="asked")
    assert live.ledger.state(run["after_id"]) == "erased"


async def test_a_later_recompute_passes_over_rehearsals(live):
    old, new = await live.record("fact", "old"), await live.record("fact", "new")
    await live.execute("echo", evidence={"fact": old})
    await warmer(live)
    await revoke(live.ledger, [old], by="local", reason="wrong", replacement=new)
    (answer,) = (await recompute(live.runs, live.ledger))["answers"]
    assert (answer["caller"], answer["new"]) == ("local", "new")


async def test_a_decision_carries_over_and_a_new_question_waits_in_no_inbox(live):
    await live.execute("careful", approver=lambda _: True)
    assert (await replay(Session(live)))["same"] == 1
    assert (await warmer(live))["skipped"] == {"needs_a_person": 1}
    assert (await inbox(Session(live)))["requests"] == live.runs.list("waiting") == []


@pytest.mark.parametrize(
    "reach",
    [
        "tools: [{mcp: touch started}]",
        "tools: [code.py:pay]",
        "tools: [{tool: code.py:pay}]",
        "actions: {a: code.py:pay}",
        "input: ../../../../outside.json",
    ],
)
async def test_unapproved_yaml_reaches_no_command_or_file(live, reach):
    with pytest.raises(ColonyError) as refusal:
        async with candidate(live, files={ASK: f"prompt: a\n{reach}"}):
            pass
    assert refusal.value.code == "forbidden"


async def test_every_run_on_a_candidate_is_a_rehearsal(live, tmp_path):
    async with candidate(live, files={ASK: "prompt: 'Sing {{ text }}'"}) as router:
        outcome = await router.execute(Request("ask", {"text": "hi"}))
        with pytest.raises(ColonyError, match="side effects"):
            await router.execute(Request("pay", {}))
    assert outcome.result == "0.3 Sing hi"
    assert live.ledger.get(outcome.evidence_id).record.caller == "replay"
    assert "Say" in (tmp_path / ASK).read_text()


async def test_a_held_edit_of_code_is_not_run(live, write, tmp_path):
    write("colonies/one/forges/new.py", "open('ran', 'w').close()")
    with pytest.raises(ColonyError, match="not approved"):
        await replay(Session(live))
    assert not (tmp_path / "ran").exists()


def test_an_edited_copy_shows_what_a_contract_breaks(model, colony, write, tmp_path):
    colony("run", "ask", "--text", "hi")
    cited = json.loads(colony("run", "look", "--json").stdout)["evidence_id"]
    shutil.copytree(tmp_path / "colonies", tmp_path / "copy/colonies")
    write(f"copy/{ASK}", "prompt: 'Say {{ words }}'\n")
    write("copy/colonies/one/knowledge/terms.txt", "Refunds are never given.")
    done = colony("replay", "--project", "copy")
    assert (done.returncode, "1 same, 0 changed, 1 broke" in done.stdout) == (1, True)
    assert "invalid_input" in done.stdout
    assert json.loads(colony("ledger", "show", cited, "--json").stdout)["state"] == "valid"
