import random
import textwrap
import time
from itertools import pairwise

import pytest

from colonyforge import ColonyError
from colonyforge.forges.split import chunks, pack, sentences, unwrap
from colonyforge.models.tokens import estimate_tokens


def split(text):
    return [unwrap(span.of(text)) for span in sentences(text)]


def prose(count, seed=0):
    rng = random.Random(seed)
    words = ["river", "stone", "lamp", "carried", "beside", "quiet", "harbour", "mended", "old"]

    def sentence():
        return " ".join(rng.choices(words, k=rng.randint(5, 25))).capitalize() + "."

    return [" ".join(sentence() for _ in range(rng.randint(1, 6))) for _ in range(count)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Lee met Mr. J. K. Smith on Jan. 5.", "They paid $3.50, e.g. for tea."],
        ["She moved to the U.S.", "The move went well."],
        ["“Who is there?” she asked.", "“Nobody!”", "He left."],
        ['"Stop." he said, and stopped.', '"Why?"', "Nobody knew..."],
        ["It opened in 1932.[1][12]", "It shut.[^2]", "Nobody came."],
        ["The answer was no.", "See example.com/a.b for No. 7."],
        ["“ ‘It is he!’ ”", "So was I.", "Then it rained."],
        ["他说：“你怎么……”", "“我没有。”"],
        ["他说：“你来了。”", "我没有回答！", "为什么？", "谁知道……也许吧。"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    space = "" if "他" in expected[0] else " "
    assert split(space.join(expected)) == expected


def test_hard_wrapping_does_not_change_the_sentences():
    paragraphs = [*prose(30), "We went to see the old house of Anna Berg in Oslo. " * 9]
    wrapped = "\n\n".join(textwrap.fill(paragraph, 60) for paragraph in paragraphs)
    assert split(wrapped) == split("\n\n".join(paragraphs))


def test_hard_wrapped_chinese_is_joined_without_a_space():
    sentence = "他每天早上都沿着河边走到很远的渡口去等那一班从来不准时的船。"
    assert split(f"{sentence[:20]}\n{sentence[20:]}") == [sentence]


def test_table_rows_and_rules_stand_alone():
    text = "The orders of each region\n=====\n| north | 12,400 | up |\n| south | 9,100 | down |"
    assert split(text) == text.split("\n")


def test_headings_and_list_items_stand_alone():
    text = "Plans\nWe will do these things next year:\n- paint the shed\n2. Sell the boat"
    assert split(text) == text.split("\n")


@pytest.mark.parametrize(
    "text",
    [
        "\n\n  " + "\n\n".join(prose(200)) + "\n\n",
        "天色已经很晚了，他还没有回来。" * 2000,
        "字" * 20_000,
        "x" * 200_000,
        "word " * 20_000,
        " " * 20_000,
        "." * 20_000,
        "a" * 5000 + "🙂" * 5000,
    ],
    ids=["prose", "chinese", "no stops", "one word", "one line", "blank", "dots", "uneven"],
)
def test_chunks_fit_the_budget_and_together_equal_the_source(text):
    pieces = [span.of(text) for span in chunks(text, 300)]
    assert "".join(pieces) == text
    assert max(map(estimate_tokens, pieces)) <= 300
    assert len(pieces) <= 3 * estimate_tokens(text) / 300


def test_an_empty_text_has_no_pieces():
    assert chunks("", 10) == sentences("") == sentences(" \n") == []


def test_a_budget_too_small_for_one_character_is_an_error():
    with pytest.raises(ColonyError, match="cannot hold one character"):
        chunks("你好", 1)


def test_an_edit_changes_only_nearby_chunks():
    paragraphs = prose(600)

    def pieces(parts):
        text = "\n\n".join(parts)
        return {span.of(text) for span in chunks(text, 800)}

    before = pieces(paragraphs)
    assert len(before) > 50
    for place in range(0, 600, 40):
        edited = [*paragraphs[:place], *prose(1, seed=place + 1), *paragraphs[place:]]
        assert 1 <= len(pieces(edited) - before) <= 4


@pytest.mark.parametrize("gap", ["\n\n", " "], ids=["paragraphs", "one line"])
def test_a_text_is_cut_the_same_a_window_at_a_time(monkeypatch, gap):
    text = gap.join(prose(600))
    whole = chunks(text, 300)
    monkeypatch.setattr("colonyforge.forges.split._WINDOW", 5000)
    assert len(text) > 100_000
    assert chunks(text, 300) == whole


def test_no_two_neighbouring_runs_would_fit_together():
    rng = random.Random(1)
    sizes = [rng.randint(1, 40) for _ in range(500)]
    runs = pack(sizes, [rng.random() for _ in sizes], 100)
    totals = [sum(sizes[index] for index in run) for run in runs]
    assert [index for run in runs for index in run] == list(range(500))
    assert max(totals) <= 100 < min(map(sum, pairwise(totals)))


@pytest.mark.parametrize("unit", ["A. ", ".", " ", "\n", "“", "字", "Go on. ", '."'])
def test_repetitive_text_does_not_take_quadratic_time(unit):
    text = "a" + unit * 60_000 + "a"
    started = time.process_time()
    assert chunks(text, 500)[-1].end == len(text)
    assert time.process_time() - started < 5
