"""MATLAB's files: version 7.3 is HDF5 with every array transposed, and SciPy reads the earlier ones."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import sliced
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    from scipy.io.matlab import MatReadError, loadmat  # slow to import

    if h5py.is_hdf5(path):
        variables = _version_7_3(stack.enter_context(h5py.File(path)))
    else:
        try:
            variables = loadmat(path, simplify_cells=True)
        except (MatReadError, IndexError, TypeError) as error:
            raise ValueError(error) from None
    return Contents({name: sliced(name, each) for name, each in _flattened(variables, "")})


def _flattened(variables: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """A struct's fields go by `struct/field`."""
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}/")
        elif hasattr(value, "tocsr"):
            yield prefix + name, value.tocsr()
        elif isinstance(value, _Transposed):
            yield prefix + name, value
        elif (array := np.asarray(value)).dtype.kind in "buifU":
            yield prefix + name, array
        elif all(isinstance(cell, str) or np.size(cell) <= 1 for cell in array.flat):  # cells
            cells = [str(cell) if np.size(cell) else "" for cell in array.flat]
            yield prefix + name, np.reshape(cells, array.shape)


def _version_7_3(group: h5py.Group) -> dict[str, Any]:
    return {name: _variable(each) for name, each in group.items() if not name.startswith("#")}


def _variable(node: Any) -> Any:
    from scipy.sparse import csc_array  # slow to import

    kind = node.attrs.get("MATLAB_class", b"")
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        return csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape)
    if isinstance(node, h5py.Group):
        return _version_7_3(node)
    if node.attrs.get("MATLAB_empty"):
        return ""
    if "MATLAB_object_decode" in node.attrs:  # a table, string or categorical: MATLAB's secret
        return {}
    if kind == b"char":
        return np.squeeze(["".join(map(chr, row)) for row in node[()].T])[()]
    if kind == b"cell":
        cells = np.empty(node.shape, object)
        for place, reference in np.ndenumerate(node[()]):
            cells[place] = _variable(node.file[reference])
        return cells.T.squeeze()
    return node[()].T.squeeze() if 1 in node.shape and node.ndim == 2 else _Transposed(node)


class _Transposed:
    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(self._dataset[..., rows]).T
