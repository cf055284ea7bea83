import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, field_validator

from colonyforge import ColonyError, Contract
from colonyforge.contracts.loading import load_contract
from colonyforge.contracts.versions import Version

DRAFTS = {
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}


@pytest.mark.parametrize("draft", DRAFTS)
def test_the_official_suite_passes(data, draft):
    suite = data / "spec/jsonschema"

    def remote(uri):
        path = suite / "remotes" / uri.removeprefix("http://localhost:1234/")
        return json.loads(path.read_bytes())

    wrong, cases = [], 0
    for file in sorted((suite / draft).glob("*.json")):
        for group in json.loads(file.read_bytes()):
            schema = group["schema"]
            if isinstance(schema, dict):
                schema = {"$schema": DRAFTS[draft]} | schema
            contract = Contract(schema, retriever=remote)
            for case in group["tests"]:
                cases += 1
                if (not contract.problems(case["data"])) != case["valid"]:
                    wrong.append((file.name, group["description"], case["description"]))
    assert cases > 700
    assert wrong == []


class Line(BaseModel, extra="forbid"):
    amount: Annotated[int, Field(gt=0)]
    due: date | None = None

    @field_validator("amount")
    @classmethod
    def _not_thirteen(cls, amount):
        if amount == 13:
            raise ValueError("is unlucky")
        return amount


@dataclass
class Order:
    lines: list[Line]
    gift: Line | None = None


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({}, "lines: is required"),
        ({"lines": [{"amount": 1}, {"amount": "2"}]}, 'lines[1].amount: "2" is not of type'),
        ({"lines": [{"amount": 1, "dew": None}]}, "lines[0].dew: is not a known field. Did you"),
        ({"lines": [], "gift": {"amount": 0}}, "gift.amount: 0 is less than"),
        ({"lines": [{"amount": 13}]}, "lines[0].amount: is unlucky"),
        ({"lines": [{"amount": 1, "due": "soon"}]}, "lines[0].due: Input should be a valid date"),
    ],
)
def test_a_problem_names_its_field(value, problem):
    assert Contract.of(Order).problems(value)[0].startswith(problem)


def test_a_valid_value_loads_as_its_type():
    order = Contract.of(Order).load({"lines": [{"amount": 2, "due": "2027-01-02"}]}, "", "")
    assert order == Order([Line(amount=2, due=date(2027, 1, 2))])


def test_a_problem_with_a_huge_value_is_short():
    (problem,) = Contract({"maxLength": 3}).problems("x" * 1_000_000)
    assert len(problem) < 300
    assert problem.endswith("is longer than 3 characters")


def test_a_pattern_cannot_backtrack_without_end():
    assert Contract({"pattern": r"^(a+)+\1$"}).problems("a" * 200 + "b")


@pytest.mark.parametrize("recursive", [False, True])
def test_a_schema_file_may_refer_to_its_neighbours(write, tmp_path, recursive):
    child = {"$ref": "#"} if recursive else {}
    write("shared/id.json", json.dumps({"type": "object", "properties": {"child": child}}))
    path = write("schemas/a.json", '{"properties": {"id": {"$ref": "../shared/id.json"}}}')
    contract = load_contract(path, tmp_path)
    assert contract.problems({"id": 1})
    assert bool(Contract(contract.schema).problems({"id": {"child": 1}})) == recursive


@pytest.mark.parametrize("again", ["#", "list.json#/items", "node.json"])
def test_schema_files_may_refer_to_themselves_and_to_each_other(write, tmp_path, again):
    kids = {"type": "array", "items": {"$ref": again}}
    write("node.json", json.dumps({"type": "object", "properties": {"kids": kids}}))
    contract = load_contract(write("list.json", '{"items": {"$ref": "node.json"}}'), tmp_path)
    assert contract.problems([{"kids": [{"kids": [{"kids": []}]}]}]) == []
    assert contract.problems([{"kids": [{"kids": [{"kids": 1}]}]}])


def test_a_reference_is_never_fetched(write, tmp_path, scripted):
    server = scripted([])
    path = write("a.json", json.dumps({"$ref": f"{server.url}/schema.json"}))
    with pytest.raises(ColonyError, match="project's own files"):
        load_contract(path, tmp_path)
    with pytest.raises(ColonyError, match="Retrieval is disabled"):
        Contract({"$ref": f"{server.url}/schema.json"})


def test_a_broken_schema_is_reported_with_its_line(write, tmp_path):
    path = write("a.yaml", "type: object\nproperties:\n  n: {type: numbr}\n")
    with pytest.raises(ColonyError, match=r"a\.yaml:3: .*properties\.n\.type"):
        load_contract(path, tmp_path)


def test_versions_compare_by_number():
    assert Version.parse("v2") == Version.parse("2.0.0") < Version.parse("v10")
    assert Version.of_file("schemas/fraud_v2.json") == Version.parse("v2")


@pytest.mark.parametrize("text", ["2", "1.2", "v1.2", "V1", "v01", "1.2.3-rc1", "v1\n", "v١", ""])
def test_nothing_else_is_a_version(text):
    assert Version.parse(text) is None
