"""Peak memory of converting long and wide tables of vectors. Linux only.

python benchmarks/tables.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

CONVERT = """
import sys
from hfsweep.datasets.sources.files import DataFile
DataFile(path=sys.argv[1], factors=["size", "kind"]).load()
print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) // 1024)
"""


def write(path: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    table = {f"x{index}": rng.standard_normal(rows, np.float32) for index in range(columns)}
    table |= {"size": rng.random(rows), "kind": np.array(["round", "flat"])[np.arange(rows) % 2]}
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(pa.table(table), path)


if __name__ == "__main__":
    for suffix in (".csv", ".parquet"):
        for rows, columns in ((250_000, 32), (1_000_000, 32), (500, 20_000), (2000, 20_000)):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, f"table{suffix}"), rows, columns)
                began, environment = time.monotonic(), os.environ | {"HFSWEEP_DATA": folder}
                peak = subprocess.check_output(
                    [sys.executable, "-c", CONVERT, path], env=environment
                )
                seconds = time.monotonic() - began
                print(
                    f"{suffix} {rows:,} x {columns:,}: {int(peak)} MB, {seconds:.0f} s", flush=True
                )
