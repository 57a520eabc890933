"""Scoring codes from any model."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hfsweep.core.component import find, installed
from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace, read_factors
from hfsweep.datasets.meaning.inspection import conflicts, factors_in_words, label_cautions
from hfsweep.datasets.prepared.inputs import as_array
from hfsweep.datasets.sampling.folds import Shortage, cut_into_folds
from hfsweep.datasets.sampling.pools import seeded_split
from hfsweep.datasets.source import Dataset, Description
from hfsweep.metrics.base import Metric, Result, named_apart
from hfsweep.metrics.cautions import correlation_cautions, latent_cautions
from hfsweep.metrics.representation import MIN_ROWS, Representation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    """What `score` gives; index it by a score's name.

    >>> score(np.ones((60, 2)), metrics=["active_units"])["active_units"]
    0.0
    """

    values: dict[str, float] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)  # by metric
    errors: dict[str, str] = field(default_factory=dict)  # of the metrics that failed
    notes: list[str] = field(default_factory=list)  # on how the arrays were understood
    warnings: list[str] = field(default_factory=list)  # of what may make the scores mislead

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
    unordered: Sequence[str] = (),
    held_out: bool = False,
    order: Mapping[str, Sequence[str]] = {},
    cyclic: Mapping[str, float] = {},
    groups: ArrayLike | None = None,
) -> Scores:
    """Score `codes` [rows, latents] against `factors` [rows, factors] of numbers or strings.

    Without test arrays, the rows are cut into folds as in a sweep whose `fold_seed` is `seed`. A metric
    that fits something is averaged over as many folds as it takes to test on `test_samples` rows.
    A factor may be missing (NaN, None or ""). `unordered` names factors whose numbers are classes.
    `order` lists a factor's classes from low to high, and `cyclic` gives an angle's period.
    Rows that share a value of `groups` are all fitted on or all tested on.
    `held_out` says that the model was trained on the rows of `codes`. Metrics that fit nothing, such
    as MIG, then take the test rows; otherwise they take `codes`, as disentanglement_lib does.
    """
    chosen = resolve_metrics(metrics)
    rows, given = as_representation(
        codes, factors, codes_test, factors_test, factor_names, unordered, order, cyclic
    )
    if held_out and given is None:
        raise InputError(
            "held_out needs codes_test, the codes of the rows that the model was not trained on."
        )
    rows = replace(rows, held_out=held_out)
    if groups is not None and (given is not None or len(as_array(groups)) != len(rows.codes)):
        raise InputError(
            "groups needs a value for each row of codes, and cannot be given together with "
            "codes_test."
        )
    rows, found, owners = (
        replace(rows, threads=threads),
        Scores(notes=_outline(rows)),
        dict[str, str](),
    )
    # In random order: files usually come sorted, and a metric may look at the first rows only.
    shuffled = np.concatenate(seeded_split(len(rows.codes), seed))
    is_fitted = shuffled < (len(shuffled) if given is None else given)
    fit, test = _enough(shuffled[is_fitted]), shuffled[~is_fitted]
    as_given, pools = rows.of_rows(fit, test), [(fit, test)]
    if any(metric.needs_test for metric in chosen):
        originals = _originals(rows)
        if len(test := _without_copies(originals, fit, test)):
            pools = [(fit, test)]
        else:
            data = replace(_as_dataset(rows, groups), hashes=originals)
            pools, note = _folds(data, shuffled, seed)
            found.notes.append(note)
    if as_given.collapsed:
        log.warning("The model has collapsed: no latent varies.")
    for metric in chosen:
        try:
            result = (
                _tested(metric, rows, pools) if metric.needs_test else metric.evaluate(as_given)
            )
        except Exception as error:  # one metric's failure loses no other
            found.errors[metric.short_name()] = str(error) or type(error).__name__
        else:
            found.values.update(named_apart(metric.short_name(), result.scores, owners))
            found.details[metric.short_name()] = result.details
    notices = [notice for details in found.details.values() for notice in details["notices"]]
    scored = [metric for metric in chosen if metric.short_name() in found.details]
    cautions = _cautions(rows, rows.of_rows(*pools[0]), scored)
    found.warnings.extend(dict.fromkeys([*notices, *(f"Warning: {each}." for each in cautions)]))
    for warning in found.warnings:
        log.warning("%s", warning)
    if not found.details:
        raise InputError("; ".join(f"{name}: {why}" for name, why in found.errors.items()))
    return found


def _outline(rows: Representation) -> list[str]:
    count, latents = rows.codes.shape
    ends = f"from {rows.codes.min():,.4g} to {rows.codes.max():,.4g}"
    return [
        f"{count:,} rows of {latents:,} latents, {ends}",
        factors_in_words(rows.space, rows.values),
    ]


def _cautions(every: Representation, scored: Representation, metrics: list[Metric]) -> list[str]:
    if not any(metric.min_factors for metric in metrics):
        return []
    found = label_cautions(every.space, every.numbers()[0])
    if len(np.unique(every.codes[:, every.codes.std(0).argmax()])) > len(every.codes) / 4:
        found += conflicts(_as_dataset(every), "codes")  # quantised ones meet by chance
    latents = latent_cautions(every.codes.shape[1], len(every.factor_names))
    return [*found, *correlation_cautions(scored, metrics), *latents]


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
    by_name: dict[str, Metric] = {}
    for metric in chosen:
        if by_name.setdefault(metric.short_name(), metric) != metric:
            raise InputError(
                f"{metric.short_name()} is given twice. To compare two of its settings, score "
                "with each in a call of its own."
            )
    return list(by_name.values())


def as_representation(
    codes: ArrayLike,
    factors: ArrayLike | None,
    codes_test: ArrayLike | None,
    factors_test: ArrayLike | None,
    names: Sequence[str] | None,
    unordered: Sequence[str],
    order: Mapping[str, Sequence[str]] = {},
    cyclic: Mapping[str, float] = {},
) -> tuple[Representation, int | None]:
    """Every row, as both rows to fit and to test on; and how many are for fitting, if that is given."""
    if factors is not None and (codes_test is None) != (factors_test is None):
        raise InputError("give both codes_test and factors_test, or neither")
    parts = [checked_codes(codes, factors, "")]
    if codes_test is not None:
        parts.append(checked_codes(codes_test, factors_test, "_test"))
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
    nominal = tuple(choose("factor", name, names) for name in unordered)
    if names:
        orders = {
            choose("factor", name, names): list(map(str, each)) for name, each in order.items()
        }
        periods = {choose("factor", name, names): period for name, period in cyclic.items()}
        space, classes, values = read_factors(names, list(labels.T), orders, periods, nominal)
    else:
        space, classes, values = FactorSpace(), labels.astype(np.int32), labels.astype(float)
    space = replace(space, nominal=nominal)
    rows = Representation(every, classes, every, classes, names, values=values, values_test=values)
    rows = replace(
        rows, real=space.real, unordered=space.unordered, periods=dict(space.periods), space=space
    )
    return rows, None if codes_test is None else len(parts[0][0])


def _tested(metric: Metric, rows: Representation, pools: list[tuple[Array, Array]]) -> Result:
    tested = np.cumsum([len(test) for _, test in pools])
    pools = pools[: tested.searchsorted(metric.test_samples) + 1]
    pooled = rows.of_rows(pools[0][0], np.concatenate([test for _, test in pools]))
    return metric.evaluate_over([rows.of_rows(*each) for each in pools], pooled)


def _folds(data: Dataset, shuffled: Array, seed: int) -> tuple[list[tuple[Array, Array]], str]:
    """The rows to fit and to test on for each fold that a sweep shows, and the cut in words."""
    try:
        cut = cut_into_folds(data, np.arange(len(shuffled)), seed)
    except Shortage as cause:
        raise InputError(f"{cause}; give rows to test on, as codes_test or by a `split`") from None
    folds = cut.folds[shuffled]
    pools = [(shuffled[folds != at], shuffled[folds == at]) for at in range(cut.count - 1)]
    _enough(max((fit for fit, _ in pools), key=len))
    return pools, f"its rows are cut into {cut.count} folds{cut.kept_together}"


def _enough(fit: Array) -> Array:
    if len(fit) < MIN_ROWS:
        raise InputError(
            f"there are too few rows: {len(fit)} to fit on, where at least {MIN_ROWS} are needed."
        )
    return fit


def _as_dataset(rows: Representation, groups: ArrayLike | None = None) -> Dataset:
    about = Description(len(rows.codes), rows.codes.shape[1:], rows.space)
    numbers = None if groups is None else as_array(groups)
    return Dataset(about, rows.factors, rows.codes.__getitem__, rows.values, groups=numbers)


def _originals(rows: Representation) -> Array:
    """For each row, the first that it is a copy of, or else itself."""
    _, first, original = np.unique(rows.codes, axis=0, return_index=True, return_inverse=True)
    # Quantised codes are equal by chance. Continuous ones tell rows apart by one latent alone.
    finest = max(len(np.unique(latent)) for latent in rows.codes.T)
    fractional = (rows.codes % 1).any()
    exact = np.nan_to_num(rows.numbers()[0])
    same_labels = np.array_equal(exact, exact[first[original]])
    classes = [
        len(np.unique(factor))
        for name, factor in zip(rows.factor_names, rows.factors.T, strict=True)
        if name not in rows.real
    ]
    continuous = fractional and finest > max(0.9 * len(first), MIN_ROWS, *classes)
    return first[original] if continuous and same_labels else np.arange(len(rows.codes))


def _without_copies(originals: Array, fit: Array, test: Array) -> Array:
    """Rows that were drawn with replacement recur, and a copy of a fitted row tests nothing."""
    if not (copied := np.isin(originals[test], originals[fit])).any():
        return test
    problem = f"{copied.sum():,} of the {len(test):,} test rows are copies of rows to fit on"
    if copied.mean() <= 0.5:
        log.warning("%s, and are left out.", problem)
        return np.asarray(test[~copied])
    log.warning("%s, so all rows are cut into folds instead.", problem)
    return test[:0]


def checked_codes(codes: ArrayLike, factors: ArrayLike | None, suffix: str) -> tuple[Array, Array]:
    values = _matrix(codes, f"codes{suffix}")
    labels = np.empty((len(values), 0)) if factors is None else _matrix(factors, f"factors{suffix}")
    shapes = f"codes{suffix} is {list(values.shape)} and factors{suffix} is {list(labels.shape)}"
    wide = values.shape[1] >= MIN_ROWS and (factors is None or values.shape[1] in labels.shape)
    if wide and (0 < len(values) < MIN_ROWS or len(values) != len(labels)):
        raise InputError(f"{shapes}, which looks transposed. Give one row for each sample.")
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
        array = as_array(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be [rows, columns], not {list(array.shape)}")
    return array if array.ndim == 2 else array[:, None]
