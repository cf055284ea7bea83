import json
import signal
import subprocess
import sys

from colonyforge.ledger import Entry, Record, recall

WRITER = """
import asyncio, pathlib, sys
from colonyforge.ledger import Entry, Ledger, Record
async def main():
    ledger = Ledger(pathlib.Path(sys.argv[1]))
    for number in range(150):
        await ledger.append(Entry(Record("evidence", caller="caller"), {"data": number}))
asyncio.run(main())
"""


def record(server, data, who="caller"):
    return server.send("POST", "/v1/evidence", {"name": "note", "data": data}, who)[1][
        "evidence_id"
    ]


def test_search_pages_and_refuses_bad_input_locally_and_remotely(serve, colony):
    server = serve()
    mine = [record(server, f"退款 refund {number}") for number in range(3)][::-1]
    record(server, "退款 refund", "bob:caller")
    remote = {"COLONY_URL": server.url, "COLONY_TOKEN": server.token()}
    command = ("ledger", "search", "退款", "--limit", 2, "--json")
    first = json.loads(colony(*command, env=remote).stdout)
    rest = json.loads(colony(*command, "--cursor", first["cursor"], env=remote).stdout)
    assert [each["evidence_id"] for each in first["evidence"] + rest["evidence"]] == mine
    assert rest["cursor"] is None
    assert colony("ledger", "search", "refund", "--since", "2020-01-01").stdout.count("退款") == 4
    listed = colony("ledger", "show", env=remote).stdout.splitlines()[1:]
    assert [line.split()[0] for line in listed] == mine[::-1]
    assert colony("ledger", "search", "\udcff").returncode == 2
    for query in ("since=soon", "cursor=x", f"cursor=1-{'0' * 16}", "state=x", "limit=0"):
        assert server.send("GET", f"/v1/evidence?{query}")[0] == 400
    assert server.send("GET", f"/v1/evidence/{mine[0]}/lineage", who="bob:caller")[0] == 403


def test_the_feed_has_no_gap_or_repeat_under_several_writers(serve):
    server = serve()
    server.token("auditor")
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, server.home]) for _ in range(3)]
    seen, cursor = [], "0"
    while sum(each["kind"] == "evidence" for each in seen) < 450:
        page = server.send("GET", f"/v1/feed?after={cursor}&limit=40&wait=30", who="auditor")[1]
        assert 0 < len(page["evidence"]) <= 40
        seen, cursor = seen + page["evidence"], page["cursor"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert [each["index"] for each in seen] == list(range(len(seen)))
    assert not any("data" in each or "details" in each for each in seen)
    assert server.send("GET", "/v1/feed?last=1&content=true")[1]["evidence"][0]["data"] == 149


async def test_tail_follows_and_resumes(ledger, colony):
    entries = [Entry(Record("evidence"), {"data": "private"}) for _ in range(2)]
    await ledger.append(entries[0])
    command = [sys.executable, "-m", "colonyforge", "ledger", "tail", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:
        try:
            first = json.loads(tail.stdout.readline())
            await ledger.append(entries[1])
            second = tail.stdout.readline()
        finally:
            tail.send_signal(signal.SIGTERM)
    assert json.loads(second)["evidence_id"] == entries[1].record.id
    assert "private" not in second
    assert colony("ledger", "tail", "--after", first["cursor"], "--json").stdout == second


async def test_lineage_shows_a_shared_ancestor_once_and_marks_states(ledger, colony, tmp_path):
    async def add(name, *parents):
        entry = Entry(Record("answer", name, parents=parents), {})
        await ledger.append(entry)
        return entry.record.id

    rule = await add("税率<b>")
    left, right = await add("left", rule), await add("right", rule)
    report = await add("report", left, right)
    await recall.revoke(ledger, [left], by="x", reason="wrong")
    assert colony("ledger", "lineage", report).stdout.splitlines() == [
        f"answer report [revoked]  {report}",
        "Came from:",
        f"├─ answer left [revoked]  {left}",
        f"│  └─ answer 税率<b>  {rule}",
        f"└─ answer right  {right}",
        f"   └─ (see {rule} above)",
        "Led to: nothing",
    ]
    assert colony("ledger", "lineage", rule, "--svg", "out.svg").stderr == "Wrote out.svg.\n"
    assert "税率&lt;b&gt;" in (tmp_path / "out.svg").read_text()
    assert colony("ledger", "lineage", rule, "--svg", "no/out.svg").returncode == 2


def test_looking_where_there_is_no_ledger_makes_none(colony, tmp_path):
    assert "no ledger" in colony("ledger", "search", "word").stderr
    assert not (tmp_path / "state").exists()
