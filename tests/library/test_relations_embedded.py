from unicodedata import normalize

import pytest

from colonyforge import ColonyError
from colonyforge.library.relations import Graph, relations

checked = pytest.mark.real_model


async def read(runtime, text):
    graph = Graph(**(await runtime.execute(relations, {"text": text})).result)
    assert all(one.quote == text[one.start : one.end] for one in graph.relations)
    return graph


def names(graph):
    return sorted(sorted([person.name, *person.aliases]) for person in graph.people)


def triples(graph):
    return {(one.a, one.relation, one.b) for one in graph.relations}


async def test_a_couple_who_share_a_surname_are_two_people(runtime):
    graph = await read(runtime, "Monsieur and Madame Roux came in from Lyon. Then Roux sat down.")
    assert names(graph) == [["Madame Roux"], ["Monsieur Roux", "Roux"]]
    assert triples(graph) == {("Madame Roux", "wife of", "Monsieur Roux")}


async def test_titles_given_names_and_ranks_are_aliases(runtime):
    text = (
        "At dawn Thomas Hale said that it would rain. Then Thomas walked out, and it rained. "
        "At noon Tom laughed. Later the Duke of the valley came. All knew Duke Orsin. "
        "Soon Miss Hale smiled, and Mrs. Hale wept."
    )
    assert names(await read(runtime, text)) == [
        ["Duke Orsin", "the Duke"],
        ["Miss Hale"],
        ["Mrs. Hale"],
        ["Thomas", "Thomas Hale", "Tom"],
    ]


async def test_dialogue_joins_those_who_speak_to_each_other(runtime):
    text = "“It is late,” said Mr. Hale.\n\n“It is not,” replied Miss Ward."
    assert triples(await read(runtime, text)) == {("Miss Ward", "talks with", "Mr. Hale")}


async def test_calling_the_same_man_father_twice_makes_him_so(runtime):
    once = "“Come in, father,” said Miss Ward.\n\n“Soon,” said Mr. Hale.\n\nIt rained.\n\n"
    father = ("Mr. Hale", "father of", "Miss Ward")
    assert father not in triples(await read(runtime, once))
    assert triples(await read(runtime, once * 2)) == {father}


@checked
@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Miss Ward was the niece of Mr. Hale.", "niece of"),
        ("Mr. Hale's daughter, Miss Ward, came in.", "daughter of"),
        ("Mr. Hale came in with his cousin Miss Ward.", "cousin of"),
        ("In the spring, Miss Ward married Mr. Hale.", "married to"),
        ("Mr. Hale, whose niece Miss Ward kept bees, came in.", "niece of"),
        ("Miss Ward, now the widow of Mr. Hale, went abroad.", "widow of"),
        ("Miss Ward had been engaged to Mr. Hale for a year.", "engaged to"),
        ("Mr. Hale was rescued by Miss Ward.", "rescues"),
        ("Mr. Hale had two daughters, Miss Cole and Miss Ward.", "daughter of"),
        ("They say Mr. Hale had two daughters, Miss Cole and Miss Ward.", None),
        ("Mr. Hale was not rescued by Miss Ward.", None),
        ("Mr. Hale was rescued by Miss Ward's dog.", None),
        ("Miss Ward was not the niece of Mr. Hale.", None),
        ("Nobody believed that Miss Ward was the niece of Mr. Hale.", None),
        ("If Miss Ward was the niece of Mr. Hale, she hid it.", None),
        ("Miss Ward was the niece of Mr. Hale's cook.", None),
        ("Miss Ward married Mr. Hale's son.", None),
        ("They saw Mr. Hale's aunt, Miss Ward, and the cook.", None),
        ("“Then Miss Ward killed Mr. Hale,” the liar said.", None),
        ("Mr. Cole told the police that Miss Ward was the niece of Mr. Hale.", None),
        ("According to the cook, Miss Ward killed Mr. Hale.", None),
        ("“Miss Ward is Mr. Hale's niece,” the liar said.", None),
        ("Miss Ward was Mr. Hale's niece. Or so the village had it.", None),
        ("It all fitted. Miss Ward had killed Mr. Hale.", None),
        ("In the play, Miss Ward married Mr. Hale.", None),
        ("Miss Ward struck Mr. Hale as a fool.", None),
        ("Miss Ward saved Mr. Hale a seat.", None),
        ("Miss Ward kept bees. She was the niece of Mr. Hale.", "niece of"),
        ("Miss Ward met a stranger. She was the niece of Mr. Hale.", None),
        ("Mr. Hale met Mr. Cole and his cousin Miss Ward there.", None),
    ],
)
async def test_only_what_the_sentence_asserts_is_a_relation(runtime, sentence, expected):
    found = {one for one in triples(await read(runtime, sentence)) if "Miss Ward" in one}
    assert found == ({("Miss Ward", expected, "Mr. Hale")} if expected else set())


@checked
async def test_a_marriage_ends_an_engagement(runtime):
    text = "Miss Ward was engaged to Mr. Hale. A year went by. Miss Ward married Mr. Hale."
    engaged, married = (await read(runtime, text)).relations
    assert (engaged.until, married.until) == (married.since, None)


@checked
async def test_a_divorce_ends_a_marriage_however_it_was_worded(runtime):
    text = "Ann is Tom's wife. A year went by. Ann divorced Tom."
    wife, divorce = (await read(runtime, text)).relations
    assert wife.until == divorce.since


async def test_a_narrator_has_kin_but_not_those_of_a_speaker_or_a_rumour(runtime):
    text = (
        "I grew up by the sea. My father, Henry Moss, was a clerk. My Aunt Ida, my mother's "
        "sister, lived with us. People said that Joan was my wife.\n\n“My cousin Fred is here.”"
    )
    assert triples(await read(runtime, text)) == {
        ("Henry Moss", "father of", "the narrator"),
        ("the narrator's mother", "mother of", "the narrator"),
        ("Aunt Ida", "aunt of", "the narrator"),
        ("Aunt Ida", "sister of", "the narrator's mother"),
    }


async def test_a_chinese_narrator_goes_by_the_name_that_they_give(runtime):
    graph = await read(runtime, "我叫林海。我的妹妹林芳在上海读书。孙丽是我的妻子。")
    assert triples(graph) == {("林芳", "妹妹", "林海"), ("孙丽", "妻子", "林海")}


async def test_chinese_hearsay_is_no_relation_and_a_divorce_ends_a_marriage(runtime):
    text = (
        "张伟是一名医生。他的妻子叫李娜。后来，张伟和李娜离婚了。有人说赵敏是张伟的妹妹。"
        "在戏里，张伟娶了赵敏。\n\n“王强是张伟的儿子。”"
    )
    wife, divorce = (await read(runtime, text)).relations
    assert (wife.a, wife.relation, wife.b, wife.until) == ("李娜", "妻子", "张伟", divorce.since)


async def test_chinese_courtesy_names_and_shortened_names_find_their_bearer(runtime):
    text = (
        "此人姓林，名远，字子明。子明曰：“天晚了。”\n\n周安曰：“且歇。”\n\n"
        "次日，林远大喜。远弟林平引兵来。众视之，乃周安之子周达也。若周达乃林远之子，则大事休矣。"
    )
    graph = await read(runtime, text)
    assert ["子明", "林远"] in names(graph)
    assert triples(graph) == {
        ("周安", "交谈", "林远"),
        ("林平", "弟弟", "林远"),
        ("周达", "儿子", "周安"),
    }
    assert graph.coverage == 0


async def test_modern_chinese_kin_are_found(runtime):
    text = "王小梅是李建国的妻子。李建国说：“回家吧。”\n\n李建国的儿子李强笑道：“好。”"
    assert triples(await read(runtime, text)) == {
        ("王小梅", "妻子", "李建国"),
        ("李强", "儿子", "李建国"),
    }


@pytest.mark.parametrize(
    "text", ["…", "Der Müller ging früh zur Mühle, denn seine Frau schlief noch immer sehr fest."]
)
async def test_text_that_cannot_be_read_is_refused(runtime, text):
    with pytest.raises(ColonyError) as failure:
        await read(runtime, text)
    assert failure.value.code == "invalid_input"


@checked
async def test_boule_de_suif_has_its_travellers_and_couples(runtime, data):
    graph = await read(runtime, (data / "texts/en/boule_de_suif.txt").read_text(encoding="utf-8"))
    couples = {
        ("Madame Loiseau", "wife of", "Monsieur Loiseau"),
        ("Madame Carré-Lamadon", "wife of", "Monsieur Carré-Lamadon"),
        ("Countess Hubert de Bréville", "wife of", "Count Hubert de Bréville"),
    }
    assert couples <= triples(graph)
    others = {"Boule de Suif", "Cornudet", "the old nun", "Sister St. Nicephora"}
    assert others <= {person.name for person in graph.people}


async def test_accents_saved_apart_from_their_letters_change_nothing(runtime):
    graph = await read(runtime, normalize("NFD", "Monsieur and Madame Bréville came in."))
    assert triples(graph) == {("Madame Bréville", "wife of", "Monsieur Bréville")}
