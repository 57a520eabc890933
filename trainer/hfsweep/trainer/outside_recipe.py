"""The kind of trial that trains nothing: it scores a representation from elsewhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from hfsweep.core.component import Component
from hfsweep.core.hashing import digest
from hfsweep.core.plugin_source import SourceFile
from hfsweep.trainer.outside import Outside
from hfsweep.trainer.trial import Recipe, Training

NO_TRAINING = Training().model_copy(update={"steps": 0})


@dataclass(frozen=True)
class OutsideRecipe(Recipe):
    """Its `model` is the sweep's, which only the untrained encoder runs."""

    outside: Outside
    is_trained: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "train", NO_TRAINING)

    def seeds(self, of_sweep: tuple[int, ...]) -> tuple[int, ...]:
        return self.outside.seeds(of_sweep)

    @property
    def has_posterior(self) -> bool:
        return False

    @property
    def components(self) -> tuple[Component, ...]:
        return (self.dataset.origin, *[self.model] * self.outside.runs_model)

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

    @cached_property
    def shape(self) -> tuple[object, ...]:
        return (self.id,)
