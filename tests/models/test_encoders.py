"""The real encoders. Reference numbers come from torch and transformers on the same weights."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from colonyforge.errors import ColonyError
from colonyforge.models.embeddings import MULTILINGUAL, embed
from colonyforge.models.encoder import windows
from colonyforge.models.entailment import entails

pytestmark = pytest.mark.real_model

FILLER = "The harbour was quiet and the gulls circled over the grey water. "


def test_entailment_matches_the_reference_implementation() -> None:
    scores = entails(
        [
            ("A man eats pizza.", "A man eats."),
            ("Jules opened oysters on the boat.", "Jules was rich."),
            ("She left on Monday.", "She went away early in the week."),
        ]
    )
    assert scores == pytest.approx([0.99224, 0.00134, 0.54497], abs=2e-4)


def test_support_at_the_end_of_a_long_premise_is_read() -> None:
    claim = "Anna bought a red bicycle."
    log = "".join(f"On day {day} the ship sailed {day * 7} miles. " for day in range(2, 60))
    supported, unsupported = entails([(log + claim, claim), (log, claim)])
    assert supported > 0.5 > unsupported


def test_the_end_of_a_long_claim_is_checked() -> None:
    premise = (
        "Anna bought a red bicycle in the old market on Monday morning, rode it along the river "
        "to her grandmother's farm, and stayed there for a week to help with the apple harvest. "
        "Her brother came on Friday with his two dogs, mended the roof of the barn, and drove "
        "the whole crop to the station before the first frost."
    )
    ending = " Then the farm burned down and everyone moved to Peru."
    true, false = entails([(premise, premise), (premise, premise + ending)])
    assert true > 0.5 > false


def test_blank_text_supports_nothing() -> None:
    assert entails([]) == []
    assert entails([("", "It rained."), ("It rained.", " ")]) == [0, 0]


def test_embeddings_are_unit_rows_that_follow_meaning() -> None:
    rows = embed(["My card was stolen.", "Someone took my credit card.", "Boil it.", "", "\ud800"])
    assert rows.dtype == np.float32
    assert np.linalg.norm(rows, axis=1) == pytest.approx(1, abs=1e-5)
    assert rows[0] @ rows[1] > 0.6 > 0.3 > rows[0] @ rows[2]
    assert embed([]).shape == (0, 384)


def test_the_multilingual_model_matches_across_languages() -> None:
    rows = embed(["He stole a book.", "他偷了一本书。", "今天天气很好。"], MULTILINGUAL)
    assert rows[0] @ rows[1] > 0.8 > 0.3 > rows[0] @ rows[2]


def test_the_end_of_a_long_text_changes_its_embedding() -> None:
    ending = "The central bank raised interest rates. "
    plain, longer, topic = embed([FILLER * 45, FILLER * 45 + ending * 40, ending])
    assert longer @ topic > plain @ topic + 0.1


def test_an_embedding_depends_on_neither_its_batch_nor_its_thread() -> None:
    texts = [FILLER + "Yes. " * count for count in range(8)]
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: embed([text]), texts)))
    assert embed(texts) == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("overlap", [0, 3])
def test_windows_fit_and_leave_nothing_out(overlap: int) -> None:
    for length in range(60):
        parts = windows(list(range(length)), 10, overlap)
        assert max(map(len, parts)) <= 10
        assert parts[0] + [token for part in parts[1:] for token in part[overlap:]] == list(
            range(length)
        )


def test_another_architecture_is_refused(tmp_path: Path) -> None:
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mpnet"}))
    (tmp_path / "tokenizer.json").touch()
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ColonyError, match="not a plain bert model"):
        embed(["text"], str(tmp_path))
