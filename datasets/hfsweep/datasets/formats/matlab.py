"""MATLAB's files: version 7.3 is HDF5 with every array transposed, and SciPy reads the earlier ones."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray, sliced, unreadable
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    from scipy.io.matlab import MatReadError, loadmat  # slow to import

    if h5py.is_hdf5(path):
        variables = _version_7_3(stack.enter_context(h5py.File(path)))
    else:
        try:
            variables = loadmat(path, squeeze_me=True, struct_as_record=False)
        except (MatReadError, IndexError, TypeError) as error:
            raise ValueError(error) from None
    return Contents({array.name: array for array in _arrays(variables, "")})


def _arrays(variables: Mapping[str, Any], prefix: str) -> Iterator[StoredArray]:
    """A struct's fields go by `struct/field`."""
    for key, value in variables.items():
        name = prefix + key
        if key.startswith("__"):
            continue
        if hasattr(value, "_fieldnames"):  # SciPy's struct
            value = {field: getattr(value, field) for field in value._fieldnames}
        if isinstance(value, Mapping):
            yield from _arrays(value, f"{name}/")
        elif hasattr(value, "tocsr"):
            yield sliced(name, value.tocsr())
        elif isinstance(value, _Transposed):
            yield sliced(name, value)
        elif (array := np.asarray(value)).dtype.kind in "buifU":
            yield sliced(name, array)
        elif array.dtype == object and all(map(_is_one_value, array.flat)):
            cells = [str(cell) if np.size(cell) else "" for cell in array.flat]
            yield sliced(name, np.reshape(cells, array.shape))
        else:
            yield unreadable(
                name,
                "is no array of real numbers or of text; save it as one, as cell2mat or "
                "table2array gives it, or name another array as `observations`",
            )


def _is_one_value(cell: Any) -> bool:
    """Or none, as an empty cell has."""
    is_plain = isinstance(cell, str | int | float | np.generic | np.ndarray)
    return is_plain and np.size(cell) <= 1


def _version_7_3(group: h5py.Group) -> dict[str, Any]:
    return {name: _variable(each) for name, each in group.items() if not name.startswith("#")}


def _variable(node: Any) -> Any:
    from scipy.sparse import csc_array  # slow to import

    kind = node.attrs.get("MATLAB_class", b"")
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        if "data" not in node:  # all zeros
            return csc_array(shape)
        return csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape)
    if isinstance(node, h5py.Group):
        return _version_7_3(node)
    if node.attrs.get("MATLAB_empty"):
        return ""
    if "MATLAB_object_decode" in node.attrs:  # a table, string or categorical: MATLAB's secret
        return None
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
