import json
from pathlib import Path

import pytest

from colonyforge.testing import Scripted

RESTOCK = Path(__file__).parents[2] / "examples/plan/restock.yaml"


def restock(colony, orders, env):
    waiting = colony("run", RESTOCK, "--item", "coffee", "--bags", 20, "--json", env=env, input="")
    assert (waiting.returncode, orders.exists()) == (3, False), waiting.stderr
    done = colony("runs", "approve", json.loads(waiting.stdout)["run_id"], "--json", env=env)
    assert done.returncode == 0, done.stderr
    assert orders.read_text() == "20 coffee\n"
    return json.loads(done.stdout)["result"]


def test_the_order_waits_for_approval(colony, scripted, tmp_path):
    def script(request):
        last = request["messages"][-1]["content"]
        if "Use check_stock" in last:
            return Scripted(tool_calls=[("check_stock", {"item": "coffee"})])
        if "Use place_order" in last:
            return Scripted(tool_calls=[("place_order", {"item": "coffee", "bags": 20})])
        return last

    result = restock(colony, tmp_path / "orders.txt", scripted(script).env)
    assert "4 bags of coffee" in result and "Ordered 20 bags" in result


@pytest.mark.real_model
def test_it_runs_on_the_embedded_model(colony, tmp_path, ledger):
    restock(colony, tmp_path / "orders.txt", {})
    # The note's wording depends on the engine's settings, so only the tools' work is checked.
    assert "4 bags of coffee are in stock." in [step.data for step in ledger.read()]
