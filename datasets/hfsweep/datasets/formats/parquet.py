"""Parquet and JSON Lines files. A column of lists, as embeddings come, is a column for each entry."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json
from pyarrow import parquet

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.column import as_floats, is_quantity
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Batches, Hints, Table, read_table, tidy_names

CELLS = 1 << 21  # at a time
SLAB = 256  # columns
LISTS = pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    # Without these settings, a whole row group is read at once.
    file = stack.enter_context(parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16))
    if not file.metadata.num_rows:
        raise InputError("it has no rows; check that it was saved whole")
    group = file.metadata.row_group(0)
    entries = sum(group.column(at).num_values for at in range(group.num_columns))
    rows = min(file.metadata.num_rows, max(1, CELLS * group.num_rows // max(1, entries)))
    first = next(file.iter_batches(1, use_threads=False))
    return Contents(table=_table(first, lambda: _batches(file, rows, hints), hints, stack))


def read_json_lines(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    (batch,) = arrow_json.read_json(path).combine_chunks().to_batches()
    return Contents(table=_table(batch, lambda: iter([batch.columns]), hints, stack))


def _table(first: pa.RecordBatch, batches: Batches, hints: Hints, stack: ExitStack) -> Table:
    stored, metadata = tidy_names(first.schema.names), first.schema.metadata or {}
    lengths = [
        len(cells[0].as_py() or ())
        if isinstance(cells, LISTS)
        and is_quantity(cells.type.value_type)
        and name.casefold() not in hints.ignored
        else 0
        for name, cells in zip(stored, first.columns, strict=True)
    ]
    names = [
        each
        for name, length in zip(stored, lengths, strict=True)
        for each in [f"{name}[{entry}]" for entry in range(length)] or [name]
    ]
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    classes = {n: f["names"] for n, f in features.items() if isinstance(f, dict) and "names" in f}

    def flat_batches() -> Iterator[Sequence[pa.Array]]:
        start = 0
        for batch in batches():
            columns = []
            for name, length, cells in zip(stored, lengths, batch, strict=True):
                if name in classes:  # Hugging Face numbers its classes, with -1 for none
                    numbers = cells.fill_null(-1).to_numpy()
                    cells = pa.array(classes[name]).take(pa.array(numbers, mask=numbers < 0))
                columns += _entries(name, cells, length, start) if length else [cells]
            yield columns
            start += len(batch[0])

    indexes = map(str, (first.schema.pandas_metadata or {}).get("index_columns", ()))
    return read_table(names, flat_batches, hints, stack, indexes=tidy_names(list(indexes)))


def _entries(name: str, cells: pa.Array, length: int, start: int) -> list[pa.Array]:
    found = cells.value_lengths().fill_null(0).to_numpy()
    if (odd := found != length).any():
        row = int(odd.argmax())
        raise InputError(
            f"row {start + row} (from 0): {name} has {found[row]} entries, not {length}; "
            "every row needs the same number"
        )
    entries = np.ascontiguousarray(as_floats(cells.flatten()).reshape(-1, length).T)
    return [pa.array(entry) for entry in entries]


def _batches(file: parquet.ParquetFile, rows: int, hints: Hints) -> Iterator[Sequence[pa.Array]]:
    """The reader holds a page of each column, so a wide table is copied some columns at a time."""
    names, slabs = file.schema_arrow.names, []
    with ExitStack() as stack:
        for first in range(0, len(names), SLAB):
            columns = names[first : first + SLAB] if len(names) > SLAB else None
            batches = file.iter_batches(rows, columns=columns, use_threads=False)
            if columns:
                copy, batch = stack.enter_context(hints.scratch_file()), next(batches)
                with pa.ipc.new_stream(copy, batch.schema) as writer:
                    for each in chain([batch], batches):
                        writer.write_batch(each)
                copy.seek(0)
                batches = pa.ipc.open_stream(copy)
            slabs.append(batches)
        for parts in zip(*slabs, strict=True):
            yield [column for part in parts for column in part.columns]
