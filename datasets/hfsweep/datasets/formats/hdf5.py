"""HDF5 files, whose arrays go by their paths."""

from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from hfsweep.datasets.formats.arrays import StoredArray, sliced
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints

is_hdf5 = h5py.is_hdf5


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    file = stack.enter_context(h5py.File(path))
    return Contents({name: array_of(name, each) for name, each in datasets_in(file).items()})


def datasets_in(file: h5py.File) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}


def array_of(name: str, dataset: h5py.Dataset) -> StoredArray:
    if h5py.check_string_dtype(dataset.dtype):
        return StoredArray(
            name,
            dataset.shape or (1,),
            np.dtype(str),
            lambda: iter([np.array(dataset.asstr("utf-8")[()], str, ndmin=1)]),
        )
    # Whole chunks only: one image of Shapes3D shares its chunks with 14,999 others.
    return sliced(name, dataset, dataset.chunks[0] if dataset.chunks else 1)
