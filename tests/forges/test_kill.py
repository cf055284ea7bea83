"""SIGKILL after every commit, and in the middle of every model call and side effect."""

import json
import subprocess
import sys
from collections import Counter

from colonyforge.testing import Scripted

OUTER = """
prompt: outer
approval: auto
plan: model
tools: [inner.yaml]
result: Sum up.
"""
INNER = """
prompt: inner
approval: auto
tools: ["bank.py:pay"]
"""
BANK = """
import os
from pathlib import Path
from colonyforge import forge

def already_paid(amount: int):
    return "paid" if Path(f"paid-{os.environ['CASE']}").exists() else None

@forge(side_effects=True, reconcile=already_paid)
def pay(amount: int) -> str:
    from __main__ import moment
    moment("before acting")
    with open(f"paid-{os.environ['CASE']}", "a") as book:
        book.write(f"{amount}\\n")
    moment("after acting")
    return "paid"
"""
# Each attempt is a process of its own, forked so that the imports are paid for once.
DRIVER = """
import asyncio, itertools, json, os, signal
from colonyforge import Runtime
from colonyforge.forges import yaml_forge
from colonyforge.forges.call import Call
from colonyforge.forges.loading import load_target
from colonyforge.models.chat import Model
import aiohttp

def tell(**event):
    print(json.dumps(event | {"case": case}), flush=True)

def moment(name):
    if next(moments) == fatal:
        tell(killed=name)
        os.kill(os.getpid(), signal.SIGKILL)

commit, ask = Call.commit, Model.ask

async def watched_commit(call, entry):
    await commit(call, entry)
    moment(f"after {entry.record.kind}")

async def watched_ask(model, question, deadline=None):
    reply = await ask(model, question, deadline)
    tell(asked=json.dumps(question.messages))
    moment("in a model call")
    return reply

Call.commit, Model.ask = watched_commit, watched_ask

async def attempt():
    async with Runtime.open() as runtime:
        tell(result=(await runtime.execute(target, key=str(case))).result)

def survives():
    if not (child := os.fork()):
        asyncio.run(attempt())
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0

target, moments = load_target("outer.yaml"), itertools.count()
for case in itertools.count():
    os.environ["CASE"], fatal = str(case), case
    if survives():
        break
    fatal = None
    assert survives()
"""


def script(request):
    last = request["messages"][-1]
    if "Plan it" in last["content"]:
        tasks = [{"subtask_name": "a", "subtask_goal": "Pay."}]
        return {"@action": "plan", "tasks": tasks}
    if last["role"] == "tool" or "tools" not in request:
        return "all done"
    name = request["tools"][0]["function"]["name"]
    return Scripted(tool_calls=[(name, {"amount": 5} if name == "pay" else {})])


def test_a_run_killed_anywhere_pays_and_acts_once(write, scripted, tmp_path, monkeypatch):
    for name, text in {"outer.yaml": OUTER, "inner.yaml": INNER, "bank.py": BANK}.items():
        write(name, text)
    for name, value in scripted(script).env.items():
        monkeypatch.setenv(name, value)
    done = subprocess.run([sys.executable, write("d.py", DRIVER)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    kills = {event["case"]: event["killed"] for event in events if "killed" in event}
    kinds = ("input", "reply", "request", "evidence", "effect", "acting", "answer")
    assert set(kills.values()) == {"in a model call", "before acting"} | {
        f"after {kind}" for kind in kinds
    }
    for case, where in kills.items():
        own = [event for event in events if event["case"] == case]
        asked = Counter(event["asked"] for event in own if "asked" in event)
        # Only a reply that never reached the ledger is asked for again.
        assert (len(asked), asked.total()) == (6, 6 + (where == "in a model call")), where
        assert own[-1]["result"] == "all done"
        assert (tmp_path / f"paid-{case}").read_text() == "5\n", where
