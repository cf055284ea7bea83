import json
import random
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner

from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.cli import colony as command
from colonyforge.colonies.settings import ColonyFile
from colonyforge.governance.sizing import Figures, Target, size
from colonyforge.governance.sizing.measure import measure, read_inputs
from colonyforge.governance.sizing.resources import Watch

CHECK = Figures(latencies_ms=[240], cpu_percent=65, gpu_memory_mb=3200, card_gb=24)
FLAGS = "--p95-ms 240 --cpu-percent 65 --gpu-memory-mb 3200 --card-gb 24"


def run(flags):
    return CliRunner().invoke(command, ["size", *flags.split()], catch_exceptions=False)


def p95_under_load(rate, draw, replicas=1, places=1, calls=60_000):
    """Poisson arrivals in virtual time, dealt to the replicas in turn as the router does."""
    chance = random.Random(7)
    clock, latencies = 0, []
    ends = [[0] * places for _ in range(replicas)]
    for number in range(calls):
        clock += 1000 * chance.expovariate(rate)
        own = ends[number % replicas]
        place = own.index(min(own))
        own[place] = max(clock, own[place]) + draw(chance)
        latencies.append(own[place] - clock)
    return sorted(latencies)[int(0.95 * calls)]


def test_known_figures_give_one_gpu_one_core_and_yaml_that_loads():
    done = run(f"{FLAGS} --svg plot.svg")
    assert "GPUs: 1\n# cores: 1\n# peak: 3.3 requests/s" in done.stdout
    limits = ColonyFile(**yaml.safe_load(done.stdout)).limits
    assert (limits.gpus, limits.cpus, limits.concurrency) == (1, 1, 1)
    assert "safe limit" in done.stderr
    assert "target 300 ms" in "".join(ElementTree.parse("plot.svg").getroot().itertext())
    assert not Path("state").exists()


def test_the_safe_limit_holds_the_target_where_a_naive_one_does_not():
    safe = size(CHECK, Target(p95_ms=300)).safe_per_s
    assert p95_under_load(safe, lambda _: 240) <= 300
    assert p95_under_load(1.3 * safe, lambda _: 240) > 300
    assert p95_under_load(1.5, lambda _: 240) == pytest.approx(570, rel=0.05)


@pytest.mark.parametrize(
    "draw",
    [
        lambda chance: chance.lognormvariate(4.5, 0.6),
        lambda chance: 2000 if chance.random() < 0.02 else 100,
    ],
    ids=["skewed", "rare stalls"],
)
@pytest.mark.parametrize(("places", "rate"), [(1, None), (4, 60)])
def test_the_limit_holds_for_varied_latencies_places_and_replicas(draw, places, rate):
    chance = random.Random(1)
    sample = [draw(chance) for _ in range(20_000)]
    figures = Figures(latencies_ms=sample, cpu_percent=50, concurrency=places)
    found = size(figures, Target(p95_ms=400, rate_per_s=rate))
    assert found.safe_per_s >= (rate or 0)
    assert p95_under_load(found.safe_per_s, draw, found.replicas, places) <= 400
    if found.safe_per_s < 0.85 * found.peak_per_s:  # queueing set it, so it is not far too low
        assert p95_under_load(1.6 * found.safe_per_s, draw, found.replicas, places) > 400


def test_a_model_that_spans_cards_is_no_faster_and_keeps_its_busy_cores():
    large = CHECK.model_copy(update={"gpu_memory_mb": 20_000, "cpu_percent": 390})
    found = size(large, Target())
    assert (found.gpus, found.cores, round(found.peak_per_s, 1)) == (2, 4, 3.3)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (f"{FLAGS} --target-ms 200", "240 ms even with no queue"),
        (f"{FLAGS} --rate 1e8", "more than 10,000 replicas"),
        (f"{FLAGS} --rate nan", "not a number"),
        ("--p95-ms 240", "--cpu-percent"),
        ("--p95-ms 240 --cpu-percent 5 --gpu-memory-mb 9", "--card-gb"),
        ("", "Name an INTENT"),
    ],
)
def test_what_cannot_be_sized_is_refused_with_the_reason(flags, said):
    done = run(flags)
    assert (done.exit_code, done.stdout) == (2, "")
    assert said in done.stderr


def test_a_file_of_requests_is_measured_past_the_colonys_own_limits(write, scripted, monkeypatch):
    write("colonies/a/colony.yaml", "limits: {rate_per_s: 0.01, concurrency: 1, queue: 0}")
    write(
        "colonies/a/forges/ask.py",
        """
        from colonyforge import Context, forge

        @forge(reuse=True)
        async def ask(ctx: Context, text: str) -> str:
            return await ctx.ask(text)
        """,
    )
    write("in.jsonl", '\ufeff{"text": "一"}\r\n\r\n{"text": "b"}')
    model = scripted(lambda request: time.sleep(0.02) or "yes")
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    done = run("ask --requests in.jsonl --count 12 --concurrency 2 --target-ms 1e6 --json")
    found = json.loads(done.stdout)
    assert (found["colony"], found["failures"]) == ("a", {})
    assert found["figures"]["p95_ms"] >= 20
    assert len(model.requests) == 1 + 12


def test_a_bad_line_of_requests_is_named(write):
    with pytest.raises(ColonyError, match=r"in\.jsonl:2"):
        read_inputs(write("in.jsonl", "{}\n[1]\n"))


async def test_recorded_requests_run_again_but_their_side_effects_do_not():
    paid, seen = [], []

    @forge(side_effects=True)
    def pay(amount: int) -> int:
        paid.append(amount)
        return amount

    @forge
    async def order(ctx: Context, amount: int) -> int:
        seen.append(amount)
        return await ctx.call(pay, amount=amount)

    async with Runtime.open(forges=[pay, order]) as runtime:
        with pytest.raises(ColonyError, match="--requests"):
            await measure(runtime, "order")
        for amount in (1, 2):
            await runtime.execute("order", {"amount": amount})
        for _ in range(2):  # the first measurement is not traffic for the second
            seen.clear()
            measured = await measure(runtime, "order", count=3)
            assert (seen, measured.distinct) == ([2, 2, 1, 2], 2)
        with pytest.raises(ColonyError, match="has side effects"):
            await measure(runtime, "pay", [{"amount": 3}])
        with pytest.raises(ColonyError, match=r"Over 5%.*side effects"):
            await measure(runtime, "order", [{"amount": 3}], count=5)
        assert runtime.ledger.read()[-1].record.caller == "replay"
        assert [run["caller"] for run in runtime.runs.list()] == ["local", "local"]
    assert paid == [1, 2]


def test_an_endpoint_that_may_act_is_not_measured(write):
    write(
        "router.yaml",
        """
        intent_mapping:
          - intent: far
            colonies: [{name: other, endpoint: "http://127.0.0.1:1/v1/execute"}]
        """,
    )
    done = run("far")
    assert done.exit_code == 1
    assert "`side_effects: false`" in done.stderr


def test_a_child_process_counts_towards_cpu_and_memory():
    program = (
        "import time; held = b'x' * 150 * 2**20; input()\n"
        "until = time.process_time() + 0.3\n"
        "while time.process_time() < until: pass\n"
        "print(flush=True); input()"
    )
    with Watch() as alone:
        pass
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        began = time.perf_counter()
        with Watch() as watch:
            child.stdin.write(b"\n")
            child.stdout.readline()
        elapsed = time.perf_counter() - began
        child.stdin.write(b"\n")
    assert watch.cpu_percent / 100 * elapsed >= 0.25
    assert watch.memory_mb > alone.memory_mb + 100


async def test_a_measurement_leaves_no_question_for_a_person():
    @forge
    async def careful(ctx: Context) -> bool:
        return (await ctx.approve("Go on?")).approved

    async with Runtime.open(forges=[careful]) as runtime:
        with pytest.raises(ColonyError, match="person"):
            await measure(runtime, "careful", [{}])
        assert runtime.runs.list("waiting") == []


def test_a_measurement_that_fails_ends_with_its_error_alone(colony, write):
    write("inputs.jsonl", '{"txet": "misspelt"}')
    done = colony("size", "summarize", "--requests", "inputs.jsonl", "--count", "1")
    assert done.stderr.splitlines()[-1].startswith("Error: Over 5% of the requests failed")
