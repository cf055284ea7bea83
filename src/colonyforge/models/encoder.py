"""The transformer encoder that embeddings and entailment share, as a numpy forward pass."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]
from tokenizers import CompiledTokenizer, Tokenizer

from colonyforge.errors import ColonyError
from colonyforge.models import hub
from colonyforge.models.weights import Floats, map_tensors, read_json, widen

Tokens = NDArray[np.int64]

# Adds position terms to attention scores in place, given the layer's number, queries and keys.
PositionScores = Callable[[int, Floats, Floats, Floats], None]

# Held while loading, so that threads which start together load a model once.
LOADING = threading.Lock()
_RUNNING = threading.Lock()

_REQUIRED = ("config.json", "tokenizer.json", "model.safetensors")
_TOKENS_PER_BATCH = 512
_PADDING_SCORE = -1e4


@dataclass(frozen=True)
class Encoder:
    folder: Path
    config: dict[str, Any]
    tokenizer: CompiledTokenizer
    tensors: dict[str, NDArray[Any]]
    projections: tuple[str, str, str]

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Every token of each text, with no markers added."""
        # The tokenizer rejects lone surrogates, which JSON and file names can carry.
        whole = [text.encode(errors="replace").decode() for text in texts]
        # "[SEP]" in a user's text is text.
        encode = partial(
            self.tokenizer.encode, add_special_tokens=False, encode_special_tokens=True
        )
        return [encode(text).ids for text in whole]

    def markers(self) -> tuple[int, int]:
        """The tokens that open and close a text."""
        opening, *_, closing = self.tokenizer.encode("").ids
        return opening, closing

    def rows(self, name: str, which: Tokens | slice | int) -> Floats:
        return widen(self.tensors[f"{name}.weight"][which])

    def linear(self, name: str, values: Floats) -> Floats:
        # As one matrix: numpy would otherwise make a separate BLAS call for each text.
        result: Floats = values.reshape(-1, values.shape[-1]) @ self.tensors[f"{name}.weight"].T
        result += self.tensors[f"{name}.bias"]
        return result.reshape(*values.shape[:-1], -1)

    def normalize(self, name: str, values: Floats) -> Floats:
        result: Floats = values - values.mean(-1, keepdims=True)
        variance = np.vecdot(result, result)[..., None] / result.shape[-1]
        result *= 1 / np.sqrt(variance + self.config["layer_norm_eps"])
        result *= self.tensors[f"{name}.weight"]
        result += self.tensors[f"{name}.bias"]
        return result

    def project(self, layer: int, which: int, hidden: Floats) -> Floats:
        """Queries (0), keys (1) or values (2), shaped [..., head, token, feature]."""
        name = f"encoder.layer.{layer}.attention.self.{self.projections[which]}"
        heads = self.config["num_attention_heads"]
        return self.linear(name, hidden).reshape(*hidden.shape[:-1], heads, -1).swapaxes(-2, -3)

    def run(
        self, embedded: Floats, mask: NDArray[np.bool_], positions: PositionScores | None = None
    ) -> Floats:
        """The last layer's output for each token of a batch. `mask` is false on padding."""
        hidden = self.normalize("embeddings.LayerNorm", embedded)
        padding = np.where(mask, 0, _PADDING_SCORE).astype(np.float32)[:, None, None, :]
        for layer in range(self.config["num_hidden_layers"]):
            name = f"encoder.layer.{layer}"
            attended = self._attend(layer, hidden, padding, positions)
            hidden += self.linear(f"{name}.attention.output.dense", attended)
            hidden = self.normalize(f"{name}.attention.output.LayerNorm", hidden)
            inner = gelu(self.linear(f"{name}.intermediate.dense", hidden))
            hidden += self.linear(f"{name}.output.dense", inner)
            hidden = self.normalize(f"{name}.output.LayerNorm", hidden)
        return hidden

    def _attend(
        self, layer: int, hidden: Floats, padding: Floats, positions: PositionScores | None
    ) -> Floats:
        queries, keys, values = (self.project(layer, which, hidden) for which in range(3))
        scores = queries @ keys.swapaxes(-1, -2)
        terms = 1
        if positions:
            positions(layer, queries, keys, scores)
            terms = 3
        scores *= (terms * queries.shape[-1]) ** -0.5
        scores += padding
        attended: Floats = softmax(scores) @ values
        return attended.swapaxes(1, 2).reshape(hidden.shape)


def load(source: str, architecture: str, optional: Sequence[str] = ()) -> Encoder:
    """Downloads the model if need be. `optional` names other files to fetch where they exist."""

    def choose(names: Sequence[str]) -> list[str]:
        if missing := [name for name in _REQUIRED if name not in names]:
            message = f"{source} has no {missing[0]}. Use a model that has one."
            raise ColonyError("model_unavailable", message)
        return [*(name for name in optional if name in names), *_REQUIRED]

    def vet(config: dict[str, Any]) -> None:
        found = (
            config.get("model_type"),
            config.get("hidden_act"),
            config.get("position_embedding_type", "absolute"),
        )
        if found != (architecture, "gelu", "absolute"):
            message = f"{source} ({found[0]}) is not a plain {architecture} model. Use one that is."
            raise ColonyError("model_unavailable", message)

    folder, _ = hub.fetch(source, choose, vet)
    config = read_json(folder / "config.json")
    vet(config)
    tensors = {}
    for name, stored in map_tensors(folder / "model.safetensors").items():
        short = name.removeprefix("bert.").removeprefix("deberta.")
        # The vocabulary is most of the file, and a text touches few of its rows.
        tensors[short] = stored if "word_embeddings" in name else widen(stored)
    suffix = "" if architecture == "bert" else "_proj"
    projections = (f"query{suffix}", f"key{suffix}", f"value{suffix}")
    return Encoder(folder, config, _tokenizer(folder / "tokenizer.json"), tensors, projections)


def _tokenizer(path: Path) -> CompiledTokenizer:
    try:
        tokenizer = Tokenizer.from_file(path)
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    except (OSError, ValueError) as error:
        message = f"{path} is damaged. Delete it and download it again."
        raise ColonyError("model_unavailable", message) from error


def in_batches(
    sequences: Sequence[list[int]], forward: Callable[[Tokens, NDArray[np.bool_]], Floats]
) -> list[Floats]:
    """The row that `forward` gives each sequence, with a batch on each core."""

    def run(group: list[int]) -> Floats:
        lengths = np.array([len(sequences[index]) for index in group])
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.zeros(mask.shape, np.int64)
        tokens[mask] = np.concatenate([sequences[index] for index in group])
        return forward(tokens, mask)

    groups = list(_by_length(sequences))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min(cores or 1, 8)  # more would mostly wait for the interpreter's lock
    rows: dict[int, Floats] = {}
    with ThreadPoolExecutor(cores) as pool:
        # A round at a time, so that a long job holds up neither other callers nor Ctrl-C.
        for start in range(0, len(groups), 2 * cores):
            some = groups[start : start + 2 * cores]
            with one_blas_thread():
                for group, result in zip(some, pool.map(run, some), strict=True):
                    rows.update(zip(group, result, strict=True))
    return [rows[index] for index in range(len(sequences))]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads spin while they wait for each other, which is ruinous on a busy machine."""
    # The limit is process-wide, so callers take turns to set and restore it.
    with _RUNNING, _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def _by_length(sequences: Sequence[list[int]]) -> Iterator[list[int]]:
    """Indexes in groups of similar length, to waste little on padding."""
    order = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))
    start = 0
    while start < len(order):
        width = len(sequences[order[start]])
        candidates = order[start : start + max(1, _TOKENS_PER_BATCH // width)]
        group = [index for index in candidates if len(sequences[index]) >= 0.7 * width]
        yield group
        start += len(group)


def windows(tokens: list[int], size: int, overlap: int = 0) -> list[list[int]]:
    """The fewest evenly sized runs of at most `size` that cover every token."""
    if len(tokens) <= size:
        return [tokens]
    span = len(tokens) - overlap
    count = -(-span // (size - overlap))
    return [tokens[at * span // count : (at + 1) * span // count + overlap] for at in range(count)]


def softmax(scores: Floats) -> Floats:
    """Over the last axis, in place."""
    scores -= scores.max(-1, keepdims=True)
    # Smaller weights would be subnormal numbers, which slow the next product many times over.
    np.maximum(scores, -50, out=scores)
    np.exp(scores, out=scores)
    scores *= 1 / scores.sum(-1, keepdims=True)
    return scores


def gelu(values: Floats) -> Floats:
    """In place. numpy has no erf, so this is a tanh of an odd polynomial fitted to it."""
    rows = values.reshape(-1, values.shape[-1])
    for start in range(0, len(rows), 32):  # few enough to stay in the CPU's cache
        block = rows[start : start + 32]
        square = np.minimum(block * block, 36)  # the fit turns back further out
        gate = square * -0.00035887
        gate += 0.03705103
        gate *= square
        gate += 0.79745782
        gate *= block
        np.tanh(gate, out=gate)
        gate += 1
        gate *= 0.5
        block *= gate
    return rows.reshape(values.shape)
