"""AnnData's `.h5ad` files: X, the layers and `obsm` are the arrays, and `obs` is the table."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray, rows_at_once, sliced
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.hdf5 import array_of
from hfsweep.datasets.formats.table import Hints, Table

ENTRIES_AT_ONCE = 20_000_000  # of a matrix that is stored by column


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    file = stack.enter_context(h5py.File(path))
    if not isinstance(file.get("obs"), h5py.Group):
        raise InputError("it is not in AnnData's present format; save it again with `write_h5ad`")
    names = ["X", "raw/X", *(f"{g}/{name}" for g in ("layers", "obsm") for name in file.get(g, ()))]
    arrays = {}
    for name in names:
        if name in file and (array := _matrix(name, file[name])):
            genes = (
                None if name.startswith("obsm") else file["raw/var" if "raw/X" in name else "var"]
            )
            columns = () if genes is None else _column(genes, genes.attrs["_index"]).text()
            arrays[name] = replace(array, columns=tuple(columns))
    obs = file["obs"]
    index = replace(_column(obs, obs.attrs["_index"]), is_index=True)
    return Contents(
        arrays, Table.of([index, *(_column(obs, n) for n in obs.attrs["column-order"])])
    )


def _column(frame: h5py.Group, name: str) -> Column:
    node = frame[name]
    if "categories" in node.attrs:  # before AnnData 0.8
        categories = frame.file[node.attrs["categories"]]
        codes, ordered = node[()], categories.attrs.get("ordered")
    elif isinstance(node, h5py.Dataset):
        return Column(name, pa.array(_values(node)))
    elif "mask" in node:
        return Column(name, pa.array(_values(node["values"]), mask=node["mask"][()]))
    else:
        categories, codes, ordered = node["categories"], node["codes"][()], node.attrs["ordered"]
    if isinstance(categories, h5py.Group):
        categories = categories["values"]
    indices = pa.array(codes, mask=codes < 0)
    cells = pa.DictionaryArray.from_arrays(indices, _values(categories), ordered=bool(ordered))
    return Column.of(name, cells)


def _values(dataset: h5py.Dataset) -> Array:
    return array_of(dataset.name, dataset).whole()


def _matrix(name: str, node: Any) -> StoredArray | None:
    if isinstance(node, h5py.Dataset):
        return array_of(name, node) if node.shape else None
    kind = node.attrs.get("encoding-type")
    if kind == "dataframe":
        columns = [_column(node, each) for each in node.attrs["column-order"]]
        if not columns or not all(column.is_numeric for column in columns):
            return None
        return sliced(name, np.column_stack([column.numbers() for column in columns]))
    if kind not in ("csr_matrix", "csc_matrix"):
        return None
    shape, dtype = tuple(node.attrs["shape"].tolist()), node["data"].dtype
    read_blocks = _by_row if kind == "csr_matrix" else _by_column
    return StoredArray(name, shape, dtype, lambda: read_blocks(node, shape, dtype))


def _lines(node: h5py.Group, start: int, stop: int, length: int) -> Any:
    """Rows of a CSR matrix, or columns of a CSC one, as the rows of a sparse array."""
    from scipy.sparse import csr_array  # slow to import

    ends = node["indptr"][start : stop + 1]
    entries = slice(ends[0], ends[-1])
    parts = node["data"][entries], node["indices"][entries], ends - ends[0]
    lines = csr_array(parts, (len(ends) - 1, length))
    lines.check_format()  # SciPy would write beyond its arrays for an index that is out of range
    return lines


def _by_row(node: h5py.Group, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[Array]:
    step = rows_at_once(shape, dtype)
    for start in range(0, shape[0], step):
        yield _lines(node, start, start + step, shape[1]).toarray()


def _by_column(node: h5py.Group, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[Array]:
    """It takes a pass over the file for each slab of rows that memory can hold."""
    from scipy.sparse import vstack  # slow to import

    parts = len(node["data"]) // ENTRIES_AT_ONCE + 1
    rows, columns = (np.unique(np.linspace(0, side, parts + 1).astype(int)) for side in shape)
    for first, last in pairwise(rows):
        slab = vstack([_lines(node, *ends, shape[0])[:, first:last] for ends in pairwise(columns)])
        yield from sliced("", slab.T.tocsr()).blocks()
