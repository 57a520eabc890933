"""Parquet and JSON Lines files, in parts that are read as a CSV file's are."""

import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from pyarrow import json, parquet

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.labels import read_split
from hfsweep.datasets.prepared.cache import data_home

SUFFIXES = (".parquet", ".pq")
SLAB = 256  # columns
NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
LISTS = pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray


@dataclass(frozen=True)
class ParquetRows:
    path: Path
    columns: dict[str, pa.Array]  # by lower-case name
    start: int
    indexes: frozenset[str] = frozenset()  # the columns that pandas had as its index

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def place(self, row: int) -> str:
        return f"{self.path}: row {self.start + row} (from 0)"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.place(row)}: {message}")

    def text(self, name: str) -> Sequence[str]:
        cells = self.columns[name].to_pylist()
        if None in cells:
            raise self.error(cells.index(None), f"{name} has no value")
        return [str(cell) for cell in cells]

    def split(self) -> Array:
        return read_split(self.labels("split"))

    def is_text(self, name: str) -> bool:
        return not any(is_kind(self.columns[name].type) for is_kind in NUMERIC)

    def matrix(self, names: Sequence[str]) -> Array:
        return np.stack([self.labels(name) for name in names], axis=1)

    def labels(self, name: str) -> Array:
        column = self.columns[name]
        if not self.is_text(name):
            return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        cells = ("" if cell is None else str(cell).strip() for cell in column.to_pylist())
        return np.array([sys.intern(cell.casefold()) for cell in cells], object)


def read_parquet(path: Path, cells: int) -> Iterator[ParquetRows]:
    """In parts of about so many cells. A column of lists, as embeddings come, gives one an entry."""
    try:
        with parquet.ParquetFile(path) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
            if not rows:
                raise InputError(f"{path} has no rows")
            group = file.metadata.row_group(0)
            entries = sum(group.column(at).num_values for at in range(group.num_columns))
        width = max(1, entries // max(1, group.num_rows))
        stored = (schema.pandas_metadata or {}).get("index_columns", ())
        indexes = frozenset(str(name).casefold() for name in stored)
        names = [" ".join(name.split()).casefold() for name in schema.names]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{path}: two columns are named {repeated[0]!r}")
        start, lengths = 0, dict[str, int]()
        with closing(_batches(path, schema.names, max(1, min(rows, cells // width)))) as batches:
            for arrays in batches:
                part = ParquetRows(path, {}, start, indexes)
                for name, given, column in zip(names, schema.names, arrays, strict=True):
                    if isinstance(column, LISTS):
                        part.columns.update(_entries(part, name, column, lengths))
                    elif not given.startswith("__index_level_"):
                        part.columns[name] = column
                yield part
                start += len(arrays[0])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def read_json_lines(path: Path) -> ParquetRows:
    try:
        table = json.read_json(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    columns = zip(table.column_names, table.columns, strict=True)
    return ParquetRows(
        path, {name.strip().casefold(): c.combine_chunks() for name, c in columns}, 0
    )


def _batches(path: Path, names: list[str], rows: int) -> Generator[list[pa.Array], None, None]:
    """The reader holds a page of each column, so a wide table is copied some columns at a time."""
    with ExitStack() as stack:
        # Without these settings, a whole row group is read at once.
        file = stack.enter_context(parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16))
        slabs = []
        for first in range(0, len(names), SLAB):
            batches = file.iter_batches(
                rows, columns=names[first : first + SLAB], use_threads=False
            )
            if len(names) > SLAB:
                copy = stack.enter_context(TemporaryFile(dir=data_home()))
                batch = next(batches)
                with pa.ipc.new_stream(copy, batch.schema) as writer:
                    for each in chain([batch], batches):
                        writer.write_batch(each)
                copy.seek(0)
                batches = pa.ipc.open_stream(copy)
            slabs.append(batches)
        for parts in zip(*slabs, strict=True):
            yield [column for part in parts for column in part.columns]


def _entries(
    part: ParquetRows, name: str, column: pa.Array, lengths: dict[str, int]
) -> dict[str, pa.Array]:
    flat = column.flatten()
    if not any(is_kind(flat.type) for is_kind in NUMERIC):
        return {name: column}
    found = column.value_lengths().fill_null(0).to_numpy()
    length = lengths.setdefault(name, int(found[0]))
    if (odd := found != length).any():
        row = int(odd.argmax())
        raise InputError(f"{part.place(row)}: {name} has {found[row]} entries, not {length}")
    values = flat.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    entries = values.reshape(len(column), length).T
    return {f"{name}[{index}]": pa.array(entry) for index, entry in enumerate(entries)}
