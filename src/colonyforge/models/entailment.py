"""Whether a premise supports a claim, judged by a small DeBERTa model. It reads English only."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from colonyforge.models import encoder
from colonyforge.models.encoder import Tokens
from colonyforge.models.weights import Floats

MODEL = "cross-encoder/nli-deberta-v3-xsmall"

# In tokens. The model accepts 512 but learned from single sentences: past about 100 it stops
# finding even a word-for-word match, and gives every claim much the same score.
_PREMISE_WINDOW = 96
_CLAIM_WINDOW = 64


@dataclass(frozen=True)
class _Judge:
    network: encoder.Encoder
    # For each layer, the query and the key of each distance: [head, distance, feature].
    distances: list[tuple[Floats, Floats]]


def entails(pairs: Sequence[tuple[str, str]], model: str = MODEL) -> list[float]:
    """For each (premise, claim), the probability that the premise supports the claim.

    Blocking and thread-safe. Long text is read in overlapping windows: each part of the claim
    needs some part of the premise, and the weakest part sets the score. Blank text scores 0.
    """
    if not pairs:
        return []
    with encoder.LOADING:
        judge = _load(model)
    network = judge.network
    opening, closing = network.markers()
    premises = network.tokenize([premise for premise, _ in pairs])
    claims = network.tokenize([claim for _, claim in pairs])

    sequences: list[list[int]] = []
    parts_of_pair: list[list[slice]] = []
    for premise, claim in zip(premises, claims, strict=True):
        parts_of_pair.append([])
        if not premise or not claim:
            continue
        for part in encoder.windows(claim, _CLAIM_WINDOW, overlap=_CLAIM_WINDOW // 4):
            first = len(sequences)
            for window in encoder.windows(premise, _PREMISE_WINDOW, overlap=_PREMISE_WINDOW // 2):
                sequences.append([opening, *window, closing, *part, closing])
            parts_of_pair[-1].append(slice(first, len(sequences)))

    scores = np.array(encoder.in_batches(sequences, partial(_probabilities, judge)))
    return [
        min((float(scores[part].max()) for part in parts), default=0.0) for parts in parts_of_pair
    ]


@cache
def _load(model: str) -> _Judge:
    network = encoder.load(model, "deberta-v2")
    table = network.rows("encoder.rel_embeddings", slice(None))
    table = network.normalize("encoder.LayerNorm", table)
    layers = range(network.config["num_hidden_layers"])
    with encoder.one_blas_thread():
        both = [(network.project(at, 0, table), network.project(at, 1, table)) for at in layers]
    return _Judge(network, both)


def _probabilities(judge: _Judge, tokens: Tokens, mask: NDArray[np.bool_]) -> Floats:
    network = judge.network
    length = tokens.shape[1]
    buckets = _buckets(
        length, network.config["position_buckets"], network.config["max_position_embeddings"]
    )
    # Short texts reach few distances, so the rest are never scored.
    used = slice(int(buckets.min()), int(buckets.max()) + 1)
    row_starts = np.arange(length) * (used.stop - used.start) - used.start
    by_query, by_key = buckets + row_starts[:, None], buckets + row_starts[None, :]

    def add_positions(layer: int, queries: Floats, keys: Floats, scores: Floats) -> None:
        """DeBERTa also scores each query, and each key, against the distance between them."""
        distance_queries, distance_keys = judge.distances[layer]
        for content, distances, picks in (
            (queries, distance_keys, by_query),
            (keys, distance_queries, by_key),
        ):
            against_all = content @ distances[:, used].swapaxes(-1, -2)
            scores += against_all.reshape(*scores.shape[:2], -1).take(picks, axis=-1)

    hidden = network.run(network.rows("embeddings.word_embeddings", tokens), mask, add_positions)
    pooled = encoder.gelu(network.linear("pooler.dense", hidden[:, 0]))
    probabilities = encoder.softmax(network.linear("classifier", pooled))
    return probabilities[:, network.config["label2id"]["entailment"]]


def _buckets(length: int, count: int, longest: int) -> Tokens:
    """The table row for each [query, key]: exact for near tokens, logarithmic for far ones."""
    offsets = np.arange(length)[:, None] - np.arange(length)[None, :]
    near = count // 2
    distance = np.abs(offsets)
    growth = np.log(np.maximum(distance, near) / near) / np.log((longest - 1) / near)
    bucket = np.where(distance <= near, distance, np.ceil(growth * (near - 1)) + near)
    return np.asarray(np.clip(np.sign(offsets) * bucket + count, 0, 2 * count - 1), np.int64)
