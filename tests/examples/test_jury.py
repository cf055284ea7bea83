import re

import pytest


@pytest.mark.real_model  # one juror uses real embeddings
@pytest.mark.parametrize("ruling", ["positive", "negative"])
def test_only_a_split_jury_goes_to_the_judge_who_sees_both_votes(run_example, scripted, ruling):
    model = scripted([{"opinion": ruling}])
    printed = run_example("jury", **model.env)
    assert re.findall(r"Votes: (\w+) and (\w+)\. The (\w+) says (\w+)", printed) == [
        ("positive", "positive", "jury", "positive"),
        ("negative", "negative", "jury", "negative"),
        ("positive", "negative", "judge", ruling),
    ]
    [request] = model.requests
    prompt = request["messages"][-1]["content"]
    assert "positive and negative" in prompt
    assert "I sent it back" in prompt
