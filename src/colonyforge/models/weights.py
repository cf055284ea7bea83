"""Reads safetensors files in place, so that only the rows in use ever reach memory."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from colonyforge.errors import ColonyError

Floats = NDArray[np.float32]

# numpy has no bfloat16, so those tensors stay as their bits until `widen` reads them.
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_json(path: Path) -> Any:
    """One of the JSON files that describe a model."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(path) from error


def map_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """The file's floating-point tensors by name, as stored. Pass them through `widen` to use."""
    try:
        data = np.asarray(np.memmap(path, mode="r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        if start > len(data):
            raise _damaged(path)
        tensors = {}
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if dtype := _TYPES.get(entry.get("dtype")):
                offset = start + entry["data_offsets"][0]
                flat = np.frombuffer(data, dtype, math.prod(entry["shape"]), offset)
                tensors[name] = flat.reshape(entry["shape"])
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(path) from error
    return tensors


def widen(stored: NDArray[Any]) -> Floats:
    """A stored tensor, or rows of one, as float32. Copies only where it must."""
    if stored.dtype == _TYPES["BF16"]:
        return (stored.astype(np.uint32) << 16).view(np.float32)
    # A file may place a tensor at any byte, and BLAS refuses unaligned data.
    return np.require(stored, np.float32, ["ALIGNED"])


def _damaged(path: Path) -> ColonyError:
    return ColonyError(
        "model_unavailable", f"{path} is missing or damaged. Delete it and download it again."
    )
