import asyncio
import re
from pathlib import Path

import pytest

from colonyforge import Client, ColonyError, Context, Runtime, forge
from colonyforge.testing import Scripted

pytestmark = pytest.mark.real_model  # the embeddings are real; the chat model is scripted

BILLING = '''
from colonyforge import forge

@forge(side_effects=True, examples=["I was charged twice", "I want my money back for this order"])
def refund(order_id: str, amount: float | None = None) -> str:
    """Refund an order."""
    with open("refunds.txt", "a") as book:
        print(order_id, file=book)
    return f"refunded {order_id}"
'''
ACCOUNTS = '''
from colonyforge import forge

@forge(examples=["I forgot my password", "I can't log in", "Reset my login details"])
def password(text: str) -> str:
    """Reset a forgotten password."""
    return text
'''
REFUND = "I was charged twice for order A-17"
VAGUE = "The site does not accept my details"
OFF_TOPIC = "What is the tallest mountain on Mars?"


def find_order(request):
    found = re.search(r"A-\d+", request["messages"][-1]["content"])
    return {"order_id": found and found[0]}


@pytest.fixture(autouse=True)
def _project(write):
    write("colonies/billing/forges/refund.py", BILLING)
    write("colonies/accounts/forges/password.py", ACCOUNTS)


@pytest.fixture
def model(scripted):
    return scripted(find_order)


@pytest.fixture
async def desk(model):
    async with Runtime.open(model=model) as runtime:
        yield runtime


def refunds():
    book = Path("refunds.txt")
    return book.read_text().split() if book.exists() else []


async def refusal(work):
    with pytest.raises(ColonyError) as caught:
        await work
    return caught.value


async def test_text_picks_the_intent_and_gives_its_input(desk):
    outcome = await desk.understand(REFUND)
    assert (outcome.colony, outcome.result) == ("billing", "refunded A-17")
    assert outcome.understood["intent"] == "refund"
    assert outcome.understood["input"] == {"order_id": "A-17"}
    assert desk.ledger.get(outcome.evidence_id).data == "refunded A-17"


async def test_a_text_parameter_takes_the_message_without_a_model_call(desk, model):
    text = "I have forgotten my password {{ 7 * 7 }}"
    assert (await desk.understand(text)).result == text
    assert model.requests == []


@pytest.mark.parametrize("text", [OFF_TOPIC, "zxqv plmk", "", " \n"])
async def test_text_that_asks_for_no_intent_runs_nothing(desk, model, text):
    assert (await refusal(desk.understand(text))).code == "intent_unclear"
    assert (model.requests, refunds()) == ([], [])


async def test_a_value_that_the_text_does_not_give_is_never_used(scripted):
    model = scripted(lambda request: {"order_id": "A-17", "amount": 500})
    async with Runtime.open(model=model) as runtime:
        error = await refusal(runtime.understand("I was charged twice"))
        assert (error.code, error.details["missing"]) == ("intent_unclear", ["order_id"])
        assert refunds() == []
        assert (await runtime.understand(REFUND)).understood["input"] == {"order_id": "A-17"}


async def test_the_threshold_of_the_chosen_colony_decides(write, model):
    async def understand(**thresholds):
        for colony, threshold in thresholds.items():
            write(f"colonies/{colony}/colony.yaml", f"culture: {{refusal_threshold: {threshold}}}")
        async with Runtime.open(model=model) as runtime:
            return await runtime.understand(VAGUE)

    understood = (await understand(accounts=0, billing=1)).understood
    assert understood["intent"] == "password"
    error = await refusal(understand(accounts=1, billing=0))
    assert (error.code, error.details["threshold"]) == ("intent_unclear", 1)
    best = {"label": "password", "confidence": understood["confidence"]}
    assert error.details["candidates"][0] == best


async def test_retries_under_a_key_act_once(desk, model):
    outcomes = await asyncio.gather(*(desk.understand(REFUND, key="k") for _ in range(5)))
    assert len({outcome.evidence_id for outcome in outcomes}) == 1
    other = await refusal(desk.understand(REFUND.replace("17", "18"), key="k"))
    assert other.code == "idempotency_conflict"
    assert (refunds(), len(model.requests)) == (["A-17"], 1)


async def test_a_retry_goes_on_after_the_model_failed(scripted):
    model = scripted([Scripted(status=401), {"order_id": "A-17"}])
    async with Runtime.open(model=model) as runtime:
        assert (await refusal(runtime.understand(REFUND, key="k"))).code == "model_unavailable"
        assert (await runtime.understand(REFUND, key="k")).result == "refunded A-17"
    assert refunds() == ["A-17"]


async def test_over_http_text_is_routed_refused_and_acted_on_once(serve, model):
    server = serve(**model.env)

    def send(body, **headers):
        status, answer = server.send("POST", "/v1/execute", body, **headers)
        return status, answer["error"]["code"] if "error" in answer else answer["result"]

    assert send({"text": "I lost my password"}) == (200, "I lost my password")
    assert send({"text": OFF_TOPIC}) == (422, "intent_unclear")
    assert send({"text": REFUND, "intent": "refund"}) == (400, "invalid_input")
    assert send({"text": REFUND}) == (400, "invalid_input")  # it has side effects, and no key
    assert (model.requests, refunds()) == ([], [])

    async with Client(server.url, server.token()) as client:
        outcomes = await asyncio.gather(*(client.understand(REFUND, key="k") for _ in range(5)))
    assert {outcome.understood["input"]["order_id"] for outcome in outcomes} == {"A-17"}
    assert send({"text": REFUND}, Idempotency_Key="k") == (200, "refunded A-17")
    assert refunds() == ["A-17"]


async def test_a_forge_classifies_without_a_chat_model(desk, model):
    @forge
    async def topic(ctx: Context, text: str) -> str:
        delivery = ["Where is my parcel?", "My order has not arrived"]
        return await ctx.classify(text, {"delivery": delivery, "login": ["I can't log in"]})

    assert (await desk.execute(topic, {"text": "My parcel never arrived"})).result == "delivery"
    assert (await refusal(desk.execute(topic, {"text": OFF_TOPIC}))).code == "intent_unclear"
    assert model.requests == []
