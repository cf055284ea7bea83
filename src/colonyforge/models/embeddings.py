"""Sentence embeddings from any BERT-architecture sentence-transformers model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from colonyforge.errors import ColonyError
from colonyforge.models import encoder
from colonyforge.models.weights import Floats, read_json

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SETTINGS = ("modules.json", "sentence_bert_config.json", "1_Pooling/config.json")


@dataclass(frozen=True)
class _Embedder:
    network: encoder.Encoder
    window: int
    lowercase: bool
    first_token_only: bool


def embed(texts: Sequence[str], model: str = ENGLISH) -> NDArray[np.float32]:
    """One unit row per text, so that a dot product is a cosine. Blocking and thread-safe.

    A text longer than the model was trained on is the mean of its windows.
    """
    with encoder.LOADING:
        embedder = _load(model)
    network = embedder.network
    opening, closing = network.markers()
    if embedder.lowercase:
        texts = [text.lower() for text in texts]
    owners, sequences = [], []
    for owner, text_tokens in enumerate(network.tokenize(texts)):
        for window in encoder.windows(text_tokens, embedder.window):
            owners.append(owner)
            sequences.append([opening, *window, closing])

    sums = np.zeros((len(texts), network.config["hidden_size"]), np.float32)
    pooled = encoder.in_batches(sequences, partial(_pool, embedder))
    for owner, row in zip(owners, pooled, strict=True):
        sums[owner] += row
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums


def _pool(embedder: _Embedder, tokens: encoder.Tokens, mask: NDArray[np.bool_]) -> Floats:
    network = embedder.network
    embedded = network.rows("embeddings.word_embeddings", tokens)
    embedded += network.rows("embeddings.position_embeddings", slice(tokens.shape[1]))
    embedded += network.rows("embeddings.token_type_embeddings", 0)
    hidden = network.run(embedded, mask)
    if embedder.first_token_only:
        return hidden[:, 0].copy()  # a view would keep the whole batch alive
    total: Floats = (hidden * mask[..., None]).sum(1)
    return total


@cache
def _load(model: str) -> _Embedder:
    network = encoder.load(model, "bert", _SETTINGS)

    modules, settings, pooling = (_optional(network.folder / name) for name in _SETTINGS)
    steps = {module["type"].rpartition(".")[2] for module in modules}
    modes = {key for key, used in pooling.items() if key.startswith("pooling_mode_") and used}
    modes = modes or {pooling.get("pooling_mode", "mean")}
    first_token_only = modes in ({"pooling_mode_cls_token"}, {"cls"})
    mean = modes in ({"pooling_mode_mean_tokens"}, {"mean"})
    if not (first_token_only or mean) or steps - {"Transformer", "Pooling", "Normalize"}:
        raise ColonyError(
            "model_unavailable",
            f"{model} needs more than mean or first-token pooling. Use one such as {ENGLISH}.",
        )
    limit = network.config["max_position_embeddings"]
    window = min(settings.get("max_seq_length") or limit, limit) - 2
    return _Embedder(network, window, settings.get("do_lower_case", False), first_token_only)


def _optional(path: Path) -> Any:
    return read_json(path) if path.exists() else {}
