"""10x Genomics' counts, as a folder or as HDF5. Both store genes by cells; the rows here are the cells."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats import sparse
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.delimited import format_of, open_bytes
from hfsweep.datasets.formats.hdf5 import values_of
from hfsweep.datasets.formats.table import Hints, Table

GENES = "Gene Expression"
BYTES_AT_ONCE = 16 << 20


def matrices_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if format_of(path) == ".mtx")


def read_folder(folder: Path, hints: Hints, stack: ExitStack) -> Contents:
    path, *others = matrices_in(folder)
    if others:
        raise InputError(
            f"it holds both {path.name} and {others[0].name}, but a 10x folder has one matrix; "
            "join your samples with `cellranger aggr`, or into one .h5ad with `anndata.concat`"
        )
    barcodes = [row[0] for row in _list_beside(path, "barcodes")]
    features = _list_beside(path, "features", "genes")
    names = [row[1] if row[1:] else row[0] for row in features]
    kinds = [row[2] if row[2:] else GENES for row in features]
    return _contents(_market_matrix(path, hints), barcodes, names, kinds)


def groups_in(file: h5py.File) -> list[h5py.Group]:
    """Before version 3, Cell Ranger wrote one for each genome."""
    groups = (each for each in file.values() if isinstance(each, h5py.Group))
    return [group for group in groups if {"barcodes", "shape", *sparse.PARTS} <= {*group}]


def read_hdf5(file: h5py.File, hints: Hints) -> Contents:
    group, *others = groups_in(file)
    if others:
        raise InputError("it has a matrix for each of several genomes; join them into one .h5ad")
    names = values_of(group["gene_names" if "gene_names" in group else "features/name"]).tolist()
    kinds = group.get("features/feature_type")
    kinds = [GENES] * len(names) if kinds is None else values_of(kinds).tolist()
    genes, cells = group["shape"][()].tolist()
    matrix = sparse.by_row("X", group, (cells, genes))
    return _contents(matrix, values_of(group["barcodes"]).tolist(), names, kinds)


def _contents(
    matrix: StoredArray, barcodes: list[str], names: list[str], kinds: list[str]
) -> Contents:
    """Antibodies and CRISPR guides are counted in the same matrix. They are arrays of their own."""
    if matrix.shape != (len(barcodes), len(names)):
        raise InputError(
            f"its matrix is of {matrix.shape[1]:,} features by {matrix.shape[0]:,} cells, but it lists "
            f"{len(names):,} features and {len(barcodes):,} barcodes; the lists take no header, and "
            "must be from the same run"
        )
    matrix = replace(matrix, columns=_made_unique(names), of_cells=True)
    arrays = {"X": matrix}
    if len({*kinds}) > 1:
        keys = {kind: "X" if kind == GENES else kind for kind in kinds}
        arrays = {key: _some(matrix, key, [k == kind for k in kinds]) for kind, key in keys.items()}
    return Contents(arrays, Table.of([Column("barcode", pa.array(barcodes), is_index=True)]))


def _some(matrix: StoredArray, name: str, is_wanted: Sequence[bool]) -> StoredArray:
    places = np.flatnonzero(is_wanted)
    return replace(
        matrix,
        name=name,
        shape=(matrix.shape[0], len(places)),
        blocks=lambda: (block.take(places, 1) for block in matrix.blocks()),
        columns=tuple(matrix.columns[at] for at in places),
    )


def _made_unique(names: Sequence[str]) -> tuple[str, ...]:
    """Some genes share a symbol. They are numbered as Scanpy numbers them."""
    seen, unique = Counter[str](), []
    for name in names:
        unique.append(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return tuple(unique)


def _list_beside(matrix: Path, *kinds: str) -> list[list[str]]:
    """GEO puts the sample's name before all three files' names."""
    prefix = matrix.name.rpartition("matrix")[0]
    found = [path for kind in kinds for path in sorted(matrix.parent.glob(f"*{kind}.tsv*"))]
    if not (path := next((each for each in found if each.name.startswith(prefix)), None)):
        raise InputError(
            f"it has {matrix.name}, but no {prefix}{kinds[0]}.tsv; a 10x folder needs its matrix, "
            "its barcodes and its features"
        )
    with open_bytes(path) as file:
        lines = file.read().decode("utf-8-sig").splitlines()
    return [line.strip().split("\t") for line in lines if line.strip()]


def _market_matrix(path: Path, hints: Hints) -> StoredArray:
    from scipy.io import mminfo, mmread  # slow to import

    with open_bytes(path) as file:
        banner, sizes = _market_header(file)
    genes, cells, count, layout, _, symmetry = mminfo(io.BytesIO(banner + sizes))
    if (layout, symmetry) != ("coordinate", "general"):
        raise InputError(f"{path.name} is not a list of all entries, as 10x writes; save an .h5ad")

    def entries() -> Iterator[sparse.Entries]:
        """SciPy would hold all entries at once, so it is given the file in pieces."""
        found = 0
        with open_bytes(path) as file:
            _market_header(file)
            while piece := (file.read(BYTES_AT_ONCE) + file.readline()):
                if not (piece := piece.strip()):
                    continue
                found += (lines := piece.count(b"\n") + 1)
                header = b"%s%d %d %d\n" % (banner, genes, cells, lines)
                part = mmread(io.BytesIO(header + piece + b"\n"), spmatrix=False)
                yield part.col, part.row, part.data
        if found != count:
            raise ValueError(f"{path.name} has {found:,} of its {count:,} entries")

    shape, dtype = (cells, genes), np.dtype(np.float32)
    return StoredArray(
        "X", shape, dtype, lambda: sparse.in_rows(entries(), count, shape, dtype, hints)
    )


def _market_header(file: Iterator[bytes]) -> tuple[bytes, bytes]:
    """Its first line, and the line of sizes after the comments."""
    banner = next(file, b"")
    return banner, next((line for line in file if line.strip() and line[:1] != b"%"), b"")
