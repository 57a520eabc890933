"""From a path and what the spec says of it, to observations and their labels."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.files import folder_adapter, open_file
from hfsweep.datasets.formats.images import holds_images, pictures_at, pictures_in
from hfsweep.datasets.formats.table import Hints, Table
from hfsweep.datasets.meaning import layouts, tables
from hfsweep.datasets.meaning.folders import list_images
from hfsweep.datasets.meaning.joins import joined, shared_columns
from hfsweep.datasets.meaning.labels import Columns, Labels, in_brief, labels_of
from hfsweep.datasets.meaning.missing_codes import (
    blanked,
    blanked_column,
    codes_in,
    require_columns,
)
from hfsweep.datasets.meaning.names import PATHS, may_name_rows
from hfsweep.datasets.meaning.reading import FOR_IMAGES, Reading
from hfsweep.datasets.source import Shape


@dataclass(frozen=True)
class Meaning:
    observations: StoredArray
    are_images: bool
    labels: Callable[[Array | None], Labels]  # of some of the rows, or of all
    notes: tuple[str, ...] = ()
    columns: Columns = field(default=Columns(0))  # from which the labels are chosen


@contextmanager
def interpret(path: Path, reading: Reading, scratch: Path | None = None) -> Iterator[Meaning]:
    """The observations can be read inside. `reading.labels` must be a path that exists."""
    notes: list[str] = []
    if path.is_dir() and not folder_adapter(path):
        _refuse(
            reading, path, "a folder", "observations", "kind", "rows", "missing", "factor_sizes"
        )
        _refuse(reading, path, "a folder", "sheet")
        _refuse(reading, path, "images", "scale")
        yield _of_folder(path, reading, notes)
        return
    _refuse(reading, path, "a file", "names", "masks")
    wanted = {name.strip().casefold() for name in reading.factor_names or ()}

    def is_header(names: list[str]) -> bool:
        return bool(wanted & {*names})

    labels = reading.labels and tables.read_labels(
        reading.labels, is_header, notes, scratch, reading.labels_sheet
    )
    named = reading.named_columns() | {*map(str.casefold, labels.every if labels else ()), "split"}

    ignored = frozenset(name.strip().casefold() for name in reading.ignore)

    def is_label(name: str) -> bool:
        return name.casefold() in named or may_name_rows(name)

    # A factor of another file says nothing of this one's header, and may be one of its cells.
    hints = Hints(is_label=is_label, ignored=ignored, dtype=np.float32, scratch=scratch)
    hints = replace(hints, sheet=reading.sheet, observations=reading.observations)
    hints = hints if labels else replace(hints, is_header=is_header)
    with open_file(path, hints) as contents, ExitStack() as stack:
        notes += contents.notes
        meaning = _of_file(contents, reading, labels or None, notes, hints, stack)
        if meaning.are_images:
            _refuse(reading, "it", "images", "missing", "scale")
        else:
            _refuse(reading, "it", "vectors", *FOR_IMAGES)
        yield meaning


def _refuse(reading: Reading, what: object, kind: str, *keys: str) -> None:
    if given := reading.given(*keys):
        verb = "is" if kind.startswith("a ") else "holds"
        raise InputError(
            f"{what} {verb} {kind}, to which `{given[0]}` does not apply; remove that key"
        )


def _of_folder(folder: Path, reading: Reading, notes: list[str]) -> Meaning:
    listing = list_images(folder, reading, notes)
    require_columns(reading, listing.columns.every)

    def labels(rows: Array | None) -> Labels:
        found = labels_of(listing.columns, reading)
        return replace(found, names={PATHS: listing.paths, **found.names})

    pictures = pictures_at([folder / path for path in listing.paths])
    return Meaning(pictures, True, labels, tuple(notes), listing.columns)


def _of_file(
    contents: Contents,
    reading: Reading,
    labels: Columns | None,
    notes: list[str],
    hints: Hints,
    stack: ExitStack,
) -> Meaning:
    known, are_images = None, False
    if contents.table and reading.missing_values:
        kept = {
            n: blanked_column(c, reading, words_only=True) for n, c in contents.table.kept.items()
        }
        contents = replace(contents, table=replace(contents.table, kept=kept))
    if contents.arrays or not contents.table:
        observed, own, known = _of_arrays(contents, reading, notes, hints, stack)
        are_images = layouts.are_images(observed, reading, bool(reading.given(*FOR_IMAGES)))
    elif reading.rows == "columns":
        observed, own = _of_turned_table(contents.table, notes, hints, stack)
        header = {*map(str.casefold, contents.table.names)}
        rest = [name for name in reading.ignore if name.strip().casefold() not in header]
        reading = reading.model_copy(update={"ignore": tuple(rest)})
    elif pictures := _column_of_images(contents.table, reading.observations, hints):
        observed, are_images = pictures_in(contents.table.kept[pictures]), True
        rest = [name for name in contents.table.names if name != pictures]
        own = Columns(contents.table.rows, {name: contents.table.column(name) for name in rest})
    else:
        observed, own = _of_table(contents.table, reading, labels, notes)
    if labels is not None:
        with prefixed(reading.labels):
            own, known = joined(own, labels, observed, reading, notes), None
    elif reading.factor_sizes and not known:
        grid = layouts.grid_columns(contents.arrays, reading.factor_sizes, own.rows)
        own = Columns(own.rows, grid, own.every)
    inputs = () if are_images else input_names(observed.columns, observed.shape[1:])
    require_columns(reading, [*inputs, *own.every])
    if inputs:
        observed, reading = _as_said(observed, inputs, own, reading)

    def labels_for(rows: Array | None) -> Labels:
        return known or labels_of(own if rows is None else own.take(rows), reading)

    return Meaning(observed, are_images, labels_for, tuple(notes), own)


def input_names(columns: Sequence[str], shape: Shape) -> Sequence[str]:
    """The names by which a spec knows the entries of a vector."""
    return columns or [f"column {at}" for at in range(math.prod(shape))]


def _as_said(
    observed: StoredArray, names: Sequence[str], labels: Columns, reading: Reading
) -> tuple[StoredArray, Reading]:
    """Without the inputs that are ignored or missing. The reading then ignores only labels."""
    folded = {name.casefold() for name in names} - {name.casefold() for name in labels.every}
    ignored = folded & {name.strip().casefold() for name in reading.ignore}
    kept = [at for at, name in enumerate(names) if name.casefold() not in ignored]
    codes, read = codes_in(reading, names), observed.blocks

    def blocks() -> Iterator[Array]:
        for block in read():
            block = blanked(block, codes)
            yield block.reshape(len(block), -1)[:, kept] if ignored else block

    if ignored:
        columns = tuple(names[at] for at in kept)
        observed = replace(observed, shape=(observed.shape[0], len(kept)), columns=columns)
    rest = tuple(name for name in reading.ignore if name.strip().casefold() not in ignored)
    return replace(observed, blocks=blocks), reading.model_copy(update={"ignore": rest})


def _of_arrays(
    contents: Contents, reading: Reading, notes: list[str], hints: Hints, stack: ExitStack
) -> tuple[StoredArray, Columns, Labels | None]:
    """Also gives the labels of a file that is laid out as a benchmark, and is to be read as one."""
    arrays, training = contents.arrays, None
    if not (reading.observations in arrays or layouts.first_of(layouts.OBSERVATIONS, arrays)):
        arrays, training = layouts.with_parts_joined(arrays)
    key = layouts.observed_array(arrays, reading.observations)
    observed = arrays[key]
    observed.require_readable()
    if not (reading.observations or key.casefold() in (*layouts.OBSERVATIONS, "array")):
        notes.append(f"the observation is the array {key}")
    if reading.rows == "columns":
        observed = tables.transposed(observed, stack.enter_context(hints.scratch_file()), ())
    else:
        layouts.require_rows_first(observed, reading)
    rows = observed.shape[0]
    known = layouts.benchmark_labels(arrays, observed.shape, reading.factor_sizes)
    others = {name: array for name, array in arrays.items() if name != key}
    if contents.table:
        if contents.table.rows != rows:
            raise InputError(
                f"{key!r} has {rows:,} rows, but there are {contents.table.rows:,} rows of labels; "
                "save the file again with one for each"
            )
        own, used = Columns(rows, dict(contents.table.kept)), set[str]()
    else:
        own, used = layouts.array_columns(others, rows, reading.named_columns())
    if training is not None:
        own.others["split"] = layouts.split_at(training, rows)
    if unread := [n for n in others if n not in used and n.casefold() not in layouts.NO_LOSS]:
        notes.append(f"these arrays are not read: {in_brief(unread)}")
    if known:
        own = replace(own, offered=layouts.columns_of(known.space, known.factors))
        # Its named correlations may need any of its factors, as the benchmark has them.
        names = reading.factor_names or known.space.names
        as_published = tuple(map(own.name, names)) == known.space.names
        if as_published and not reading.given(
            "unordered", "order", "cyclic", "ignore", "covariates", "missing_values"
        ):
            order = Reading(group_column=reading.group_column, time=reading.time)
            rest = labels_of(replace(own, offered={}), order)
            known = replace(known, split=rest.split, groups=rest.groups, times=rest.times)
            return observed, own, replace(known, notes=rest.notes, group=rest.group)
    return observed, own, None


def _column_of_images(table: Table, given: str | None, hints: Hints) -> str | None:
    read = (column for name, column in table.kept.items() if name.casefold() not in hints.ignored)
    found = [column.name for column in read if holds_images(column)]
    if given:
        return choose("column of images", given, found)
    if len(found) > 1:
        raise InputError(f"{' and '.join(found)} all hold images; name one as `observations`")
    return found[0] if found else None


def _of_table(
    table: Table, reading: Reading, labels: Columns | None, notes: list[str]
) -> tuple[StoredArray, Columns]:
    table = tables.without_totals(table, notes)
    every = Columns(0, dict.fromkeys([*table.names, *(labels.every if labels else ())]))  # type: ignore[arg-type]
    named = [*(reading.factor_names or ()), *reading.covariates, *reading.ignore]
    named += (
        [reading.group_column]
        if reading.group_column and reading.group_column.casefold() != "none"
        else []
    )
    named += filter(None, [reading.time_column])
    taken = {*map(every.name, named)} - {*(labels.every if labels else ())}
    taken |= {
        *map(every.name, reading.ignore),
        *(shared_columns(table.kept, labels) if labels else ()),
    }
    observed = tables.measurements(table, taken, notes)
    notes.insert(0, f"the observation is the columns {in_brief(observed.columns)}")
    features = {*observed.columns, *(table.empty - taken)}
    rest = {name: table.column(name) for name in table.names if name not in features}
    return observed, Columns(table.rows, others=rest)


def _of_turned_table(
    table: Table, notes: list[str], hints: Hints, stack: ExitStack
) -> tuple[StoredArray, Columns]:
    """Its header names the samples, and its first column of names the features."""
    table = tables.without_totals(table, notes)
    ignored = [name for name in table.names if name.casefold() in hints.ignored]
    samples = tables.measurements(table, ignored, notes)
    notes.append(f"its samples are the columns {in_brief(samples.columns)}")
    rest = [name for name in table.names if name not in {*samples.columns, *table.empty}]
    if rest[1:]:
        notes.append(f"these columns are no samples, and are left out: {in_brief(rest[1:])}")
    features = table.column(rest[0]).text() if rest else ()
    observed = tables.transposed(samples, stack.enter_context(hints.scratch_file()), features)
    names = replace(Column.of("index", np.array(samples.columns)), is_index=True)
    observed = replace(observed, place=lambda row: f"column {samples.columns[row]}")
    return observed, Columns(len(names), others={"index": names})
