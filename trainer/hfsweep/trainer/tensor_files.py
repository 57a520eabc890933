"""Adapters for files of torch's tensors. The data layer has no torch, so it finds them as entry points."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray, sliced, unreadable
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints


def read_safetensors(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    try:
        return _contents(load_file(path))
    except SafetensorError as error:
        raise ValueError(error) from None


def read_pt(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    try:
        saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise InputError(
            "it holds more than tensors, and loading that could run code; save only tensors, "
            "numbers and text with torch.save, and turn NumPy's arrays into tensors first"
        ) from None
    except (RuntimeError, LookupError, AttributeError) as error:
        raise ValueError(error) from None
    return _contents(saved)


def _contents(saved: Any) -> Contents:
    return Contents({array.name: array for array in _arrays("", saved)})


def _arrays(path: str, value: Any) -> Iterator[StoredArray]:
    """What lies in a dict goes by its key, and what lies in a tuple by its position."""
    name = path or "array"
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        yield sliced(name, _Rows(torch.atleast_1d(value.detach())))
    elif isinstance(value, list | tuple) and all(
        isinstance(each, str | float | int) for each in value
    ):
        yield sliced(name, np.array(value))
    elif isinstance(value, Mapping | tuple):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(f"{path}/{key}" if path else str(key), inner)
    elif isinstance(value, list):
        yield unreadable(name, "is a list; make it one tensor with torch.stack or torch.cat")
    elif isinstance(value, torch.Tensor):
        yield unreadable(name, "is a sparse tensor; save it after .to_dense()")


class _Rows:
    """NumPy lacks bfloat16 and the 8-bit floats, so their rows are widened as they are read."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self.shape = tensor, tuple(tensor.shape)
        self.dtype = self[:0].dtype

    def __getitem__(self, rows: slice) -> Array:
        block = self._tensor[rows]
        is_narrow = block.is_floating_point() and block.element_size() < 4
        return (block.float() if is_narrow else block).numpy()
