"""A metric turns a representation into named scores."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from hfsweep.core.component import Component
from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets import FactorSpace
from hfsweep.datasets.factors import MISSING
from hfsweep.datasets.meaning.inspection import outlying
from hfsweep.metrics.chance import at_chance, is_noise
from hfsweep.metrics.representation import MIN_ROWS, Representation

T = TypeVar("T")
FEW_ROWS = 5  # of a class, to fit on


@dataclass(frozen=True)
class Result:
    """What a metric returns: its scores by name, and any details that JSON can hold.

    If a score has a value for each factor, give those values as `by_factor`, in the order of the
    factors. The report then shows them in a table.

    >>> Result({"fit": 0.5}, {"slopes": [1.5, 3]}, by_factor={"fit": [0.2, 0.8]}).scores
    {'fit': 0.5}
    """

    scores: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)  # as JSON: matrices, sample sizes, flags
    by_factor: Mapping[str, ArrayLike] = field(default_factory=dict)


class Metric(Component):
    """Turns a representation into named scores. Its fields are its settings.

    >>> class Spread(Metric):
    ...     min_factors = 0
    ...
    ...     def compute(self, data):
    ...         return Result({"spread": data.codes.std()})
    >>> score(np.ones((60, 2)), metrics=[Spread()])["spread"]
    0.0
    """

    group: ClassVar[str] = "hfsweep.metrics"
    min_factors: ClassVar[int] = 1  # 0: needs no labels
    needs_test: ClassVar[bool] = True  # or else it fits nothing, and gets one set of rows
    needs_model: ClassVar[bool] = False
    only_decodes: ClassVar[bool] = False  # of the model it needs no more than PCA and ICA have
    needs_posterior: ClassVar[bool] = False  # a Gaussian one, which quantised latents lack
    uses_values: ClassVar[bool] = False  # not classes; factors in no order are then left out
    regresses: ClassVar[bool] = False  # it takes a real factor's values, and any other's classes
    counts_hits: ClassVar[bool] = False  # an accuracy, which test rows of one class have too
    takes_missing: ClassVar[bool] = False  # or else it gets the rows that have every factor
    bins_latents: ClassVar[bool] = False  # into bins of equal width
    fractions: ClassVar[bool] = True  # its scores run from 0 to 1, and tables show them times 100
    lower_is_better: ClassVar[bool] = False

    train_samples: int = Field(
        10_000,
        ge=MIN_ROWS,
        le=10_000_000,
        description="The most rows to fit on, or to score if it fits nothing.",
    )
    test_samples: int = Field(
        5_000, ge=1, le=10_000_000, description="The most rows to test on, if it tests."
    )

    @abstractmethod
    def compute(self, data: Representation) -> Result:
        """`data` is cut to this metric's sample sizes, and has no constant factor."""

    def evidence(self, data: Representation) -> float | None:
        """For scores with no known level on noise: a number that grows with what the codes know.

        If shuffled codes give as much, the scores are marked as at chance.
        """
        return None

    def compare(self, seeds: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
        """Further scores for each seed of one configuration, from the details of them all."""
        return [{} for _ in seeds]

    @classmethod
    def compares(cls) -> bool:
        """Whether it defines `compare`. All seeds are then scored on the same rows."""
        return cls.compare is not Metric.compare

    def applies_to(self, space: FactorSpace) -> bool:
        unordered = space.unordered if self.uses_values else ()
        return len(space.names) - len(unordered) >= self.min_factors

    def evaluate(self, data: Representation) -> Result:
        data, notices = self._prepared(data)
        name = self.short_name()
        if len(data.factor_names) < self.min_factors:
            kind = "ordered factors" if self.uses_values else "factors"
            raise InputError(
                f"{name} needs {self.min_factors} or more {kind} that vary, "
                f"and there are {len(data.factor_names)}"
            )
        result = self.compute(data)
        scores = {key: float(value) for key, value in result.scores.items()}
        if not all(map(math.isfinite, scores.values())):
            raise ArithmeticError(f"{name} gave a score that is not finite: {scores}")
        facts = {
            "train_samples": _distinct(data.rows, len(data.codes)),
            "test_samples": _distinct(data.rows_test, len(data.codes_test)),
            "train_draws": len(data.codes),
            "test_draws": len(data.codes_test),
            "factors": list(data.factor_names),
            "collapsed": data.collapsed,
            "at_chance": self._at_chance(data, scores),
            "notices": notices,
            "factor_scores": {
                score: dict(zip(data.factor_names, np.ravel(values).tolist(), strict=True))
                for score, values in result.by_factor.items()
            },
        }
        details = {key: np.asarray(value).tolist() for key, value in result.details.items()}
        return Result(scores, facts | details)

    def evaluate_over(self, folds: Sequence[Representation], pooled: Representation) -> Result:
        """The mean over folds. `pooled` has the test rows of them all, by which chance is judged."""
        results = [self.evaluate(fold) for fold in folds]
        if len(results) == 1:
            return results[0]
        each = [result.details for result in results]
        scores, details = _mean([result.scores for result in results]), _mean(each)
        details |= {key: sum(own[key] for own in each) for key in ("test_samples", "test_draws")}
        details["notices"] = list(dict.fromkeys(text for own in each for text in own["notices"]))
        details["at_chance"] = self._at_chance(self._prepared(pooled)[0], scores)
        return Result(scores, details | {"folds": len(folds)})

    def _at_chance(self, data: Representation, scores: Mapping[str, float]) -> list[str]:
        return list(scores) if is_noise(data, self.evidence) else at_chance(data, scores)

    def _prepared(self, given: Representation) -> tuple[Representation, list[str]]:
        """What `compute` gets, and what a reader of its scores should know."""
        given = given if self.needs_test else given.unseen()
        sizes = self.train_samples, self.test_samples if self.needs_test else 0
        data, name, notices = given.head(*sizes), self.short_name(), []
        if not self.min_factors and self.takes_missing:
            return data, []
        if not self.takes_missing and (complete := data.complete()) is not data:
            if len(complete.codes) < 2 or (self.needs_test and not len(complete.codes_test)):
                raise InputError(
                    f"{name} needs rows that have a value for every factor, and there are too "
                    "few. Leave out the factor that is missing most often."
                )
            data = complete.head(*sizes)
            notices.append(f"{name} is scored on the rows that have every factor.")
        if data.shifted:
            data = data.of_factors(self._testable(data))
        if dropped := [each for each in given.factor_names if each not in data.factor_names]:
            notices.append(
                "These factors are left out, because they are constant or missing in the "
                f"scored rows: {', '.join(dropped)}."
            )
        if self.bins_latents and _has_outliers(data.codes):
            notices.append(
                "A few outlying rows stretch a latent's range, so most rows fall into the "
                f"same bins and {name} may be too low."
            )
        if not self.uses_values:
            return data, notices + _thin_classes(data, but=data.real if self.regresses else ())
        if unordered := [each for each in data.factor_names if each in data.unordered]:
            notices.append(f"{name} leaves out unordered classes: {', '.join(unordered)}.")
        ordered = [at for at, each in enumerate(data.factor_names) if each not in unordered]
        return data.of_factors(ordered), notices

    def _testable(self, data: Representation) -> list[int]:
        """Held-out rows may all have one value of a factor, which leaves a correlation undefined."""
        return [
            column
            for column, values in enumerate(data.numbers()[1].T)
            if np.nanmin(values) < np.nanmax(values)
            or (
                self.counts_hits and not (self.regresses and data.factor_names[column] in data.real)
            )
        ]


def _mean(values: Sequence[Any]) -> Any:
    """Floats, and arrays and dicts of them, are averaged. Of anything else the first stands for all."""
    if isinstance(first := values[0], dict):
        return {key: _mean([each[key] for each in values if key in each]) for key in first}
    arrays = [np.asarray(each) for each in values]
    are_alike = all(each.dtype.kind == "f" and each.shape == arrays[0].shape for each in arrays)
    return np.mean(arrays, 0).tolist() if are_alike else first


def _distinct(rows: Array | None, count: int) -> int:
    return count if rows is None else len(np.unique(rows))


def _has_outliers(codes: Array) -> bool:
    spread = codes.std(0)
    return bool(outlying(codes[:, spread > 0.1 * spread.max()]))  # idle latents tell nothing anyway


def _thin_classes(data: Representation, but: Sequence[str]) -> list[str]:
    once = slice(None) if data.rows is None else np.unique(data.rows, return_index=True)[1]
    notices = []
    for name, fit, test in zip(data.factor_names, data.factors.T, data.factors_test.T, strict=True):
        classes = np.setdiff1d(np.union1d(fit, test), [MISSING])
        counts = np.diff(np.searchsorted(np.sort(fit[once]), [classes, classes + 1]), axis=0)
        if name not in but and (thin := int((counts < FEW_ROWS).sum())):
            notices.append(
                f"{name}: {thin} of its {len(classes)} classes have under {FEW_ROWS} rows to "
                "fit on, so its scores are unreliable."
            )
    return notices


def named_apart(metric: str, scores: Mapping[str, T], owners: dict[str, str]) -> dict[str, T]:
    """A score whose name an earlier metric has taken goes by `metric.name`. `owners` keeps track."""
    return {
        name if owners.setdefault(name, metric) == metric else f"{metric}.{name}": value
        for name, value in scores.items()
    }
