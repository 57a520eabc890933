"""Inputs that hold the answer: a factor's code, dummies or logarithm, or a clock that runs with it."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING, FactorSpace
from hfsweep.datasets.meaning.labels import in_brief
from hfsweep.datasets.source import Answer, Doubt

SURPRISE = 10  # in nats: chance shows such a pattern in one table of 20,000
MOST_TURNS = 4  # of a function of a real number, such as the sine of twice an angle
SCREENED = 200  # rows, on which nearly every column fails at little cost
# As in 20240301, or counted since 1970 in seconds or their thousandths, down to nanoseconds.
DATES = [(19_500_000, 21_000_000), *((0.9e9 * 1000**n, 2.5e9 * 1000**n) for n in range(4))]
CLOCK = re.compile(
    r".*(timestamp|datetime|counter|sequence).*|(.+[ _.-])?(date|epoch|order|seq|frame|trial)"
    r"|(unix[ _.-]?)?(t|ts|time|day|elapsed)([ _.-]\D+)?",
    re.IGNORECASE,
)


def giveaways(
    inputs: Array, names: Sequence[str], space: FactorSpace, classes: Array, values: Array
) -> list[Doubt]:
    """`inputs` is [rows, names], in the file's order and without copies, with NaN in its gaps."""
    enough = SURPRISE + math.log(max(1, len(names) * len(space.names)))
    rest, doubts = dict(enumerate(names)), []

    def doubt(found: Sequence[int], finding: str, is_exact: bool = False) -> None:
        if columns := [rest.pop(at) for at in found if at in rest]:
            ignore = Answer("ignore", columns, "to leave that out")
            keep = Answer("keep", columns, "if models are meant to see it")
            text = f"{in_brief(columns)} {'is' if len(columns) == 1 else 'are'} {finding}"
            answers = (ignore, keep) if rest else (keep, ignore)  # some input must remain
            doubts.append(Doubt(text, *answers, stops=is_exact, is_sure=is_exact and bool(rest)))

    labelled = {name: classes[:, at] for at, name in enumerate(space.names)}
    for at, name in enumerate(space.names):
        if name in space.real or 2 * space.sizes[at] > len(inputs):
            found = list(_follow(inputs, values[:, at], enough))
        else:
            found = list(_fixed_by(inputs, labelled[name], enough))
        doubt(found, f"fixed by the factor {name}, so a model could copy the answer", is_exact=True)
    if len(discrete := [at for at, n in enumerate(space.names) if n not in space.real]) > 1:
        joint = np.unique(classes[:, discrete], axis=0, return_inverse=True)[1].ravel()
        found = list(_fixed_by(inputs, joint, enough))
        doubt(found, "fixed by the factors together, so a model could copy the answer")
    clocks = _clocks(inputs, names)
    for name, own in labelled.items():
        found = [at for at in clocks if _sorts(inputs[:, at], own)]
        doubt(found, f"like a timestamp or a counter, from which a model could read {name}")
    return doubts


def _fixed_by(inputs: Array, classes: Array, enough: float) -> Iterator[int]:
    """The columns that have one value in each class."""
    known = np.flatnonzero(classes != MISSING)
    columns = np.arange(inputs.shape[1] if len(known) else 0)
    for rows in (known[:: len(known) // SCREENED + 1], known):
        rows = rows[classes[rows].argsort()]
        starts = np.unique(classes[rows], return_index=True)[1]
        block = inputs[np.ix_(rows, columns)]
        columns = columns[
            ~(np.fmin.reduceat(block, starts) < np.fmax.reduceat(block, starts)).any(0)
        ]
    for at in columns:
        rows = known[~np.isnan(inputs[known, at])]
        _, value, counts = np.unique(inputs[rows, at], return_inverse=True, return_counts=True)
        # The first row of a class sets its value. Only the others could have differed.
        later = np.delete(value, np.unique(classes[rows], return_index=True)[1])
        if np.log(len(rows) / counts[later]).sum() > enough:
            yield int(at)


def _follow(inputs: Array, factor: Array, enough: float) -> Iterator[int]:
    """Where no value recurs, every column is some function. These are the ones that hardly turn."""
    distinct, rows = np.unique(factor, return_index=True)
    block = inputs[rows[~np.isnan(distinct)]]
    if not len(block):
        return
    travelled = np.nansum(abs(np.diff(block, axis=0)), 0)
    spans = np.fmax.reduce(block) - np.fmin.reduce(block)
    for at in np.flatnonzero((spans > 0) & (travelled <= (MOST_TURNS + 1) * spans)):
        column = block[~np.isnan(block[:, at]), at]
        steps = np.sign(np.diff(column))
        if (turns := np.count_nonzero(np.diff(steps[steps != 0]))) > MOST_TURNS:
            continue
        # Of all the orders of its values, at most (turns + 1) ** rows turn so seldom.
        ties = sum(math.lgamma(count + 1) for count in np.unique(column, return_counts=True)[1])
        if math.lgamma(len(column) + 1) - ties - len(column) * math.log(turns + 1) > enough:
            yield int(at)


def are_timestamps(columns: Array, names: Sequence[str]) -> Array:
    """By their names, or as their values lie where dates do."""
    low, high = np.fmin.reduce(columns), np.fmax.reduce(columns)
    are_dates = [(low > first) & (high < last) for first, last in DATES]
    return np.asarray(np.any([[bool(CLOCK.fullmatch(n)) for n in names], *are_dates], 0))


def _clocks(inputs: Array, names: Sequence[str]) -> list[int]:
    """A counter never turns back, or in a shuffled file has whole numbers that never recur."""
    steps, spans = np.diff(inputs, axis=0), np.fmax.reduce(inputs) - np.fmin.reduce(inputs)
    is_clock = are_timestamps(inputs, names) | ~(steps < 0).any(0) | ~(steps > 0).any(0)
    # Measurements in so narrow a range would coincide in five pairs of rows.
    whole = np.flatnonzero(~(inputs % 1 > 0).any(0) & (10 * spans < len(inputs) ** 2))
    is_clock[whole] |= ~(np.diff(np.sort(inputs[:, whole], 0), axis=0) == 0).any(0)
    return np.flatnonzero(is_clock & (spans > 0)).tolist()


def _sorts(column: Array, classes: Array) -> bool:
    """Whether in its order, the class changes less than half as often as in a random one."""
    rows = np.flatnonzero((classes != MISSING) & ~np.isnan(column))
    rows = np.random.default_rng(0).permutation(rows)  # or ties would keep the order of the file
    ordered = classes[rows[column[rows].argsort(kind="stable")]]
    by_chance = len(rows) - (np.bincount(ordered) ** 2).sum() / max(1, len(rows))
    return bool(by_chance >= SURPRISE and 2 * np.count_nonzero(np.diff(ordered)) < by_chance)
