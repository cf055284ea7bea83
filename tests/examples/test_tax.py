import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/tax/run.py"


def test_one_command_finds_the_reports_and_one_corrects_them():
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    found, corrected = printed.split("$ colony ledger revoke")[1].split("$ colony ledger recompute")
    assert found.count(" report ") == 2
    assert 'now: "Tax due on books and laptops: 170.00"' in corrected
    assert "2 answers: 1 changed." in corrected
