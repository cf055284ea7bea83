"""What a customer is told. A small model invents facts, so it writes none of this."""

import re

from pydantic import BaseModel

WORDING = {
    "refunded": {
        "en": "Sorry, order {order} was charged more than once. We have refunded {amount}.",
        "zh": "很抱歉，订单 {order} 被重复扣款，我们已退还 {amount}。",
    },
    "already_refunded": {
        "en": "The extra {amount} on order {order} has already been refunded.",
        "zh": "订单 {order} 多扣的 {amount} 此前已经退还。",
    },
    "far_apart": {
        "en": "The payments for {order} were too far apart to refund automatically.",
        "zh": "订单 {order} 的几笔付款间隔较长，无法自动退款。",
    },
    "other_address": {
        "en": "The payments for {order} came from different addresses, so we made no refund.",
        "zh": "订单 {order} 的几笔付款来自不同的地址，因此没有退款。",
    },
    "other_amount": {
        "en": "The payments for {order} are of different amounts, so we made no refund.",
        "zh": "订单 {order} 的几笔付款金额不同，因此没有退款。",
    },
    "single_payment": {
        "en": "Our records show only one payment for {order}.",
        "zh": "我们的记录中，订单 {order} 只有一笔付款。",
    },
    "unknown_order": {
        "en": "We have no payment for an order {order}. Please check the number.",
        "zh": "没有查到订单 {order} 的付款，请核对订单号。",
    },
    "answered": {"en": "From our help page: {quote}", "zh": "帮助页面的说明：{quote}"},
    "no_answer": {"en": "We found nothing on that in our help page.", "zh": "帮助页面中没有查到。"},
}


class Reply(BaseModel):
    outcome: str
    message: str


def language(text: str) -> str:
    return "zh" if re.search(r"[\u4e00-\u9fff]", text) else "en"


def reply(outcome: str, text: str, **facts: str) -> Reply:
    """The wording for `outcome`, in the language of the customer's `text`."""
    return Reply(outcome=outcome, message=WORDING[outcome][language(text)].format(**facts))
