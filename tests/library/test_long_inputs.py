"""What every built-in owes a long input: bounded memory, evidence, progress and resuming."""

import json
import os
import random
import subprocess
import sys
import tracemalloc
from itertools import pairwise

import pytest

from benchmarks.summaries_mock import reply
from colonyforge import ColonyError, Runtime
from colonyforge.console.results import present
from colonyforge.files.long_text import LongText
from colonyforge.ledger.recall import erase, revoke
from colonyforge.library.relations import Graph
from colonyforge.library.summarize import Summary, source
from colonyforge.router.access import Identity
from colonyforge.router.envelope import Request
from colonyforge.router.recompute import recompute
from colonyforge.testing import Scripted

PAGED = 1_200_000  # characters; too many to travel in the input
BUILT_INS = pytest.mark.parametrize("name", ["summarize", "relations"])


def voyage(length):
    rng = random.Random(0)
    cargo = ["barley", "copper", "timber", "wool", "salt", "lamps", "rope", "honey"]
    return "".join(
        f"Day {day} old Zoë met Marta with Tobias and {' and '.join(rng.choices(cargo, k=96))}.\n\n"
        for day in range(length // 970)
    )


def answer(request):
    schema = json.dumps(request["response_format"])
    return reply(request["messages"][-1]["content"], schema, 1)


def refusing(phrases):
    def script(request):
        if any(phrase in request["messages"][-1]["content"] for phrase in phrases):
            return Scripted("No.", finish_reason="content_filter")
        return answer(request)

    return script


@BUILT_INS
async def test_memory_does_not_grow_with_the_text(scripted, write, name):
    def script(request):
        model.requests.clear()
        if name == "relations" and "Day 5 " not in request["messages"][-1]["content"]:
            cast = [{"name": one, "aliases": []} for one in ("Zoë", "Marta", "Tobias", "Day")]
            return {"people": cast, "relations": []}
        if request["messages"][-1]["content"].startswith("[1] "):
            return {"sentences": [{"text": "They met Marta.", "sources": [1]}]}
        return answer(request)

    model, peaks = scripted(script, concurrency=2), []
    async with Runtime.open(model=model) as runtime:
        await runtime.execute(name, {"text": voyage(50_000)})  # imports and connections
        for length in (2_400_000, 6_400_000):
            path = write("voyage.txt", voyage(length).replace(" and ", "xxxxx"))
            tracemalloc.start()
            try:
                outcome = await runtime.execute(name, {"text": LongText.open(path)})
                peaks.append(tracemalloc.get_traced_memory()[1])
            finally:
                tracemalloc.stop()
            assert outcome.result["coverage"] == 1
    assert peaks[1] - peaks[0] < 2_000_000, "one copy of the added text would be twice that"


@BUILT_INS
async def test_a_paged_text_gives_what_the_same_string_gives(scripted, write, name):
    text, seen = voyage(PAGED), []
    async with Runtime.open(model=scripted(answer)) as runtime:
        opened = LongText.open(write("voyage.txt", text))
        paged = await runtime.execute(name, {"text": opened}, on_progress=seen.append)
        whole = await runtime.execute(name, {"text": text})
    assert (paged.result, whole.usage.model_calls) == (whole.result, 0)
    quoted = paged.result.get("citations") or paged.result["relations"]
    for one in quoted:
        assert one["quote"] == text[one["start"] : one["end"]]
        assert one["line"] == text.count("\n", 0, one["start"]) + 1
    reading = [(one.done, one.total) for one in seen if one.stage == "Reading"]
    assert reading == [(done, reading[0][1]) for done in range(reading[0][1] + 1)]


async def test_a_paged_text_is_evidence_that_outlives_its_file(colony, scripted, write, tmp_path):
    text, refused = voyage(PAGED), ["Day 700 "]
    path, model = write("voyage.txt", text), scripted(refusing(refused))
    async with Runtime.open(model=model) as runtime:
        with pytest.raises(ColonyError, match="Cannot summarise") as caught:
            await runtime.execute("summarize", {"text": LongText.open(path)})
        run_id = caught.value.details["run_id"]
        path.unlink()
        given = runtime.runs.show(run_id)["input"]
    refused.clear()
    resumed = json.loads(colony("runs", "resume", run_id, "--json", env=model.env).stdout)

    async with Runtime.open(model=model) as runtime:
        ledger = runtime.ledger
        pages = [step for step in ledger.under(f"run:{run_id}") if step.record.name == "page"]
        assert "".join(page.data for page in pages) == text
        shown = await present(resumed["result"], given, (ledger, run_id))
        marked = {piece.text for piece in shown["source"] if piece.sentences}
        assert marked == {one["quote"] for one in resumed["result"]["citations"]}

        await revoke(ledger, [pages[3].id], by="local", reason="A bad scan.")
        assert ledger.state(resumed["evidence_id"]) == "revoked"
        [redone] = (await recompute(runtime.runs, ledger))["answers"]
        assert redone["status"] == "unchanged"

        await erase(ledger, [resumed["evidence_id"]], by="local", reason="Asked to.")
    files = [file for file in (tmp_path / "state").rglob("*") if file.is_file()]
    assert not any(b"barley" in file.read_bytes() for file in files)


async def test_a_digest_gives_a_remote_caller_no_text(scripted, write):
    opened, model = LongText.open(write("voyage.txt", voyage(PAGED))), scripted(answer)
    async with Runtime.open(model=model) as runtime:
        await runtime.execute("summarize", {"text": opened})
        request = Request("summarize", {"text": opened.as_json()}, Identity("eve", "caller"))
        for ask in (runtime.router.execute, runtime.router.estimate):
            with pytest.raises(ColonyError, match="Give the text") as caught:
                await ask(request)
            assert caught.value.code == "invalid_input"


async def test_relations_lists_its_gaps_on_request(scripted):
    text = voyage(60_000)
    async with Runtime.open(model=scripted(refusing(["Day 30 "]))) as runtime:
        graph = Graph(
            **(await runtime.execute("relations", {"text": text, "partial": True})).result
        )
    before, gap, after = graph.parts
    assert [part.state for part in graph.parts] == ["read", "failed", "read"]
    assert (before.start, before.end, after.start, after.end) == (0, gap.start, gap.end, len(text))
    assert "Day 30 " in text[gap.start : gap.end]
    assert graph.coverage == pytest.approx(1 - (gap.end - gap.start) / len(text))
    assert f"Not read: characters {gap.start} to {gap.end}" in graph.render({})


async def test_the_rules_know_one_person_across_volumes(runtime, monkeypatch):
    monkeypatch.setattr(source, "VOLUME", 3000)
    rain = "It rained on the roofs all that day and all of the night.\n\n" * 60
    text = (
        f"Mr. and Mrs. Hale came in. Ann Reed smiled. Ann said nothing.\n\n{rain}"
        f"Mr. Hale laughed.\n\n{rain}“Good night, Ann,” said Mr. Hale. Ann sighed."
    )
    graph = Graph(**(await runtime.execute("relations", {"text": text})).result)
    mentions = {person.name: person.mentions for person in graph.people}
    assert mentions == {"Ann Reed": 4, "Mr. Hale": 3, "Mrs. Hale": 1}
    assert ("Mr. Hale", "Ann Reed") in [(one.a, one.b) for one in graph.relations]
    assert all(one.quote == text[one.start : one.end] for one in graph.relations)
    assert (graph.parts[0].start, graph.parts[-1].end) == (0, len(text))


@pytest.mark.parametrize("embedded", [False, pytest.param(True, marks=pytest.mark.real_model)])
async def test_a_question_is_looked_for_in_every_volume(scripted, monkeypatch, embedded):
    monkeypatch.setattr(source, "VOLUME", 40_000)
    monkeypatch.setattr("colonyforge.library.summarize.salience._PASSAGES", 1)
    rain = "".join(f"It rained on the roofs for {hours} hours.\n\n" for hours in range(1200))
    text = f"{rain}The cook stole the silver lantern.\n\n{rain}"
    nothing = (
        dict.fromkeys(["problem", "decision", "outcome"], "") if embedded else {"sentences": []}
    )
    model = scripted(lambda request: nothing)
    model.embedded = embedded
    async with Runtime.open(model=model) as runtime:
        params = {"text": text, "question": "Who stole the lantern?", "limit": 8}
        summary = Summary(**(await runtime.execute("summarize", params)).result)
    assert summary.summary == "The cook stole the silver lantern."
    assert [text[one.start : one.end] for one in summary.citations] == [summary.summary]
    assert all(one.end == following.start for one, following in pairwise(summary.parts))
    assert (summary.parts[0].start, summary.parts[-1].end) == (0, len(text))
    shown = sum(len(request["messages"][-1]["content"]) for request in model.requests)
    assert summary.coverage * len(text) < 1.1 * shown


def test_an_answer_from_before_lines_and_parts_is_still_shown():
    span = {"start": 0, "end": 9}
    about = {"coverage": 1, "note": ""}
    cited = {"citations": [span | {"sentence": 0}], "parts": [span | {"state": "read"}]}
    summary = Summary(summary="Tom left.", sentences=["Tom left."], **cited, **about)
    assert "[1] characters 0 to 9" in summary.render({})
    tie = span | {"a": "Tom", "b": "Ann", "relation": "leaves", "quote": "Tom left."}
    graph = Graph(people=[], relations=[tie | {"since": 0, "until": None}], dot="", **about)
    assert "character 0: Tom left." in graph.render({})


GUESSING = "".join(
    f"Mar  3 10:{minute:02}:00 web sshd[7]: Failed password for root from 203.0.113.9 port 22\n"
    for minute in range(40)
)


@pytest.mark.parametrize(("name", "fatal"), [("summarize", 4), ("relations", 4), ("logs", 1)])
def test_a_killed_command_repeats_only_the_call_under_way(colony, scripted, write, name, fatal):
    def script(request):
        if len(model.requests) == fatal:
            process.kill()
            process.wait()
        return {"p1": "hostile"} if name == "logs" else answer(request)

    model = scripted(script, concurrency=1)
    path = write("input.txt", GUESSING if name == "logs" else voyage(120_000))
    command = ["run", name, "--file", str(path), "--json", "--key", "once"]
    expected = json.loads(colony(*command, "--estimate", env=model.env).stdout)["usage"]
    assert not model.requests
    process = subprocess.Popen(
        [sys.executable, "-m", "colonyforge", *command], env=os.environ | model.env
    )
    assert process.wait() < 0
    usage = json.loads(colony(*command, env=model.env).stdout)["usage"]

    asked = [json.dumps(request["messages"]) for request in model.requests]
    assert (len(asked) - len(set(asked)), usage["reused_steps"]) == (1, fatal - 1)
    assert len(json.loads(colony("runs", "list", "--json").stdout)) == 1
    assert expected["model_calls"] == pytest.approx(len(set(asked)), rel=0.3)
    sent = sum(len(message["content"]) for one in set(asked) for message in json.loads(one))
    assert name == "logs" or expected["input_tokens"] == pytest.approx(sent / 4, rel=0.3)
