"""Calls that are given up on, code that outlives them, and forges that catch too much."""

import asyncio
import inspect
import threading
import time
from contextlib import suppress

import pytest

from colonyforge import ColonyError, Context, Decision, Runtime, Waiting, forge
from colonyforge.api import Session, recall, runs
from colonyforge.forges import effects
from colonyforge.ledger import Ledger, encode
from colonyforge.ledger.writer import Transaction
from colonyforge.testing import Scripted

ROUTER = """
intent_mapping:
  - intent: job
    colonies: [{name: main, timeout_ms: 300, fallback_colony: spare}]
"""

DELEGATE = """
from colonyforge import forge

@forge
{} def job(ctx, n: int) -> str:
    from {} import WORK
    return {} WORK[{!r}](ctx)
"""

WORK = {}


@pytest.fixture
def pair(write):
    """A project whose colony `main` and its fallback run the functions given."""

    def pair(main, spare):
        write("router.yaml", ROUTER)
        for name, function in {"main": main, "spare": spare}.items():
            WORK[name] = function
            words = ("async", "await") if inspect.iscoroutinefunction(function) else ("", "")
            source = DELEGATE.format(words[0], __name__, words[1], name).replace("\n def", "\ndef")
            write(f"colonies/{name}/forges/job.py", source)

    return pair


@pytest.fixture
def hold_up(monkeypatch):
    """Runs `meanwhile` on the writer's thread, before the first commit of a record of `kind`."""

    def hold_up(kind, meanwhile):
        append, once = Transaction.append, [meanwhile]

        def slow(self, batch):
            for entry, _ in batch:
                if once and entry.record.kind == kind:
                    once.pop()(self, entry.record)
            return append(self, batch)

        monkeypatch.setattr(Transaction, "append", slow)

    return hold_up


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @forge(side_effects=True)
    async def pay(to: str) -> str:
        paid.append(to)
        return to

    return pay


async def failure(work):
    with pytest.raises(ColonyError) as caught:
        await work
    return caught.value


async def test_a_timeout_while_the_input_is_written_still_gives_the_fallbacks_answer(pair, hold_up):
    async def main(ctx):
        await ctx.record("begun", True)
        await asyncio.Event().wait()

    pair(main, lambda ctx: "spare")
    hold_up("input", lambda *_: time.sleep(0.4))
    async with Runtime.open() as runtime:
        assert (await runtime.execute("job", {"n": 1}, key="k")).result == "spare"
        assert [run["status"] for run in runtime.runs.list()] == ["finished"]


async def test_a_timeout_while_the_answer_is_written_gives_that_answer(runtime, hold_up):
    @forge
    async def quick() -> str:
        return "done"

    await runtime.execute(quick)
    hold_up("answer", lambda *_: time.sleep(0.4))
    assert (await runtime.execute(quick, key="k", timeout=0.3)).result == "done"


async def test_a_thread_that_timed_out_cannot_act_beside_its_fallback(pair, pay, paid):
    overtaken, ended = threading.Event(), threading.Event()

    def main(ctx):
        overtaken.wait(30)
        try:
            return ctx.call(pay, to="A")
        finally:
            ended.set()

    def spare(ctx):
        result = ctx.call(pay, to="A")
        overtaken.set()
        ended.wait(30)
        return result

    pair(main, spare)
    async with Runtime.open() as runtime:
        runtime.project.intent("job").newest.fallback[0].timeout = None
        assert (await runtime.execute("job", {"n": 1})).colony == "spare"
    assert paid == ["A"]


async def test_a_task_left_behind_by_a_failed_run_does_not_act(runtime, pay, paid):
    failed, left = asyncio.Event(), []

    @forge
    async def careless(ctx: Context) -> None:
        async def later():
            await failed.wait()
            await ctx.call(pay, to="A")

        left.append(asyncio.create_task(later()))
        raise RuntimeError

    await failure(runtime.execute(careless))
    failed.set()
    assert ((await failure(left[0])).code, paid) == ("cancelled", [])


async def test_a_run_cancelled_just_before_it_acts_is_known_not_to_have(pay, paid, hold_up):
    def cancel(transaction, effect):
        transaction.store.mark([f"run:{effect.run}"], "cancelled", effect.time)

    hold_up("effect", cancel)
    async with Runtime.open(forges=[pay]) as runtime:
        assert (await failure(runtime.execute("pay", {"to": "A"}, key="k"))).code == "cancelled"
        await asyncio.sleep(0.002)
        await runtime.execute("pay", {"to": "A"}, key="k")
    assert paid == ["A"]


@pytest.mark.parametrize("acts", [True, False])
@pytest.mark.parametrize("nested", [True, False])
async def test_a_forge_that_swallows_waiting_still_waits(runtime, pay, paid, nested, acts):
    @forge
    async def check(ctx: Context) -> None:
        await ctx.approve("Pay?")

    @forge
    async def eager(ctx: Context) -> str:
        with suppress(Exception):
            await (ctx.call(check) if nested else ctx.approve("Pay?"))
        return await ctx.call(pay, to="A") if acts else "approved"

    assert (type(await failure(runtime.execute(eager))), paid) == (Waiting, [])


async def test_approved_branches_act_though_later_ones_have_overtaken_them(runtime, pay, paid):
    async def one(ctx, to):
        if to.isupper():
            await ctx.approve(f"Pay {to}?")
        return await ctx.call(pay, to=to)

    @forge
    async def batch(ctx: Context) -> list[str]:
        return await ctx.map(one, "ABcd", concurrency=2)

    run_id = (await failure(runtime.execute(batch, key="k"))).run_id
    for request in runtime.runs.show(run_id)["requests"]:
        await runtime.runs.decide(run_id, Decision("approve"), request["evidence_id"])
    assert (await runtime.execute(batch, key="k")).result == sorted(paid) == list("ABcd")


async def test_a_reply_to_a_second_try_is_not_paid_for_again_on_resume(scripted):
    @forge
    async def stubborn(ctx: Context) -> str:
        try:
            draft = await ctx.ask("Write.")
        except ColonyError:
            draft = await ctx.ask("Write.")
        return (await ctx.approve("Send?", draft)).value

    async with Runtime.open(model=scripted([Scripted(status=410), "one", "two"])) as runtime:
        await failure(runtime.execute(stubborn, key="k"))
        assert (await runtime.execute(stubborn, key="k", yes=True)).result == "one"


@pytest.mark.parametrize("caught", [True, False])
async def test_an_error_that_quotes_erased_content_goes_with_it(runtime, caught):
    @forge
    async def notes(ctx: Context, note: str = "") -> None:
        if not note:
            raise ValueError(await ctx.memory.get("note"))
        await ctx.memory.set("note", note)

    @forge
    async def outer(ctx: Context) -> str:
        try:
            return await ctx.call(notes)
        except ColonyError as error:
            if caught:
                return error.message
            raise

    first = await runtime.execute(notes, {"note": "Zebulon"})
    with suppress(ColonyError):
        await runtime.execute(outer)
    await recall.erase_evidence(Session(runtime), id=first.evidence_id, reason="asked")
    assert b"Zebulon" not in encode([step.payload for step in runtime.ledger.read()])


async def test_each_of_many_effects_is_read_back_only_once(runtime, pay, paid, monkeypatch):
    read, under = [], Ledger.under
    monkeypatch.setattr(Ledger, "under", lambda *args: read.extend(rows := under(*args)) or rows)

    @forge
    async def payroll(ctx: Context) -> None:
        for _ in range(30):
            await ctx.call(pay, to="A")

    await runtime.execute(payroll)
    assert len(read) <= len(paid) == 30


class Unprintable(Exception):
    def __str__(self):
        raise TypeError


@pytest.mark.parametrize(
    "error",
    [
        ValueError("\ud800"),
        Unprintable(),
        asyncio.CancelledError(),
        ColonyError("no_such_code", "Mine."),
        ColonyError("not_found", "Mine.", what=object()),
    ],
    ids=["surrogate", "unprintable", "cancelled", "unknown code", "not JSON"],
)
async def test_whatever_a_forge_raises_can_be_sent_and_recorded(runtime, error):
    @forge
    async def odd() -> None:
        raise error

    failed = await failure(runtime.execute(odd))
    assert runtime.runs.show(failed.details["run_id"])["error"]["code"] == "forge_failed"


async def test_odd_values_get_a_named_error(runtime):
    @forge
    async def vast() -> float:
        return 10**400

    deep = []
    for _ in range(900):
        deep = [deep]
    assert (await failure(runtime.execute(vast))).code == "invalid_output"
    assert (await failure(runtime.runs.resume("\udc80"))).code == "not_found"
    with pytest.raises(ColonyError, match="breaks its contract"):
        await recall.erase_matching(Session(runtime), reason=deep)


async def test_a_function_without_a_module_can_be_a_forge(runtime):
    def bare() -> int:
        return 1

    bare.__module__ = None
    assert (await runtime.execute(forge(bare))).result == 1


@pytest.mark.parametrize("tools", ["[nope]", "[_inner.yaml]", "[desk@v2]"])
def test_a_yaml_forge_that_names_no_real_intent_is_refused_at_load(write, tools):
    write("colonies/one/forges/desk.yaml", f"prompt: Go.\ntools: {tools}")
    write("colonies/one/forges/_inner.yaml", "prompt: Go.\ntools: [nope]")
    with pytest.raises(ColonyError, match=r"yaml:2: .*no (intent 'nope'|version v2)"):
        Runtime.open()


async def test_resuming_in_the_background_is_bounded_like_starting(runtime, monkeypatch):
    monkeypatch.setattr("colonyforge.router.runs.MAX_BACKGROUND_RUNS", 0)
    refused = await failure(runs.resume_run(Session(runtime), id="any", background=True))
    assert refused.code == "rate_limited"


async def test_a_caller_can_do_without_a_call_whose_steps_were_revoked(runtime):
    @forge
    async def doubtful(ctx: Context) -> str:
        found = await ctx.record("rumour", "It rains.")
        await recall.revoke_evidence(Session(runtime), id=found, reason="untrue")
        return "wet"

    @forge
    async def careful(ctx: Context) -> str:
        with suppress(ColonyError):
            return await ctx.call(doubtful)
        return "unknown"

    assert (await runtime.execute(careful)).result == "unknown"


async def test_a_side_effect_that_fails_after_its_caller_gave_up_logs_no_traceback(runtime, caplog):
    given_up = asyncio.Event()

    @forge(side_effects=True)
    async def charge() -> int:
        await given_up.wait()
        raise RuntimeError("card 4111 was declined")

    with pytest.raises(ColonyError, match=r"unknown|not known"):
        await runtime.execute(charge, {}, timeout=0.5)
    given_up.set()
    assert len((await asyncio.wait(effects.acting))[0]) == 1
    await asyncio.sleep(0)
    assert "4111" not in caplog.text
