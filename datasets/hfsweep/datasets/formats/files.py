"""Opening a file of any format."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from hfsweep.core.errors import InputError, prefixed
from hfsweep.datasets.formats import anndata, delimited, hdf5, matlab, npz, parquet
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Hints

TABLES = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), delimited.read),
    **dict.fromkeys((".parquet", ".pq"), parquet.read),
    ".jsonl": parquet.read_json_lines,
}
ADAPTERS = TABLES | {
    ".npz": npz.read,
    ".npy": npz.read_one,
    ".h5ad": anndata.read,
    ".mat": matlab.read,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), hdf5.read),
}
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error, pa.ArrowException),
    *(EOFError, OSError, ValueError),
)


def format_of(path: Path) -> str:
    """Its suffix, or the one before that of a compression."""
    is_compressed = path.suffix.lower() in delimited.COMPRESSIONS
    return (Path(path.stem) if is_compressed else path).suffix.lower()


@contextmanager
def open_file(path: Path, hints: Hints) -> Iterator[Contents]:
    """Inside, bad input and damage are reported with the file's name."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    suffix = format_of(path)
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook; save it as 'CSV UTF-8'")
    adapter = ADAPTERS.get(suffix) or (hdf5.read if hdf5.is_hdf5(path) else None)
    if adapter is None:
        raise InputError(
            f"{path}: this kind of file is not supported; hfsweep reads folders of images, and {', '.join(ADAPTERS)}"
        )
    if suffix != path.suffix.lower() and adapter is not delimited.read:
        raise InputError(f"{path} is compressed; unpack it first")
    try:
        with prefixed(path), ExitStack() as stack:
            yield adapter(path, hints, stack)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as 'CSV UTF-8'") from None
    except DAMAGE as error:
        if isinstance(error, InputError) or getattr(error, "errno", None):
            raise  # already explained, or the machine's fault, such as a full disk
        raise InputError(
            f"{path} is not a whole {suffix} file: {error!s:.300}; copy or save it again"
        ) from error
