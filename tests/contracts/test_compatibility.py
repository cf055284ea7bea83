import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from colonyforge.contracts import Contract
from colonyforge.contracts.compatibility import compare, declared

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TEXT, WHOLE, NUMBER = ({"type": name} for name in ("string", "integer", "number"))
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 6, 0.5, 2.5, "", "a", "ab", "b", "abcd", "a@b.co"]
VALUES = [*SCALARS, [], {}, [1, 1], [1, "a"], ["a", 1, 2], {"a": 1, "b": "a"}, {"a": {"a": 0.5}}]
VALUES += [shape for each in SCALARS for shape in ([each], {"a": each}, {"b": each}, {"c": each})]


def fits(schema, value):
    return not Contract.of(schema).faults(value)


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def tree(leaf):
    node = record(value=leaf, below={"type": "array", "items": {"$ref": "#/$defs/node"}})
    return {"$defs": {"node": node}, "$ref": "#/$defs/node"}


def schemas(draft_7, references=True):
    small, names = st.integers(0, 3), st.sampled_from("ab")
    types = st.sampled_from(["string", "integer", "number", "object", "array", "null", "boolean"])
    bounds = ["minimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxProperties"]
    plain = {
        "type": types,
        "enum": st.lists(st.sampled_from(SCALARS), min_size=1, max_size=3, unique_by=repr),
        "multipleOf": st.sampled_from([2, 3]),
        "pattern": st.sampled_from(["^a", "b$", "^[a-c]+$"]),
        "format": st.just("email"),
        "uniqueItems": st.just(True),
        "required": st.lists(names, unique=True),
    } | dict.fromkeys(bounds, small)
    if references:
        plain["$ref"] = st.just("#/definitions/shared")

    def some(keywords):
        chosen = st.lists(st.sampled_from(sorted(keywords)), max_size=3, unique=True)
        return chosen.flatmap(lambda keys: st.fixed_dictionaries({k: keywords[k] for k in keys}))

    inner = some(plain) | st.booleans()
    several = st.lists(inner, min_size=1, max_size=2)
    nested = dict.fromkeys(["not", "if", "then", "additionalProperties", "contains"], inner)
    nested |= dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], several)
    nested |= {"properties": st.dictionaries(names, inner), "additionalItems": inner}
    nested |= {"items": inner | several if draft_7 else inner}
    nested |= {"dependencies" if draft_7 else "dependentSchemas": st.dictionaries(names, inner)}
    return some(plain | nested)


@st.composite
def documents(draw):
    draft_7 = draw(st.booleans())
    shared = {"definitions": {"shared": draw(schemas(draft_7, references=False))}}
    return (DRAFT_7 if draft_7 else {}) | shared | draw(schemas(draft_7))


@settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(documents(), documents())
def test_the_validator_bears_out_every_verdict(reader, writer):
    finding = compare(reader, writer)
    for witness in finding.witnesses:
        assert (finding.verdict, fits(writer, witness), fits(reader, witness)) == (
            "no",
            True,
            False,
        )
    if finding.verdict == "yes":
        assert [value for value in VALUES if fits(writer, value) and not fits(reader, value)] == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (NUMBER, WHOLE),
        ({"type": ["string", "null"]}, TEXT),
        ({"const": True}, {"const": 1}),
        (TEXT | {"maxLength": 500}, TEXT | {"maxLength": 499}),
        (TEXT | {"pattern": r"^ORD-\d{4,6}$"}, TEXT | {"pattern": r"^ORD-\d{4}$"}),
        (DRAFT_7 | TEXT, DRAFT_7 | TEXT | {"format": "email"}),
        (record(a=record(b=record(c=NUMBER))), record(a=record(b=record(c=WHOLE)))),
        (record(id=TEXT, risk=NUMBER), record(id=TEXT) | {"additionalProperties": False}),
        (DRAFT_7 | {"items": [NUMBER, NUMBER]}, {"prefixItems": [NUMBER, WHOLE]}),
        (tree(NUMBER), tree(WHOLE)),
        ({"unevaluatedItems": record(a=NUMBER)}, {"unevaluatedItems": record(a=WHOLE)}),
        ({"unevaluatedProperties": record(a=NUMBER)}, {"unevaluatedProperties": record(a=WHOLE)}),
        ({"$defs": {"a": {"$anchor": "n", **record(x=NUMBER)}}, "$ref": "#n"}, record(x=WHOLE)),
    ],
)
def test_a_break_comes_with_a_value_that_shows_it(old, new):
    (witness,) = compare(new, old).witnesses
    assert (fits(old, witness), fits(new, witness)) == (True, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (WHOLE, NUMBER),
        (DRAFT_7 | record(a=WHOLE), record(a=NUMBER)),
        ({"prefixItems": [WHOLE], "items": False}, DRAFT_7 | {"items": [NUMBER]}),
        (tree(WHOLE) | {"title": "old"}, tree(WHOLE)),
    ],
)
def test_a_wider_contract_is_proved_compatible(old, new):
    assert compare(new, old).verdict == "yes"


@pytest.mark.parametrize(
    ("writer", "reader"),
    [
        ({"required": ["id"], "anyOf": [record(a=TEXT)]}, record(id=WHOLE)),
        ({"anyOf": [record(id=TEXT)], "oneOf": [record(a=TEXT)]}, record(id=WHOLE)),
        (record(a=TEXT) | {"dependentRequired": {"a": ["id"]}}, record(id=WHOLE)),
        (record(a=TEXT) | {"minProperties": 2}, record(id=WHOLE)),
        ({"type": "array", "items": record(a=TEXT), "contains": record(b=TEXT)}, {"items": WHOLE}),
    ],
)
def test_taking_a_writer_at_its_word_does_not_leave_it_nothing_to_send(writer, reader):
    assert compare(reader, declared(writer)).verdict == "no"


def test_diff_exits_0_only_on_proof_and_follows_references_to_files(colony, write):
    def diff(old, new):
        write("old.json", json.dumps(old))
        write("new.json", json.dumps(new))
        done = colony("contracts", "diff", "old.json", "new.json", "--json")
        found = json.loads(done.stdout)
        return done.returncode, found["backward"]["verdict"], found["forward"]["verdict"]

    write("whole.json", json.dumps(WHOLE))
    assert diff({"$ref": "whole.json"}, NUMBER) == (0, "yes", "no")
    assert diff(NUMBER, {"$ref": "whole.json"}) == (1, "no", "yes")
    alike = [TEXT | {"pattern": pattern} for pattern in (r"^(a)\1$", r"^(?=a)a{2}$")]
    assert diff(*alike) == (1, "unknown", "unknown")
