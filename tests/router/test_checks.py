import json
from pathlib import Path

import pytest

from colonyforge import Runtime
from colonyforge.router.checks import check_contracts

EXAMPLES = Path(__file__).parents[2] / "examples"
V1 = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
STRICT = V1 | {"additionalProperties": False}
V2 = STRICT | {"properties": V1["properties"] | {"device_risk_score": {"type": "number"}}}
DEVICE = """
    from pydantic import BaseModel
    from colonyforge import forge

    class Device(BaseModel):
        id: str = "a"
        {field}

    @forge(version="{version}")
    def device({parameters}) -> Device:
        return Device()

    @forge(evidence=["device"])
    def fraud() -> bool:
        return False
"""


@pytest.fixture
def device(write):
    def device(version="v1", field="", parameters=""):
        text = DEVICE.format(version=version, field=field, parameters=parameters)
        write("colonies/risk/forges/device.py", text)

    return device


def concerns(ledger=None):
    return " ".join(each.message for each in check_contracts(Runtime.open(".").project, ledger))


def test_a_new_field_is_refused_while_a_strict_reader_consumes_it(device, write, colony, tmp_path):
    write("schemas/device.json", json.dumps(STRICT))
    device()
    assert colony("check").returncode == 0
    assert not (tmp_path / "state").exists()
    device("v2", "device_risk_score: float = 0")
    done = colony("check")
    assert done.returncode == 1
    assert "device_risk_score" in done.stderr
    assert "'fraud'" in done.stderr
    write("schemas/device.json", json.dumps(V1))
    assert concerns() == ""


async def test_an_edit_in_place_may_widen_but_breaks_only_with_a_new_major_version(device, ledger):
    device()
    async with Runtime.open(".") as runtime:
        await runtime.execute("device")
    device(field="more: int = 0", parameters="hint: str = ''")
    assert concerns(ledger) == ""
    for version in ("v1", "1.1.0"):
        device(version, parameters="hint: str")
        assert "new major version" in concerns(ledger)
    device("v2", parameters="hint: str")
    assert concerns(ledger) == ""


async def test_a_schema_file_that_is_edited_in_place_is_held_to_the_ledger(write, device, ledger):
    device(parameters="id: str = ''")
    entry = {"name": "risk", "schema": "schemas/in_v1.json"}
    write(
        "router.yaml", json.dumps({"intent_mapping": [{"intent": "device", "colonies": [entry]}]})
    )
    write("schemas/in_v1.json", json.dumps(V2))
    async with Runtime.open(".") as runtime:
        await runtime.execute("device", {"id": "a"})
    assert concerns(ledger) == ""
    write("schemas/in_v1.json", json.dumps(STRICT))
    assert "device_risk_score" in concerns(ledger)


@pytest.mark.parametrize(("lowest", "refused"), [("v1", True), ("v2", False)])
def test_callers_of_an_older_version_in_range_must_be_able_to_read_the_answer(
    write, lowest, refused
):
    write("schemas/out_v1.json", json.dumps(STRICT))
    write("schemas/out_v2.json", json.dumps(V2))
    entry = {"name": "a", "endpoint": "http://127.0.0.1/", "output_schema": "schemas/out_v2.json"}
    intent = {"intent": "fraud", "min_version": lowest, "max_version": "v2", "colonies": [entry]}
    write("router.yaml", json.dumps({"intent_mapping": [intent]}))
    assert ("device_risk_score" in concerns()) == refused


@pytest.mark.parametrize(("later", "refused"), [("1.1.0", True), ("v2", False)])
def test_a_schema_file_breaks_its_forerunner_only_with_a_new_major(write, device, later, refused):
    device()
    write("schemas/fact_v1.json", json.dumps(V2))
    write(f"schemas/fact_{later}.json", json.dumps(STRICT))
    assert bool(concerns()) == refused


@pytest.mark.parametrize("folder", sorted(EXAMPLES.rglob("colonies")), ids=lambda p: p.parent.name)
def test_the_examples_pass(folder, colony):
    done = colony("check", folder.parent)
    assert done.returncode == 0, done.stderr
