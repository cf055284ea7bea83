import asyncio
import itertools

import pytest

from colonyforge import ColonyError, Context, Decision, Runtime, forge
from colonyforge.forges import effects
from colonyforge.forges.durations import LIFE
from colonyforge.forges.trail import Trail

pytestmark = pytest.mark.both_stores


class Bank:
    """Refunds that a test can count, slow down and break."""

    def __init__(self, **options):
        self.refunds = []
        self.delay = 0
        self.crash = False

        @forge(side_effects=True, **options)
        async def refund(order: str) -> str:
            self.refunds.append(order)
            await asyncio.sleep(self.delay)
            if self.crash:
                raise ConnectionError("the line went dead")
            return f"refunded {order}"

        self.refund = refund


async def failure(work):
    with pytest.raises(ColonyError) as caught:
        await work
    return caught.value


async def test_the_same_key_acts_once_across_concurrent_calls_and_restarts():
    bank = Bank()
    bank.delay = 0.02
    async with Runtime.open() as one, Runtime.open() as other:
        calls = [r.execute(bank.refund, {"order": "A"}, key="k") for r in (one, other) * 5]
        outcomes = await asyncio.gather(*calls)
    async with Runtime.open() as restarted:
        outcomes.append(await restarted.execute(bank.refund, {"order": "A"}, key="k"))
    assert bank.refunds == ["A"]
    assert len({outcome.evidence_id for outcome in outcomes}) == 1


async def test_a_key_with_other_input_is_a_conflict(runtime):
    @forge
    async def echo(a, b=None):
        return a

    first = await runtime.execute(echo, {"a": 1, "b": 2}, key="k")
    again = await runtime.execute(echo, {"b": 2, "a": 1}, key="k")
    error = await failure(runtime.execute(echo, {"a": True, "b": 2}, key="k"))
    assert (again.evidence_id, error.code) == (first.evidence_id, "idempotency_conflict")


async def test_a_late_completion_settles_a_timeout(runtime):
    bank = Bank()
    bank.delay = 0.5
    error = await failure(runtime.execute(bank.refund, {"order": "A"}, key="k", timeout=0.2))
    assert error.code == "outcome_unknown"
    outcome = await runtime.execute(bank.refund, {"order": "A"}, key="k")
    assert (outcome.result, bank.refunds) == ("refunded A", ["A"])


@pytest.mark.parametrize(("happened", "refunds"), [(True, ["A"]), (False, ["A", "A"])])
async def test_an_unknown_outcome_waits_for_a_person(happened, refunds):
    bank = Bank()
    bank.crash = True
    async with Runtime.open(forges=[bank.refund]) as runtime:
        await failure(runtime.execute("refund", {"order": "A"}, key="k"))
        bank.crash = False
        error = await failure(runtime.execute("refund", {"order": "A"}, key="k"))
        run_id = error.details["run_id"]
        assert error.code == runtime.runs.show(run_id)["status"] == "outcome_unknown"
        wrong = await failure(runtime.runs.settle(run_id, happened=True, result=5))
        assert wrong.code == "invalid_input"

        await runtime.runs.settle(run_id, happened=happened, result="refunded A")
        assert (await runtime.runs.resume(run_id)).result == "refunded A"
        assert runtime.runs.show(run_id)["status"] == "finished"
    assert bank.refunds == refunds


async def test_a_reconcile_hook_settles_it_without_a_person(runtime):
    bank = Bank(reconcile=lambda order: "found it" if order in bank.refunds else None)
    bank.crash = True
    await failure(runtime.execute(bank.refund, {"order": "A"}, key="k"))
    outcome = await runtime.execute(bank.refund, {"order": "A"}, key="k")
    assert (outcome.result, bank.refunds) == ("found it", ["A"])


async def test_a_task_that_fails_after_its_tool_acted_is_retried_without_acting_again(runtime):
    bank, tries = Bank(), itertools.count()

    @forge
    async def task(ctx: Context) -> str:
        done = await ctx.call(bank.refund, order="A")
        assert next(tries) == 2
        return done

    @forge
    async def patient(ctx: Context) -> str:
        try:
            return await ctx.call(task)
        except ColonyError:
            return await ctx.call(task)

    await failure(runtime.execute(patient, key="k"))
    assert (await runtime.execute(patient, key="k")).result == "refunded A"
    assert bank.refunds == ["A"]


async def test_code_that_asks_differently_on_resume_does_not_act_twice(runtime, monkeypatch):
    monkeypatch.setattr(effects, "_REPLAY_SECONDS", 0.05)
    bank, clock = Bank(), itertools.count()

    @forge
    async def unsteady(ctx: Context) -> str:
        await ctx.call(bank.refund, order=f"A at {next(clock)}")
        raise RuntimeError

    await failure(runtime.execute(unsteady, key="k"))
    error = await failure(runtime.execute(unsteady, key="k"))
    assert (error.code, bank.refunds) == ("outcome_unknown", ["A at 0"])


async def test_two_effects_that_the_code_means_both_happen(runtime):
    bank = Bank()

    @forge
    async def both(ctx: Context) -> list[str]:
        first = await ctx.call(bank.refund, order="A")
        rest = await asyncio.gather(*(ctx.call(bank.refund, order=order) for order in "AB"))
        return [first, *rest]

    await runtime.execute(both)
    assert sorted(bank.refunds) == ["A", "A", "B"]


async def test_a_cancelled_run_stops_and_can_be_resumed():
    steps, reached, go_on = [], asyncio.Event(), asyncio.Event()

    @forge
    async def step(n: int) -> int:
        steps.append(n)
        if n == 1:
            reached.set()
            await go_on.wait()
        return n

    @forge
    async def count(ctx: Context) -> list[int]:
        return [await ctx.call(step, n=n) for n in range(4)]

    async with Runtime.open(forges=[count]) as runtime, Runtime.open() as elsewhere:
        running = asyncio.create_task(runtime.execute("count"))
        await reached.wait()
        (run,) = elsewhere.runs.list("running")
        await elsewhere.runs.cancel(run["run_id"])
        go_on.set()
        assert (await failure(running)).code == runtime.runs.list()[0]["status"] == "cancelled"
        await asyncio.sleep(0.002)
        assert (await runtime.runs.resume(run["run_id"])).result == steps == [0, 1, 2, 3]


async def test_a_side_effect_does_not_start_on_a_finding_that_has_expired(runtime, monkeypatch):
    monkeypatch.setitem(LIFE, "realtime", 1)
    bank = Bank()

    @forge
    async def hasty(ctx: Context) -> str:
        await ctx.record("price", 5, kind="realtime")
        await asyncio.sleep(0.005)
        return await ctx.call(bank.refund, order="A")

    assert ((await failure(runtime.execute(hasty))).code, bank.refunds) == ("evidence_stale", [])


async def test_unsteady_input_does_not_act_twice_in_a_branch_that_waited_for_a_person(monkeypatch):
    monkeypatch.setattr(effects, "_REPLAY_SECONDS", 0.05)
    bank, clock = Bank(), itertools.count()

    async def branch(ctx, item):
        try:
            await ctx.approve("Go on?")
        finally:  # the second line of work is not stopped by the first one's wait
            twin = Context(Trail(ctx._call, list(ctx._trail.tips), ctx._trail.branch))
            await twin.call(bank.refund, order=f"{item} at {next(clock)}")

    @forge
    async def unsteady(ctx: Context) -> list:
        return await ctx.map(branch, ["A"])

    async with Runtime.open(forges=[unsteady]) as runtime:
        run_id = (await failure(runtime.execute("unsteady"))).run_id
        await runtime.runs.decide(run_id, Decision("approve"))
        error = await failure(runtime.runs.resume(run_id))
    assert (error.code, bank.refunds) == ("outcome_unknown", ["A at 0"])
