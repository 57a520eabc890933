"""Converted data in the cache: raw observations that every process shares, and their labels."""

import json
import mmap
import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from hfsweep.core.hashing import digest_of_files
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.copies import row_hashes
from hfsweep.datasets.meaning.labels import Labels
from hfsweep.datasets.meaning.names import RowNames
from hfsweep.datasets.meaning.observations import Meaning
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared.cache import prepare_once, prepared_folder
from hfsweep.datasets.prepared.checksums import discard, is_whole, open_verified, seal
from hfsweep.datasets.prepared.conversion import convert, file_name
from hfsweep.datasets.source import Dataset, Description, Fingerprint

ARRAYS = ("values", "split", "groups", "covariates", "gaps", "times")
SUMMARY, NAMES = "summary.json", "row-names.json"
WIDE_ROW = 32 << 10  # bytes
Interpreter = Callable[[Path], AbstractContextManager[Meaning]]  # it is given a scratch folder


@dataclass(frozen=True)
class Summary:
    """All that planning needs of converted data."""

    description: Description
    fingerprint: Fingerprint


@cache
def reader_version() -> str:
    """Any change to the code that reads files converts them anew. Ids change only if the result does."""
    package = Path(__file__).parents[1]
    files = package.rglob("*.py")
    return digest_of_files(
        {file.relative_to(package).as_posix(): file.read_bytes() for file in files}
    )


def load_named(name: str, about: Description, interpreter: Interpreter) -> Dataset:
    """A dataset whose content is fixed, in one folder. It is read only if it is not converted yet."""

    def write(folder: Path) -> None:
        (scratch := folder / "scratch").mkdir()
        with interpreter(scratch) as meaning:
            _save_labels(folder, convert(meaning, Reading(), folder)[1])
        shutil.rmtree(scratch)

    return open_verified(name, write, lambda folder: _open(folder, folder, about))


def convert_once(
    key: str, reading: Reading, interpreter: Interpreter, inspect: Callable[[Dataset], Description]
) -> Summary:
    """The observations lie apart under their fingerprint, so new labels take no more room."""

    def write(folder: Path) -> None:
        (raw := folder / "observations").mkdir()
        with interpreter(folder) as meaning:
            about, labels = convert(meaning, reading, raw)
        _save_labels(folder, labels)
        (folder / NAMES).write_text(json.dumps(labels.names))
        np.save(folder / "hashes.npy", row_hashes(_open(raw, folder, about), np.arange(about.rows)))
        data, content = _open(raw, folder, about), seal(raw)[file_name(about)]
        about = inspect(data)
        summary = Summary(about, Fingerprint.of(replace(data, description=about), content))
        (folder / SUMMARY).write_bytes(_adapter().dump_json(summary))
        if (shared := _observations(summary)).exists() and not is_whole(shared):
            discard(shared)
        prepare_once(shared.name, partial(os.replace, raw))
        shutil.rmtree(raw, ignore_errors=True)

    def read(folder: Path) -> Summary:
        summary = _adapter().validate_json((folder / SUMMARY).read_bytes())
        if not (_observations(summary).exists() and is_whole(_observations(summary))):
            raise ValueError("its observations are damaged")
        return summary

    return open_verified(key, write, read)


def open_converted(key: str, summary: Summary) -> Dataset:
    return _open(_observations(summary), prepared_folder(key), summary.description)


def converted_row_names(key: str) -> RowNames:
    return dict(json.loads((prepared_folder(key) / NAMES).read_bytes()))


@cache
def _adapter() -> TypeAdapter[Summary]:
    return TypeAdapter(Summary)


def _observations(summary: Summary) -> Path:
    return prepared_folder(f"observations-{summary.fingerprint.observations}")


def _save_labels(folder: Path, labels: Labels) -> None:
    for name in ("factors", *ARRAYS):
        if (array := getattr(labels, name)) is not None:
            np.save(folder / f"{name}.npy", array)


def _open(raw: Path, labels: Path, about: Description) -> Dataset:
    files = {name: labels / f"{name}.npy" for name in (*ARRAYS, "hashes")}
    arrays = {name: np.load(file, mmap_mode="r") for name, file in files.items() if file.exists()}
    observations = _reader(raw / file_name(about), about)
    return replace(Dataset(about, np.load(labels / "factors.npy"), observations), **arrays)


def _reader(path: Path, about: Description) -> Callable[[Array], Array]:
    """Wide rows are read one by one. That is as quick, and a map would come to hold gigabytes."""
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    observations = np.frombuffer(mapped, about.dtype).reshape(about.rows, *about.shape)
    if (width := observations.strides[0]) < WIDE_ROW:
        return observations.__getitem__
    descriptor, starts = os.open(path, os.O_RDONLY), width * np.arange(about.rows)

    def read(rows: Array) -> Array:
        block = np.empty((*starts[rows].shape, *about.shape), about.dtype)
        for row, start in zip(block.reshape(-1, *about.shape), starts[rows].flat, strict=True):
            os.preadv(descriptor, [row.data], int(start))
        return block

    weakref.finalize(read, os.close, descriptor)
    return read
