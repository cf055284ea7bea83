import asyncio
import shutil
from contextlib import closing

import pytest

from colonyforge.ledger import Entry, Ledger, Policy, Record, feed, lineage, recall
from colonyforge.ledger.backlog import backlog
from colonyforge.ledger.index import INDEX_FILE, SHARD_SIZE, readiness
from colonyforge.ledger.search import Query, catch_up, forget, search
from colonyforge.router.access import LOCAL, Identity

SECRET = "zqxjkvw7731"
ANN = Identity("ann", "caller")


async def add(ledger, data="", kind="evidence", payload=None, **fields):
    entry = Entry(Record(kind, **fields), {"data": data, **(payload or {})})
    await ledger.append(entry)
    return entry.record.id


async def fill(ledger, count, **fields):
    entries = [Entry(Record("reply", **fields), {"data": "filler"}) for _ in range(count)]
    await asyncio.gather(*map(ledger.append, entries))
    return [entry.record.id for entry in entries]


def find(ledger, text="", reader=LOCAL, **filters):
    return [each.id for each in search(ledger, reader, Query(text, **filters))]


def holders(ledger, text=SECRET):
    return {path.name for path in ledger.home.iterdir() if text.encode() in path.read_bytes()}


async def test_english_and_chinese_are_found_but_bookkeeping_is_not(ledger):
    english = await add(ledger, {"Zoë": ["Refunds for INV-2024-7", 4711]}, payload={"step": "map"})
    chinese = await add(ledger, "林黛\n玉用iPhone。宝钗")
    await add(ledger, "玉黛林。黛。玉")
    reply = await add(ledger, None, "reply", {"messages": [{"role": "user", "content": "hello"}]})
    for text in ("refund", "ZOE 4711", "inv-2024-7", "ＩＮＶ"):
        assert find(ledger, text) == [english]
    for text in ("黛玉", "钗", "iphone 宝钗", "用iPhone"):
        assert find(ledger, text) == [chinese]
    assert find(ledger, "hello") == [reply]
    for text in ("map", "step", "user", "data", "2024-inv", "refund 黛玉"):
        assert find(ledger, text) == []


@pytest.mark.parametrize("text", ["cat OR dog", "ca*", "*", '"', "words:cat", "NEAR(cat)", "x\0"])
async def test_text_is_never_query_syntax(ledger, text):
    cat = await add(ledger, "cat")
    assert find(ledger, text) == []
    assert find(ledger, '"cat" -') == [cat]


async def test_fields_times_and_states_filter(ledger):
    old = await add(ledger, colony="tax", name="rule", caller="ann", valid_until=1)
    await asyncio.sleep(0.003)
    reply = await add(ledger, kind="reply", colony="tax-2", model="m:1")
    child = await add(ledger, kind="answer", parents=(reply,))
    moment = ledger.get(reply).record.time
    assert find(ledger, colony="tax") == find(ledger, name="rule", caller="ann") == [old]
    assert find(ledger, until=moment) == find(ledger, state="expired") == [old]
    assert find(ledger, since=moment) == find(ledger, state="valid") == [child, reply]
    assert find(ledger, model="m:1", kind="reply", since=moment) == [reply]
    await recall.revoke(ledger, ["model:m:1"], by="x", reason="wrong")
    later = await add(ledger, parents=(child,))
    assert find(ledger, state="revoked") == [later, child, reply]


async def test_each_reader_finds_exactly_what_they_may_read(ledger):
    policies = [None, Policy(("ann",), ()), Policy(("*",), ()), Policy((), ("caller",))]
    for policy in (*policies, Policy((), ())):
        for caller in ("ann", "bob"):
            await add(ledger, "word", caller=caller, policy=policy)
    for reader in (LOCAL, ANN, Identity("eve", "approver"), Identity("root", "admin")):
        readable = [each.id for each in ledger.read() if reader.may_read(each.record)]
        assert find(ledger, "word", reader) == readable[::-1]
        assert [each.id for each in feed.following(ledger, reader, 0, 99).records] == readable


@pytest.mark.parametrize("told", [True, False])
async def test_erasure_leaves_no_byte_in_the_folder(ledger, told):
    kept = await add(ledger, "kept", caller="ann")
    secret = await add(ledger, f"{SECRET} 龘")
    filler = await fill(ledger, SHARD_SIZE)
    copy = await add(ledger, SECRET, parents=(secret,))
    assert find(ledger, SECRET) == [copy, secret]
    assert INDEX_FILE in holders(ledger, SECRET[2:])
    await recall.erase(ledger, [secret], by="x", reason="asked")
    if told:
        forget(ledger, [ledger.get(each).index for each in (secret, copy)])
    else:
        catch_up(ledger)
    assert not holders(ledger, SECRET[2:])
    assert INDEX_FILE not in holders(ledger, "龘")  # any three bytes may turn up among the hashes
    assert find(ledger, SECRET) == []
    assert find(ledger, state="erased") == [copy, secret]
    assert find(ledger, "filler", since=0, kind="reply")[::500] == filler[::-500]
    assert [each.id for each in feed.latest(ledger, ANN, 5, 5).records] == [kept]


async def test_an_indexer_cannot_race_an_erasure(ledger):
    await add(ledger)
    find(ledger)
    for _ in range(15):
        secret = await add(ledger, SECRET)
        await fill(ledger, 200)
        indexing = asyncio.create_task(asyncio.to_thread(catch_up, ledger))
        await recall.erase(ledger, [secret], by="x", reason="asked")
        await asyncio.to_thread(forget, ledger, [ledger.get(secret).index])
        await indexing
        assert SECRET[2:].encode() not in (ledger.home / INDEX_FILE).read_bytes()


async def test_no_index_is_made_until_someone_searches(ledger):
    await add(ledger, "word")
    catch_up(ledger)
    forget(ledger, [0])
    assert not (ledger.home / INDEX_FILE).exists()


async def test_a_replaced_ledger_or_a_damaged_index_is_noticed(ledger, tmp_path):
    ours = await add(ledger, "ours")
    with closing(Ledger(tmp_path / "other")) as other:
        await add(other, SECRET)
        assert find(other, SECRET)
        shutil.copy(other.home / INDEX_FILE, ledger.home)
    catch_up(ledger)
    assert SECRET[2:].encode() not in (ledger.home / INDEX_FILE).read_bytes()
    assert find(ledger, "ours") == [ours]
    (ledger.home / INDEX_FILE).write_bytes(b"junk" * 999)
    assert find(ledger, "ours") == [ours]


@pytest.mark.parametrize("chained", [True, False])
async def test_lineage_of_ten_thousand_steps_still_reaches_the_source(ledger, chained):
    source = await add(ledger, name="rule")
    steps = [Entry(Record("reply", parents=(source,)), {})]
    for _ in range(9999):
        parent = steps[-1].record.id if chained else source
        steps.append(Entry(Record("reply", parents=(parent,)), {}))
    await asyncio.gather(*map(ledger.append, steps))
    tips = tuple(step.record.id for step in (steps[-1:] if chained else steps))
    answer = await add(ledger, kind="answer", parents=tips)
    for root in (answer, source):
        graph = lineage.lineage(ledger, LOCAL, ledger.get(root).record)
        (fold,) = [node["id"] for node in graph["nodes"] if node["count"] == 10_000]
        edges = {(edge["from"], edge["to"]) for edge in graph["edges"]}
        assert edges == {(source, fold), (fold, answer)}
        assert lineage.remarks(graph) == ["10,000 of 10,002 records are folded."]


async def test_lineage_hides_what_may_not_be_read_and_says_when_it_stops(ledger):
    hidden = await add(ledger, caller="bob")
    mine = ledger.get(await add(ledger, caller="ann", parents=(hidden,))).record
    await fill(ledger, 5, caller="bob", parents=(mine.id,))
    graph = lineage.lineage(ledger, ANN, mine)
    assert [node["id"] for node in graph["nodes"]] == [mine.id]
    assert (graph["edges"], graph["unseen_parents"], graph["truncated"]) == ([], 1, False)
    graph = lineage.lineage(ledger, LOCAL, mine, reach=3)
    assert (graph["records"], graph["truncated"]) == (5, True)


async def test_readiness_begins_the_index_and_waits_for_none_of_it(ledger):
    await fill(ledger, 3 * SHARD_SIZE)
    assert 0 < readiness(ledger) < readiness(ledger) < 1
    catch_up(ledger)
    assert readiness(ledger) == 1


@pytest.mark.both_stores
async def test_a_short_dry_run_lists_part_of_what_falls_and_says_so(ledger):
    source = await add(ledger, name="rule")
    steps = await fill(ledger, 600, parents=(source,))
    answer = await add(ledger, kind="answer", parents=tuple(steps[:2]))
    await add(ledger, name="unrelated")

    async def preview(reach):
        return await recall.revoke(ledger, [source], by="a", reason="b", dry_run=True, reach=reach)

    part = await preview(2)
    assert [each.id for each in part.affected] == [source, steps[0], answer]
    assert part.truncated and (await preview(601)).truncated
    assert await preview(602) == await preview(None)


@pytest.mark.both_stores
async def test_a_backlog_follows_what_is_opened_closed_and_erased(ledger):
    async def under(key):
        await ledger.append(entry := Entry(Record("request"), {"data": ""}, [key]))
        return entry.record.id

    def waiting():
        return [each.id for each in backlog(ledger, "asked:", "closed:")]

    first, second = await under("asked:"), await under("asked:")
    assert waiting() == [second, first]
    closing, third = await under(f"closed:{first}"), await under("asked:")
    assert waiting() == [third, second]
    await recall.erase(ledger, [closing, second], by="a", reason="b")
    assert waiting() == [third, first]
