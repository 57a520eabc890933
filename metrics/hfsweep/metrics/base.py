"""A metric turns a representation into named scores."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from hfsweep.datasets import InputError
from hfsweep.datasets.component import Component
from hfsweep.metrics.representation import MIN_ROWS, Representation


@dataclass(frozen=True)
class Result:
    scores: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)  # as JSON: matrices, sample sizes, flags


class Metric(Component):
    group: ClassVar[str] = "hfsweep.metrics"
    min_factors: ClassVar[int] = 1  # 0: needs no labels
    needs_test: ClassVar[bool] = True
    needs_model: ClassVar[bool] = False
    fractions: ClassVar[bool] = True  # its scores run from 0 to 1, and tables show them times 100
    lower_is_better: ClassVar[bool] = False

    train_samples: int = Field(10_000, ge=MIN_ROWS, le=10_000_000)
    test_samples: int = Field(5_000, ge=1, le=10_000_000)

    @abstractmethod
    def compute(self, data: Representation) -> Result:
        """`data` is cut to this metric's sample sizes, and has no constant factor."""

    def compare(self, seeds: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
        """Further scores for each seed of one configuration, from the details of them all."""
        return [{} for _ in seeds]

    def evaluate(self, data: Representation) -> Result:
        data = data.head(self.train_samples, self.test_samples if self.needs_test else 0)
        name = self.short_name()
        if len(data.factor_names) < self.min_factors:
            raise InputError(
                f"{name} needs {self.min_factors} or more factors that vary, "
                f"and there are {len(data.factor_names)}"
            )
        result = self.compute(data)
        scores = {key: float(value) for key, value in result.scores.items()}
        if not all(map(math.isfinite, scores.values())):
            raise ArithmeticError(f"{name} gave a score that is not finite: {scores}")
        facts = {
            "train_samples": len(data.codes),
            "test_samples": len(data.codes_test),
            "factors": list(data.factor_names),
            "collapsed": data.collapsed,
        }
        details = {key: np.asarray(value).tolist() for key, value in result.details.items()}
        return Result(scores, facts | details)
