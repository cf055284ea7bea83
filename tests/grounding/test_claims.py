import json

import pytest

from colonyforge import ColonyError, Context, Runtime, forge
from colonyforge.grounding import Claim, check, missing
from colonyforge.testing import Scripted, ScriptedModel

PASSAGE = "In 1998 Zoë Hart paid twenty-six francs for 1,200 nails and a boat worth 2.5 million."


async def supported(home, model, *claims):
    @forge
    async def judge(ctx: Context) -> list[bool]:
        return [verdict.supported for verdict in await check(ctx, claims)]

    async with Runtime.open(model=model, home=home) as runtime:
        return (await runtime.execute(judge)).result


def verdicts(*rulings):
    return {"verdicts": [{"id": number, "supported": ruling} for number, ruling in rulings]}


@pytest.mark.parametrize(
    ("claim", "passage", "absent"),
    [
        ("The buyer, Zoe Hart, paid 26 francs for 1200 nails.", PASSAGE, []),
        ("Hart's boat, one of many, was worth 2,500,000.", PASSAGE, []),
        ("It was Zoë Hunt who paid twenty francs in 1989.", PASSAGE, ["Hunt", "1989", "20"]),
        ("The boat was worth 2.5 billion.", PASSAGE, ["2500000000"]),
        ("He had 305 sheep.", "He had three hundred and five sheep.", []),
        ("他在1921年欠了19个钱。", "一九二一年，他还欠十九个钱。", []),
        ("他欠了九十个钱。", "他还欠十九个钱。", ["90"]),
    ],
)
def test_code_finds_the_names_and_numbers_that_the_passage_lacks(claim, passage, absent):
    assert missing(Claim(claim, passage)) == absent


async def test_the_judge_is_not_asked_what_code_can_settle(tmp_path):
    claims = [Claim(text, PASSAGE) for text in (PASSAGE, "Hart paid 27 francs.", "It rained.", "")]
    with ScriptedModel([]) as model:
        assert await supported(tmp_path, model, *claims) == [True, False, False, False]
    assert model.requests == []


async def test_words_lifted_from_a_denial_still_go_to_the_judge(tmp_path):
    claim = Claim("the cook stole it.", "Nobody believes that the cook stole it.")
    with ScriptedModel([verdicts((1, False))]) as model:
        assert await supported(tmp_path, model, claim) == [False]
    assert json.loads(model.requests[0]["messages"][-1]["content"])["passage"] == claim.passage


async def test_a_missing_or_contradictory_verdict_is_not_an_approval(tmp_path):
    claims = [Claim(f"Hart bought {thing}.", PASSAGE) for thing in ("nails", "a boat", "francs")]
    with ScriptedModel([verdicts((1, True), (2, True), (2, False))]) as model:
        assert await supported(tmp_path, model, *claims) == [True, False, False]
    with ScriptedModel([verdicts((1, True), (9, True))]) as model:
        assert await supported(tmp_path / "again", model, *claims) == [True, False, False]


async def test_a_judge_that_talks_nonsense_has_not_approved(tmp_path):
    with ScriptedModel(lambda request: "Looks fine to me.") as model:
        assert await supported(tmp_path, model, Claim("Hart bought nails.", PASSAGE)) == [False]


async def test_a_judge_that_cannot_be_reached_fails_the_run(tmp_path):
    with ScriptedModel([Scripted("no", status=401)]) as model, pytest.raises(ColonyError):
        await supported(tmp_path, model, Claim("Hart bought nails.", PASSAGE))


@pytest.mark.real_model
async def test_the_embedded_judge_reads_english_and_approves_nothing_else(tmp_path):
    passage = "The ferry sank in the storm, and every passenger was rescued."
    claims = [
        Claim("The passengers were rescued.", passage),
        Claim("The passengers drowned.", passage),
        Claim("渡船沉了。", "渡船在暴风雨中沉了。"),
    ]
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    assert await supported(tmp_path, model, *claims) == [True, False, False]


@pytest.mark.parametrize(
    ("spelt", "figure"),
    [
        ("一万五", "15000"),
        ("三百五", "350"),
        ("三百零五", "305"),
        ("一亿两千万", "120000000"),
        ("三万亿", "3000000000000"),
        ("two million three hundred thousand", "2300000"),
    ],
)
def test_a_number_in_words_equals_its_figure_and_no_other(spelt, figure):
    assert not missing(Claim(f"sum {figure}", f"sum {spelt}"))
    assert missing(Claim(f"sum {figure}0", f"sum {spelt}"))
