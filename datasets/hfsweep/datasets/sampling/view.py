"""A trial's view of a dataset: the rows that it trains on, and those that it is scored on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.datasets.source import TEST, TRAIN, TUNING, UNUSED, Dataset

BLOCK_VALUES = 1 << 22


@dataclass(frozen=True)
class View:
    """Rows keep the numbers that they have in the dataset."""

    data: Dataset  # for scoring; its `split` is this trial's own

    @cached_property
    def training(self) -> Dataset:
        """For whatever is fitted. Other rows have no labels here, and reading one is an error."""
        data = self.data
        if data.split is None:
            return data
        is_hidden = data.split != TRAIN

        def observations(rows: Array) -> Array:
            if is_hidden[rows].any():
                raise ValueError(f"row {rows[is_hidden[rows]][0]} is not a training row")
            return data.observations(rows)

        def without(labels: Array | None) -> Array | None:
            return None if labels is None else np.where(is_hidden[:, None], np.nan, labels)

        return replace(
            data,
            observations=observations,
            factors=np.where(is_hidden[:, None], np.int8(MISSING), data.factors),
            values=without(data.values),
            covariates=without(data.covariates),
        )


def fold_of(data: Dataset, seed: int, tuning: bool) -> int | None:
    """The fold that a trial is scored on. Trials of one fold, or of none, have the same view."""
    if data.folds is None:
        return None
    count = int(data.folds.max()) + 1
    return TUNING if tuning else seed % count if count > 0 else None


def view_of(data: Dataset, seed: int, tuning: bool = False) -> View:
    """Return the rows of the trial with that seed. With `tuning`, it is scored on the tuning rows."""
    if (fold := fold_of(data, seed, tuning)) is None:
        return View(data)
    split = np.full(len(data.factors), UNUSED, np.int8)
    split[data.rows_to_train_on()] = TRAIN
    split[data.folds == fold] = TEST
    return View(with_split(data, split))


def with_split(data: Dataset, split: Array) -> Dataset:
    """Its gaps are filled anew, with the means of these training rows alone."""
    rows = np.flatnonzero(split == TRAIN)
    about = replace(data.description, training_rows=len(rows))
    if data.gaps is None:
        return replace(data, description=about, split=split, folds=None)
    unfilled, (sums, counts) = with_gaps(data), np.zeros((2, *about.shape))
    for part in np.array_split(rows, math.ceil(len(rows) * about.shape[0] / BLOCK_VALUES)):
        block = unfilled.observations(part)
        sums += np.nansum(block, 0, float)
        counts += (~np.isnan(block)).sum(0)
    means = (sums / np.maximum(counts, 1)).astype(np.float32)
    about = replace(about, intake=replace(about.intake, fill=tuple(means.tolist())))
    return replace(_filled(data, means), description=about, split=split, folds=None)


def with_gaps(data: Dataset) -> Dataset:
    """With NaN where a measurement was missing."""
    return _filled(data, np.array(np.nan, np.float32))


def _filled(data: Dataset, fill: Array) -> Dataset:
    if (gaps := data.gaps) is None:
        return data

    def observations(rows: Array) -> Array:
        is_gap = np.unpackbits(gaps[rows], axis=-1, count=data.description.shape[0])
        return np.where(is_gap, fill, data.observations(rows))

    return replace(data, observations=observations)
