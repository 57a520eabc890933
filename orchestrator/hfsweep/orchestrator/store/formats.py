"""The bytes of tensors, arrays and scores. Each carries a checksum, unless the first release wrote it."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic_core import from_json
from safetensors.numpy import load, save

from hfsweep.core.hashing import digest
from hfsweep.core.types import Array

Arrays = Mapping[str, Array]


def _checksum(tensors: Arrays) -> str:
    total = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        total.update(f"{name} {tensor.dtype} {tensor.shape}".encode() + tensor.tobytes())
    return total.hexdigest()


def tensors_to_bytes(tensors: Arrays) -> bytes:
    return save(dict(tensors), {"sha256": _checksum(tensors)})


def tensors_from_bytes(content: bytes) -> dict[str, Array]:
    tensors = load(content)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if "__metadata__" in header and header["__metadata__"]["sha256"] != _checksum(tensors):
        raise ValueError("wrong checksum")
    return tensors


def arrays_to_bytes(arrays: Arrays) -> bytes:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def arrays_from_bytes(content: bytes) -> dict[str, Array]:
    try:
        return dict(np.load(io.BytesIO(content)))
    except (OSError, RuntimeError) as error:  # what zipfile makes of a garbled header
        raise ValueError(error) from None


def score_to_bytes(score: Mapping[str, Any]) -> bytes:
    return json.dumps({**score, "checksum": digest(score["scores"])}).encode()


def score_from_bytes(content: bytes) -> dict[str, Any]:
    try:
        score = dict(from_json(content))  # four times as fast, and a report reads every score
    except ValueError:  # it refuses the stray surrogates that a file's name can have
        score = dict(json.loads(content))
    expected = digest(score["scores"])
    if score.get("checksum", expected) != expected or not {"details", "codes"} <= score.keys():
        raise ValueError("wrong checksum")
    return score
