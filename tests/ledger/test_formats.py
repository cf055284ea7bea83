"""A ledger from each released format opens whole. Its fixture is never written again.

`formats/N.sql` is a dump of a ledger of format N, with a record of every common kind, and
`formats/N.json` holds what its users knew: ids, a token, a receipt, a checkpoint and the key.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from colonyforge import ColonyError, Decision, Runtime
from colonyforge.ledger.store import FORMAT_VERSION

FORMATS = Path(__file__).parent / "formats"

FORGES = """
from colonyforge import Context, forge

@forge(evidence=["rate"], reuse=True)
async def quote(ctx: Context, item: str) -> str:
    await ctx.memory.set("last", item)
    return f"{await ctx.ask(item)} at {ctx.evidence['rate']}"

@forge(side_effects=True)
def pay(amount: int) -> int:
    with open("paid", "a") as file:
        print(amount, file=file)
    return amount

@forge
async def order(ctx: Context, amount: int) -> int:
    first = await ctx.call(pay, amount=amount)
    return first + (await ctx.approve("Add a tip?", 1, int)).value
"""


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def known(request, tmp_path, write):
    (home := tmp_path / "state").mkdir()
    with closing(sqlite3.connect(home / "ledger.db")) as db:
        db.executescript((FORMATS / f"{request.param}.sql").read_text(encoding="utf-8"))
    write("colonies/shop/forges/shop.py", FORGES)
    return json.loads((FORMATS / f"{request.param}.json").read_text(encoding="utf-8"))


def test_it_verifies_against_its_checkpoint_and_its_receipt_still_holds(known, colony, write):
    write("checkpoint", known["checkpoint"])
    write("receipt.json", json.dumps(known["receipt"]))
    assert (
        colony("ledger", "verify", "--checkpoint", "checkpoint", "--key", known["key"]).returncode
        == 0
    )
    assert colony("verify", "receipt.json", "--key", known["key"]).returncode == 0


async def test_its_content_states_tokens_and_keys_are_all_there(known):
    async with Runtime.open() as runtime:
        ledger = runtime.ledger
        assert len(ledger.read()) == known["size"]
        assert ledger.get(known["answer"]).data == "绿茶 at 7"
        assert [ledger.state(known[state]) for state in ("revoked", "erased")] == [
            "revoked",
            "erased",
        ]
        assert runtime.tokens.identify(known["token"]) == ("app", "caller")
        assert (await runtime.execute("pay", {"amount": 5}, key="done")).result == 5
        with pytest.raises(ColonyError, match="erased"):
            await runtime.execute("pay", {"amount": 6}, key="erased")
    assert not Path("paid").exists()


async def test_its_waiting_run_goes_on_without_acting_again(known):
    async with Runtime.open() as runtime:
        await runtime.runs.decide(known["waiting"], Decision("approve"))
        assert (await runtime.runs.resume(known["waiting"])).result == 11
    assert not Path("paid").exists()
