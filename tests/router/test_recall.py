import asyncio
import json
import os
import subprocess

import pytest

from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.api import Session, recall, search
from colonyforge.ledger.audit import audit

pytestmark = pytest.mark.both_stores


@forge(evidence=["rate"], reuse=True)
async def tax(ctx: Context, amount: int) -> dict:
    label = await ctx.ask(f"Name a category for {amount}.")
    due = amount * ctx.evidence["rate"] // 100
    return {"due": due, "label": label, "note": await ctx.ask(f"Explain {due}.")}


@forge(evidence=["tax"])
async def report(ctx: Context) -> str:
    return f"Pay {ctx.evidence['tax']['due']}"


@forge(reuse=True)
async def repeat(ctx: Context, text: str) -> str:
    return await ctx.ask(text)


@pytest.fixture
def model(scripted):
    return scripted(lambda request: request["messages"][-1]["content"].upper())


@pytest.fixture
async def session(model):
    async with Runtime.open(model=model, forges=[tax, report, repeat]) as runtime:
        yield Session(runtime)
        assert audit(runtime.ledger.store).problems == []


async def refused(work):
    with pytest.raises(ColonyError) as caught:
        await work
    return caught.value.code


async def reports(runtime, rule, *amounts):
    for amount in amounts:
        answer = await runtime.execute("tax", {"amount": amount}, evidence={"rate": rule})
        yield (await runtime.execute("report", evidence={"tax": answer.evidence_id})).evidence_id


def holds(folder, *words):
    """Read by another process: closing the ledger's file in this one would drop its locks."""
    content = subprocess.check_output(["find", folder, "-type", "f", "-exec", "cat", "{}", "+"])
    if url := os.environ.get("COLONY_LEDGER"):
        with pytest.importorskip("psycopg").connect(url) as db:
            content += b"".join(payload for (payload,) in db.execute("SELECT payload FROM records"))
    return [word for word in words if word.encode() in content]


async def test_revoking_lists_every_derived_answer_and_bars_its_use(session):
    runtime = session.runtime
    rule, other = [await runtime.record("rate", 10, kind="rule") for _ in range(2)]
    (built,), (spared,) = [[r async for r in reports(runtime, each, 100)] for each in (rule, other)]

    preview = await recall.revoke_evidence(session, id=rule, reason="old", dry_run=True)
    assert runtime.ledger.state(built) == "valid"
    done = await recall.revoke_evidence(session, id=rule, reason="old")
    assert done["affected"] == preview["affected"]
    assert [(a["intent"], a["caller"]) for a in done["answers"]] == [
        ("tax", "local"),
        ("report", "local"),
    ]
    assert [runtime.ledger.state(each) for each in (built, spared)] == ["revoked", "valid"]
    stale = {"tax": done["answers"][0]["evidence_id"]}
    assert await refused(runtime.execute("report", evidence=stale)) == "evidence_revoked"


@pytest.mark.parametrize(
    ("command", "code"), [("revoke", "evidence_revoked"), ("erase", "evidence_erased")]
)
async def test_a_call_in_flight_fails_when_another_process_withdraws_its_evidence(
    session, colony, command, code
):
    @forge(evidence=["rate"])
    def slow(ctx: Context) -> str:
        assert colony("ledger", command, ctx.evidence.id("rate"), "--reason", "x").returncode == 0
        return ctx.evidence["rate"]

    rule = await session.runtime.record("rate", "zebra-rate")
    assert await refused(session.runtime.execute(slow, evidence={"rate": rule})) == code
    assert bool(holds(session.runtime.home, "zebra-rate")) == (command == "revoke")


@pytest.mark.parametrize("which", [0, 1])
async def test_revoking_a_reply_reaches_its_original_and_its_copies(session, model, which):
    runtime = session.runtime
    answers = [(await runtime.execute("repeat", {"text": "a"})).evidence_id for _ in range(3)]
    (reply,) = runtime.ledger.get(answers[which]).record.parents
    await recall.revoke_evidence(session, id=reply, reason="wrong")
    assert {runtime.ledger.state(answer) for answer in answers} == {"revoked"}
    await runtime.execute("repeat", {"text": "a"})
    assert len(model.requests) == 2


@pytest.mark.parametrize("what", ["model", "config", "answer"])
async def test_nothing_is_reused_from_a_revoked_model_configuration_or_answer(session, model, what):
    runtime = session.runtime
    first = await runtime.execute("repeat", {"text": "a"})
    if what == "answer":
        await recall.revoke_evidence(session, id=first.evidence_id, reason="bad")
    else:
        named = {"model": model.name, "config": first.config}[what]
        await recall.revoke_source(session, **{what: named}, reason="bad")
    await asyncio.sleep(0.002)
    (redone,) = (await recall.recompute_answers(session))["answers"]
    assert (redone["old_id"], redone["status"], len(model.requests)) == (
        first.evidence_id,
        "unchanged",
        2,
    )
    assert runtime.ledger.state(redone["new_id"]) == "valid"


async def test_recomputing_redoes_only_what_changed_and_says_which_answers_did(session, model):
    runtime = session.runtime
    old, new = await runtime.record("rate", 10), await runtime.record("rate", 20)
    _ = [built async for built in reports(runtime, old, 100, 0)]
    await recall.revoke_evidence(session, id=old, reason="old")
    assert {a["status"] for a in (await recall.recompute_answers(session))["answers"]} == {
        "not_recomputed"
    }

    model.requests.clear()
    redone = (await recall.recompute_answers(session, id=old, replacement=new))["answers"]
    assert [(a["status"], a["old"], a["new"]) for a in redone if a["intent"] == "report"] == [
        ("changed", "Pay 10", "Pay 20"),
        ("unchanged", "Pay 0", "Pay 0"),
    ]
    assert [request["messages"][-1]["content"] for request in model.requests] == ["Explain 20."]
    size = runtime.ledger.store.size()
    assert (await recall.recompute_answers(session, id=old, replacement=new))["answers"] == redone
    assert runtime.ledger.store.size() == size


@pytest.mark.parametrize(("rate", "status"), [(10, "unchanged"), (20, "not_recomputed")])
async def test_recomputing_never_repeats_a_side_effect(model, rate, status):
    paid = []

    @forge(side_effects=True)
    async def pay(due: int) -> int:
        paid.append(due)
        return due

    @forge(evidence=["rate"])
    async def settle(ctx: Context) -> int:
        return await ctx.call(pay, due=ctx.evidence["rate"])

    async with Runtime.open(model=model, forges=[settle]) as runtime:
        old, new = await runtime.record("rate", 10), await runtime.record("rate", rate)
        await runtime.execute("settle", evidence={"rate": old})
        await recall.revoke_evidence(Session(runtime), id=old, reason="old", replacement=new)
        done = await recall.recompute_answers(Session(runtime))
    assert (paid, [answer["status"] for answer in done["answers"]]) == ([10], [status])
    assert [effect["input"] for effect in done["for_a_person"]] == [{"due": 10}]


async def test_erasing_a_subject_leaves_no_byte_of_it_in_the_state_folder(session):
    runtime = session.runtime
    for number in range(120):
        text = f"quokka{number % 2} " * (1 + number**2 % 1500)
        await runtime.execute("repeat", {"text": text + str(number)}, subject=f"person{number % 2}")
    assert await search.search_evidence(session, text="quokka0") != await search.search_evidence(
        session, text="nothing"
    )
    assert holds(runtime.home, "quokka0", "QUOKKA0", "person0") == ["quokka0", "QUOKKA0"]

    await recall.erase_matching(session, subject="person0", reason="person0 asked")
    assert holds(runtime.home, "quokka0", "QUOKKA0", "person0", "quokka1") == ["quokka1"]
    await recall.erase_matching(session, subject="person1", reason="asked")
    assert holds(runtime.home, "quokka", "QUOKKA") == []


async def test_erasing_an_answer_takes_its_run_and_its_key_cannot_act_again(session):
    runtime = session.runtime
    outcome = await runtime.execute("repeat", {"text": "wombat"}, key="k")
    await recall.erase_evidence(session, id=outcome.evidence_id, reason="asked")
    assert holds(runtime.home, "wombat", "WOMBAT") == []
    assert runtime.ledger.get(outcome.evidence_id).describe()["data"] is None
    assert (
        await refused(runtime.execute("repeat", {"text": "wombat"}, key="k")) == "evidence_erased"
    )


async def test_erasing_one_run_does_not_break_another_that_reused_its_reply(session):
    runtime = session.runtime
    first, second = [await runtime.execute("repeat", {"text": "a"}) for _ in range(2)]
    await recall.erase_evidence(session, id=first.evidence_id, reason="asked")
    assert runtime.ledger.get(second.evidence_id).data == "A"


@pytest.mark.parametrize("which", ["old_id", "new_id"])
async def test_erasure_reaches_both_a_run_and_its_recomputation(session, which):
    outcome = await session.runtime.execute("repeat", {"text": "wombat"})
    await recall.revoke_evidence(session, id=outcome.evidence_id, reason="bad")
    (redone,) = (await recall.recompute_answers(session))["answers"]
    await recall.erase_evidence(session, id=redone[which], reason="asked")
    assert holds(session.runtime.home, "wombat") == []


def test_a_server_erases_what_is_past_its_colonys_retention(serve, write, eventually, colony):
    source = "from colonyforge import forge\n@forge\ndef {}(text: str):\n    return text"
    write("colonies/brief/forges/a.py", source.format("brief"))
    write("colonies/brief/colony.yaml", "retention: 1s")
    write("colonies/long/forges/a.py", source.format("long"))
    server = serve()
    kept, gone = [
        server.execute(name, {"text": "x"})[1]["evidence_id"] for name in ("long", "brief")
    ]
    eventually(lambda: server.send("GET", f"/v1/evidence/{gone}")[1]["state"] == "erased")
    assert server.send("GET", f"/v1/evidence/{kept}")[1]["state"] == "valid"
    done = colony("ledger", "erase", "--older-than", "1ms", "--reason", "old", "--json")
    assert json.loads(done.stdout)["affected"] == [kept]
