"""Codes for a missing value, such as -999: finding likely ones, and blanking those that a spec names."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hfsweep.core.errors import choose
from hfsweep.core.types import Array
from hfsweep.datasets.formats.column import LARGEST, Column
from hfsweep.datasets.formats.numerals import OTHER, number
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.source import Answer, Doubt, MissingCodes

NINES = [10**digits - less for digits in range(2, 9) for less in (1, 2, 0.1, 0.01)]
USUAL = np.array([*NINES, *(-each for each in NINES), -9, -999.25], np.float32)
FAR = 5  # times the range of the other values; for a usual code, once is enough
FEWEST_OTHERS = 10  # with fewer values, a far one is a level, as in doses of 0, 1, 2 and 100
FEWEST_REPEATS = 3


def codes_in(reading: Reading, names: Sequence[str]) -> MissingCodes:
    """The numbers that stand for a missing value in the inputs of these names."""
    found = set[tuple[float, int]]()
    for name, code in reading.missing_codes():
        if not isinstance(code, str):
            places = (at for at, own in enumerate(names) if own.casefold() == name.casefold())
            found |= {(code, at) for at in (places if name else [-1])}
    return tuple(sorted(found))


def blanked(rows: Array, codes: MissingCodes) -> Array:
    """With NaN in place of the codes. They are compared in float32, in which tables are read."""
    if not (codes and len(rows)):
        return rows
    with np.errstate(over="ignore"):
        flat = rows.reshape(len(rows), -1).astype(np.float32)
    for code, at in codes:
        part = flat if at < 0 else flat[:, at]
        part[part == np.float32(code)] = np.nan
    return flat.reshape(rows.shape)


def blanked_column(column: Column, reading: Reading, words_only: bool = False) -> Column:
    own = ("", column.name.casefold())
    codes = [code for name, code in reading.missing_codes() if name.casefold() in own]
    words = {code for code in codes if isinstance(code, str)}
    numbers = set() if words_only else {np.float32(code) for code in codes if code not in words}
    if not (words or numbers):
        return column
    cells = column.text().tolist()
    for cell in {*cells} if numbers else ():
        readings = (number(cell, mark) for mark in (column.decimal or ".", *OTHER))
        value = next((each for each in readings if each is not None), LARGEST)
        if abs(value) < LARGEST and np.float32(value) in numbers:
            words.add(cell)
    rows = np.array([-1 if cell in words else row for row, cell in enumerate(cells)])
    return replace(column.take(rows), place=column.place)


def require_columns(reading: Reading, names: Collection[str]) -> None:
    for name in (*reading.keep, *(name for name, _ in reading.missing_codes() if name)):
        choose("column", name, names)


def codes_among(
    labels: Mapping[str, Array], real: Collection[float], by_column: bool = False
) -> list[Doubt]:
    """The likely codes in labels' cells, which are numbers or text."""
    numeric = {name: cells for name, cells in labels.items() if cells.dtype != object}
    if not numeric:
        return []
    values = np.column_stack(list(numeric.values())).astype(np.float32)
    return likely_codes(values, list(numeric), [values], real, by_column)


def likely_codes(
    sample: Array,
    names: Sequence[str],
    blocks: Iterable[Array],
    real: Collection[float],
    by_column: bool = False,
) -> list[Doubt]:
    """Values that recur far outside of their columns' ranges, but for the `real` ones.

    `sample` is float32 [rows, names], and holds each column's ends. `blocks` has all of the rows.
    With `by_column`, the answer names the columns, as there are others that were not looked at.
    """
    known = np.array([*real], np.float32)
    far = [
        (at, value)
        for at in _suspects(sample)
        for value in dict.fromkeys(_far(np.unique(sample[~np.isnan(sample[:, at]), at])))
        if value not in known
    ]
    if not far:
        return []
    columns, values = map(np.array, zip(*far, strict=True))
    counts, rows = np.zeros(len(far), int), 0
    for block in blocks:
        counts, rows = counts + (block[:, columns] == values).sum(0), rows + len(block)
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    findings, numbers, codes = [], list[object](), list[object]()
    for value in np.unique(values):
        own, repeats = columns[values == value], counts[values == value]
        is_ordinary_elsewhere = np.delete((low <= value) & (value <= high), own).any()
        if value in USUAL:
            recurs = repeats.max() >= FEWEST_REPEATS or (
                repeats.sum() > 1 and not is_ordinary_elsewhere
            )
        else:  # what most rows hold is a floor, such as the logarithm of a pseudo-count
            recurs = ((repeats >= FEWEST_REPEATS) & (2 * repeats < rows)).any()
        if recurs:
            code = int(value) if not value % 1 and abs(value) < 1e7 else float(str(value))
            numbers.append(code)
            codes += (
                [{names[at]: code} for at in own] if by_column or is_ordinary_elsewhere else [code]
            )
            more = f" and {len(own) - 1:,} more columns" if len(own) > 1 else ""
            findings.append(
                f"{code} occurs {repeats.sum():,} times in {names[own[0]]}{more}, "
                "far outside of the other values"
            )
    missing = Answer("missing_values", codes, "if that stands for a missing value")
    measured = Answer("real_values", numbers, "if it is a real one")
    return [Doubt("; ".join(findings), missing, measured, stops=True)] if codes else []


def _suspects(sample: Array) -> Array:
    """The only columns in which `_far` can find something. Trying each of 20,000 takes seconds."""
    steps = np.nan_to_num(np.diff(np.sort(sample, 0), axis=0))
    has_gap = (3 * steps.max(0, initial=0) > steps.sum(0)) & ((steps > 0).sum(0) > FEWEST_OTHERS)
    return np.flatnonzero(has_gap | np.isin(sample, USUAL).any(0))


def _far(values: Array) -> Iterator[np.float32]:
    """Of a column's distinct values in rising order, those that a wide gap parts from the rest."""
    others = values[~np.isin(values, USUAL)]
    for rest, fewest, width in ((others, 2, 1), (values[1:-1], FEWEST_OTHERS, FAR)):
        if len(rest) >= fewest:
            stretch = np.cumsum(np.diff(values, prepend=values[0]) > width * (rest[-1] - rest[0]))
            apart = values[stretch != stretch[values.searchsorted(rest[0])]]
            # Zero is where counts and doses pile up, and nobody chooses 0.37 for a code.
            yield from apart[np.isin(apart, USUAL) | ((apart != 0) & (apart % 1 == 0))]
