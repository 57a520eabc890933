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
from hfsweep.orchestrator.spec.data import as_key
from hfsweep.orchestrator.spec.loaded import LoadedSpec


def understood(source: Source) -> list[str]:
    about = source.describe()
    return outline(about, source.raw.load().values if about.space.real else None)


def cautions(source: Source, scored_on: Iterable[Correlation]) -> list[str]:
    about = source.describe()
    found, is_own = list(about.cautions), isinstance(source.origin, DataFile | Measured)
    found += [doubt.in_words(as_key) for doubt in about.doubts]
    if about.near_repeats:
        found.append(
            "its test rows nearly repeat rows to fit on, so scores may be too high; "
            "name the rows that belong together as `group`"
        )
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


def explained(spec: LoadedSpec) -> LoadedSpec:
    """With notes on each dataset, and with the cautions that also go under its table."""
    notes, warnings = [], []
    for label, source in spec.datasets.items():
        column = next(each for each in spec.columns if each.dataset == label)
        if isinstance(source, DataFile | Derived) or not source.built_in():
            notes += [f"{label}: {note}." for note in understood(source)]
        if column.defaults.train:
            sized = column.defaults.in_words()
            notes.append(
                f"{label}: unless the spec says otherwise, data of this size gets {sized}."
            )
        recipes = (recipe for recipe in spec.examples if recipe.dataset is source)
        latents = max((int(r.parameters().get("model.latents", 0)) for r in recipes), default=0)
        found = cautions(source, [column.fitted(next(iter(column.evaluations)))])
        found += latent_cautions(latents, len(source.describe().space.names))
        warnings += [f"{label}: warning: {each}." for each in dict.fromkeys(found)]
    return replace(spec, notes=(*notes, *spec.notes), cautions=(*spec.cautions, *warnings))
