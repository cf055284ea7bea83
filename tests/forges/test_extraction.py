import pytest

from colonyforge import Context, Runtime, forge
from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges.extraction import extract
from colonyforge.forges.mentions import Mentions

STRING, NUMBER = {"type": "string"}, {"type": "number"}


def needs(optional=None, **required):
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


COMPLAINT = needs({"amount": NUMBER}, order_id=STRING)


@forge
async def fill(ctx: Context, text: str, shape: dict) -> dict:
    return await extract(ctx, text, Contract(shape), "Handle a complaint about a charge.")


async def extracted(text, shape):
    async with Runtime.open() as runtime:
        return (await runtime.execute(fill, {"text": text, "shape": shape})).result


@pytest.fixture
def answers(scripted, monkeypatch):
    def answers(*replies):
        model = scripted(list(replies))
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        return model

    return answers


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (needs({"limit": NUMBER}), {}),
        (needs({"limit": NUMBER}, question=STRING), {"question": "Ｗhy {{ 1 }}?"}),
        (needs({"text": STRING}), {"text": "Ｗhy {{ 1 }}?"}),
    ],
)
async def test_no_model_is_asked_when_there_is_nothing_to_find(answers, shape, expected):
    model = answers()
    assert await extracted("Ｗhy {{ 1 }}?", shape) == expected
    assert not model.requests


@pytest.mark.parametrize(
    ("text", "said", "order", "amount"),
    [
        ("Order ORD-7 cost $1,999.00.", "ord-7", "ORD-7", 1999),
        ("订单Ａ１００２３扣了１９９．５元", "A10023", "A10023", 199.5),
        ("订单88412，199元", "88412", "88412", 199),
        ("订单88412扣了一百九十九元", "88412", "88412", 199),
        ("订单88412扣了两亿元", "88412", "88412", 200_000_000),
        ("订单88412扣了3百万元", "88412", "88412", 3_000_000),
        ("Order #0042, 19,90 €", "0042", "0042", 19.9),
    ],
)
async def test_values_are_found_however_they_are_written(answers, text, said, order, amount):
    answers({"order_id": said, "amount": amount})
    assert await extracted(text, COMPLAINT) == {"order_id": order, "amount": amount}


@pytest.mark.parametrize("said", ["ORD-999", "ORD-12", "123", "ORD", "99", "", None])
async def test_an_identifier_that_is_not_in_the_text_is_missing(answers, said):
    answers({"order_id": said})
    with pytest.raises(ColonyError) as caught:
        await extracted("Order ORD-123 cost 1.99.", COMPLAINT)
    assert (caught.value.code, caught.value.details["missing"]) == ("intent_unclear", ["order_id"])


@pytest.mark.parametrize("amount", [50, 123, 99, -1.99, None])
async def test_an_invented_optional_value_is_left_out(answers, amount):
    answers({"order_id": "ORD-123", "amount": amount, "extra": "cost"})
    assert await extracted("Order ORD-123 cost 1.99.", COMPLAINT) == {"order_id": "ORD-123"}


async def test_nested_values_are_checked_and_categories_are_judged(answers):
    shape = needs(
        kind={"enum": ["double_charge", "other"]},
        customer=needs({"city": STRING}, name=STRING),
        orders={"type": "array", "items": STRING},
        day={"type": "string", "format": "date"},
    )
    given = {"kind": "double_charge", "orders": ["A1", "B2"], "day": "2026-03-05"}
    answers(given | {"customer": {"name": "Li Wei", "city": "Paris"}})
    found = await extracted("Li Wei paid twice for A1 and B2 on March 5th, 2026", shape)
    assert found == given | {"customer": {"name": "Li Wei"}}


@pytest.mark.parametrize(
    ("reason", "kept"),
    [
        ("Double charge of 5 on A1", True),
        ("Double charge of 50", False),
        ("Double charge by Acme", False),
    ],
)
async def test_a_reason_may_be_reworded_but_not_embellished(answers, reason, kept):
    answers({"order_id": "A1", "reason": reason})
    found = await extracted("I paid $5.00 twice for A1", needs({"reason": STRING}, order_id=STRING))
    assert found.get("reason") == (reason if kept else None)


async def test_a_text_longer_than_the_context_is_refused(answers):
    answers()
    with pytest.raises(ColonyError) as caught:
        await extracted("order A1 " * 50_000, COMPLAINT)
    assert caught.value.code == "too_large"


@pytest.mark.parametrize(
    "text",
    [
        "Order 88412 was charged twice, $199, 3 days ago, on my card ending in 4421",
        "尾号4421的卡，订单号88412扣了两次，每次199元，电话13800138000",
    ],
)
def test_a_small_model_is_not_offered_numbers_that_mean_something_else(text):
    assert Mentions(text).candidates("order_id", STRING) == ["88412"]
    assert Mentions(text).candidates("amount", NUMBER) == [199]


@pytest.mark.real_model
async def test_the_embedded_model_finds_an_order_in_chinese():
    found = await extracted("我的订单A10023被扣了两次款", COMPLAINT)
    assert found == {"order_id": "A10023"}
