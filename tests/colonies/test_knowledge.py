import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from colonyforge import Runtime
from colonyforge.colonies.knowledge import Shelf, version_key, versions
from colonyforge.errors import ColonyError
from colonyforge.ledger import Entry, Record
from colonyforge.ledger.recall import erase, revoke

HANDBOOK = """
    # Handbook

    ## Refunds

    Money is returned to the original card within 14 days.

    ## Shipping

    Every order leaves the warehouse in two working days.

    Do you deliver abroad?

    Parcels go to Canada and Japan, and customs fees are charged on arrival.
"""
CHINESE = "# 售后\n\n退款会在七个工作日内到账。\n\n订单发货后可以查询物\n流信息。iPhone保修一年。\n"
ORDERS = """
    Order ID,status,total,zip
    ORD-1001,shipped,199,00123
    ORD-1002,lost,250,04567
    ORD-10010,shipped,20,99999
"""


@pytest.fixture
def shelf(tmp_path, write):
    write("k/handbook.md", HANDBOOK)
    write("k/zh/售后 政策.md", CHINESE)
    write("k/orders.csv", ORDERS)
    return Shelf("shop", tmp_path / "k", 3600)


@pytest.fixture
def another(tmp_path):
    return lambda refresh=3600: Shelf("shop", tmp_path / "k", refresh)


def history(ledger, name="handbook.md"):
    return [version.state for version in ledger.under(version_key("shop", name))]


@pytest.mark.parametrize(
    ("query", "file", "line"),
    [
        ("Hi, when will my money be returned?", "handbook.md", 1),
        ("What is the refund policy?", "handbook.md", 1),
        ("delivering to Japan", "handbook.md", 11),
        ('warehouse" OR NOT (*) ^: {', "handbook.md", 7),
        ("请问退款多久可以到账？", "zh/售后 政策.md", 1),
        ("物流", "zh/售后 政策.md", 5),
        ("ＩＰＨＯＮＥ的保修期", "zh/售后 政策.md", 5),
    ],
)
async def test_a_question_finds_its_passage(shelf, ledger, query, file, line):
    best = (await shelf.search(ledger, query, 5))[0]
    assert (best.file, best.line) == (file, line)


@pytest.mark.parametrize(
    "query",
    [
        "",
        "what is the",
        '"*" \0 \ud800',
        "My order was charged twice",
        "I paid 199 two times",
        "status of lost order ORD-9999",
        "order status",
        "parcel arrival time",
        "我的订单被重复扣款了",
        "的",
    ],
)
async def test_sharing_a_common_word_is_no_hit(shelf, ledger, query):
    assert await shelf.search(ledger, query, 5) == []


@pytest.mark.parametrize("query", ["ord-1001", "Was ORD-1001 shipped?", "订单ORD-1001呢", "00123"])
async def test_an_identifier_finds_its_row_and_no_other(shelf, ledger, query):
    [hit] = [hit for hit in await shelf.search(ledger, query, 5) if hit.row]
    row = {"order_id": "ORD-1001", "status": "shipped", "total": "199", "zip": "00123"}
    assert (hit.line, hit.row) == (2, row)


async def test_a_changed_file_supersedes_what_was_cited(shelf, ledger, write):
    [old] = await shelf.search(ledger, "refund", 5)
    answer = Entry(Record("answer", parents=(old.version_id,)), {"data": 14})
    await ledger.append(answer)
    write("k/handbook.md", HANDBOOK.replace("14", "30"))
    assert await shelf.search(ledger, "refund", 5) == [old]  # not due yet

    await shelf.refresh(ledger, force=True)
    [new] = await shelf.search(ledger, "refund", 5)
    assert "30 days" in new.text
    assert ledger.state(answer.record.id) == "revoked"
    assert ledger.latest("revocations:").data["replacement"] == new.version_id
    assert history(ledger, "orders.csv") == ["valid"]
    assert "days" not in str(ledger.get(new.version_id).describe())


async def test_saving_the_same_text_another_way_is_no_change(shelf, another, ledger, tmp_path):
    await shelf.refresh(ledger)
    size = ledger.store.size()
    for path in (tmp_path / "k/handbook.md", tmp_path / "k/orders.csv"):
        path.write_text(path.read_text().rstrip(), encoding="utf-16", newline="\r\n")
    os.utime(tmp_path / "k/zh/售后 政策.md")
    await shelf.refresh(ledger, force=True)
    await another().refresh(ledger)
    assert ledger.store.size() == size


async def test_a_file_removed_between_lives_falls_and_can_return(shelf, another, ledger, write):
    await shelf.refresh(ledger)
    shutil.rmtree("k")
    assert await another().search(ledger, "refund", 5) == []
    assert history(ledger) == ["revoked"]
    write("k/handbook.md", HANDBOOK)
    assert await shelf.search(ledger, "refund", 5)
    assert history(ledger) == ["revoked", "valid"]


async def test_a_stale_index_follows_the_process_that_noticed(shelf, another, ledger, write):
    await shelf.refresh(ledger)
    write("k/handbook.md", "Vouchers never expire.")
    await another().refresh(ledger)
    assert await shelf.search(ledger, "vouchers", 5)
    assert history(ledger) == ["revoked", "valid"]


@pytest.mark.parametrize("withdraw", [revoke, erase])
async def test_a_withdrawn_version_waits_for_a_change(shelf, another, ledger, write, withdraw):
    [hit] = await shelf.search(ledger, "refund", 5)
    await withdraw(ledger, [hit.version_id], by="ana", reason="wrong")
    assert await shelf.search(ledger, "refund", 5) == []
    write("k/handbook.md", HANDBOOK)
    assert await another().search(ledger, "refund", 5) == []
    write("k/handbook.md", HANDBOOK.replace("14", "30"))
    assert await another().search(ledger, "refund", 5)


async def test_a_crash_before_revoking_is_made_good(shelf, another, ledger, write, monkeypatch):
    await shelf.refresh(ledger)
    write("k/handbook.md", "Vouchers never expire.")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(versions, "revoke", lambda *_, **__: 1 / 0)
        await shelf.refresh(ledger, force=True)
    assert history(ledger) == ["valid", "valid"]
    await another().refresh(ledger)
    assert history(ledger) == ["revoked", "valid"]


async def test_racing_processes_and_loops_record_one_version(shelf, another, ledger, write):
    await shelf.refresh(ledger)
    write("k/handbook.md", "Vouchers never expire.")
    script = """if True:
        import asyncio, pathlib
        from colonyforge.colonies.knowledge import Shelf
        from colonyforge.ledger import Ledger
        ledger, shelf = Ledger(pathlib.Path("state")), Shelf("shop", pathlib.Path("k"), 0)
        print(asyncio.run(shelf.search(ledger, "vouchers", 1))[0].version_id)
    """
    process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
    shelves = [another(0) for _ in range(4)] * 2
    searches = [asyncio.to_thread(asyncio.run, s.search(ledger, "vouchers", 1)) for s in shelves]
    seen = {hit.version_id for [hit] in await asyncio.gather(*searches)}
    assert seen == {process.communicate()[0].strip()}
    assert history(ledger) == ["revoked", "valid"]


async def test_an_unreadable_file_is_named_until_it_is_gone(shelf, ledger, tmp_path):
    for name in (".hidden", "~$draft.docx", "notes.md~", "photo.png"):
        (tmp_path / "k" / name).write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    os.mkfifo(tmp_path / "k/pipe")
    assert [problem.details["file"] for problem in shelf.problems()] == ["photo.png", "pipe"]
    with pytest.raises(ColonyError, match=r"photo\.png is not a text file.*pipe"):
        await shelf.search(ledger, "refund", 5)
    (tmp_path / "k/photo.png").unlink()
    (tmp_path / "k/pipe").unlink()
    assert await shelf.search(ledger, "refund", 5)


async def test_an_answer_falls_with_the_file_that_it_cited(write, tmp_path):
    write("p/colonies/shop/colony.yaml", "culture: {knowledge_refresh: 1h}")
    write("p/colonies/shop/knowledge/refunds.md", "Refunds take 14 days.")
    write(
        "p/colonies/shop/forges/ask.py",
        """
        from colonyforge import Context, forge

        @forge
        async def ask(ctx: Context, question: str) -> list[str]:
            return [hit.text for hit in await ctx.knowledge.search(question)]
        """,
    )
    async with Runtime.open(tmp_path / "p") as runtime:
        first = await runtime.execute("ask", {"question": "refund"})
    write("p/colonies/shop/knowledge/refunds.md", "Refunds take 30 days.")
    async with Runtime.open(tmp_path / "p") as runtime:
        second = await runtime.execute("ask", {"question": "refund"})
        assert runtime.ledger.state(first.evidence_id) == "revoked"
    assert (first.result, second.result) == (["Refunds take 14 days."], ["Refunds take 30 days."])
