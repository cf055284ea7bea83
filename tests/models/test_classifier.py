from concurrent.futures import ThreadPoolExecutor

import pytest

from colonyforge.errors import ColonyError
from colonyforge.models.classifier import MAX_CHARACTERS, Classifier, rank

real_model = pytest.mark.real_model

DESCRIBED = {
    "refund": ["Refund a customer who was charged twice for an order."],
    "password": ["Reset a user's forgotten password."],
    "summary": ["Summarise a long document."],
}
EXAMPLES = {
    "refund": ["I was charged twice", "I want my money back", "Please refund this order"],
    "password": ["I forgot my password", "I can't log in", "Reset my login details"],
    "delivery": ["Where is my parcel?", "My order has not arrived", "Track my shipment"],
}
PROJECTS = pytest.mark.parametrize(
    "examples",
    [DESCRIBED, EXAMPLES, {"refund": DESCRIBED["refund"]}, {"refund": EXAMPLES["refund"]}],
)


@real_model
@PROJECTS
@pytest.mark.parametrize(
    "text", ["You billed my card two times for one purchase", "我的订单被重复扣款了，请退款"]
)
def test_a_request_in_other_words_is_accepted(examples, text):
    label, confidence = rank(text, examples)[0]
    assert label == "refund"
    assert confidence >= 0.5


@real_model
@PROJECTS
@pytest.mark.parametrize(
    "text", ["Who won the football last night?", "zxqv blorp fnnn", "", "!!!", "今天天气怎么样"]
)
def test_other_topics_and_gibberish_are_unsure(examples, text):
    assert rank(text, examples)[0][1] < 0.5


@real_model
def test_a_text_that_fits_two_labels_is_unsure():
    twins = EXAMPLES | {"chargeback": EXAMPLES["refund"]}
    ranked = rank("I was charged twice", twins)
    assert {label for label, _ in ranked[:2]} == {"refund", "chargeback"}
    assert ranked[0][1] < 0.5


@real_model
@pytest.mark.parametrize("examples", [DESCRIBED, EXAMPLES])
@pytest.mark.parametrize(
    "text", ["I forgot my password and I was charged twice", "我忘记密码了，另外订单被重复扣款了"]
)
def test_a_text_with_two_requests_is_unsure(examples, text):
    assert rank(text, examples)[0][1] < 0.5


@real_model
def test_chinese_examples_serve_both_languages():
    examples = {"refund": ["我要退款", "订单被扣了两次钱"], "delivery": ["我的快递到哪了"]}
    assert rank("包裹怎么还没送到", examples)[0][0] == "delivery"
    assert rank("Give me my money back", examples)[0][0] == "refund"


@real_model
def test_a_label_with_no_examples_goes_by_its_name():
    assert rank("Will it rain?", {"weather_forecast": [], "refund": []})[0][0] == "weather_forecast"


@real_model
def test_the_ranking_depends_on_neither_order_nor_thread():
    shuffled = Classifier({label: texts[::-1] for label, texts in reversed(EXAMPLES.items())})
    with ThreadPoolExecutor(4) as pool:
        rankings = list(pool.map(shuffled.rank, ["Where is my order?"] * 8))
    assert rankings == [rank("Where is my order?", EXAMPLES)] * 8


@real_model
def test_edited_examples_take_effect():
    examples = {"a": ["Play some music"], "b": ["Book a flight"]}
    assert rank("Put on a song", examples)[0][0] == "a"
    examples["b"].append("Put on a song")
    assert rank("Put on a song", examples)[0][0] == "b"


@pytest.mark.parametrize(
    ("text", "examples", "code"),
    [
        ("hello", {}, "invalid_input"),
        ("hello", {"a": [1]}, "invalid_input"),
        pytest.param("a" * (MAX_CHARACTERS + 1), EXAMPLES, "too_large", id="long"),
    ],
)
def test_unusable_input_is_refused(text, examples, code):
    with pytest.raises(ColonyError) as caught:
        rank(text, examples)
    assert caught.value.code == code
