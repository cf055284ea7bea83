import json
import random
import re
from itertools import pairwise
from pathlib import Path

import docx
import pytest
from fpdf import FPDF

from colonyforge import ColonyError, Runtime
from colonyforge.grounding import Claim, missing
from colonyforge.library.summarize import Summary
from colonyforge.library.summarize.verify import DECOYS
from colonyforge.models.embedded.engine import start_engine
from colonyforge.testing import Scripted, ScriptedModel

STORY = (Path(__file__).parents[2] / "examples" / "story.txt").read_text(encoding="utf-8")


async def summarize(home, model, text, key=None, **params):
    async with Runtime.open(model=model, home=home) as runtime:
        outcome = await runtime.execute("summarize", {"text": text, **params}, key=key)
    return Summary(**outcome.result)


def numbered(request):
    return re.findall(r"^\[(\d+)\] (.*)", request["messages"][1]["content"], re.M)


def model_that(write, rejects=(), gullible=False, **options):
    """Writes with `write(lines)`, and as judge approves its claims but those in `rejects`."""
    rejects = [*rejects, *(decoy.text for decoy in DECOYS if not gullible)]

    def reply(request):
        if lines := numbered(request):
            written = write([(int(number), line) for number, line in lines])
            if isinstance(written, Scripted):
                return written
            return {"sentences": [{"text": text, "sources": cited} for text, cited in written]}
        claims = map(json.loads, request["messages"][-1]["content"].splitlines())
        rulings = [{"id": one["id"], "supported": one["claim"] not in rejects} for one in claims]
        return {"verdicts": rulings}

    return ScriptedModel(reply, **options)


def says(*pairs):
    """Each sentence cites the lines that hold its phrase."""
    return lambda lines: [
        (text, [number for number, line in lines if phrase in line]) for text, phrase in pairs
    ]


def first_and_last(lines):
    return [(line, [number]) for number, line in (lines[0], lines[-1])]


def cited(summary, text, sentence):
    return " ".join(text[c.start : c.end] for c in summary.citations if c.sentence == sentence)


def diary(days):
    rng = random.Random(0)
    things = ["barley", "copper", "timber", "wool", "salt", "lamps", "rope", "honey"]

    def entry(day):
        return " ".join(
            f"On day {day} the barge took {rng.randint(2, 900)} loads of {rng.choice(things)}."
            for _ in range(4)
        )

    return [entry(day) for day in range(days)]


RAN = ("Marta Quill ran a ferry for 31 years.", "thirty-one")
KEPT = ("The council decided to keep the ferry.", "voted")


async def test_a_short_text_takes_one_call_to_write_and_one_to_check(tmp_path):
    with model_that(says(RAN, KEPT)) as model:
        summary = await summarize(tmp_path, model, STORY)
    assert summary.summary == f"{RAN[0]} {KEPT[0]}"
    assert "thirty-one years" in cited(summary, STORY, 0)
    assert "voted to keep" in cited(summary, STORY, 1)
    assert (summary.coverage, len(model.requests)) == (1, 2)
    printed = summary.render({"text": STORY})
    assert "31 years. [1] The council" in printed
    assert "[1] line 3: Marta Quill had run" in printed
    assert "read 100%" in printed


@pytest.mark.parametrize(
    "lie",
    [
        "The flood drowned 14 people on the bridge.",
        "The flood swept Captain Reyes off the bridge.",
        "The bridge survived the flood.",
    ],
)
async def test_a_false_sentence_gives_way_to_the_sources_words(tmp_path, lie):
    rejects = ["The bridge survived the flood."]
    with model_that(says(RAN, (lie, "tore away"), KEPT), rejects) as model:
        summary = await summarize(tmp_path, model, STORY)
    assert summary.sentences == [RAN[0], cited(summary, STORY, 1), KEPT[0]]
    assert "the flood tore away" in summary.sentences[1]


async def test_a_pronoun_does_not_outlive_the_sentence_that_explains_it(tmp_path):
    lie = ("Helen sailed 9 boats to the hospital.", "gave birth")
    with model_that(says(RAN, lie, ("She had a daughter.", "gave birth"))) as model:
        summary = await summarize(tmp_path, model, STORY)
    assert "She had a daughter." not in summary.sentences
    assert "Helen gave birth" in summary.summary


async def test_a_name_is_supported_by_the_sentence_that_a_pronoun_points_to(tmp_path):
    claim = "Old Marta lived alone in a toll house."
    with model_that(says((claim, "lived alone"))) as model:
        summary = await summarize(tmp_path, model, STORY)
    assert summary.summary == claim
    assert cited(summary, STORY, 0).startswith("Marta Quill")


async def test_useless_citations_are_found_again_from_the_words(tmp_path):
    with model_that(lambda lines: [(KEPT[0], [0, 999])]) as model:
        summary = await summarize(tmp_path, model, STORY)
    assert summary.summary == KEPT[0]
    assert "voted to keep" in cited(summary, STORY, 0)


@pytest.mark.parametrize("reply", [[], [("Lorem ipsum.", [1])], [("渡船保住了。", [1])]])
async def test_a_useless_draft_degrades_to_true_sentences(tmp_path, reply):
    with model_that(lambda lines: reply) as model:
        summary = await summarize(tmp_path, model, STORY, limit=80)
    assert 30 < len(summary.summary.split()) <= 80
    assert all(sentence in STORY for sentence in summary.sentences)


@pytest.mark.parametrize("limit", [1, 9, 16, 60])
async def test_the_limit_holds_when_the_model_ignores_it(tmp_path, limit):
    with model_that(lambda lines: [(line, [number]) for number, line in lines]) as model:
        summary = await summarize(tmp_path, model, STORY, limit=limit)
    assert 0 < len(summary.summary.split()) <= limit
    assert limit == 1 or all(sentence in STORY for sentence in summary.sentences)


async def test_chinese_is_limited_in_characters(tmp_path):
    text = (
        "老周在渡口撑了三十年船。新桥修好以后，没有人再坐船。后来洪水冲垮了新桥。老周救了全村的人。"
    )
    draft = says(
        ("老周撑船三十年。", "三十"), ("洪水冲垮新桥。", "洪水"), ("老周救了全村。", "全村")
    )
    with model_that(draft) as model:
        summary = await summarize(tmp_path, model, text, limit=20)
    assert summary.summary == "老周撑船三十年。老周救了全村。"
    assert "18 characters" in model.requests[0]["messages"][0]["content"]


async def test_a_long_text_is_read_whole_in_few_calls_and_an_edit_redoes_fewer(tmp_path):
    entries = diary(1500)
    text = "\n\n".join(entries)
    with model_that(first_and_last, context=2000) as model:
        summary = await summarize(tmp_path, model, text)
        first_run = [[line for _, line in numbered(request)] for request in model.requests]
        entries[700] += " The cook went ashore."
        await summarize(tmp_path, model, "\n\n".join(entries))
    reading = [lines for lines in first_run if lines and " ".join(lines) in " ".join(text.split())]
    assert sum(map(len, reading)) == 4 * 1500
    assert len(reading) > 200
    assert len(first_run) <= 1.25 * len(reading)
    assert 1 <= len(model.requests) - len(first_run) <= 0.03 * len(first_run)
    assert "day 0 " in cited(summary, text, 0)
    assert "day 1499 " in cited(summary, text, 1)


@pytest.mark.parametrize(
    "fault",
    [
        Scripted('{"sentences": [', finish_reason="length"),
        Scripted("This model's maximum context length is 512 tokens.", status=400),
    ],
    ids=["cut off", "overflow"],
)
async def test_too_much_at_once_is_retried_on_less(tmp_path, fault):
    with model_that(lambda lines: fault if len(lines) > 15 else first_and_last(lines)) as model:
        summary = await summarize(tmp_path, model, STORY)
    assert summary.summary.endswith("allowed to ring the bell.")


async def test_a_failing_chunk_is_named_and_the_run_resumes_from_it(tmp_path):
    text = "\n\n".join(diary(60))
    broken = ["day 33 "]

    def write(lines):
        if any(phrase in line for phrase in broken for _, line in lines):
            return Scripted("No.", finish_reason="content_filter")
        return first_and_last(lines)

    with model_that(write, context=2000) as model:
        with pytest.raises(ColonyError, match="Cannot summarise characters") as caught:
            await summarize(tmp_path, model, text, key="diary")
        before = len(model.requests)
        broken.clear()
        await summarize(tmp_path, model, text, key="diary")
    assert caught.value.code == "model_refused"
    assert "day 33 " in text[caught.value.details["start"] : caught.value.details["end"]]
    assert len(model.requests) - before <= 3 < before


@pytest.mark.parametrize("text", ["Marta rang the bell.", "ok", "x" * 50_000, "字" * 9000])
async def test_fragments_and_unbroken_lines_are_summarised(tmp_path, text):
    with model_that(lambda lines: [(lines[0][1][:20], [1])], context=4000) as model:
        summary = await summarize(tmp_path, model, text)
    assert summary.summary[:2] == text[:2]
    assert all(0 <= one.start < one.end <= len(text) for one in summary.citations)


async def test_blank_text_is_an_error(tmp_path):
    with ScriptedModel([]) as model, pytest.raises(ColonyError, match="no words") as caught:
        await summarize(tmp_path, model, " \n\n ")
    assert caught.value.code == "invalid_input"


async def test_a_judge_that_approves_anything_has_approved_nothing(tmp_path):
    lie = ("The bridge survived the flood.", "tore away")
    with model_that(says(RAN, lie), gullible=True) as model:
        summary = await summarize(tmp_path, model, STORY, limit=80)
    assert "survived" not in summary.summary
    assert all(sentence in STORY for sentence in summary.sentences)
    assert "false test statement" in summary.note


def nonsense(schema, root, filler):
    """The fullest value that fits the schema."""
    if "$ref" in schema:
        return nonsense(root["$defs"][schema["$ref"].split("/")[-1]], root, filler)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if schema["type"] == "object":
        return {key: nonsense(one, root, filler) for key, one in schema["properties"].items()}
    if schema["type"] == "array":
        return [nonsense(schema["items"], root, filler)] * schema.get("maxItems", 3)
    return {"string": filler, "integer": 1, "number": 1, "boolean": True}[schema["type"]]


@pytest.mark.parametrize("filler", ["", "string", "The barge took the barge. " * 15])
async def test_nonsense_that_fits_the_schema_still_gives_a_true_summary(tmp_path, filler):
    def reply(request):
        schema = request["response_format"]["json_schema"]["schema"]
        return nonsense(schema, schema, filler)

    text = "\n\n".join(diary(100))
    with ScriptedModel(reply, context=2000) as model:
        summary = await summarize(tmp_path, model, text)
    assert summary.sentences
    assert all(sentence in text for sentence in summary.sentences)


def refusing(phrase):
    def write(lines):
        refused = any(phrase in line for _, line in lines)
        return Scripted("No.", finish_reason="content_filter") if refused else first_and_last(lines)

    return model_that(write, context=2000)


async def test_a_partial_result_lists_its_gaps_and_accounts_for_all_the_text(tmp_path):
    text = "\n\n".join(diary(60))
    with refusing("day 33 ") as model:
        summary = await summarize(tmp_path, model, text, partial=True)
    before, gap, after = summary.parts
    assert [part.state for part in summary.parts] == ["read", "failed", "read"]
    assert (before.start, after.end) == (0, len(text))
    assert all(one.end == following.start for one, following in pairwise(summary.parts))
    assert "day 33 " in text[gap.start : gap.end]
    assert summary.coverage == pytest.approx(1 - (gap.end - gap.start) / len(text))
    assert f"Not read: characters {gap.start} to {gap.end}" in summary.render({"text": text})


async def test_a_partial_result_of_nothing_is_a_failure(tmp_path):
    with refusing("day") as model, pytest.raises(ColonyError, match="Cannot summarise"):
        await summarize(tmp_path, model, "\n\n".join(diary(60)), partial=True)


async def test_a_question_goes_with_every_call_and_silent_parts_drop_out(tmp_path):
    def write(lines):
        return [(line, [number]) for number, line in lines if "cook" in line]

    entries = diary(60)
    entries[20] += " The cook went ashore."
    with model_that(write, context=2000) as model:
        summary = await summarize(tmp_path, model, "\n\n".join(entries), question="Who left?")
    assert (summary.summary, summary.coverage) == ("The cook went ashore.", 1)
    writing = [request for request in model.requests if numbered(request)]
    assert all("Who left?" in request["messages"][0]["content"] for request in writing)


def test_an_estimate_asks_nothing_and_is_close_to_the_run(colony, write):
    write("diary.txt", "\n\n".join(diary(300)))
    command = "run", "summarize", "--file", "diary.txt", "--json"
    with model_that(first_and_last, context=2000) as model:
        expected = json.loads(colony(*command, "--estimate", env=model.env).stdout)["usage"]
        assert not model.requests
        spent = json.loads(colony(*command, env=model.env).stdout)["usage"]
    assert expected["model_calls"] == pytest.approx(spent["model_calls"], rel=0.2)
    # The scripted model counts as a small vocabulary does, a large one about a third less.
    assert 0.55 < expected["input_tokens"] / spent["input_tokens"] < 0.85


@pytest.mark.parametrize("name", ["a.md", "a.html", "a.pdf", "a.docx", "-", "folder"])
def test_the_command_reads_documents_of_every_kind(colony, write, name):
    first, last = "Marta ran the ferry.", "The council kept it."
    write("a.md", f"{first}\n\n{last}\n")
    write("a.html", f"<script>track()</script><p>{first}</p><p>{last}</p>")
    write("folder/1.txt", first)
    write("folder/2.html", f"<p>{last}</p>")
    word, book = docx.Document(), FPDF()
    book.set_font("helvetica")
    for sentence in (first, last):
        word.add_paragraph(sentence)
        book.add_page()
        book.cell(text=sentence)
    word.save("a.docx")
    book.output("a.pdf")
    with model_that(lambda lines: [(line, [n]) for n, line in lines if "#" not in line]) as model:
        options = {"env": model.env, "input": f"{first}\n\n{last}"}
        done = colony("run", "summarize", "--file", name, "--json", **options)
    assert json.loads(done.stdout)["result"]["sentences"] == [first, last]


@pytest.mark.parametrize("name", ["en/les_miserables.txt", "zh/sanguo_yanyi.txt"])
async def test_a_whole_novel_is_read(tmp_path, data, name):
    def write(lines):
        return [(line[:300], numbers) for line, numbers in first_and_last(lines)]

    text = (data / "texts" / name).read_text(encoding="utf-8")
    with model_that(write) as model:
        summary = await summarize(tmp_path, model, text)
    assert [(part.start, part.end, part.state) for part in summary.parts] == [
        (0, len(text), "read")
    ]
    shown = sum(len(line) for request in model.requests for _, line in numbered(request))
    assert 0.95 < shown / len(text) < 1.1
    assert summary.citations[-1].end > 0.99 * len(text)


@pytest.mark.real_model
def test_a_real_model_on_the_wire_reads_every_chunk_and_nothing_false_is_printed(colony, write):
    text = "\n\n".join(STORY.split("\n\n")[:7])
    engine = start_engine("HuggingFaceTB/SmolLM2-135M-Instruct", context=2048, slots=2)
    env = {"OPENAI_BASE_URL": engine.base_url, "OPENAI_API_KEY": engine.api_key}
    env |= {"COLONY_MODEL_CONTEXT": "800", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    flags = "--file", write("story.txt", text), "--model", "openai:small", "--limit", 30, "--json"
    try:
        envelope = json.loads(colony("run", "summarize", *flags, env=env).stdout)
    finally:
        engine.stop()
    assert envelope["status"] == "ok", envelope
    summary = Summary(**envelope["result"])
    assert summary.coverage == 1
    assert envelope["usage"]["model_calls"] >= 2  # one for each chunk, whose notes may be useless
    assert envelope["usage"]["input_tokens"] > len(text) // 5
    assert 0 < len(summary.summary.split()) <= 30
    for index, sentence in enumerate(summary.sentences):
        assert (passage := cited(summary, text, index))
        assert not missing(Claim(sentence.removeprefix("[Someone says] "), passage))
