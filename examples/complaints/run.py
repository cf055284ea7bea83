"""Customers write to a shop: python examples/complaints/run.py [MESSAGE ...]"""

import asyncio
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from shop import database

from colonyforge import ColonyError, Runtime

MESSAGES = [
    "I was charged twice for order ORD-1001. Please give me my money back.",
    "我的订单 ORD-1001 被扣了两次钱，请退款。",
    "My card shows two payments for order ORD-1002.",
    "订单ORD-1003重复扣款了。",
    "I think you billed me twice for ORD-1004.",
    "Why did I pay two times for order ORD-1005?",
    "Order ORD-9999 was charged twice.",
    "How long does delivery take?",
    "退款多久能到账？",
    "Write me a poem about the sea.",
]


async def write_in(runtime: Runtime, text: str) -> str:
    """Send a message three times at once under one key, as an impatient client would."""
    key = uuid4().hex
    tries = [runtime.understand(text, key=key) for _ in range(3)]
    outcome, *_ = await asyncio.gather(*tries, return_exceptions=True)
    if isinstance(outcome, ColonyError) and outcome.code == "intent_unclear":
        return f"[{outcome.code}] {outcome.message}"
    if isinstance(outcome, BaseException):
        raise outcome
    return f"[{outcome.result['outcome']}] {outcome.result['message']}"


async def main(messages: list[str]) -> None:
    async with Runtime.open(Path(__file__).parent) as runtime:
        for text in messages:
            print(f"> {text}\n  {await write_in(runtime, text)}", flush=True)
    with database() as shop:
        for row in shop.execute("SELECT * FROM refunds"):
            print(f"Refund: {row['cents'] / 100:.2f} of payment {row['payment_id']}")
        for row in shop.execute("SELECT * FROM orders WHERE arbitration_id IS NOT NULL"):
            print(f"Order {row['id']}: arbitration {row['arbitration_id']}")


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ["COLONY_HOME"] = home
        asyncio.run(main(sys.argv[1:] or MESSAGES))
