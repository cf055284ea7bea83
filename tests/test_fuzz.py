"""The parsers that we wrote give a value or a named error, whatever they are fed.

COLONY_TEST_FUZZ sets how many inputs each gets.
"""

import json
import os
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import colonyforge
from colonyforge import ColonyError, forge
from colonyforge.api import Session, proofs
from colonyforge.files.structured import parse_yaml
from colonyforge.forges.blueprints.plans import read_plan
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.proofs.receipts import check_receipt
from colonyforge.ledger.proofs.trust import Trust
from colonyforge.models.parsing import Unusable, json_values, plain_text
from colonyforge.runtime import Runtime, wait_for

fuzz = settings(
    max_examples=int(os.environ.get("COLONY_TEST_FUZZ", "150")),
    derandomize="COLONY_TEST_FUZZ" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=30).map("".join)


def values(keys, texts):
    leaves = st.none() | st.booleans() | st.integers() | texts
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=5)
    )


REPLIES = soup(
    *'{}[]",:\\\n', "```", "```json", "<think>", "</think>", "null", "1e999", '"a"', "\\ud800"
)
NAMES = st.sampled_from(["a", "b", "c", "", " a"])
PLAN_KEYS = (
    "tasks name goal prompt depends_on subtask_name subtask_goal sub_subtasks main_task_goal"
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 3), soup('"', "}", "=", "\n", "9")),
    min_size=1,
    max_size=3,
)


def edited(text, edits):
    for where, length, new in edits:
        at = int(where * len(text))
        text = text[:at] + new + text[at + length :]
    return text


@fuzz
@given(REPLIES)
def test_any_reply_gives_values_or_is_unusable(text):
    with suppress(Unusable):
        assert plain_text(text) in text
    with suppress(Unusable):
        json.dumps(json_values(text), allow_nan=False)


@fuzz
@given(st.dictionaries(REPLIES, values(REPLIES, REPLIES), max_size=3))
def test_a_value_comes_through_thinking_prose_and_fences_untouched(value):
    wrapped = f'<think>{{"draft": 1}}</think>Here it is:\n```json\n{json.dumps(value)}\n```\nDone.'
    assert json_values(wrapped) == [value]


@fuzz
@given(values(st.sampled_from(PLAN_KEYS.split()), NAMES), st.booleans())
def test_any_plan_is_sound_or_refused(value, written):
    task = {"name": "a", "goal": "g"}
    for candidate in (
        value,
        [task, task | {"name": "b", "depends_on": value}],
        [task | {"sub_subtasks": value}],
    ):
        with suppress(ColonyError):
            tasks = read_plan(candidate, written=written).tasks
            assert {need for task in tasks for need in task.depends_on} <= {
                task.name for task in tasks
            }


@fuzz
@given(
    soup(
        *"-:[]{}&*!|>'\"#?\n",
        ": ",
        "- ",
        "  ",
        "a",
        "<<",
        "---",
        "!!python/name:os.system",
        "1e999",
        "\\ud800",
    )
)
def test_any_yaml_is_json_or_refused(tmp_path, text):
    with suppress(ColonyError):
        json.dumps(
            parse_yaml(tmp_path / "a.yaml", text).value, allow_nan=False, ensure_ascii=False
        ).encode()


@pytest.fixture
def signed():
    """A receipt, a checkpoint, and the trust that accepts both."""
    answer = colonyforge.run(forge(name="one")(lambda: 1)).evidence_id
    runtime = Runtime(None)
    with closing(runtime.ledger):
        receipt = wait_for(proofs.get_receipt(Session(runtime), id=answer))
        keys = Keys(runtime.ledger)
        return json.dumps(receipt), keys.sign()[1], Trust([keys.current()])


@fuzz
@given(EDITS)
def test_an_edited_receipt_or_checkpoint_is_refused_or_means_the_same(signed, edits):
    receipt, checkpoint, trust = signed
    proved, opened = (
        check_receipt(receipt, trust).describe(),
        trust.open_checkpoint(checkpoint, "It"),
    )
    with suppress(ColonyError):
        assert check_receipt(edited(receipt, edits), trust).describe() == proved
    with suppress(ColonyError):
        assert trust.open_checkpoint(edited(checkpoint, edits), "It") == opened
