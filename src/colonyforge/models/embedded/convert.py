"""Converts a Llama-architecture safetensors folder to one quantised GGUF file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from colonyforge.errors import ColonyError
from colonyforge.models import hub
from colonyforge.models.weights import Floats, map_tensors, read_json, widen

Kind = gguf.GGMLQuantizationType

# Four bits cost a model under this size too much accuracy, and it is fast enough with eight.
_FOUR_BIT_PARAMETERS = 1_000_000_000
_ROWS_AT_ONCE = 256


def check_supported(config: dict[str, Any], label: str) -> None:
    """Refuses what would otherwise convert without complaint and then answer nonsense."""
    if config.get("model_type") != "llama":
        raise _unsupported(label, f"architecture '{config.get('model_type')}'")
    if config.get("quantization_config"):
        raise _unsupported(label, "already quantised weights")
    if config.get("attention_bias") or config.get("mlp_bias"):
        raise _unsupported(label, "bias terms")
    if config.get("hidden_act", "silu") != "silu":
        raise _unsupported(label, f"activation '{config['hidden_act']}'")
    rope = _rope(config)
    if rope.get("rope_type", rope.get("type", "default")) not in ("default", "llama3"):
        raise _unsupported(label, "kind of position scaling")


def convert(folder: Path, target: Path, label: str, kind: Kind | None = None) -> None:
    """Writes `target` whole or not at all. The caller holds the lock for it."""
    config = read_json(folder / "config.json")
    check_supported(config, label)
    # A fixed name, so that what a killed run left is overwritten rather than piling up.
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    try:
        tensors = dict(_tensors(folder, config, label))
        if kind is None:
            large = sum(tensor.size for tensor in tensors.values()) >= _FOUR_BIT_PARAMETERS
            kind = Kind.Q4_0 if large else Kind.Q8_0
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind.name}"])
        _describe_model(writer, config)
        _describe_tokenizer(writer, folder, config, label)
        _write(writer, tensors, kind, config, label)
        writer.close()
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except (KeyError, TypeError, ValueError) as error:
        raise _unsupported(label, f"layout ({error})") from error
    finally:
        partial.unlink(missing_ok=True)
        writer.close()


def _tensors(
    folder: Path, config: dict[str, Any], label: str
) -> Iterator[tuple[str, NDArray[Any]]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for path in sorted(folder.glob("model*.safetensors")):
        for name, tensor in map_tensors(path).items():
            if name.endswith("rotary_emb.inv_freq"):
                continue  # llama.cpp derives it
            renamed = names.get_name(name, try_suffixes=(".weight",))
            if renamed is None:
                raise _unsupported(label, f"tensor '{name}'")
            yield renamed, tensor
    if _rope(config).get("rope_type") == "llama3":
        yield "rope_freqs.weight", _long_context_factors(config)


def _write(
    writer: gguf.GGUFWriter,
    tensors: dict[str, NDArray[Any]],
    kind: Kind,
    config: dict[str, Any],
    label: str,
) -> None:
    kinds = {name: _kind_for(name, tensor, kind) for name, tensor in tensors.items()}
    total = 0
    for name, tensor in tensors.items():
        block, block_bytes = gguf.GGML_QUANT_SIZES[kinds[name]]
        size = tensor.size // block * block_bytes
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, kinds[name])
        total += size
    assert writer.path is not None
    hub.require_room(writer.path.parent, total)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    announcement = f"Converting {label} ({hub.readable(total)}) into {writer.path.parent}, once."
    with hub.progress(announcement, total) as advance:
        for name, tensor in tensors.items():
            if ".attn_q." in name or ".attn_k." in name:
                tensor = _interleave_rotary(tensor, _head_size(config))
            data = _quantize(tensor, kinds[name])
            writer.write_tensor_data(data)
            advance(data.nbytes)


def _kind_for(name: str, tensor: NDArray[Any], kind: Kind) -> Kind:
    if tensor.ndim == 1 or tensor.shape[-1] % 32:
        return Kind.F32
    # The vocabulary's matrices pick the next token, where rounding hurts most.
    return kind if name.startswith("blk.") else Kind.Q8_0


def _quantize(tensor: NDArray[Any], kind: Kind) -> NDArray[Any]:
    starts = range(0, len(tensor), _ROWS_AT_ONCE)
    parts = [gguf.quantize(widen(tensor[at : at + _ROWS_AT_ONCE]), kind) for at in starts]
    return np.concatenate(parts)


def _interleave_rotary(tensor: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Transformers rotates a head's two halves against each other; llama.cpp, adjacent pairs."""
    halves = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    scaling = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10_000), **scaling}


def _long_context_factors(config: dict[str, Any]) -> Floats:
    """Llama 3 slows its low rotary frequencies, keeps the high ones and blends those between."""
    rope, size = _rope(config), _head_size(config)
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config)["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], label: str
) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer, label))

    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], types[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        special = added["special"]
        types[added["id"]] = gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
    writer.add_token_list(tokens)
    writer.add_token_types(types)

    # Reads the merges, the ids of the special tokens and the chat template.
    vocabulary = gguf.SpecialVocab(folder, load_merges=True, n_vocab=len(tokens))
    if not vocabulary.chat_template:
        raise ColonyError(
            "model_unavailable", f"{label} has no chat template. Use its Instruct or Chat variant."
        )
    vocabulary.add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any], label: str) -> str:
    """llama.cpp's name for the rule that splits text before merging."""
    first = tokenizer.get("pre_tokenizer") or {}
    steps = first.get("pretokenizers", [first])
    match [step.get("type") for step in steps]:
        case ["ByteLevel"]:
            return "gpt-2"
        case ["Digits", "ByteLevel"] if steps[0]["individual_digits"]:
            return "smollm"
        case ["Split", "ByteLevel"] if r"?\p{L}+|\p{N}{1,3}|" in steps[0]["pattern"]["Regex"]:
            return "llama-bpe"
    raise _unsupported(label, "tokenizer")


def _unsupported(label: str, what: str) -> ColonyError:
    return ColonyError(
        "model_unavailable",
        f"Cannot convert {label}: the converter does not handle its {what}. "
        "Use a GGUF file or GGUF repository of this model.",
    )
