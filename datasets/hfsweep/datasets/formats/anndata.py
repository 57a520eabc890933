"""AnnData's `.h5ad` files: X, the layers and `obsm` are the arrays, and `obs` is the table."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.arrays import StoredArray, sliced, unreadable
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.hdf5 import array_of, attribute, is_sparse, sparse_of, values_of
from hfsweep.datasets.formats.table import Hints, Table


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    file = stack.enter_context(h5py.File(path))
    if not isinstance(file.get("obs"), h5py.Group):
        raise InputError("it is not in AnnData's present format; save it again with `write_h5ad`")
    names = ["X", "raw/X", *(f"{g}/{name}" for g in ("layers", "obsm") for name in file.get(g, ()))]
    arrays = {}
    try:
        for name in names:
            if name in file and attribute(file[name], "encoding-type") != "null":
                frame = "raw/var" if name == "raw/X" else "var"
                genes = () if name.startswith("obsm") else tuple(_index(file[frame]).text())
                array = _matrix(name, file[name], hints)
                arrays[name] = replace(array, columns=genes, of_cells=True)
        return Contents(arrays, Table.of([_index(file["obs"]), *_columns(file["obs"])]))
    except KeyError as error:
        raise ValueError(error) from None


def _index(frame: h5py.Group) -> Column:
    return replace(_column(frame, attribute(frame, "_index") or "_index"), is_index=True)


def _columns(frame: h5py.Group) -> list[Column]:
    names = attribute(frame, "column-order") or []
    return [_column(frame, name) for name in ([names] if isinstance(names, str) else names)]


def _column(frame: h5py.Group, name: str) -> Column:
    node = frame[name]
    if "categories" in node.attrs:  # before AnnData 0.8
        categories = frame.file[node.attrs["categories"]]
        codes, ordered = node[()], attribute(categories, "ordered")
    elif isinstance(node, h5py.Dataset):
        return Column(name, pa.array(values_of(node)))
    elif "mask" in node:
        return Column(name, pa.array(values_of(node["values"]), mask=node["mask"][()] != 0))
    else:
        categories, codes = node["categories"], node["codes"][()]
        ordered = attribute(node, "ordered")
    if isinstance(categories, h5py.Group):
        categories = categories["values"]
    indices, ordered = pa.array(codes, mask=codes < 0), bool(np.any(ordered))
    cells = pa.DictionaryArray.from_arrays(indices, values_of(categories), ordered=ordered)
    return Column.of(name, cells)


def _matrix(name: str, node: Any, hints: Hints) -> StoredArray:
    if isinstance(node, h5py.Dataset) and node.shape:
        return array_of(name, node)
    if is_sparse(node):
        return sparse_of(name, node, hints)
    kind = attribute(node, "encoding-type")
    columns = _columns(node) if kind == "dataframe" else []
    if columns and all(column.is_numeric for column in columns):
        return sliced(name, np.column_stack([column.numbers() for column in columns]))
    return unreadable(
        name,
        f"is no matrix of numbers, but of the type {kind or 'unknown'}; save it again with "
        "`write_h5ad`, or name another array as `observations`",
    )
