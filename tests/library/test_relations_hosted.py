import json
import re
import tracemalloc
from unicodedata import normalize
from xml.etree import ElementTree

import pytest

from colonyforge import ColonyError, Runtime
from colonyforge.library.relations import Graph, relations
from colonyforge.library.relations.cast import Cast, Member
from colonyforge.models.tokens import estimate_tokens
from colonyforge.testing import Scripted

STORY = "Ann Hale ran the mill. Nobody doubted that she was\nTom’s sister. Tom kept bees."


def filler(count, word="rain"):
    return (
        "".join(f"\n\nOn day {day} the {word} fell on the roofs." for day in range(count)) + "\n\n"
    )


def reading(people=(), found=(), pronouns=()):
    keys = ("a", "relation", "b", "quote", "replaces")
    return {
        "people": [{"name": name, "aliases": aliases} for name, *aliases in people],
        "relations": [dict(zip(keys, one, strict=False)) for one in found],
        "pronouns": [{"pronoun": word, "person": name} for word, name in pronouns],
    }


def reader(replies, approves=lambda claim: True):
    """Gives the reply whose key is in the passage, and judges claims."""

    def script(request):
        lines = [json.loads(line) for line in request["messages"][-1]["content"].splitlines()]
        if "claim" in lines[0]:
            return {"verdicts": [{"id": one["id"], "supported": approves(one)} for one in lines]}
        return next((replies[key] for key in replies if key in lines[0]["passage"]), reading())

    return script


async def read(model, text, **params):
    async with Runtime.open(model=model) as runtime:
        return Graph(**(await runtime.execute(relations, {"text": text, **params})).result)


def cast(graph):
    return {person.name: set(person.aliases) for person in graph.people}


def triples(graph):
    return [(one.a, one.relation, one.b) for one in graph.relations]


SISTER = ("Ann Hale", "sister of", "Tom", "she was Tom's sister")
ANN_AND_TOM = reading([("Ann Hale", "Ann"), ("Tom",)], [SISTER])


async def test_a_quote_is_whole_sentences_of_the_text_and_says_who_is_meant(scripted):
    graph = await read(scripted(reader({"mill": ANN_AND_TOM})), STORY)
    [found] = graph.relations
    assert triples(graph) == [SISTER[:3]]
    assert found.quote == STORY[found.start : found.end] == STORY.removesuffix(" Tom kept bees.")
    assert graph.coverage == 1


async def test_invented_names_and_quotes_and_all_pronouns_are_left_out(scripted):
    reply = reading(
        [("Ann Hale", "she", "Annie"), ("Tom",), ("Zed",), ("She",), ("Nobody",)],
        [
            ("Ann Hale", "wife of", "Tom", "Ann married Tom."),
            ("Zed", "friend of", "Tom", "Tom kept bees."),
            ("she", "sister of", "Tom", "she was Tom's sister"),
        ],
    )
    graph = await read(scripted(reader({"mill": reply})), STORY)
    assert cast(graph) == {"Ann Hale": set(), "Tom": set()}
    assert graph.relations == []
    assert "does not support them: 3." in graph.note


async def test_nonsense_that_fits_the_schema_is_left_out_though_the_judge_approves(scripted):
    reply = reading(
        [("Ann Hale",), ("Tom",), ("the",), ("was",), ("",), ("...",), ("()",)],
        [
            ("Ann Hale", "???", "Tom", "Tom kept bees."),
            ("Ann Hale", "she", "Tom", "Tom kept bees."),
            ("Tom", "friend of", "Tom", "Tom kept bees."),
            ("the", "friend of", "Tom", "Tom kept bees."),
            ("Ann Hale", "friend of", "Tom", ""),
        ],
    )
    graph = await read(scripted(reader({"mill": reply})), STORY)
    assert (set(cast(graph)), graph.relations) == ({"Ann Hale", "Tom"}, [])


@pytest.mark.parametrize(("whose", "is_kept"), [("my", True), ("the", False)])
async def test_there_is_a_narrator_only_where_one_speaks(scripted, whose, is_kept):
    uncle = ("Tom", "uncle of", "the narrator", f"Tom was {whose} uncle")
    model = scripted(reader({"Tom": reading([("Tom",), ("the narrator",)], [uncle])}))
    assert triples(await read(model, f"Tom was {whose} uncle.")) == [uncle[:3]] * is_kept


async def test_a_real_quote_that_the_judge_rejects_is_left_out(scripted):
    reply = reading([("Ann Hale",), ("Tom",)], [SISTER, ("Ann Hale", "hates", "Tom", "kept bees")])
    model = scripted(reader({"mill": reply}, lambda one: "hates" not in one["claim"]))
    assert triples(await read(model, STORY)) == [SISTER[:3]]
    assert len(model.requests) == 2


async def test_the_cast_and_the_pronouns_reach_the_next_chunk(scripted):
    def script(request):
        return reading([("Ann Hale",)], pronouns=[("she", "Ann Hale")])

    model = scripted(script, context=2000)
    await read(model, "Ann Hale ran the mill." + filler(70))
    prompts = [json.loads(request["messages"][-1]["content"]) for request in model.requests]
    assert prompts[0]["known_people"] == []
    assert prompts[1]["known_people"] == [{"name": "Ann Hale", "aliases": []}]
    assert prompts[1]["pronouns"] == ["she = Ann Hale"]


async def test_one_person_under_four_names_in_distant_sections_is_one(scripted):
    scenes = {
        "Ann Hale, or Nan, woke.": reading([("Ann Hale", "Nan")]),
        "The Widow slept.": reading([("The Widow",)]),
        "Nan was The Widow.": reading([("Nan", "The Widow")]),
        "Ann left.": reading([("Ann",)]),
    }
    text = "".join(scene + filler(400, f"rain{n}") for n, scene in enumerate(scenes))
    graph = await read(scripted(reader(scenes), context=2000), text)
    [person] = graph.people
    assert {person.name, *person.aliases} == {"Ann Hale", "Nan", "The Widow", "Ann"}


async def test_two_people_under_one_name_are_two(scripted):
    text = "Monsieur and Madame Roux came. Roux greeted John the cook and John the groom."
    people = [("Monsieur Roux", "Roux"), ("Madame Roux", "Roux"), ("John (cook)", "John")]
    graph = await read(scripted([reading([*people, ("John (groom)", "John")])]), text)
    assert cast(graph) == {
        name: set() for name in ("Monsieur Roux", "Madame Roux", "John (cook)", "John (groom)")
    }


async def test_a_relation_holds_until_another_replaces_it(scripted):
    text = "Ann was a friend of Tom. Years passed. Then Tom became the enemy of Ann."
    found = [
        ("Ann", "friend of", "Tom", "Ann was a friend of Tom."),
        ("Tom", "enemy of", "Ann", "Tom became the enemy of Ann", "friend of"),
    ]
    graph = await read(scripted(reader({"Ann": reading([("Ann",), ("Tom",)], found)})), text)
    friends, enemies = graph.relations
    assert friends.since < friends.until == enemies.since
    assert enemies.until is None


async def test_chinese_names_and_quotes_are_checked_too(scripted):
    text = "林远，字子明。他是周兰的哥哥。"
    reply = reading(
        [("林远", "子明", "他"), ("周兰",)], [("林远", "哥哥", "周兰", "他是周兰的哥哥")]
    )
    graph = await read(scripted(reader({"林远": reply})), text)
    assert cast(graph) == {"林远": {"子明"}, "周兰": set()}
    assert [one.quote for one in graph.relations] == [text]


async def test_prompts_stay_bounded_however_large_the_cast(scripted):
    def script(request):
        passage = json.loads(request["messages"][-1]["content"])["passage"]
        return reading([(name,) for name in re.findall(r"Guest\d+", passage)])

    model = scripted(script, context=2400)
    text = "\n\n".join(f"Guest{number} came in and sat down." for number in range(600))
    assert len((await read(model, text)).people) == 600
    sizes = [sum(estimate_tokens(m["content"]) for m in one["messages"]) for one in model.requests]
    assert max(sizes) < 1700
    expected = relations.estimate(model, text=text)
    assert len(sizes) <= expected.model_calls <= 1.5 * len(sizes)


async def test_a_cut_off_reply_is_asked_again_in_parts(scripted):
    def script(request):
        if len(request["messages"][-1]["content"]) > 3000:
            return Scripted("{", finish_reason="length")
        return reader({"mill": ANN_AND_TOM})(request)

    assert triples(await read(scripted(script), STORY + filler(100))) == [SISTER[:3]]


async def test_a_failing_chunk_is_named_and_a_second_run_repeats_no_other(scripted):
    replies = {"poison": Scripted("no", status=400)}
    model = scripted(reader(replies), context=2000)
    text = filler(300) + "Here is poison."
    with pytest.raises(ColonyError, match="Cannot read characters") as failure:
        await read(model, text)
    assert "poison" in text[failure.value.details["start"] : failure.value.details["end"]]
    replies.clear()
    model.requests.clear()
    await read(model, text)
    assert len(model.requests) == 1


@pytest.mark.parametrize("out", ["graph.pdf", "graph", "missing/graph.dot"])
async def test_a_bad_place_to_write_is_refused_before_any_model_call(scripted, out):
    model = scripted([])
    with pytest.raises(ColonyError) as failure:
        await read(model, STORY, out=out)
    assert (failure.value.code, model.requests) == ("invalid_input", [])


async def test_each_format_is_written_and_labels_stay_text(scripted, tmp_path):
    pytest.importorskip("pygraphviz")
    label = 'sister"]; x -> y [label="\\l <b>'
    model = scripted(reader({"mill": reading([], [("Ann Hale", label, "Tom", SISTER[3])])}))
    for suffix in ("dot", "json", "png", "svg"):
        graph = await read(model, STORY, out=f"graph.{suffix}")
    assert (tmp_path / "graph.dot").read_text() == graph.dot
    assert json.loads((tmp_path / "graph.json").read_text()) == graph.model_dump()
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
    shown = [node.text for node in ElementTree.parse(tmp_path / "graph.svg").findall(".//{*}text")]
    assert " ".join(shown) == f"Tom Ann Hale {label}"


def test_the_command_prints_people_relations_and_coverage(scripted, colony):
    done = colony(
        "run", "relations", "--text", STORY, env=scripted(reader({"mill": ANN_AND_TOM})).env
    )
    assert "Ann Hale (also Ann)" in done.stdout
    assert "Ann Hale —sister of→ Tom" in done.stdout
    assert "The model read 100% of the text." in done.stdout


@pytest.mark.parametrize("arrows", [40, 200])
async def test_a_cast_of_a_hundred_is_drawn_with_every_name_and_label(scripted, tmp_path, arrows):
    pytest.importorskip("pygraphviz")
    guests = [f"Guest{number}" for number in range(100)]
    pairs = [(guests[n % 100], guests[(n + 1 + n // 100) % 100]) for n in range(arrows)]
    found = [(a, "knows", b, f"{a} knows {b}.") for a, b in pairs]
    text = " ".join([*(one[3] for one in found), *(f"{guest} came." for guest in guests)])
    model = scripted(reader({"": reading([(guest,) for guest in guests], found)}))
    await read(model, text, out="graph.svg")
    shown = [node.text for node in ElementTree.parse(tmp_path / "graph.svg").findall(".//{*}text")]
    assert shown.count("knows") == arrows
    assert set(guests) <= set(" ".join(shown).split())


async def test_accents_saved_apart_from_their_letters_change_nothing(scripted):
    text = normalize("NFD", "It rained. Zoë is the sister of Élise Moréno. It cleared.")
    tie = ("Zoë", "sister of", "Élise Moréno", "Zoë is the sister of Élise Moréno")
    graph = await read(
        scripted(reader({"Zoë": reading([("Zoë",), ("Élise Moréno",)], [tie])})), text
    )
    assert triples(graph) == [tie[:3]]
    assert graph.relations[0].quote == normalize("NFD", f"{tie[3]}.")


def test_one_who_is_in_every_scene_costs_little_for_each():
    cast = Cast()
    tracemalloc.start()
    try:
        seen = [cast.add(Member("Ann", {"Ann": None}, {scene})) for scene in range(2000)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert {cast.now(one) for one in seen} == set(cast.members) == {seen[-1]}
    assert peak < 2000 * 2000
