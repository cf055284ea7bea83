import asyncio
import json
from base64 import b64decode
from hashlib import sha256

import pytest

from colonyforge import ColonyError, Context, Decision, Runtime, Waiting, forge
from colonyforge.api import Session, proofs
from colonyforge.ledger import Entry, Policy, Record
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.proofs.receipts import check_receipt
from colonyforge.ledger.proofs.trust import Trust
from colonyforge.ledger.recall import erase, revoke
from colonyforge.router.access import LOCAL, Identity
from colonyforge.router.runs import Runs


@forge(evidence=["rule"])
async def assess(ctx: Context, income: int) -> dict:
    advice = await ctx.ask(f"Tax on {income}?")
    return {"advice": advice, "due": True, "rate": 0.1, "years": [1], "note": None}


@pytest.fixture
async def runtime(scripted):
    async with Runtime.open(model=scripted(lambda request: "付 ten")) as opened:
        yield opened


@pytest.fixture
async def rule(runtime):
    return await runtime.record("rule", "a tenth")


@pytest.fixture
async def answer(runtime, rule):
    await runtime.record("unrelated", "someone else's")
    options = {"evidence": {"rule": rule}, "subject": "Ada Subject", "key": "order-77"}
    return (await runtime.execute(assess, {"income": 100}, **options)).evidence_id


def issue(runtime, evidence_id, who=LOCAL, **options):
    return proofs.get_receipt(Session(runtime, who), id=evidence_id, **options)


def check(runtime, receipt):
    return check_receipt(json.dumps(receipt), Trust(Keys(runtime.ledger).known())).describe()


async def add(runtime, kind, data, *parents, **fields):
    entry = Entry(Record(kind, parents=parents, **fields), {"data": data})
    await runtime.ledger.append(entry)
    return entry.record.id


def assert_rejected(text, trust):
    with pytest.raises(ColonyError) as caught:
        check_receipt(text, trust)
    assert len(caught.value.message.splitlines()) == 1


async def test_a_receipt_binds_input_evidence_version_configuration_and_model(
    runtime, answer, rule
):
    receipt = await issue(runtime, answer)
    facts, record = check(runtime, receipt), runtime.ledger.get(answer).record
    assert (facts["input"], facts["result"]["advice"]) == ({"income": 100}, "付 ten")
    assert (facts["version"], facts["config"], facts["models"]) == (
        "v1",
        record.config,
        ["scripted"],
    )
    assert facts["evidence"] == [{"name": "rule", "evidence_id": rule}]
    kinds = [json.loads(item["leaf"])["kind"] for item in receipt["records"]]
    assert kinds == ["evidence", "config", "input", "reply", "answer"]
    assert not any(word in str(receipt) for word in ("Ada Subject", "order-77", "someone else"))


async def test_the_documented_formats_are_enough_to_check_payloads_and_seal(runtime, answer):
    receipt = await issue(runtime, answer)
    for item in receipt["records"]:
        digest = sha256(b64decode(item["salt"]) + item["payload"].encode())
        assert digest.hexdigest() == json.loads(item["leaf"])["fingerprint"]
    contents = "".join(f"{item['index']} carried\n" for item in receipt["records"])
    *head, digest = receipt["seal"].split("\n")[:5]
    assert head == [receipt[name] for name in ("format", "evidence_id", "state", "issued")]
    assert b64decode(digest) == sha256((receipt["checkpoint"] + contents).encode()).digest()


async def test_only_who_approved_is_an_approver_even_without_payloads(runtime):
    @forge
    async def careful(ctx) -> bool:
        await ctx.approve("The first draft?")
        return (await ctx.approve("The second?")).approved

    async with Runtime.open(forges=[careful]) as own:
        with pytest.raises(Waiting) as waiting:
            await own.execute("careful")
        run_id = waiting.value.run_id
        await Runs(own.router, Identity("strict", "approver")).decide(
            run_id, Decision("revise", comment="No.")
        )
        with pytest.raises(Waiting):
            await own.runs.resume(run_id)
        await Runs(own.router, Identity("lenient", "approver")).decide(run_id, Decision("approve"))
        answer = (await own.runs.resume(run_id)).evidence_id
    facts = check(runtime, await issue(runtime, answer, payloads=False))
    assert facts["approvers"] == ["lenient"]
    assert [each["by"] for each in facts["decisions"]] == ["strict", "lenient"]


async def test_a_receipt_without_payloads_holds_no_content(runtime, answer):
    receipt = await issue(runtime, answer, payloads=False)
    facts = check(runtime, receipt)
    assert (facts["payloads"], facts["models"]) == ({"omitted": 5}, ["scripted"])
    assert not any(word in str(receipt) for word in ("a tenth", "income", "付", "salt", "result"))


async def test_a_receipt_carries_only_what_the_asker_may_read(runtime):
    secret = await add(runtime, "evidence", "salary list", caller="hr", policy=Policy((), ()))
    answer = await add(runtime, "answer", "fine", secret, caller="ann")
    for who in (Identity("ann", "caller"), Identity("root", "admin")):
        receipt = await issue(runtime, answer, who)
        assert check(runtime, receipt)["payloads"] == {"forbidden": 1, "checked": 1}
        assert "salary" not in str(receipt)
    for operation in (proofs.get_receipt, proofs.get_inclusion_proof):
        with pytest.raises(ColonyError, match="may not read"):
            await operation(Session(runtime, Identity("eve", "caller")), id=answer)


async def test_after_erasure_a_receipt_checks_and_holds_no_content(runtime, answer, rule):
    await revoke(runtime.ledger, [await runtime.record("other", 1)], by="local", reason="wrong")
    await erase(runtime.ledger, [rule], by="local", reason="asked")
    receipt = await issue(runtime, answer)
    facts = check(runtime, receipt)
    assert (facts["state"], facts["payloads"]) == ("erased", {"erased": 4, "checked": 1})
    assert not any(word in str(receipt) for word in ("a tenth", "income", "付"))


@pytest.mark.parametrize("by_model", [False, True])
async def test_a_revocation_shows_even_after_erasure(runtime, answer, rule, by_model):
    await revoke(runtime.ledger, ["model:scripted" if by_model else rule], by="local", reason="old")
    assert check(runtime, await issue(runtime, answer))["state"] == "revoked"
    await erase(runtime.ledger, [answer], by="local", reason="asked")
    assert check(runtime, await issue(runtime, answer))["state"] == "revoked"


def mutations(value):
    """Every value that differs by one part replaced, dropped, added or moved."""
    others = (None, True, 1, 1.0, -1, 10**30, "", "valid", "omitted", "\ud800", [], {})
    yield from (other for other in others if repr(other) != repr(value))
    if isinstance(value, dict):
        for name in {"extra\n", "result", "salt", "payload", "withheld"} - value.keys():
            yield from (value | {name: added} for added in (None, "", "omitted"))
        for name, part in value.items():
            yield {key: kept for key, kept in value.items() if key != name}
            yield from (value | {name: changed} for changed in mutations(part))
        if "payload" in value:
            yield {"index": value["index"], "leaf": value["leaf"], "withheld": "omitted"}
    elif isinstance(value, list):
        for at, part in enumerate(value):
            before, after = value[:at], value[at + 1 :]
            yield from (before + after, [*before, part, part, *after])
            yield from ([*before, changed, *after] for changed in mutations(part))
            if after:
                yield [*before, after[0], part, *after[1:]]
    elif isinstance(value, str):
        yield from (value + "\n", value[:-1], value + "— witness AAAAAAAA\n")


@pytest.mark.parametrize("payloads", [True, False])
async def test_any_single_change_to_a_receipt_is_rejected_in_one_line(runtime, answer, payloads):
    receipt = await issue(runtime, answer, payloads=payloads)
    trust, text = Trust(Keys(runtime.ledger).known()), json.dumps(receipt, separators=(",", ":"))
    check_receipt(text, trust)
    for changed in mutations(receipt):
        assert_rejected(json.dumps(changed), trust)
    for at, character in enumerate(text):
        assert_rejected(text[:at] + chr(ord(character) ^ 1) + text[at + 1 :], trust)
        assert_rejected(text[:at], trust)
    for malformed in ('{"state":"revoked",' + text[1:], "[" * 10**5, "1e" + "9" * 30, "9" * 10**5):
        assert_rejected(malformed, trust)


async def test_a_long_run_shares_its_proof_hashes(runtime):
    entries = [Entry(Record("input"), {"data": 0})]
    for step in range(10_000):
        entries.append(Entry(Record("reply", parents=(entries[-1].record.id,)), {"data": step}))
    await asyncio.gather(*map(runtime.ledger.append, entries))
    receipt = await issue(runtime, entries[-1].record.id)
    assert check(runtime, receipt)["records"] == 10_001
    assert len(json.dumps(receipt)) < 400 * len(entries)


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE records SET payload = replace(payload, 'tenth', 'fifth')",
        "UPDATE records SET leaf = replace(leaf, 'scripted', 'stronger')",
        "DELETE FROM records WHERE seq = 0",
    ],
)
async def test_no_receipt_is_issued_over_a_changed_record(runtime, answer, script):
    runtime.ledger.store.db.execute(script)
    with pytest.raises(ColonyError, match="colony ledger verify"):
        await issue(runtime, answer)
