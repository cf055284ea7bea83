import json

import pytest

from colonyforge import ColonyError, Runtime

TEXT = """\
Nadia Rahman hired Tom Weller in 2021. The warehouse in Derby was destroyed by fire on 2023-06-14,
but nobody was hurt. The insurer refused to pay for the stock. Repairs cost £1.2m. The bank lent the
firm money. The auditors did not sign the accounts. Reporters denied that the owner started the
fire. Unsold goods are kept in a shed.
"""


async def check(runtime, claim, text=TEXT):
    return (await runtime.execute("factcheck", {"text": text, "claim": claim})).result


@pytest.mark.real_model
@pytest.mark.parametrize(
    "claim",
    [
        "Tom Weller was hired by Nadia Rahman.",
        "A blaze wrecked the Derby warehouse.",
        "The fire was on June 14, 2023.",
        "No one was injured in the fire.",
        "The insurer would not cover the stock.",
        "The repairs cost 1,200,000 pounds.",
        "The firm borrowed money from the bank.",
        "The accounts were not signed by the auditors.",
    ],
)
async def test_a_paraphrase_is_supported(runtime, claim):
    found = await check(runtime, claim)
    assert found["supported"], found


@pytest.mark.real_model
@pytest.mark.parametrize(
    "claim",
    [
        "Tom Weller hired Nadia Rahman in 2021.",
        "Nadia Rahman was hired by Tom Weller in 2021.",
        "Nadia Rahman didn't hire Tom Weller in 2021.",
        "Sara Rahman hired Tom Weller in 2021.",
        "Nadia Rahman hired Tom Weller in 2023.",
        "The warehouse in Leeds was destroyed by a fire.",
        "The fire was on 14 July 2023.",
        "The insurer agreed to pay for the stock.",
        "Repairs cost $1.2m.",
        "The firm lent the bank money.",
        "The auditors signed the accounts.",
        "The owner started the fire.",
        "Sold goods are kept in a shed.",
        "The bank lent the firm money. The firm then went bankrupt.",
    ],
)
async def test_a_near_copy_that_says_something_else_is_not(runtime, claim):
    found = await check(runtime, claim)
    assert not found["supported"], found


@pytest.mark.real_model
def test_the_command_cites_one_sentence_of_a_long_file(colony, write):
    filler = "".join(f"Crate {number} was weighed and put on a shelf. " for number in range(5000))
    text = f"{filler}\n\n{TEXT}\n{filler}"
    claim = "The firm got a loan from the bank."
    done = colony("run", "factcheck", "--file", write("long.txt", text), "--claim", claim, "--json")
    found = json.loads(done.stdout)["result"]
    cited = [text[span["start"] : span["end"]] for span in found["citations"]]
    assert (found["supported"], cited) == (True, ["The bank lent the\nfirm money."])


async def test_chinese_is_supported_only_word_for_word(runtime):
    claims = ["月费是四百元。", "月费是五百元。", "每月收费400元。", "供应商承担损失。"]
    found = [await check(runtime, claim, "月费是四百元。供应商不承担损失。") for claim in claims]
    assert [one["supported"] for one in found] == [True, False, False, False]


@pytest.mark.real_model
@pytest.mark.parametrize(("threshold", "expected"), [(0, [True, False]), (1, [False, False])])
async def test_the_colony_sets_the_threshold_but_cannot_let_a_false_figure_pass(
    write, tmp_path, threshold, expected
):
    write("colonies/desk/colony.yaml", f"culture: {{refusal_threshold: {threshold}}}")
    write(
        "colonies/desk/forges/vet.py",
        """
        from colonyforge import Context, forge

        @forge
        async def vet(ctx: Context, text: str, claims: list[str]) -> list[bool]:
            return [(await ctx.call("factcheck", text=text, claim=c))["supported"] for c in claims]
        """,
    )
    params = {"text": TEXT, "claims": ["The bank gave the firm a loan.", "Repairs cost £7m."]}
    async with Runtime.open(tmp_path) as runtime:
        assert (await runtime.execute("vet", params)).result == expected


async def test_a_hosted_model_judges_what_code_cannot_settle(scripted):
    model = scripted([{"verdicts": [{"id": 1, "supported": True}]}])
    async with Runtime.open(model=model) as runtime:
        assert not (await check(runtime, "Repairs cost £7m."))["supported"]
        assert (await check(runtime, "The bank gave the firm a loan."))["supported"]
    assert len(model.requests) == 1


@pytest.mark.parametrize(("text", "claim"), [(" ", "It rained."), (TEXT, "...")])
async def test_a_blank_text_or_claim_is_refused(runtime, text, claim):
    with pytest.raises(ColonyError, match="has no words"):
        await check(runtime, claim, text)
