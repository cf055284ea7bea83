import re
import shutil

import pytest

from tests.skipping import skip_unless_required


@pytest.mark.real_model
def test_the_api_reviews_and_only_the_models_true_answers_get_through(run_example):
    if not shutil.which("bwrap"):
        skip_unless_required("needs the program `bwrap`")
    printed = run_example("outside")
    assert "rates the risk high" in printed
    assert re.findall(r"^> .*\n  \[(ok|fact|intent)", printed, re.MULTILINE) == [
        *("ok", "fact", "ok", "fact", "ok", "intent", "fact")
    ]
