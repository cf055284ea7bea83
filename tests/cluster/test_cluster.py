import asyncio
import json
import os
import time
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks import cluster
from colonyforge import Client, ColonyError, Runtime, forge, upkeep
from colonyforge.api import Session, recall
from colonyforge.governance import alerts
from colonyforge.ledger import Entry, Ledger, Record, uploads
from colonyforge.ledger.audit import audit


@forge
async def echo(text: str) -> str:
    return text


ECHO = "from colonyforge import forge\n@forge\nasync def echo(text: str) -> str:\n    return text"


def test_replicas_share_tokens_keys_limits_configuration_and_one_signing_key(
    use, postgres, serve, write, tmp_path
):
    use(postgres)
    write("colonies/one/forges/echo.py", ECHO)
    write("colonies/one/colony.yaml", "limits: {rate_per_s: 0.01}")
    one, other = serve(), serve(COLONY_HOME=tmp_path / "elsewhere")
    other.token = one.token
    first = one.execute("echo", {"text": "a"}, key="k")[1]["evidence_id"]
    assert other.execute("echo", {"text": "a"}, key="k")[1]["evidence_id"] == first
    assert other.execute("echo", {"text": "b"})[0] == 429

    change = {
        "colony": "one",
        "changes": {"rate_per_s": None},
        "change_reason": "x",
        "approver_id": "approver",
    }
    change_id = one.send("PUT", "/v1/config", change)[1]["change_id"]
    other.send("POST", f"/v1/config/changes/{change_id}/approve", who="approver")
    assert one.execute("echo", {"text": "b"})[0] == 200
    other.send("POST", f"/v1/evidence/{first}/revoke", {"reason": "x"}, "admin")
    assert one.execute("echo", {"text": "a"}, key="k")[1]["error"]["code"] == "evidence_revoked"
    assert one.send("GET", "/v1/ledger/keys") == other.send("GET", "/v1/ledger/keys")


def test_a_moved_ledger_keeps_its_receipts_keys_and_marks(
    use, postgres, colony, write, monkeypatch
):
    write("colonies/one/forges/echo.py", ECHO)

    def run(text):
        return json.loads(colony("run", "echo", "--text", text, "--key", text, "--json").stdout)

    kept, erased = run("a")["evidence_id"], run("b")["evidence_id"]
    colony("ledger", "erase", erased, "--reason", "asked")
    key = colony("ledger", "key").stdout.strip()
    write("old.json", colony("ledger", "receipt", kept).stdout)
    write("checkpoint", colony("ledger", "checkpoint").stdout)

    use(postgres)
    assert colony("ledger", "move").returncode == 0
    assert (run("a")["evidence_id"], run("b")["error"]["code"]) == (kept, "evidence_erased")
    write("new.json", colony("ledger", "receipt", run("c")["evidence_id"]).stdout)
    assert [
        colony("verify", name, "--key", key).returncode for name in ("old.json", "new.json")
    ] == [0, 0]
    assert colony("ledger", "verify", "--checkpoint", "checkpoint").returncode == 0
    monkeypatch.delenv("COLONY_LEDGER")
    assert "has moved" in run("d")["error"]["message"]


def new_key():
    key = Ed25519PrivateKey.generate()
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


@pytest.mark.parametrize("had_one", [False, True], ids=["new", "after a key in the database"])
def test_a_key_of_ones_own_stays_out_of_the_database(use, postgres, colony, write, had_one):
    use(postgres)
    write("colonies/one/forges/echo.py", ECHO)
    answer = json.loads(colony("run", "echo", "--text", "a", "--json").stdout)["evidence_id"]
    own = {"COLONY_SIGNING_KEY": new_key()}
    trusted = colony("ledger", "key", env={} if had_one else own).stdout.strip()
    if had_one:
        colony("ledger", "rotate", "--to", write("new.pem", own["COLONY_SIGNING_KEY"]))
    write("keys.json", colony("ledger", "keys", env=own).stdout)
    write("receipt.json", colony("ledger", "receipt", answer, env=own).stdout)
    checked = colony("verify", "receipt.json", "--key", trusted, "--rotations", "keys.json")
    assert checked.returncode == 0
    assert "Set COLONY_SIGNING_KEY" in colony("ledger", "checkpoint").stderr
    with closing(Ledger(Path(os.environ["COLONY_HOME"]))) as ledger:
        assert not any(b"PRIVATE" in value for value in ledger.store.all_kept().values())


async def test_erased_content_is_in_none_of_the_tables_files_or_statistics(use, postgres):
    use(postgres)
    async with Runtime.open() as runtime:
        run = runtime.ledger.store._run
        texts = ["platypus", "wombat", f"platypus {os.urandom(20_000).hex()}"]
        ids = [(await runtime.execute(echo, {"text": text})).evidence_id for text in texts]
        run("ANALYZE")

        def traces():
            run("CHECKPOINT")
            [(table,)] = run("SELECT pg_relation_filepath('records')")
            files = (postgres.folder / "data" / table).parent.iterdir()
            samples = run("SELECT histogram_bounds::text FROM pg_stats WHERE attname = 'payload'")
            statistics = run("SELECT pg_relation_filenode('pg_statistic')::text")[0][0]
            held = b"".join(file.read_bytes() for file in files if file.name != statistics)
            return b"platypus" in held, b"platypus".hex() in str(samples)

        assert traces() == (True, True)
        for evidence_id in ids[::2]:
            await recall.erase_evidence(Session(runtime), id=evidence_id, reason="asked")
        assert traces() == (False, False)
        assert runtime.ledger.get(ids[1]).data == "wombat"


def test_a_breaking_edit_is_refused_against_what_the_database_last_saw(
    use, postgres, colony, write
):
    use(postgres)
    write("colonies/one/forges/echo.py", ECHO)
    colony("run", "echo", "--text", "a")
    write("colonies/one/forges/echo.py", ECHO.replace("text: str", "text: str, more: int"))
    assert "as it last ran" in colony("check").stderr


async def test_verifying_names_a_record_that_was_edited_in_the_database(use, postgres):
    use(postgres)
    async with Runtime.open() as runtime:
        answer = (await runtime.execute(echo, {"text": "a"})).evidence_id
        runtime.ledger.store._run(
            "UPDATE records SET payload = payload || 'x' WHERE id = ?", answer
        )
        assert answer in audit(runtime.ledger.store).problems[0]


async def test_a_commit_whose_reply_is_lost_is_acknowledged_once(use, postgres, tmp_path):
    use(postgres)
    with closing(Ledger(tmp_path / "home")) as ledger:
        store, lost = ledger._writer._store, []
        run = store._run

        def lose_one_reply(query, *values):
            rows = run(query, *values)
            if query == "COMMIT" and not lost:
                lost.append(store._db.close())
                run("SELECT 1")
            return rows

        store._run = lose_one_reply
        await ledger.append(Entry(Record("evidence"), {"data": 1}, claims=["key:once"]))
        assert (len(lost), ledger.store.size()) == (1, 1)


def test_an_unreachable_database_is_named_without_its_password(colony):
    pytest.importorskip("psycopg")
    url = f"postgresql://me:hunter2@127.0.0.1:{cluster.free_port()}/x"
    done = colony("token", "list", env={"COLONY_LEDGER": url})
    assert (done.returncode, "COLONY_LEDGER" in done.stderr, "hunter2" in done.stderr) == (
        1,
        True,
        False,
    )


@pytest.mark.both_stores
async def test_a_payload_is_freed_once_uploaded_checked_when_read_and_erased_there(use, s3):
    use(s3)
    async with Runtime.open() as runtime:
        ledger, bucket = runtime.ledger, runtime.ledger.store.bucket()
        ids = [(await runtime.execute(echo, {"text": text})).evidence_id for text in "abc"]
        assert ledger.get(ids[0]).describe()["data_pointer"].startswith("ledger:")
        assert await uploads.upload(ledger, bucket) == 3
        shown = ledger.get(ids[0]).describe()
        assert (shown["data"], shown["data_pointer"]) == (
            "a",
            f"{os.environ['COLONY_PAYLOADS']}/{ids[0]}",
        )
        assert not any(ledger.store.row(ids[0]).local)

        await recall.erase_evidence(Session(runtime), id=ids[1], reason="asked")
        assert (bucket.get(ids[1]), audit(ledger.store).problems) == (b"", [])
        await bucket.put({ids[2]: bucket.get(ids[0])})
        with pytest.raises(ColonyError, match="altered"):
            ledger.get(ids[2])
        assert ids[2] in audit(ledger.store).problems[0]


async def test_while_the_bucket_is_down_nothing_is_freed_and_the_backlog_is_capped(
    use, s3, monkeypatch
):
    use(s3)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{cluster.free_port()}")
    monkeypatch.setenv("COLONY_PAYLOADS_BACKLOG", "1")
    monkeypatch.setattr(upkeep, "_LATE_SECONDS", -1)
    async with Runtime.open() as runtime:
        answer = (await runtime.execute(echo, {"text": "a"})).evidence_id
        with pytest.raises(ColonyError, match="Cannot use the payloads"):
            await uploads.upload(runtime.ledger, runtime.ledger.store.bucket())
        before, chores = (
            alerts.counts["upload_late", ""],
            asyncio.create_task(upkeep.keep_up(runtime, router=True)),
        )
        while not (runtime.ledger.refusal and alerts.counts["upload_late", ""] > before):
            await asyncio.sleep(0.02)
        with pytest.raises(ColonyError, match="wait to be uploaded"):
            await runtime.execute(echo, {"text": "b"})
        chores.cancel()
        assert runtime.ledger.get(answer).data == "a"


async def test_workers_share_a_run_with_only_ids_and_none_is_held_by_a_wait(
    use, postgres, temporal
):
    use(postgres, temporal)
    with cluster.cluster(latency=0.5, concurrency=2) as running:
        (url,) = running.routers(1)
        running.workers(2)
        async with Runtime.open(running.folder) as runtime:
            workers = runtime.router.workers
            temporal_client, queue = (
                await workers.client(),
                f"TaskQueue = '{workers.queue('shop')}'",
            )
            async with Client(
                url, await runtime.tokens.create("me", "admin", by="local")
            ) as client:
                await client.execute("echo", {"text": "quick"})
                job = {"name": "platypus", "chunks": 12, "ask_first": True}
                started = await client.request(
                    "POST", "/v1/execute", intent="job", input=job, background=True
                )
                assert (await cluster.finish(client, started["run_id"]))["status"] == "waiting"
                give_up = time.monotonic() + 60
                while (
                    await temporal_client.count_workflows(
                        f"{queue} AND ExecutionStatus = 'Completed'"
                    )
                ).count != 1:
                    assert time.monotonic() < give_up
                    await asyncio.sleep(0.1)
                await client.request("POST", "/v1/runs/{id}/approve", id=started["run_id"])
                assert (await cluster.finish(client, started["run_id"]))["result"] == 12

        identities = set()
        async for listed in temporal_client.list_workflows(queue):
            history = await temporal_client.get_workflow_handle(listed.id).fetch_history()
            assert len(history.events) < 20
            assert not any(b"platypus" in event.SerializeToString() for event in history.events)
            if listed.id.startswith("ask."):
                identities |= {
                    event.activity_task_started_event_attributes.identity
                    for event in history.events
                }
        assert (len(identities - {""}), len(running.model.requests)) == (2, 12)


async def test_runs_finish_and_nothing_is_lost_or_repeated_when_every_part_fails(
    use, postgres, s3, temporal
):
    use(postgres, s3, temporal)
    assert (await cluster.chaos(postgres, s3, s3_down_seconds=3))["runs"] > 2
