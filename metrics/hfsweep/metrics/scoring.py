"""Scoring codes from any model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hfsweep.datasets import InputError
from hfsweep.datasets.component import find, installed
from hfsweep.datasets.factors import Array, classify
from hfsweep.datasets.streams import stream
from hfsweep.metrics.base import Metric
from hfsweep.metrics.representation import MIN_ROWS, Representation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    values: dict[str, float] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)  # by metric
    errors: dict[str, str] = field(default_factory=dict)  # of the metrics that failed

    def __getitem__(self, name: str) -> float:
        return self.values[name]


def score(
    codes: ArrayLike,
    factors: ArrayLike | None = None,
    codes_test: ArrayLike | None = None,
    factors_test: ArrayLike | None = None,
    *,
    metrics: Iterable[str | Metric] = ("dci", "mig"),
    factor_names: Sequence[str] | None = None,
    seed: int = 0,
    threads: int = 1,
) -> Scores:
    """Score `codes` [rows, latents] against `factors` [rows, factors] of numbers or strings.

    Without test arrays, the rows are shuffled with `seed` and a third of them is kept for testing.
    """
    chosen = resolve_metrics(metrics)
    data = _representation(codes, factors, codes_test, factors_test, factor_names, seed, threads)
    if data.collapsed:
        log.warning("The model has collapsed: no latent varies.")
    found = Scores()
    for metric in chosen:
        try:
            result = metric.evaluate(data)
        except Exception as error:  # one metric's failure loses no other
            found.errors[metric.short_name()] = str(error) or type(error).__name__
        else:
            found.values.update(result.scores)
            found.details[metric.short_name()] = result.details
    if not found.details:
        raise InputError("; ".join(f"{name}: {why}" for name, why in found.errors.items()))
    return found


def resolve_metrics(metrics: Iterable[str | Metric], **settings: Any) -> list[Metric]:
    """ "all" stands for every metric that works from codes alone."""
    chosen: list[Metric] = []
    for metric in metrics.split(",") if isinstance(metrics, str) else metrics:
        if isinstance(metric, Metric):
            chosen.append(metric)
        elif metric.strip().lower() == "all":
            classes = [find(Metric, name) for name in installed(Metric.group)]
            chosen += [cls(**settings) for cls in classes if not cls.needs_model]
        else:
            chosen.append(find(Metric, metric)(**settings))
    if not chosen:
        raise InputError("name at least one metric")
    return chosen


def _representation(
    codes: ArrayLike,
    factors: ArrayLike | None,
    codes_test: ArrayLike | None,
    factors_test: ArrayLike | None,
    names: Sequence[str] | None,
    seed: int,
    threads: int,
) -> Representation:
    if factors is not None and (codes_test is None) != (factors_test is None):
        raise InputError("give both codes_test and factors_test, or neither")
    parts = [_checked(codes, factors, "")]
    if codes_test is not None:
        parts.append(_checked(codes_test, factors_test, "_test"))
        for name, own, test in zip(("codes", "factors"), *parts, strict=True):
            if own.shape[1] != test.shape[1]:
                raise InputError(
                    f"{name} has {own.shape[1]} columns, but {name}_test has {test.shape[1]}"
                )
    every, labels = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    names = (
        tuple(names) if names is not None else tuple(f"factor{i}" for i in range(labels.shape[1]))
    )
    if len(names) != labels.shape[1]:
        raise InputError(f"there are {labels.shape[1]} factors, but {len(names)} factor_names")
    classes = classify(names, list(labels.T))[1] if names else labels.astype(np.int32)
    # Files usually come sorted, and a metric may look at the first rows only.
    rows, given = stream(seed, "split").permutation(len(every)), len(parts[0][0])
    train, test = (
        (rows[rows < given], rows[rows >= given])
        if len(parts) == 2
        else np.split(rows, [given * 2 // 3])
    )
    if len(train) < MIN_ROWS or not len(test):
        raise InputError(
            f"too few rows: {len(train)} to fit on and {len(test)} to test on; "
            f"at least {MIN_ROWS} and 1 are needed"
        )
    return Representation(
        every[train], classes[train], every[test], classes[test], names, None, threads
    )


def _checked(codes: ArrayLike, factors: ArrayLike | None, suffix: str) -> tuple[Array, Array]:
    values = _matrix(codes, f"codes{suffix}")
    labels = np.empty((len(values), 0)) if factors is None else _matrix(factors, f"factors{suffix}")
    shapes = f"codes{suffix} is {list(values.shape)} and factors{suffix} is {list(labels.shape)}"
    long_side = values.shape[1] if len(values) < MIN_ROWS or len(values) != len(labels) else -1
    if long_side >= MIN_ROWS and long_side in (*labels.shape, long_side * (factors is None)):
        raise InputError(f"{shapes}, which looks transposed; rows must be samples")
    if len(values) != len(labels):
        turned = labels.shape[1] == len(values)
        raise InputError(
            f"{shapes}: " + ("the factors look transposed" if turned else "unequal numbers of rows")
        )
    if values.dtype.kind not in "buif" or not values.shape[1]:
        raise InputError(
            f"codes{suffix} must hold numbers, not {values.dtype} of shape {list(values.shape)}"
        )
    values = values if values.dtype == np.float32 else values.astype(float)
    if (bad := ~(abs(values) < 1e18)).any():  # beyond that, squares overflow
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"codes{suffix} has {bad.sum():,} NaN, infinite or huge values; the first is "
            f"{values[row, column]} in row {row}, column {column} (from 0)"
        )
    return values, labels


def _matrix(values: ArrayLike, name: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be [rows, columns], not {list(array.shape)}")
    return array if array.ndim == 2 else array[:, None]
