"""Tables: which columns are measurements, which row holds totals, and a file that only labels."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.arrays import StoredArray, sliced, spilled
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.files import open_file
from hfsweep.datasets.formats.table import Hints, Table
from hfsweep.datasets.meaning.labels import Columns, forms_groups, in_brief
from hfsweep.datasets.meaning.layouts import array_columns
from hfsweep.datasets.meaning.names import names_rows

TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
NOT_MEASURED = "; mend it, or list the column under `ignore`"
FOR_TEXT = "To train on text, first turn it into vectors, as docs/text.md shows."
COUNTING = 20  # rows; so many numbers in sequence are no measurements


def without_totals(table: Table, notes: list[str]) -> Table:
    """A last row is one of totals if it says so, or if it is the sum of all others."""
    last = table.rows - 1
    texts = (c.text() for c in table.kept.values() if c.cells.type == "string" and not c.is_numeric)
    says_so = any(TOTAL.fullmatch(t[last]) and t[last] not in t[:last] for t in texts)
    if last < 2 or not (says_so or _ends_with_sums(table)):
        return table
    notes.append(f"the last row ({table.place(last)}) holds totals, and is left out")
    return table.head(last)


def _ends_with_sums(table: Table) -> bool:
    if table.rows <= 10 or not table.plain:
        return False
    plain = list(table.plain.values())
    top, last = (
        table.read_plain(0, 10)[:, plain],
        table.read_plain(table.rows - 1, table.rows)[0, plain],
    )
    if not (abs(last) > np.nan_to_num(abs(top)).max(0)).any():  # which saves reading them all
        return False
    blocks = table.head(table.rows - 1).matrix(list(table.plain)).blocks()
    sums = sum(np.nansum(block, 0, float) for block in blocks)
    agree = np.isclose(sums, last, rtol=1e-3, atol=0) & (last != 0)
    return bool(agree.sum() >= max(2, (np.nan_to_num(last) != 0).sum() / 2))


def measurements(table: Table, taken: Collection[str], notes: list[str]) -> StoredArray:
    """The columns of numbers, but for those that are `taken` and those that name or group rows."""
    rest = [name for name in table.names if name not in taken and name.casefold() != "split"]
    if empty := [name for name in rest if name in table.empty]:
        notes.append(f"these columns have no values, and are left out: {in_brief(empty)}")
    rest = [name for name in rest if name not in table.empty and table.is_numeric(name)]
    rest = [name for name in rest if name in table.plain or not _identifies(table.kept[name])]
    if rest and table.rows >= COUNTING:
        top = table.head(COUNTING).matrix(plain := [n for n in rest if n in table.plain]).whole()
        starts = (np.diff(top, axis=0) == 1).all(0) & np.isin(top[0], (0, 1))
        counting = {plain[at] for at in np.flatnonzero(starts) if _counts(table.column(plain[at]))}
        rest = [name for name in rest if name not in counting]
    if not rest:
        free = (column for name, column in table.kept.items() if name not in taken)
        if text := next(filter(holds_sentences, free), None):
            raise InputError(f"it has no measurements, but {text.name} holds text. {FOR_TEXT}")
        raise InputError(
            "it has no column of numbers beside its factors, so there is nothing to train on; name fewer `factors`"
        )
    return table.matrix(rest, NOT_MEASURED)


def holds_sentences(column: Column) -> bool:
    """Most of its cells differ, and have three words or more."""
    if column.is_numeric or column.distinct <= len(column) / 2:
        return False
    return bool(np.median([len(cell.split()) for cell in column.text()[:1000]]) >= 3)


def _identifies(column: Column) -> bool:
    return names_rows(column) or forms_groups(column)


def _counts(column: Column) -> bool:
    return bool((np.diff(column.numbers()) == 1).all())


def transposed(array: StoredArray, scratch: IO[bytes], features: Collection[str]) -> StoredArray:
    """With its last axis first."""
    turned = np.moveaxis(spilled(array, scratch), -1, 0)
    return replace(sliced(array.name, turned), columns=tuple(features))


def read_labels(
    path: Path,
    is_header: Callable[[list[str]], bool],
    notes: list[str],
    scratch: Path | None,
    sheet: str | None = None,
) -> Columns:
    """A file of any format that holds labels alone."""
    with open_file(path, Hints(is_header, scratch=scratch, sheet=sheet)) as contents:
        notes += contents.notes
        if contents.table:
            table = without_totals(contents.table, notes)
            columns = Columns(table.rows, {name: table.column(name) for name in table.names})
        elif contents.arrays:
            arrays = contents.arrays
            if len(arrays) == 1 and "array" in arrays:
                arrays = {"factors": arrays["array"]}
            columns = array_columns(arrays, max(each.shape[0] for each in arrays.values()), ())[0]
            columns = columns if columns.offered else Columns(columns.rows, columns.others)
        else:
            raise InputError("it holds no arrays; check that it was saved whole")

    def placed(column: Column) -> Column:
        def place(row: int) -> str:
            found = column.place(row)
            return found if found.startswith(str(path)) else f"{path}: {found}"

        return replace(column, place=place)

    offered, others = (
        {n: placed(c) for n, c in each.items()} for each in (columns.offered, columns.others)
    )
    return Columns(columns.rows, offered, others)
