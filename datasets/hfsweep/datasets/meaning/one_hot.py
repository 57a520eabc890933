"""Columns of 0 and 1 that together name one class."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa

from hfsweep.core.types import Array
from hfsweep.datasets.formats.column import Column

FEWEST_ROWS = 16  # in fewer, two attributes may exclude each other by chance
ONE_HOT = "one class written one-hot"
BITS = {"0": 0.0, "0.0": 0.0, "false": 0.0, "1": 1.0, "1.0": 1.0, "true": 1.0, "": np.nan}


def one_hot_runs(columns: Sequence[Array | None]) -> Iterator[range]:
    """Neighbouring columns of which exactly one is 1 in each row that has them. None is no number."""
    start = 0
    while start < len(columns):
        total, stop, used = np.zeros(1), start, 0
        for column in columns[start:]:
            if column is None or not _are_bits(column) or not _are_bits(total + column):
                break
            total, stop, used = total + column, stop + 1, used + (column == 1).any()
        is_run = used > 1 and not (total == 0).any() and (total == 1).sum() >= FEWEST_ROWS
        if is_run:
            yield range(start, stop)
        start = stop if is_run else start + 1


def _are_bits(column: Array) -> bool:
    return bool(((column == 0) | (column == 1) | np.isnan(column)).all())


def one_hot_joined(
    columns: Mapping[str, Column], keep: Collection[str], notes: list[str]
) -> dict[str, Column]:
    """Each run becomes one column of unordered classes, in its place. `keep` names those that stay."""
    names, kept = list(columns), {name.casefold() for name in keep}
    bits = [None if name.casefold() in kept else _bits(columns[name]) for name in names]
    joined = {name: (name, column) for name, column in columns.items()}
    for run in one_hot_runs(bits):
        own, table = names[run.start : run.stop], np.column_stack(bits[run.start : run.stop])  # type: ignore[arg-type]
        starts = (own[0][: found.end()] for found in re.finditer(r"[ _.=:]", own[0]))
        shared = [start for start in starts if all(name.startswith(start) for name in own)]
        stem = max(shared, default="")  # as in variety_ash and variety_elm
        taken = {name.casefold() for name, _ in joined.values()}
        free = (f"{stem[:-1] or 'class'}{number if number > 1 else ''}" for number in count(1))
        name = next(each for each in free if each.casefold() not in taken)
        are_numbered = own[0] == f"factor{run.start}"
        classes = np.arange(len(own)) if are_numbered else np.array([n[len(stem) :] for n in own])
        cells = pa.array(classes[table.argmax(1)], mask=np.isnan(table).any(1))
        first = replace(columns[own[0]], name=name, cells=cells, is_categorical=True, order=())
        joined = {key: each for key, each in joined.items() if key not in own[1:]}
        joined[own[0]] = name, first
        notes.append(
            f"the {len(own):,} columns from {own[0]} to {own[-1]} are {ONE_HOT}, "
            f"and are read as the one factor {name}"
        )
    return dict(joined.values())


def _bits(column: Column) -> Array | None:
    for part in (column.take(np.arange(min(len(column), 100))), column):  # most fail at once
        cells = [cell.casefold() for cell in part.text()]
        if not {*cells} <= BITS.keys():
            return None
    return np.array([BITS[cell] for cell in cells])
