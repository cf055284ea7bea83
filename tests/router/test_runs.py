import asyncio
import json
from pathlib import Path

import pytest

from colonyforge import Client, ColonyError, Context, Decision, Runtime, Waiting, forge
from colonyforge.api import Session, recall
from colonyforge.testing import Scripted

pytestmark = pytest.mark.both_stores

FORGES = """
import asyncio, os
from colonyforge import Context, File, OutPath, forge

@forge
async def spend(ctx: Context, amount: int) -> int:
    return (await ctx.approve("Spend this much?", amount, int)).value

@forge
async def patient(ctx: Context) -> str:
    await ctx.record("begun", True)
    while not os.path.exists("go"):
        await asyncio.sleep(0.02)
    return "done"

@forge
def read(file: File, out: OutPath | None = None) -> list[str]:
    return [file.name, file.read_text()]

@forge
async def relay(ctx: Context, anything: dict) -> list[str]:
    return await ctx.call("read", **anything)
"""


@pytest.fixture(autouse=True)
def _project(write):
    write("colonies/one/forges/f.py", FORGES)


async def waiting(work):
    with pytest.raises(Waiting) as caught:
        await work
    return caught.value.run_id


async def test_with_nobody_to_ask_a_run_waits_durably_and_the_decision_is_evidence():
    async with Runtime.open() as runtime:
        run_id = await waiting(runtime.execute("spend", {"amount": 9}))
    async with Runtime.open() as runtime:
        assert await waiting(runtime.runs.resume(run_id)) == run_id
        shown = runtime.runs.show(run_id)
        assert (shown["status"], [asked["value"] for asked in shown["requests"]]) == (
            "waiting",
            [9],
        )
        with pytest.raises(ColonyError, match="The edit breaks its contract"):
            await runtime.runs.decide(run_id, Decision("edit", "five"))
        decision = await runtime.runs.decide(run_id, Decision("edit", 5))
        outcome = await runtime.runs.resume(run_id)
        assert decision in runtime.ledger.get(outcome.evidence_id).record.parents
    assert outcome.result == 5


async def test_a_callback_or_yes_decides_at_once(runtime):
    def ask(**options):
        return runtime.execute("spend", {"amount": 9}, **options)

    assert (await ask(yes=True)).result == (await ask(approver=lambda _: True)).result == 9
    assert (await ask(approver=lambda asked: Decision("edit", asked.value + 1))).result == 10
    with pytest.raises(ColonyError, match="too dear") as caught:
        await ask(approver=lambda _: Decision("reject", comment="too dear"))
    assert caught.value.code == "declined"


@pytest.mark.parametrize(
    ("review", "passes"),
    [
        ({"reason": "", "risk": "low"}, True),
        ({"reason": "", "risk": "high"}, False),
        (Scripted(status=400), False),
    ],
)
async def test_a_reviewer_passes_low_risks_and_refers_the_rest(scripted, review, passes):
    @forge(approval="model")
    async def act(ctx: Context) -> bool:
        return (await ctx.approve("Tidy up?")).approved

    referred = []
    async with Runtime.open(model=scripted([review])) as runtime:
        await runtime.execute(act, approver=lambda asked: referred.append(asked) or True)
    assert len(referred) == (0 if passes else 1)


async def test_over_http_only_an_approver_decides_and_the_server_goes_on(serve):
    server = serve()
    status, answer = server.execute("spend", {"amount": 9})
    assert (status, answer["status"]) == (202, "waiting")
    path = f"/v1/runs/{answer['run_id']}"
    assert server.send("POST", f"{path}/approve")[0] == 403
    assert server.execute("spend", {"amount": 9}, yes=True)[0] == 403
    assert server.send("GET", path, who="other:caller")[0] == 403
    assert len(server.send("GET", "/v1/inbox", who="approver")[1]["requests"]) == 1

    assert server.send("POST", f"{path}/approve", who="approver")[0] == 200
    async with Client(server.url, server.token()) as client:
        events = [event async for event in client.stream(f"{path}/events")]
    assert [event.get("kind") for event in events] == [
        "input",
        "request",
        "decision",
        "answer",
        None,
    ]
    assert (events[2]["caller"], events[-1]["result"]) == ("approver", 9)
    assert server.send("GET", "/v1/inbox", who="approver")[1]["requests"] == []


def test_the_command_line_exits_3_and_says_how_to_go_on(colony):
    done = colony("run", "spend", "--amount", "9", "--json", input="")
    run_id = json.loads(done.stdout)["run_id"]
    assert (done.returncode, f"colony runs approve {run_id}" in done.stderr) == (3, True)
    assert colony("runs", "approve", run_id).stdout == "9\n"


def test_a_background_run_can_be_followed_cancelled_and_resumed(colony, eventually):
    run_id = colony("run", "patient", "--background").stdout.strip()

    def status():
        return json.loads(colony("runs", "show", run_id, "--json").stdout)["status"]

    try:
        eventually(lambda: status() == "running")
        colony("runs", "cancel", run_id)
        followed = colony("runs", "follow", run_id)
    finally:
        Path("go").touch()
    assert (followed.returncode, status()) == (1, "cancelled")
    assert colony("runs", "resume", run_id).stdout == "done\n"


def test_a_restarted_server_picks_up_its_background_runs(serve, eventually):
    server = serve()
    status, started = server.execute("patient", background=True, key="k")
    assert (status, server.execute("patient", background=True, key="k")[1]) == (202, started)
    server.process.kill()
    server.process.communicate()
    Path("go").touch()
    server = serve()
    assert (
        eventually(lambda: server.send("GET", f"/v1/runs/{started['run_id']}")[1].get("result"))
        == "done"
    )


async def test_python_can_start_and_follow_a_run(runtime):
    run_id = await runtime.start("patient")
    asyncio.get_running_loop().call_later(0.1, Path("go").touch)
    assert [event async for event in runtime.runs.follow(run_id)][-1]["result"] == "done"


def test_a_file_is_a_path_here_and_an_upload_from_elsewhere(serve, colony, write):
    secret = str(write("secret.txt", "héllo"))
    expected = ["secret.txt", "héllo"]
    assert json.loads(colony("run", "read", "--file", "secret.txt").stdout) == expected
    assert json.loads(colony("run", "read", "--file", "-", input="hi").stdout)[1] == "hi"

    server = serve()
    remote = {"COLONY_URL": server.url, "COLONY_TOKEN": server.token()}
    assert json.loads(colony("run", "read", "--file", secret, env=remote).stdout) == expected
    form = (
        '--x\r\nContent-Disposition: form-data; name="request"\r\n\r\n{"intent": "read"}\r\n'
        '--x\r\nContent-Disposition: form-data; name="file"; filename="../secret.txt"\r\n\r\n'
        "héllo\r\n--x--\r\n"
    )
    kind = "multipart/form-data; boundary=x"
    assert (
        server.send("POST", "/v1/execute", form.encode(), Content_Type=kind)[1]["result"]
        == expected
    )
    for params in (
        {"file": secret},
        {"file": {"path": secret}},
        {"file": {"text": "a"}, "out": "b"},
    ):
        for intent, given in (("read", params), ("relay", {"anything": params})):
            status, answer = server.execute(intent, given, who="admin")
            assert (status, "Upload the content" in answer["error"]["message"]) == (400, True)


async def test_memory_lasts_across_runs_for_one_subject_until_it_is_erased(runtime):
    @forge
    def visit(ctx: Context) -> int:
        ctx.memory.set("visits", visits := ctx.memory.get("visits", 0) + 1)
        return visits

    async def visits(*subjects):
        return [(await runtime.execute(visit, subject=subject)).result for subject in subjects]

    assert await visits("a", "a", "b", "a") == [1, 2, 1, 3]
    await recall.erase_matching(Session(runtime), subject="a", reason="asked")
    assert await visits("a", "b") == [1, 2]


def test_forges_are_shared_as_a_folder_or_a_package(colony, write, tmp_path):
    write("colonies/one/forges/greeting/_words.py", "HELLO = 'hello'")
    source = "from colonyforge import forge\n{}\n@forge\ndef {}():\n    return HELLO"
    write(
        "colonies/one/forges/greeting/greet.py", source.format("from _words import HELLO", "greet")
    )
    write("site/offered.py", source.format("HELLO = 'hi'", "wave"))
    write("site/offered-1.dist-info/METADATA", "Name: offered\nVersion: 1")
    write("site/offered-1.dist-info/entry_points.txt", "[colonyforge.forges]\nwave = offered:wave")
    assert colony("run", "greet").stdout == "hello\n"
    assert colony("run", "wave", env={"PYTHONPATH": str(tmp_path / "site")}).stdout == "hi\n"
