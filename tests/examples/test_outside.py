import os
import re
import shutil

import pytest


@pytest.mark.real_model
@pytest.mark.skipif(
    not (shutil.which("bwrap") or os.environ.get("COLONY_TEST_REQUIRE_ALL")),
    reason="needs the program `bwrap`",
)
def test_the_api_reviews_and_only_the_models_true_answers_get_through(run_example):
    printed = run_example("outside")
    assert "rates the risk high" in printed
    assert re.findall(r"^> .*\n  \[(ok|fact|intent)", printed, re.MULTILINE) == [
        *("ok", "fact", "ok", "fact", "ok", "intent", "fact")
    ]
