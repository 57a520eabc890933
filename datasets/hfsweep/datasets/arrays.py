"""The named arrays of an `.npz` or HDF5 file, read in blocks of rows and never unpickled."""

import math
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import h5py
import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.prepared.cache import data_home

BLOCK_BYTES = 32 << 20
MOST_VALUES = 250_000_000  # of an array that is read at once: codes or factors, not observations


def _require_small(shape: tuple[int, ...], where: str) -> None:
    """From the header, which can declare far more than its file holds."""
    if math.prod(shape) > MOST_VALUES:
        sides = " x ".join(f"{side:,}" for side in shape)
        raise InputError(f"{where} is {sides}, over the limit of {MOST_VALUES:,} values")


class NpzArray:
    """NumPy would read a whole member at once, and MPI3D's is 12.7 GB."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._archive, self._member = archive, member
        with archive.open(member) as file:
            self.shape, self._fortran, self.dtype = self._header(file)

    @staticmethod
    def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)

    def whole(self) -> Array:
        if self.dtype.hasobject:
            raise InputError(
                f"{self._archive.filename}: {self._member.removesuffix('.npy')!r} holds pickled "
                "Python objects, which are never read; save it as numbers or with .astype(str)"
            )
        _require_small(
            self.shape, f"{self._archive.filename}: {self._member.removesuffix('.npy')!r}"
        )
        with self._archive.open(self._member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def blocks(self) -> Iterator[Array]:
        if self.dtype.hasobject:
            self.whole()  # refuses it
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        step = max(1, BLOCK_BYTES // row_bytes)
        if self._fortran:  # as pandas gives them
            yield from self._gathered_blocks(step)
            return
        with self._archive.open(self._member) as file:
            self._header(file)
            for start in range(0, self.shape[0], step):
                rows = min(step, self.shape[0] - start)
                block = np.frombuffer(file.read(rows * row_bytes), self.dtype)
                yield block.reshape(rows, *self.shape[1:])

    def _gathered_blocks(self, step: int) -> Iterator[Array]:
        """A row's entries lie far apart, so they are read from an unpacked copy."""
        data_home().mkdir(parents=True, exist_ok=True)
        with self._archive.open(self._member) as file, TemporaryFile(dir=data_home()) as copy:
            self._header(file)
            shutil.copyfileobj(file, copy)
            for start in range(0, self.shape[0], step):
                rows = min(step, self.shape[0] - start)
                columns = np.empty((math.prod(self.shape[1:]), rows), self.dtype)
                for index, column in enumerate(columns):
                    copy.seek((index * self.shape[0] + start) * self.dtype.itemsize)
                    column[:] = np.frombuffer(copy.read(column.nbytes), self.dtype)
                yield columns.reshape(*self.shape[:0:-1], rows).T


class Hdf5Array:
    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
        self.shape: tuple[int, ...] = dataset.shape
        self.dtype: np.dtype = dataset.dtype

    def whole(self) -> Array:
        _require_small(self.shape, f"{self._dataset.file.filename}: {self._dataset.name[1:]!r}")
        if h5py.check_string_dtype(self.dtype):
            return np.asarray(self._dataset.asstr("utf-8")[()], dtype=str)
        return np.asarray(self._dataset[()])

    def blocks(self) -> Iterator[Array]:
        # Whole chunks only: one image of Shapes3D shares its chunks with 14,999 others.
        chunk = self._dataset.chunks[0] if self._dataset.chunks else 1
        chunk_bytes = chunk * math.prod(self.shape[1:]) * self.dtype.itemsize
        step = chunk * max(1, BLOCK_BYTES // chunk_bytes)
        for start in range(0, self.shape[0], step):
            yield self._dataset[start : start + step]


class NpyArray:
    def __init__(self, path: Path) -> None:
        self._path, self._mapped = path, np.load(path, mmap_mode="r")
        self.shape: tuple[int, ...] = self._mapped.shape
        self.dtype: np.dtype = self._mapped.dtype

    def whole(self) -> Array:
        _require_small(self.shape, str(self._path))
        return np.array(self._mapped)

    def blocks(self) -> Iterator[Array]:
        step = max(1, BLOCK_BYTES // self._mapped[0].nbytes)
        return (np.array(self._mapped[at : at + step]) for at in range(0, self.shape[0], step))


StoredArray = NpzArray | Hdf5Array | NpyArray


@contextmanager
def open_arrays(path: Path, lone: str = "observations") -> Iterator[dict[str, StoredArray]]:
    """The file's arrays by lower-case name; that of an `.npy` file is called `lone`.

    Damage found while reading is an `InputError`.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        if path.suffix.lower() == ".npy":
            yield {lone: NpyArray(path)}
        elif h5py.is_hdf5(path):
            with h5py.File(path) as file:
                names: list[str] = []
                file.visit(names.append)
                yield {
                    name.lower(): Hdf5Array(file[name])
                    for name in names
                    if isinstance(file[name], h5py.Dataset)
                }
        else:
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if name.endswith(".npy")]
                yield {name[:-4].lower(): NpzArray(archive, name) for name in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
        if isinstance(error, InputError) or getattr(error, "errno", None):
            raise  # already explained, or the machine's fault, such as a full disk
        raise InputError(f"{path} is not a whole .npz or HDF5 file: {error}") from error
