"""Time and peak memory of converting tables and a sparse AnnData file. Linux only.

    python benchmarks/tables.py               # needs 12 GB of disk in the temporary folder
    python benchmarks/tables.py OTHER_FOLDER  # also the release that is installed in that folder

It also counts the bytes that a second use reads, as `plan` on converted data does.
"""

import json
import os
import subprocess
import sys
import tempfile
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
source = read_source(parse(json.dumps({"dataset": sys.argv[1], "factors": ["size", "kind"]}), ""))
began, read = time.process_time(), counted("io", "rchar:")
source.identity()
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


def write_h5ad(path: Path, rows: int, columns: int) -> None:
    """A twentieth of its counts are not zero."""
    rng, each = np.random.default_rng(0), columns // 20
    with h5py.File(path, "w") as file:
        file["X/data"] = rng.integers(1, 9, rows * each, np.int8).astype(np.float32)
        file["X/indices"] = (
            rng.integers(20, size=(rows, each), dtype=np.int32)
            + 20 * np.arange(each, dtype=np.int32)
        ).ravel()
        file["X/indptr"] = np.arange(rows + 1) * each
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (rows, columns)})
        for group, count, own in (("obs", rows, labels(rows)), ("var", columns, {})):
            file[f"{group}/_index"] = [f"{group}{at}" for at in range(count)]
            file[group].update({name: cells.tolist() for name, cells in own.items()})
            file[group].attrs.update({"_index": "_index", "column-order": list(own)})


def use(path: Path, home: str, release: str = "") -> list[float]:
    environment = os.environ | {"HFSWEEP_DATA": home, "PYTHONPATH": release}
    return json.loads(subprocess.check_output([sys.executable, "-c", USE, path], env=environment))


if __name__ == "__main__":
    sizes = [(100_000, 2000), (600, 20_000), (1_000_000, 32)]
    cases = [(suffix, *size) for suffix in (".csv", ".parquet") for size in sizes]
    for suffix, rows, columns in [*cases, (".h5ad", 100_000, 20_000)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"table{suffix}")
            (write_h5ad if suffix == ".h5ad" else write_table)(path, rows, columns)
            seconds, peak, _ = use(path, f"{folder}/ours")
            again = use(path, f"{folder}/ours")[2] / path.stat().st_size
            line = f"{suffix} {rows:,} x {columns:,}: {seconds:.1f} CPU s, {peak:.0f} MB"
            line += f"; a second use reads {again:.2f} of its size"
            for release in sys.argv[1:] if suffix == ".csv" else ():
                line += f"; {use(path, f'{folder}/theirs', release)[0] / seconds:.1f} times as fast as {release}"
            print(line, flush=True)
