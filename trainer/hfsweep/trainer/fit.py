"""The kind of trial that is fitted in one go, such as PCA, or that brings its codes along."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hfsweep.core.component import Component
from hfsweep.core.hashing import digest
from hfsweep.core.plugin_source import SourceFile
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.outside import Outside
from hfsweep.trainer.trial import BaseRecipe, BaseTrial, Recipe, Trial

FITTED = 0  # the step under which the store keeps a fit's weights and scores


@dataclass(frozen=True)
class FitRecipe(BaseRecipe):
    outside: Outside
    model: Model | None = None  # the sweep's, if `outside` runs it

    @property
    def components(self) -> tuple[Component, ...]:
        return (self.dataset.origin, self.model) if self.model else (self.dataset.origin,)

    @property
    def functions(self) -> dict[str, tuple[SourceFile, ...]]:
        return self.dataset.functions() | self.outside.functions()

    def parameters(self) -> dict[str, Any]:
        return self.outside.settings()

    def record(self) -> dict[str, Any]:
        return {"model": self.outside.record(), "terms": [], "train": None}

    @property
    def reads_labels(self) -> bool:
        return self.outside.reads_labels

    @cached_property
    def id(self) -> str:
        data = self.dataset.as_read(self.correlation.factors, self.reads_labels)
        return digest([[data, self.correlation, self.outside], ""], 32)  # released ids end so


@dataclass(frozen=True, eq=False)
class Fit(BaseTrial):
    recipe: FitRecipe


AnyRecipe = Recipe | FitRecipe
AnyTrial = Trial | Fit


def trial_of(recipe: AnyRecipe, seed: int, tuning: bool = False) -> AnyTrial:
    return Trial(recipe, seed, tuning) if isinstance(recipe, Recipe) else Fit(recipe, seed, tuning)
