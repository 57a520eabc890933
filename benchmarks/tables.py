"""Time and peak memory of converting tables, and sparse counts from AnnData and 10x. Linux only.

    python benchmarks/tables.py               # needs 12 GB of disk in the temporary folder
    python benchmarks/tables.py OTHER_FOLDER  # also the release that is installed in that folder

It also counts the bytes that a second use reads, as `plan` on converted data does.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

USE = """
import json, sys, time
from hfsweep.orchestrator.spec.data import read_source
from hfsweep.orchestrator.spec.document import parse

def counted(file, key):
    return int(open(f"/proc/self/{file}").read().partition(key)[2].split()[0])

import pandas, pyarrow.csv, scipy.sparse  # so that their files do not count as read
began, read = time.process_time(), counted("io", "rchar:")
read_source(parse(sys.argv[1], "")).identity()
print(json.dumps([time.process_time() - began, counted("status", "VmHWM:") / 1024, counted("io", "rchar:") - read]))
"""


def labels(rows: int) -> dict[str, np.ndarray]:
    kinds = np.array(["round", "flat"])[np.arange(rows) % 2]
    return {"size": np.random.default_rng(1).random(rows), "kind": kinds}


def write_table(path: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    table = {f"x{at}": rng.standard_normal(rows, np.float32).round(4) for at in range(columns)}
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(
        pa.table(table | labels(rows)), path
    )


def counts(rows: int, columns: int) -> dict[str, np.ndarray]:
    """A CSR matrix, in which a twentieth of the counts are not zero."""
    rng, each = np.random.default_rng(0), columns // 20
    places = rng.integers(20, size=(rows, each), dtype=np.int32)
    return {
        "data": rng.integers(1, 9, rows * each, np.int8).astype(np.int32),
        "indices": (places + 20 * np.arange(each, dtype=np.int32)).ravel(),
        "indptr": np.arange(rows + 1) * each,
    }


def write_h5ad(path: Path, rows: int, columns: int) -> None:
    with h5py.File(path, "w") as file:
        file.create_group("X").update(counts(rows, columns))
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (rows, columns)})
        for group, count, own in (("obs", rows, labels(rows)), ("var", columns, {})):
            file[f"{group}/_index"] = [f"{group}{at}" for at in range(count)]
            file[group].update({name: cells.tolist() for name, cells in own.items()})
            file[group].attrs.update({"_index": "_index", "column-order": list(own)})


def write_10x(path: Path, rows: int, columns: int) -> None:
    """As a folder or as HDF5, with its labels beside it."""
    matrix, cells = counts(rows, columns), [f"cell{at}" for at in range(rows)]
    genes = [f"gene{at}" for at in range(columns)]
    csv.write_csv(pa.table({"barcode": cells} | labels(rows)), path.with_name("cells.csv"))
    if path.suffix == ".h5":
        lists = {"barcodes": np.array(cells, "S"), "features/name": np.array(genes, "S")}
        with h5py.File(path, "w") as file:
            file.create_group("matrix").update(matrix | lists | {"shape": (columns, rows)})
        return
    path.mkdir()
    for name, lines in (("barcodes", cells), ("features", genes)):
        (path / f"{name}.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    of_cell = np.arange(1, rows + 1, dtype=np.int32).repeat(np.diff(matrix["indptr"]))
    entries = pa.table([matrix["indices"] + 1, of_cell, matrix["data"]], ["gene", "cell", "count"])
    with gzip.open(path / "matrix.mtx.gz", "wb", compresslevel=1) as file:
        file.write(b"%%MatrixMarket matrix coordinate integer general\n")
        file.write(b"%d %d %d\n" % (columns, rows, len(entries)))
        csv.write_csv(entries, file, csv.WriteOptions(include_header=False, delimiter=" "))


def use(path: Path, home: str, release: str = "") -> list[float]:
    environment = os.environ | {"HFSWEEP_DATA": home} | ({"PYTHONPATH": release} if release else {})
    entry = {"dataset": str(path), "factors": ["size", "kind"]}
    entry |= {"labels": "cells.csv"} if path.with_name("cells.csv").exists() else {}
    program = [sys.executable, "-c", USE, json.dumps(entry)]
    return json.loads(subprocess.check_output(program, env=environment))


def measure(suffix: str, rows: int, columns: int, releases: Sequence[str] = ()) -> str:
    write = {".h5ad": write_h5ad, ".h5": write_10x, "": write_10x}.get(suffix, write_table)
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, f"table{suffix}"), rows, columns)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
        seconds, peak, _ = use(path, f"{folder}/ours")
        line = (
            f"{suffix or '10x folder'} {rows:,} x {columns:,}: {seconds:.1f} CPU s, {peak:.0f} MB"
        )
        line += f"; a second use reads {use(path, f'{folder}/ours')[2] / size:.2f} of its size"
        for release in releases:
            ratio = use(path, f"{folder}/theirs", release)[0] / seconds
            line += f"; {ratio:.1f} times as fast as {release}"
    return line


if __name__ == "__main__":
    for suffix in (".csv", ".parquet"):
        for size in ((100_000, 2000), (600, 20_000), (1_000_000, 32)):
            print(measure(suffix, *size, sys.argv[1:] if suffix == ".csv" else ()), flush=True)
    for suffix in (".h5ad", ".h5", ""):
        print(measure(suffix, 100_000, 20_000), flush=True)
