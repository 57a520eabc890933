"""Giving a dataset's rows the labels that another file has for them."""

from collections.abc import Mapping

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.meaning.labels import Columns
from hfsweep.datasets.meaning.names import Match, is_index, match_rows, names_in, row_names
from hfsweep.datasets.meaning.reading import Reading


def shared_columns(own: Mapping[str, Column], labels: Columns) -> dict[str, Column]:
    """For each of the data's columns that the labels have too, theirs. It has its name and most of its values."""
    theirs = {name.casefold(): column for name, column in labels.every.items()}
    found = {}
    for name, column in own.items():
        if (other := theirs.get(name.casefold())) is not None and not (
            is_index(name) or name.isdecimal()
        ):
            values = {*names_in(other)}
            if 2 * sum(cell in values for cell in names_in(column)) >= len(column):
                found[name] = other
    return found


def joined(
    own: Columns, labels: Columns, observed: StoredArray, reading: Reading, notes: list[str]
) -> Columns:
    ignored = {name.casefold() for name in reading.ignore}
    mine, other = (
        {name: column for name, column in each.every.items() if name.casefold() not in ignored}
        for each in (own, labels)
    )
    ours, theirs, header = row_names(mine.values()), row_names(other.values()), {*observed.columns}
    if reading.rows == "rows" and any(len(header & {*n}) > len(n) / 2 for n in theirs.values()):
        raise InputError("it names the data's columns, not its rows; write `rows: columns`")
    shared = shared_columns(mine, labels)
    match = _by_shared_columns(mine, shared, ours) or match_rows(ours, theirs)
    if match is None and labels.rows != own.rows:
        raise InputError(
            f"it has {labels.rows:,} rows, but the data has {own.rows:,}; "
            "give both files a column of ids to match them by"
        )
    rows = match.rows if match else np.arange(own.rows)
    for name, column in shared.items():
        differs = (np.array(names_in(mine[name])) != np.array(names_in(column))[rows]) & (rows >= 0)
        if differs.sum() > 0.05 * (rows >= 0).sum():  # a few may have been corrected
            raise InputError(
                f"its {column.name} is not the data's in {differs.sum():,} rows; if its rows are in "
                "another order, give both files a column of ids"
            )
    notes.append(f"its labels are matched to its rows by {match.theirs if match else 'position'}")
    if match and len(lacking := np.flatnonzero(rows < 0)):
        example = ours[match.ours][lacking[0]] if match.ours in ours else observed.place(lacking[0])
        notes.append(f"{len(lacking):,} rows have no labels, such as {example}")
    if spare := labels.rows - len({*rows.tolist()} - {-1}):
        notes.append(f"{spare:,} rows of the labels match no row of the data, and are left out")
    labels, keys = labels.take(rows), match.theirs.split(" and ") if match else []
    offered = {name: column for name, column in labels.offered.items() if [name] != keys}
    return Columns(own.rows, offered, labels.every | own.every)


def _by_shared_columns(
    mine: Mapping[str, Column], shared: Mapping[str, Column], ours: Mapping[str, object]
) -> Match | None:
    """Where none of them names the data's rows: a row for each mouse, say, or for each subject and trial."""
    if not shared or shared.keys() & ours.keys():
        return None
    own, other = (
        list(zip(*map(names_in, columns), strict=True))
        for columns in ([mine[name] for name in shared], shared.values())
    )
    places = {key: row for row, key in enumerate(other)}
    if len(places) < len(other):
        return None
    name = " and ".join(column.name for column in shared.values())
    return Match(np.array([places.get(key, -1) for key in own]), name, name)
