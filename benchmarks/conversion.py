"""Converting full-size stand-ins for 3dshapes.h5 and MPI3D, and training on the result. Linux only.

    python benchmarks/conversion.py        # needs 20 GB of disk in the temporary folder

The files have the official shapes and chunking, but their pixels are a constant per block of rows,
so they inflate faster than the real ones do.
"""

import json
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
import zipfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import h5py
import numpy as np

from hfsweep.datasets import Correlation
from hfsweep.datasets.factors import SHAPES3D
from hfsweep.datasets.sources.files import DataFile


def write_shapes3d(path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["labels"] = SHAPES3D.grid().astype(float)
        images = file.create_dataset(
            "images", (480_000, 64, 64, 3), "u1", chunks=(15_000, 4, 4, 1), compression="gzip"
        )
        for block in range(32):
            chunk = zlib.compress(bytes([block + 2]) * 15_000 * 16)
            for corner in product(range(0, 64, 4), range(0, 64, 4), range(3)):
                images.id.write_direct_chunk((block * 15_000, *corner), chunk)


def write_mpi3d(path: Path) -> None:
    header = {"descr": "|u1", "fortran_order": False, "shape": (1_036_800, 64, 64, 3)}
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("images.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in range(648):
            file.write(bytes([block % 250 + 2]) * 1600 * 64 * 64 * 3)


def private_mb() -> int:
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) // 1024


def convert(path: Path) -> dict[str, object]:
    samples, began = [0], time.monotonic()

    def watch() -> None:
        while True:
            samples.append(private_mb())
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    data = DataFile(path=path).load()
    result = {
        "file": path.name,
        "seconds": round(time.monotonic() - began),
        "peak_private_mb": max(samples),
    }
    rows, times = data.description.rows, []
    for start in range(0, rows, 4000):  # warms the page cache and this process's mapping
        data.observations(np.arange(start, min(start + 4000, rows)))
    for batch in np.random.default_rng(0).integers(rows, size=(1000, 64)):
        began = time.perf_counter()
        data.observations(batch)
        times.append(time.perf_counter() - began)
    return result | {"batch_ms": round(1e3 * statistics.median(times), 3)}


def train(path: Path) -> dict[str, object]:
    """A worker on data that another process has prepared and mapped."""
    from hfsweep.trainer import Pack, Recipe, Training, Trial
    from hfsweep.trainer.models.conv import Conv64
    from hfsweep.trainer.process import tune_process
    from hfsweep.trainer.terms.hfs import HFS
    from hfsweep.trainer.terms.kl import KL

    tune_process(1)
    recipe = Recipe(DataFile(path=path), Correlation(), Conv64(), (KL(), HFS()), Training())
    pack, result = Pack([Trial(recipe, 0)]), {}
    for step in (30, 300):
        pack.advance(step)
        result[f"private_mb_at_step_{step}"] = private_mb()
    return result


def in_fresh_process(function, path: Path) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(json.dumps(pool.submit(function, path).result()), flush=True)


if __name__ == "__main__":
    for name, write in (("3dshapes.h5", write_shapes3d), ("mpi3d.npz", write_mpi3d)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ |= {"HFSWEEP_DATA": folder, "HFSWEEP_OFFLINE": "1"}
            write(path := Path(folder, name))
            in_fresh_process(convert, path)
            if write is write_shapes3d:
                first_worker = DataFile(path=path).load()
                in_fresh_process(train, path)
