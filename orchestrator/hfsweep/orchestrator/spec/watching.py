"""Each of a spec's plug-ins is used once, to see which files it loads."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from hfsweep.core.component import Component, imported
from hfsweep.core.hashing import digest
from hfsweep.core.loads import Subject, watch
from hfsweep.core.types import Array
from hfsweep.datasets import FactorSpace, Source
from hfsweep.datasets.source import stand_in
from hfsweep.metrics import Metric, Representation
from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.trainer import Pack, Recipe, Trial
from hfsweep.trainer.fit import AnyRecipe

SECONDS, ROWS = 60, 100
Uses = dict[str, tuple[Component, Callable[[], object]]]


def watch_plugins(spec: LoadedSpec) -> bool:
    """True if the spec must be read again, as they load other files than was known."""
    uses: dict[type, Uses] = {}

    def add(part: Component, use: Callable[[], object]) -> None:
        if not part.built_in():  # any setting but a weight may name a file
            settings = part.model_dump(mode="json").items()
            key = digest({name: each for name, each in settings if not isinstance(each, float)})
            uses.setdefault(type(part), {}).setdefault(key, (part, use))

    for recipe in spec.examples:
        for part in recipe.components:
            add(part, part.load if isinstance(part, Source) else partial(_step, recipe))
    spaces = [source.describe().space for source in spec.datasets.values()]
    for metric in (*spec.metrics, *(m for search in spec.searches for m in search.metrics)):
        add(metric, partial(_score, metric, next(filter(metric.applies_to, spaces), spaces[0])))
    subjects = [Subject(cls, partial(_use_each, each)) for cls, each in uses.items()]
    subjects += [Subject(imported(*name.split(":", 1)), lambda f: f()) for name in spec.functions]
    return watch(subjects, min(SECONDS, spec.resources.stall_seconds))


def _use_each(uses: Uses, anew: type) -> None:
    torch.set_num_threads(1)  # the parent's threads did not come along
    for part, use in uses.values():
        object.__setattr__(part, "__class__", anew)  # this process is a copy, and ends after it
        with suppress(Exception):  # other settings may still work
            use()


def _step(recipe: AnyRecipe) -> None:
    source = recipe.dataset
    data = source.load() if source.is_ready() else stand_in(source)
    if isinstance(recipe, Recipe):
        Pack([Trial(recipe, 0)], data=data, compile=False).advance(1)
    else:
        recipe.outside.fit(data, recipe.correlation, 0)


class _AnyModel:
    def __init__(self, codes: Array) -> None:
        self._codes = codes

    def training_codes(self, rows: int) -> Array:
        return self._codes[:rows]

    def kl_per_latent(self, rows: int) -> Array:
        return np.ones(self._codes.shape[1])

    def reconstruction_errors(self, rows: int) -> Array:
        return np.ones(len(self._codes[:rows]))

    def squared_errors(self, rows: int) -> tuple[float, float]:
        return 1, 2

    def log_weights(self, rows: int, samples: int) -> Array:
        return np.zeros((len(self._codes[:rows]), samples))


def _score(metric: Metric, space: FactorSpace) -> None:
    rng = np.random.default_rng(0)
    factors = rng.integers(np.array(space.sizes, int), size=(2, ROWS, len(space.names)))
    codes = rng.normal(size=(2, ROWS, max(4, len(space.names))))
    data = Representation(
        codes[0], factors[0], codes[1], factors[1], space.names, _AnyModel(codes[0])
    )
    result = metric.evaluate(data)
    metric.compare([result.details] * 2)
