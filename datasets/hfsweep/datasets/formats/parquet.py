"""Parquet and JSON Lines files. A column of lists, as embeddings come, is a column for each entry."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json
from pyarrow import parquet

from hfsweep.core.errors import InputError, choose
from hfsweep.datasets.formats import shards
from hfsweep.datasets.formats.arrays import row_number
from hfsweep.datasets.formats.column import as_floats, is_quantity
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.table import Batches, Hints, Table, read_table, tidy_names

CELLS = 1 << 21  # at a time
SLAB = 256  # columns
LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
Place = Callable[[int], str]


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    schema = parquet.read_schema(path)
    if not parquet.read_metadata(path).num_rows:
        raise InputError("it has no rows; check that it was saved whole")
    contents = _contents(schema, lambda: _batches(path, hints), row_number, hints, stack)
    if shards.is_one_of_several(path):
        note = f"{path.name} is only one part of a table; the path of its folder reads all parts"
        return replace(contents, notes=(note, *contents.notes))
    return contents


def read_folder(folder: Path, below: list[Path], hints: Hints, stack: ExitStack) -> Contents:
    parts = shards.parts_of(folder, below)
    rows = {file: count for file in parts if (count := _rows_in(file))}
    if not rows:
        raise InputError("its files have no rows; check that they were saved whole")
    files, starts = list(rows), np.cumsum([0, *rows.values()])
    schemas = {file: parquet.read_schema(file) for file in files}
    schema = _common_schema(schemas)
    own = {name.casefold() for name in schema.names}
    added = [key for key in dict.fromkeys(chain(*parts.values())) if key.casefold() not in own]

    def batches() -> Iterator[Sequence[pa.Array]]:
        for file in files:
            for batch in _batches(file, hints):
                named = dict(zip(schemas[file].names, batch, strict=True))
                values = (pa.scalar(parts[file].get(key), pa.string()) for key in added)
                yield [
                    *(named[field.name].cast(field.type) for field in schema),
                    *(pa.repeat(value, len(batch[0])) for value in values),
                ]

    def place(row: int) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return f"{files[at]}: {row_number(row - starts[at])}"

    whole = pa.schema([*schema, *((key, pa.string()) for key in added)], schema.metadata)
    contents = _contents(whole, batches, place, hints, stack)
    first, last = (file.relative_to(folder) for file in (files[0], files[-1]))
    note = f"its rows are those of {len(files):,} files, from {first} to {last}"
    return replace(contents, notes=(note, *contents.notes)) if files[1:] else contents


def read_json_lines(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    (batch,) = arrow_json.read_json(path).combine_chunks().to_batches()
    return _contents(batch.schema, lambda: iter([batch.columns]), row_number, hints, stack)


def _rows_in(file: Path) -> int:
    try:
        return int(parquet.read_metadata(file).num_rows)
    except pa.ArrowInvalid:
        raise InputError(f"{file} is not a whole Parquet file; copy or save it again") from None


def _common_schema(schemas: dict[Path, pa.Schema]) -> pa.Schema:
    """A column may be whole numbers in one part and fractions in another, or have no value in one."""
    (first, schema), *rest = schemas.items()
    for file, other in rest:
        # pandas stores an index only in those parts where it is no plain range.
        odd = {*schema.names} ^ {*other.names}
        if named := sorted(name for name in odd if not name.startswith("__index_level_")):
            problem = f"only one has the column {named[0]}"
        elif _classes(schema) != _classes(other):
            problem = "they number their classes differently"
        else:
            try:
                both = pa.unify_schemas([schema, other], promote_options="permissive")
                schema = pa.schema([each for each in both if each.name not in odd], schema.metadata)
                continue
            except pa.ArrowTypeError as error:
                problem = str(error)
        raise InputError(
            f"{first} and {file} are not parts of one table: {problem}. Save them alike, or move "
            "out what is no part; `labels` can name a table that labels the rest"
        )
    return schema


def _classes(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face stores classes as numbers, and their names here."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    return {
        name: feature["names"]
        for name, feature in info.get("features", {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }


def _contents(
    schema: pa.Schema, batches: Batches, place: Place, hints: Hints, stack: ExitStack
) -> Contents:
    """If `observations` names a column of lists, that is an array, and the rest are its labels."""
    stored, classes = tidy_names(schema.names), _classes(schema)
    lists = [
        name
        for name, kind in zip(stored, schema.types, strict=True)
        if isinstance(kind, LISTS) and is_quantity(kind.value_type)
    ]
    observed = (hints.observations or "").strip().casefold()
    others = {name.casefold() for name in stored if name not in lists}
    chosen = None
    if lists and observed and observed not in others:
        chosen = choose("column of lists", hints.observations, lists)
    spread = [chosen] if chosen else [n for n in lists if n.casefold() not in hints.ignored]
    lengths = {name: _length(batches, stored.index(name)) for name in spread}
    entries = {name: [f"{name}[{at}]" for at in range(lengths.get(name, 0))] for name in stored}

    def flat_batches() -> Iterator[Sequence[pa.Array]]:
        start = 0
        for batch in batches():
            columns = []
            for name, cells in zip(stored, batch, strict=True):
                if name in classes:  # -1 is no class
                    numbers = cells.fill_null(-1).to_numpy()
                    cells = pa.array(classes[name]).take(pa.array(numbers, mask=numbers < 0))
                length = len(entries[name])
                columns += _entries(name, cells, length, start, place) if length else [cells]
            yield columns
            start += len(batch[0])

    names = [each for name in stored for each in entries[name] or [name]]
    indexes = tidy_names([*map(str, (schema.pandas_metadata or {}).get("index_columns", ()))])
    if not chosen:
        return Contents(table=read_table(names, flat_batches, hints, stack, place, ".", indexes))
    if not (features := {*entries[chosen]}):
        raise InputError(f"the lists of {chosen} are empty; name another as `observations`")
    hints = replace(hints, is_label=lambda name: name not in features)
    table = read_table(names, flat_batches, hints, stack, place, ".", indexes)
    unread = [name for name in lists if name != chosen and name.casefold() not in hints.ignored]
    labels = {name: each for name, each in table.kept.items() if name not in (*unread, *features)}
    return Contents(
        {chosen: replace(table.matrix(entries[chosen]), name=chosen)},
        Table(list(labels), table.rows, labels, place),
        (f"these columns of lists are not read: {', '.join(unread)}",) if unread else (),
    )


def _length(batches: Batches, column: int) -> int:
    """Of the first list that is there."""
    found = (batch[column].drop_null() for batch in batches())
    return next((len(cells[0]) for cells in found if len(cells)), 0)


def _entries(name: str, cells: pa.Array, length: int, start: int, place: Place) -> list[pa.Array]:
    """A row without a list lacks all of these measurements."""
    found = cells.value_lengths().fill_null(length).to_numpy()
    if (odd := found != length).any():
        row = int(odd.argmax())
        raise InputError(
            f"{place(start + row)}: {name} has {found[row]} entries, not {length}; every row needs "
            "the same number, unless the column is listed under `ignore`"
        )
    entries = np.full((length, len(cells)), np.nan)
    entries.T[np.asarray(cells.is_valid())] = as_floats(cells.flatten()).reshape(-1, length)
    return [pa.array(entry) for entry in entries]


def _batches(path: Path, hints: Hints) -> Iterator[Sequence[pa.Array]]:
    """The reader holds a page of each column, so a wide table is copied some columns at a time."""
    with ExitStack() as stack:
        # Without these settings, a whole row group is read at once.
        file = stack.enter_context(parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16))
        group = file.metadata.row_group(0)
        entries = sum(group.column(at).num_values for at in range(group.num_columns))
        rows = min(file.metadata.num_rows, max(1, CELLS * group.num_rows // max(1, entries)))
        names, slabs = file.schema_arrow.names, []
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
