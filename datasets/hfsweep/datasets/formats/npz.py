"""NumPy's `.npz` and `.npy` files. Nothing is ever unpickled."""

import math
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray, rows_at_once, sliced
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return Contents({name: _member(archive, name, hints) for name in names})


def read_one(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    with path.open("rb") as file:
        _refuse_pickles("its array", _header(file)[2])
    return Contents({"array": sliced("array", np.load(path, mmap_mode="r"))})


def _member(archive: zipfile.ZipFile, name: str, hints: Hints) -> StoredArray:
    """NumPy would read a whole member at once, and MPI3D's is 12.7 GB."""
    with archive.open(f"{name}.npy") as file:
        shape, by_column, dtype = _header(file)
    shape = shape or (1,)

    def blocks() -> Iterator[Array]:
        _refuse_pickles(repr(name), dtype)
        with archive.open(f"{name}.npy") as file:
            _header(file)
            if by_column:  # as pandas gives them; a row's entries lie far apart
                with hints.scratch_file() as copy:
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                    yield from sliced(name, np.memmap(copy, dtype, "r", 0, shape, "F")).blocks()
                return
            step = rows_at_once(shape, dtype)
            for start in range(0, shape[0], step):
                block = min(step, shape[0] - start), *shape[1:]
                content = file.read(math.prod(block) * dtype.itemsize)
                yield np.frombuffer(content, dtype).reshape(block)

    return StoredArray(name, shape, dtype, blocks)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _refuse_pickles(what: str, dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{what} holds pickled Python objects, which are never read; "
            "save it as numbers or with .astype(str)"
        )
