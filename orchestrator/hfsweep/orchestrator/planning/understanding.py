"""What a user is told about a sweep's data before any work: how it was read, and what may mislead."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hfsweep.datasets import Correlation, Dataset, Source
from hfsweep.datasets.meaning.inspection import outline
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.sources.derived import Derived
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.measured import Measured
from hfsweep.metrics import Representation
from hfsweep.metrics.cautions import correlation_cautions, latent_cautions
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Recipe


def understood(source: Source) -> list[str]:
    about = source.describe()
    return outline(about, source.raw.load().values if about.space.real else None)


def cautions(source: Source, scored_on: Iterable[Correlation]) -> list[str]:
    about = source.describe()
    found, is_own = list(about.cautions), isinstance(source.origin, DataFile | Measured)
    for distribution in dict.fromkeys(scored_on) if len(about.space.names) > 1 else ():
        if (is_own or distribution != Correlation()) and source.raw.is_ready():
            found += correlation_cautions(_truth(source.raw.load(), distribution), metrics=())
    return found


def _truth(data: Dataset, distribution: Correlation) -> Representation:
    space, rows = data.description.space, fit_and_test_rows(data, distribution)[0][:10_000]
    classes, values, codes = data.factors[rows], data.factor_values(rows), np.zeros((len(rows), 1))
    return Representation(
        codes,
        classes,
        codes,
        classes,
        space.names,
        values=values,
        values_test=values,
        real=space.real,
        unordered=space.unordered,
    )


def explained(sweep: Sweep, store: Store) -> Sweep:
    """With notes on each dataset, and with the cautions that also go under its table."""
    notes, warnings = [], []
    for label, source in sweep.datasets.items():
        about = source.describe()
        if isinstance(source, DataFile | Derived) or not source.built_in():
            notes += [f"{label}: {note}." for note in understood(source)]
        shown = [
            next(iter(each.values())) for key, each in sweep.evaluations.items() if key[0] == label
        ]
        latents = max(
            (_latents(arm.recipe) for arm in sweep.arms if arm.dataset == label), default=0
        )
        found = cautions(source, shown[:1]) + latent_cautions(latents, len(about.space.names))
        warnings += [f"{label}: warning: {each}." for each in dict.fromkeys(found)]
    return replace(sweep, notes=(*notes, *sweep.notes), cautions=(*sweep.cautions, *warnings))


def _latents(recipe: Recipe) -> int:
    return int(recipe.parameters().get("model.latents", 0))
