import asyncio
import json
import shutil
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import pytest
from click.testing import CliRunner

from colonyforge import cli
from colonyforge.ledger import Entry, Record
from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.recall import revoke


def command(*args, exits=0):
    done = CliRunner().invoke(cli.colony, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == exits, done.output
    return done


def save(name, *args, encoding="utf-8", newline="\n"):
    Path(name).write_text(command("ledger", *args).stdout, encoding=encoding, newline=newline)


@pytest.fixture
def ids(ledger):
    async def fill():
        entries = [Entry(Record("answer"), {"data": f"sum {number} €"}) for number in range(5)]
        await asyncio.gather(*map(ledger.append, entries))
        return [entry.record.id for entry in entries]

    return asyncio.run(fill())


def test_a_receipt_is_checked_with_no_ledger_and_its_limits_are_stated(ids, colony, tmp_path):
    save("receipt.json", "receipt", ids[2])
    key = command("ledger", "key").stdout.strip()
    done = colony("verify", "receipt.json", "--key", key, env={"COLONY_HOME": str(tmp_path / "no")})
    assert done.returncode == 0
    assert all(part in done.stdout for part in ("sum 2 €", "not that it is true", "revocation"))
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_however_they_were_saved(ids, encoding):
    for name, *args in (["receipt", ids[0]], ["key"], ["checkpoint"]):
        save(name, name, *args, encoding=encoding, newline="\r\n")
    command("verify", "receipt", "--key", "key")
    command("ledger", "verify", "--checkpoint", "checkpoint")


@pytest.mark.parametrize("content", [b"", b"\x00\xff\x01" * 50, b"{", b"[]", b'{"a\\nb": 1}'])
def test_a_malformed_file_gets_one_line_and_exit_1(ids, content):
    save("receipt", "receipt", ids[0])
    save("key", "key")
    Path("bad").write_bytes(content)
    for args in (["bad"], ["receipt", "--key", "bad"], ["receipt", "--rotations", "bad"]):
        assert len(command("verify", *args, "--key", "key", exits=1).output.splitlines()) == 1
    command("ledger", "verify", "--checkpoint", "bad", exits=1)


def test_a_revoked_answer_does_not_pass(ids, ledger):
    asyncio.run(revoke(ledger, [ids[1]], by="local", reason="wrong"))
    save("receipt", "receipt", ids[1])
    save("key", "key")
    assert command("verify", "receipt", "--key", "key", exits=1).stdout.startswith("REVOKED")
    report = json.loads(command("verify", "receipt", "--key", "key", "--json", exits=1).stdout)
    assert (report["status"], report["error"]["code"]) == ("error", "evidence_revoked")


def test_receipts_and_checkpoints_outlive_a_rotation(ids):
    save("old.key", "key")
    save("old.json", "receipt", ids[0])
    save("checkpoint", "checkpoint")
    save("new.key", "rotate")
    save("new.json", "receipt", ids[0])
    save("keys.json", "keys")
    command("verify", "old.json", "--key", "new.key", "--key", "old.key")
    command("verify", "new.json", "--key", "old.key", exits=1)
    command("verify", "new.json", "--key", "old.key", "--rotations", "keys.json")
    command("ledger", "verify", "--checkpoint", "checkpoint")


def cut(db):
    db.executescript("DELETE FROM records WHERE seq > 2; UPDATE head SET size = 3")


def rewrite(db):
    """An edit by someone who recomputes the fingerprint and every hash."""
    frontier = merkle.Frontier()
    for seq, leaf, payload in db.execute("SELECT seq, leaf, payload FROM records").fetchall():
        edited = payload.replace(b"sum 1", b"sum 9")
        leaf = leaf.replace(*(sha256(each).hexdigest().encode() for each in (payload, edited)))
        row = leaf, edited, frontier.append(merkle.hash_leaf(leaf)), seq
        db.execute("UPDATE records SET leaf = ?, payload = ?, hashes = ? WHERE seq = ?", row)


@pytest.mark.parametrize(("tamper", "named"), [(cut, "was cut"), (rewrite, "was rewritten")])
def test_only_a_checkpoint_shows_a_cut_tail_or_a_careful_edit(ids, ledger, tamper, named):
    save("checkpoint", "checkpoint")
    save("key", "key")
    tamper(ledger.store.db)
    assert named in command("ledger", "verify", exits=1).stdout
    command("ledger", "receipt", ids[0], exits=1)
    shutil.rmtree(ledger.home / "keys")
    command("ledger", "verify")
    kept = ["--checkpoint", "checkpoint", "--key", "key"]
    assert named in command("ledger", "verify", *kept, exits=1).stdout


def test_proofs_and_receipts_are_served_over_http(serve, write, monkeypatch):
    write(
        "colonies/a/forges/echo.py",
        "from colonyforge import forge\n@forge\ndef echo(text: str) -> str:\n    return text\n",
    )
    server = serve()
    answer = server.execute("echo", {"text": "héllo"})[1]["evidence_id"]
    old = server.send("GET", "/v1/ledger/checkpoint")[1]
    path = f"/v1/evidence/{answer}"
    assert server.send("GET", f"{path}/receipt", who="other:caller")[0] == 403
    assert "result" not in server.send("GET", f"{path}/receipt?payloads=false")[1]
    assert server.send("GET", f"{path}/proof?size=1")[0] == 400
    assert server.send("GET", "/v1/ledger/consistency?old_size=999")[0] == 400

    monkeypatch.setenv("COLONY_URL", server.url)
    monkeypatch.setenv("COLONY_TOKEN", server.token())
    save("receipt", "receipt", answer)
    save("key", "key")
    report = json.loads(command("verify", "receipt", "--key", "key", "--json").stdout)
    assert (report["input"], report["result"]) == ({"text": "héllo"}, "héllo")

    size, root = old["size"], b64decode(old["root"])
    inside = json.loads(command("ledger", "inclusion", answer, "--size", size).stdout)
    leaf, proof = merkle.hash_leaf(inside["leaf"].encode()), list(map(b64decode, inside["proof"]))
    assert merkle.check_inclusion(leaf, inside["index"], size, proof, root)
    grown = json.loads(command("ledger", "consistency", size).stdout)
    proof, new = list(map(b64decode, grown["proof"])), b64decode(grown["checkpoint"].split()[2])
    assert grown["size"] > size and merkle.check_consistency(size, grown["size"], proof, root, new)
