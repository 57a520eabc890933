"""Writing files as other tools do, and reading them back through hfsweep."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from hfsweep.datasets.sources.files import DataFile


def contents(path, **settings):
    """The observations, and each factor's value in each row."""
    data = DataFile(path=path, **settings).load()
    space = data.description.space
    labels = {
        name: [(*values, None)[index] for index in classes]
        for name, values, classes in zip(space.names, space.values, data.factors.T, strict=True)
    }
    return data.observations(np.arange(data.description.rows)), labels


def write_h5ad(path, matrices, obs, genes):
    def values(cells):
        return list(cells) if cells.dtype.kind not in "buif" else np.asarray(cells)

    with h5py.File(path, "w") as file:
        for name, frame in {"obs": obs, "var": pd.DataFrame(index=genes)}.items():
            group = file.create_group(name)
            group.attrs.update({"_index": "_index", "column-order": list(frame.columns)})
            group["_index"] = values(frame.index)
            for key, column in frame.items():
                if column.dtype == "category":
                    group[f"{key}/codes"] = column.cat.codes
                    group[f"{key}/categories"] = values(column.cat.categories)
                    group[key].attrs["ordered"] = column.cat.ordered
                else:
                    group[key] = values(column)
        for name, matrix in matrices.items():
            if not sparse.issparse(matrix):
                file[name] = matrix
                continue
            for part in ("data", "indices", "indptr"):
                file[f"{name}/{part}"] = getattr(matrix, part)
            file[name].attrs.update(
                {"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape}
            )


def write_matlab_7_3(path, variables):
    def write(group, name, value):
        if isinstance(value, dict):
            for key, inner in value.items():
                write(group.require_group(name), key, inner)
        elif sparse.issparse(value):
            for key, part in {"data": value.data, "ir": value.indices, "jc": value.indptr}.items():
                group[f"{name}/{key}"] = part
            group[name].attrs["MATLAB_sparse"] = value.shape[0]
        elif isinstance(value, str):
            group[name] = np.array([[ord(letter)] for letter in value], np.uint16)
            group[name].attrs["MATLAB_class"] = np.bytes_("char")
        elif value.dtype == object:
            cells = group.create_dataset(name, value.T.shape, h5py.ref_dtype)
            cells.attrs["MATLAB_class"] = np.bytes_("cell")
            for at, (place, cell) in enumerate(np.ndenumerate(value.T)):
                write(group.file, f"#refs#/{name}{at}", cell)
                cells[place] = group.file[f"#refs#/{name}{at}"].ref
        else:
            group[name] = value.T

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
