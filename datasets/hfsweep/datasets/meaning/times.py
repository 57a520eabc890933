"""What a spec's `time` says: the order of the rows within each group."""

from datetime import UTC, datetime

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.column import Column

LONG_GAP = 10  # times the median step


def read_times(column: Column | None, groups: Array) -> tuple[Array, str]:
    """`Dataset.times`, and a note on them. Without a column, the file's own order counts."""
    moments = np.arange(len(groups)) if column is None else _moments(column)
    order = np.lexsort((moments, groups))
    ordered = groups[order]
    is_pair = ordered[1:] == ordered[:-1]
    steps = np.diff(moments[order])[is_pair]
    if not len(steps):
        raise InputError("each group has one row, so `time` orders nothing; name another `group`")
    if column is not None and not steps.all():
        row = int(order[1:][is_pair][steps.argmin()])
        raise column.error(
            row,
            f"is {column.text()[row]!r} for the second time in one sequence, so `time` cannot order "
            "the rows; name the column that tells the sequences apart as `group`",
        )
    times = np.empty(len(groups), np.int64)
    times[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    by = "as in the file" if column is None else f"by {column.name}"
    note = f"its rows are ordered in time {by}"
    if gaps := np.count_nonzero(steps > LONG_GAP * np.median(steps)):
        note += (
            f"; {gaps:,} pairs of neighbours lie over {LONG_GAP} usual steps apart, "
            "and a `group` for each stretch would part them"
        )
    return times, note


def _moments(column: Column) -> Array:
    moments = column.numbers() if column.is_numeric else _seconds(column)
    if (lacking := np.isnan(moments)).any():
        raise column.error(
            int(lacking.argmax()), "has no value, but is the `time`; give every row one"
        )
    return moments


def _seconds(column: Column) -> Array:
    seconds = np.full(len(column), np.nan)
    for row, cell in enumerate(column.text()):
        if not cell:
            continue
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            raise column.error(
                row, f"is {cell!r}, but a `time` must be a number, or a date as in 2024-03-01 14:30"
            ) from None
        # This machine's zone must have no say in the order.
        seconds[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds
