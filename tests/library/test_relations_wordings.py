"""The rules for modern prose, the press, family records and plays."""

import pytest

from colonyforge.files.documents import read_document
from colonyforge.library.relations import Graph, relations
from colonyforge.library.relations.mentions import any_of, uses_of

pytestmark = pytest.mark.real_model


async def read(runtime, text):
    return Graph(**(await runtime.execute(relations, {"text": text})).result)


def stated(graph):
    return {f"{one.a} {one.relation} {one.b}" for one in graph.relations}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Marjorie had run the shop. Her nephew Paul did the books.", "Paul nephew of Marjorie"),
        ("Victor was a thin man. He had brought his son Andras.", "Andras son of Victor"),
        ("Tess called her boss, Alan Roe, that evening.", "Alan Roe boss of Tess"),
        ("Ana Costa, who reports to Tom Roe, will lead it.", "Ana Costa reports to Tom Roe"),
        ("Yusuf and Kim were old roommates.", "Yusuf roommate of Kim"),
        ("Oscar (1889-1954) married Helen in the spring.", "Oscar married to Helen"),
        ("Unlike Ann's brother, Tom, she could swim.", "Tom brother of Ann"),
        ("I was ten. Our father, Walt, had been ill.", "Walt father of the narrator"),
        ("I was ten. My mom, Ida, had been ill.", "Ida mother of the narrator"),
        ("Kim married Yusuf's cousin Omar.", "Omar cousin of Yusuf; Kim married to Omar"),
        (
            "Anders was born in 1861, the eldest son of Per Berg and Karin Holm. "
            "He settled in the north, where he married Ingrid.",
            "Anders son of Per Berg; Anders son of Karin Holm; Anders married to Ingrid",
        ),
        (
            "Ann married Tom in 1950. They had two sons, Ben and Sam.",
            "Ann married to Tom; Ben son of Ann; Ben son of Tom; Sam son of Ann; Sam son of Tom",
        ),
        (
            "Mary died at home. She is survived by her daughter, Jill; and her sister, Nora.",
            "Jill daughter of Mary; Nora sister of Mary",
        ),
        (
            "Daniel Roe is to step down. Roe, 67, started the firm with his brother, Luis Roe.",
            "Luis Roe brother of Daniel Roe",
        ),
        (
            "Ann's son, Tom, married Sue Hale. Sue's brother Ben married Jo Ward.",
            "Tom son of Ann; Tom married to Sue Hale; Ben brother of Sue Hale; "
            "Ben married to Jo Ward",
        ),
        ("陈建国的妻子刘桂芳身体不好。", "刘桂芳 妻子 陈建国"),
        ("陈晓雨说：“好。”晓雨的丈夫叫周明。", "周明 丈夫 陈晓雨"),
        ("周明和同事孙婷一起去了杭州。周明说：“好。”", "孙婷 同事 周明"),
        ("陈建国退休那年，女儿陈晓雨回来了。陈建国说：“好。”", "陈晓雨 女儿 陈建国"),
        ("苏梅的哥哥苏建军是司机。", "苏建军 哥哥 苏梅"),
        ("张伟的妹妹刘桂兰做饭。", "刘桂兰 妹妹 张伟"),
    ],
)
async def test_ties_that_are_stated_outright_are_found(runtime, text, expected):
    assert stated(await read(runtime, text)) == set(expected.split("; "))


@pytest.mark.parametrize(
    "text",
    [
        "Mary hated the new tenant. Her son Tom was always shouting.",
        "Tom saw the President on television. His wife Linda stood behind him.",
        "Mary smiled at Sarah. Her husband Tom opened the door.",
        "Mary smiled at Nneka. Her husband Tom opened the door.",
        "Ann never married Tom. They had two sons, Ben and Sam.",
        "张伟的妈妈周日要来。张伟的儿子程序写得好。张伟的妻子安静地坐着。",
        "张伟看见了一个老头。他的儿子王强也在。张伟说：“好。”",
        "张伟去看老朋友，儿子赵磊开的门。张伟说：“好。”",
    ],
)
async def test_a_tie_that_may_be_somebody_elses_is_left_out(runtime, text):
    assert stated(await read(runtime, text)) == set()


async def test_children_are_not_given_to_a_couple_when_others_are_near(runtime):
    text = "Ann married Tom while the neighbours watched with their daughter Sue."
    assert stated(await read(runtime, text)) == {"Ann married to Tom"}


@pytest.mark.parametrize(
    "sentence",
    [
        "Peggy worked for Bell Telephone until 1990. She loved Notre Dame and hated Orlando.",
        "Slack told her that she had forty messages.",
        "Their dog Biscuit sat down. Biscuit loved Peggy.",
        "It was done on Saturdays, badly, and her daughter was cross.",
        "They moved to Tulsa, and her daughter was cross.",
        "Germany is Poland's neighbour.",
        "Harbor Logistics hired Peggy. Harbor said its profits were down.",
    ],
)
async def test_places_firms_and_pets_are_not_people(runtime, sentence):
    graph = await read(runtime, f"Peggy smiled at it all. {sentence}")
    assert [person.name for person in graph.people] == ["Peggy"]


async def test_a_nickname_inside_a_name_is_an_alias(runtime):
    text = 'Margaret "Peggy" Roe, 88, was at home. She was married to James Roe. Peggy smiled.'
    assert stated(await read(runtime, text)) == {'Margaret "Peggy" Roe married to James Roe'}


async def test_a_play_gives_its_cast_list_and_its_replies_but_not_its_jokes(runtime):
    text = (
        "MARGOT, a retired teacher\nLEO, her son\nDINA, Leo's wife\n\nACT ONE\n\n"
        "MARGOT: Have you seen my keys?\nDINA: My sister Ruth has them.\nMARGOT: I see.\n\n"
        "(Enter FELIX.)\n\nFELIX: Dina is my daughter, you know.\nLEO: I doubt it.\n"
        "DINA: So do I.\n"
    )
    graph = await read(runtime, text)
    assert stated(graph) == {
        "Leo son of Margot",
        "Dina wife of Leo",
        "Ruth sister of Dina",
        "Dina talks with Margot",
    }
    assert all(one.quote == text[one.start : one.end] for one in graph.relations)


async def test_a_quote_from_a_folder_names_its_file(runtime, write):
    write("book/1.txt", "It was a wet day in the town.")
    write("book/2.txt", "It cleared.\n\nAnn is the sister of Tom.")
    graph = await read(runtime, read_document("book"))
    assert "2.txt, line 3: Ann is the sister of Tom." in graph.render({})


def test_one_pass_finds_the_longest_name_and_counts_those_inside_it():
    names, text = {"张飞", "张飞龙", "飞龙"}, "张飞龙见张飞"
    assert any_of(names).findall(text) == ["张飞龙", "张飞"]
    assert uses_of(names, text) == {name: text.count(name) for name in names}
