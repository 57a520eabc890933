"""Opening a file of any format, or a folder that stands for one."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import pyarrow as pa

from hfsweep.core.component import installed
from hfsweep.core.errors import InputError, prefixed
from hfsweep.datasets.formats import (
    anndata,
    delimited,
    hdf5,
    matlab,
    npz,
    parquet,
    shards,
    tenx,
    workbook,
)
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.delimited import format_of
from hfsweep.datasets.formats.images import files_below, is_image_name
from hfsweep.datasets.formats.table import Hints

__all__ = ["TABLES", "folder_adapter", "format_of", "open_file"]
Adapter = Callable[[Path, Hints, ExitStack], Contents]


def _read_hdf5(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    file = stack.enter_context(h5py.File(path))
    return (tenx.read_hdf5 if tenx.groups_in(file) else hdf5.read)(file, hints)


TABLES: dict[str, Adapter] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), delimited.read),
    **dict.fromkeys(shards.SUFFIXES, parquet.read),
    **dict.fromkeys(workbook.SUFFIXES, workbook.read),
    ".jsonl": parquet.read_json_lines,
}
ADAPTERS = TABLES | {
    ".npz": npz.read,
    ".npy": npz.read_one,
    ".h5ad": anndata.read,
    ".mat": matlab.read,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), _read_hdf5),
}
GROUP = "hfsweep.formats"  # of entry points, for the adapters that need torch
MOST_NOTED = 5  # of the tables that lie unread among Parquet files
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error, pa.ArrowException),
    *(EOFError, OSError, ValueError),
)


def _read_shards(folder: Path, hints: Hints, stack: ExitStack) -> Contents:
    files = files_below(folder)
    contents = parquet.read_folder(folder, files, hints, stack)
    unread = [file for file in files if format_of(file) in TABLES.keys() - shards.SUFFIXES]
    notes = [f"{file.relative_to(folder)} is no Parquet file, and is not read" for file in unread]
    return replace(contents, notes=(*contents.notes, *notes[:MOST_NOTED]))


def folder_adapter(folder: Path) -> Adapter | None:
    """None for a folder of images, which may have tables too."""
    if tenx.matrices_in(folder):
        return tenx.read_folder
    files = files_below(folder)
    if shards.files_in(folder, files) and not any(is_image_name(file.name) for file in files):
        return _read_shards
    return None


def _file_adapter(path: Path) -> Adapter:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    suffix, others = format_of(path), {f".{n}": point for n, point in installed(GROUP).items()}
    if suffix == ".mtx":
        raise InputError(f"{path} is one of 10x Genomics' three files; give the path of its folder")
    adapter: Adapter | None = others[suffix].load() if suffix in others else ADAPTERS.get(suffix)
    if not (adapter := adapter or (_read_hdf5 if h5py.is_hdf5(path) else None)):
        raise InputError(
            f"{path}: this kind of file is not supported; hfsweep reads {', '.join([*ADAPTERS, *others])}, "
            "and folders of images, of Parquet files or from 10x Genomics"
        )
    if suffix != path.suffix.lower() and adapter is not delimited.read:
        raise InputError(f"{path} is compressed; unpack it first")
    return adapter


@contextmanager
def open_file(path: Path, hints: Hints) -> Iterator[Contents]:
    """Inside, bad input and damage are reported with the file's name."""
    adapter = (path.is_dir() and folder_adapter(path)) or _file_adapter(path)
    if hints.sheet and adapter is not workbook.read:
        raise InputError(
            f"{path} is no workbook, so it has no sheet {hints.sheet}; remove that key"
        )
    try:
        with prefixed(path), ExitStack() as stack:
            yield adapter(path, hints, stack)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as 'CSV UTF-8'") from None
    except DAMAGE as error:
        if isinstance(error, InputError) or getattr(error, "errno", None):
            raise  # already explained, or the machine's fault, such as a full disk
        problem = (
            "holds a damaged file" if path.is_dir() else f"is not a whole {format_of(path)} file"
        )
        raise InputError(f"{path} {problem}: {error!s:.300}; copy or save it again") from error
