"""HDF5 files, whose arrays go by their paths."""

from typing import Any

import h5py
import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.formats import sparse
from hfsweep.datasets.formats.arrays import StoredArray, sliced, unreadable
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints


def read(file: h5py.File, hints: Hints) -> Contents:
    names: list[str] = []
    file.visit(names.append)
    matrices = {name for name in names if is_sparse(file[name])}
    arrays = {}
    for name in names:
        if name in matrices:
            arrays[name] = sparse_of(name, file[name], hints)
        elif isinstance(file[name], h5py.Dataset) and name.rpartition("/")[0] not in matrices:
            arrays[name] = array_of(name, file[name])
    return Contents(arrays)


def attribute(node: Any, *keys: str) -> Any:
    """The first of these that it has, or None. Julia and R write text as bytes of a fixed length."""
    value = next((node.attrs[key] for key in keys if key in node.attrs), None)
    if isinstance(value, h5py.Empty):
        return None
    values = np.asarray(value)
    return (np.char.decode(values) if values.dtype.kind == "S" else values).tolist()


def is_sparse(node: Any) -> bool:
    return isinstance(node, h5py.Group) and {*node} >= sparse.PARTS


def sparse_of(name: str, group: h5py.Group, hints: Hints) -> StoredArray:
    """As AnnData writes it, or h5sparse, which AnnData once used."""
    kind = attribute(group, "encoding-type", "h5sparse_format")
    shape = tuple(attribute(group, "shape", "h5sparse_shape") or ())
    if len(shape) == 2 and kind in ("csr", "csr_matrix"):
        return sparse.by_row(name, group, shape)
    if len(shape) == 2 and kind in ("csc", "csc_matrix"):
        return sparse.by_column(name, group, shape, hints)
    return unreadable(name, "is sparse, but does not give its shape and order; save it again")


def values_of(dataset: h5py.Dataset) -> Array:
    return array_of(dataset.name, dataset).whole()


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
