import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from colonyforge.api import Session, proofs
from tests.skipping import skip_unless_required

GOPATH = Path("/usr/share/gocode")


@pytest.fixture
def go_check():
    if not shutil.which("go") or not (GOPATH / "src/golang.org/x/mod/sumdb").is_dir():
        skip_unless_required("install golang-go and golang-golang-x-mod-dev")

    def go_check(cases):
        done = subprocess.run(
            ["go", "run", Path(__file__).parent / "gocheck/main.go"],
            env=os.environ | {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOTOOLCHAIN": "local"},
            input="\n".join(map(json.dumps, cases)),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return go_check


async def test_go_accepts_our_checkpoints_and_proofs_and_no_corrupted_one(runtime, go_check):
    session = Session(runtime)
    key = (await proofs.get_keys(session))["key"]
    ids, checkpoints, good = [], [], []
    for number in range(12):
        ids.append(await runtime.record("fact", f"事实 {number}"))
        checkpoints.append(await proofs.get_checkpoint(session))
        for evidence_id, old in zip(ids, checkpoints, strict=True):
            good.append({"key": key, **await proofs.get_receipt(session, id=evidence_id)})
            grown = await proofs.get_consistency_proof(session, old_size=old["size"])
            good.append({"key": key, "old": old["checkpoint"], **grown})
    bad = [case | {"proof": case["proof"][1:]} for case in good if case["proof"]]
    bad += [case | {"checkpoint": case["checkpoint"].replace("\n", "\n1", 1)} for case in good]
    verdicts = go_check(good + bad)
    assert [verdict == "ok" for verdict in verdicts] == [True] * len(good) + [False] * len(bad)
