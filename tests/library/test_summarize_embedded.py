from pathlib import Path

import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.library.summarize import Summary
from colonyforge.library.summarize.condense import openings
from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.result import join
from colonyforge.library.summarize.source import Source
from colonyforge.testing import Scripted, ScriptedModel

STORY = (Path(__file__).parents[2] / "examples" / "story.txt").read_text(encoding="utf-8")
CAST = "We all knew Anna and Boris, and we liked Anna and Boris. " + "It rained. " * 10 + "\n\n"


def quoted(text, phrase):
    """What is printed if the sentence with this phrase is chosen, or None if it never can be."""
    extractor = Extractor(Source(text))
    [index] = [n for n, one in enumerate(extractor.source.sentences) if phrase in one.text]
    excerpt = extractor.references.excerpt(index)
    return excerpt and join(extractor.quote(excerpt), extractor.source.space)


@pytest.mark.parametrize(
    ("passage", "expected"),
    [
        ("Anna slept. Boris stole his own horse.", "Boris stole his own horse."),
        ("Boris woke. He dressed. He stole a horse.", "Boris woke.\nHe stole a horse."),
        (
            "Boris woke. The cook came. He stole a horse.",
            "Boris woke. The cook came. He stole a horse.",
        ),
        ("Boris woke. Anna stole a horse for him.", "Boris woke. Anna stole a horse for him."),
        ("Boris woke. The poor man stole a horse.", "Boris woke. The poor man stole a horse."),
        ("It was late. Anna said:\n\n“I stole it.”", "Anna said: “I stole it.”"),
        ("“Listen,” said Anna. “I stole it.”", "“Listen,” said Anna. “I stole it.”"),
        ("Anna sold 'em all. It was late. Boris stole a horse.", "Boris stole a horse."),
        ("“Well?” said Anna.\n\n“I stole it.”", "[Someone says] “I stole it.”"),
        ("Boris came in. “He stole it,” said Anna.", "Boris came in. “He stole it,” said Anna."),
        ("The soldiers came. They stole a horse.", "The soldiers came. They stole a horse."),
        (
            f"Anna said: “Listen. {'The road was long. ' * 9}I stole a horse. Then I slept.”",
            "Anna said: “Listen… I stole a horse.”",
        ),
    ],
)
def test_a_sentence_is_never_quoted_without_what_it_leans_on(passage, expected):
    assert quoted(CAST + passage, "stole") == expected


def test_quotation_marks_that_never_close_do_not_pile_up():
    sentences = Source("“It rained all day. " * 500).sentences
    assert max(len(one.open_after) for one in sentences) < 10


def test_chinese_keeps_its_speakers_and_unspoken_subjects():
    text = "我不想理会。便转身走了。掌柜说，“他来过。”“后来呢？”"
    assert quoted(text, "转身") == "我不想理会。便转身走了。"
    assert quoted(text, "后来") == "[有人说] “后来呢？”"


def test_a_tale_told_by_a_character_is_not_mixed_with_its_frame():
    tale = "".join(f"“I worked at the mill for {years} years.\n\n" for years in range(2, 9))
    text = f"I am a doctor.\n\n{tale}“I left at last.”"
    assert quoted(text, "left") == "I left at last."
    assert quoted(text, "doctor") is None


MAIN = "The mill on the hill above the town was sold in the spring to a merchant from the coast"


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (f"{MAIN}; the price was talked of in every inn for a month afterwards.", [MAIN]),
        (f"{MAIN}, leaving the miller with nothing to his name.", [MAIN]),
        (
            "The old mill on the hill above the town, which "
            "was sold in the spring to a merchant, fell down within a year.",
            [],
        ),
        (f"{MAIN}; or so it was said in every inn for a month afterwards.", []),
        (f"If {MAIN}, and the price was a fair one, nobody here has heard of it.", []),
    ],
)
def test_a_sentence_is_shortened_only_where_the_rest_changes_nothing(sentence, expected):
    assert openings(Source(sentence).sentences[0]) == expected


async def summarize(home, model, text, **params):
    async with Runtime.open(model=model, home=home) as runtime:
        return Summary(**(await runtime.execute("summarize", {"text": text, **params})).result)


def small_model():
    model = ScriptedModel(
        lambda request: dict.fromkeys(
            ["problem", "decision", "outcome"], "A dragon eats 40 people."
        )
    )
    model.embedded = True
    return model


@pytest.mark.real_model
async def test_a_real_small_model_gives_a_true_summary_with_the_hero_and_the_ending(tmp_path):
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    summary = await summarize(tmp_path, model, STORY, limit=120)
    assert 60 < len(summary.summary.split()) <= 120
    assert summary.summary.startswith("Marta Quill had run the ferry")
    assert summary.summary.endswith("allowed to ring the bell.")
    assert summary.coverage == 1
    for index, sentence in enumerate(summary.sentences):
        spans = [STORY[one.start : one.end] for one in summary.citations if one.sentence == index]
        assert " ".join(spans).startswith(sentence.rstrip("…"))


@pytest.mark.real_model
async def test_a_long_text_is_read_in_part_and_the_retelling_is_never_printed(tmp_path):
    with small_model() as model:
        summary = await summarize(tmp_path, model, STORY * 15)
    shown = sum(len(request["messages"][-1]["content"]) for request in model.requests)
    assert summary.coverage == pytest.approx(shown / len(STORY * 15), rel=0.15)
    assert summary.coverage < 0.5
    assert {part.state for part in summary.parts} == {"read", "excluded"}
    assert sum(part.end - part.start for part in summary.parts) == len(STORY * 15)
    assert "dragon" not in summary.summary
    assert len(set(summary.sentences)) == len(summary.sentences)


@pytest.mark.real_model
@pytest.mark.parametrize("text", ["The boat sank.", "The boat sank. Nobody was hurt.", "ok"])
async def test_a_fragment_is_its_own_summary(tmp_path, text):
    with small_model() as model:
        assert (await summarize(tmp_path, model, text)).summary == text


@pytest.mark.real_model
async def test_events_are_quoted_before_scenery(tmp_path):
    with small_model() as model:
        summary = (await summarize(tmp_path, model, STORY)).summary
    assert all(event in summary for event in ("flood tore away", "gave birth", "voted to keep"))
    assert "fields turned to ponds" not in summary


@pytest.mark.real_model
async def test_a_question_decides_what_is_quoted(tmp_path):
    with small_model() as model:
        summary = await summarize(tmp_path, model, STORY, limit=30, question="How wet was October?")
    assert "October was the wettest" in summary.summary


@pytest.mark.real_model
async def test_a_failing_stretch_fails_the_run_unless_a_partial_result_will_do(tmp_path):
    def reply(request):
        if "gave birth" in request["messages"][-1]["content"]:
            return Scripted("No.", finish_reason="content_filter")
        return dict.fromkeys(["problem", "decision", "outcome"], "The ferry.")

    with ScriptedModel(reply) as model:
        model.embedded = True
        with pytest.raises(ColonyError, match="Cannot summarise characters"):
            await summarize(tmp_path, model, STORY)
        summary = await summarize(tmp_path, model, STORY, partial=True)
    assert [part.state for part in summary.parts] == ["read", "failed"]
