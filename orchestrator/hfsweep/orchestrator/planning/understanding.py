"""What a user is told about a sweep's data before any work: how it was read, and what may mislead."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hfsweep.datasets import Correlation, Dataset, Source
from hfsweep.datasets.meaning.inspection import data_cautions, outline
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics import Representation
from hfsweep.metrics.cautions import correlation_cautions, latent_cautions
from hfsweep.metrics.information import MIG
from hfsweep.orchestrator.spec.sweep import Sweep, parameters
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Recipe

READ_UP_TO = 1e9  # bytes; larger data is converted only where it is needed, or by `data show`


def _opened(source: Source, always: bool) -> Dataset | None:
    """A user's file. The built-in datasets hold no surprises."""
    is_small = source.describe().nbytes <= READ_UP_TO
    return source.load() if isinstance(source, DataFile) and (always or is_small) else None


def understood(source: Source, always: bool = False) -> list[str]:
    return outline(source.describe(), _opened(source, always))


def cautions(source: Source, scored_on: Iterable[Correlation], always: bool = False) -> list[str]:
    data = _opened(source, always)
    found = data_cautions(data) if data else []
    for distribution in dict.fromkeys(scored_on) if len(source.describe().space.names) > 1 else ():
        if data or (distribution != Correlation() and source.is_ready()):
            found += correlation_cautions(_truth(data or source.load(), distribution), [MIG()])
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
        if isinstance(source, DataFile) or not source.built_in():
            notes += [f"{label}: {note}." for note in understood(source)]
        shown = [
            next(iter(each.values())) for key, each in sweep.evaluations.items() if key[0] == label
        ]
        latents = max(
            (_latents(arm.recipe) for arm in sweep.arms if arm.dataset == label), default=0
        )
        found = cautions(source, shown[:1]) + latent_cautions(latents, len(about.space.names))
        warnings += [f"{label}: warning: {each}." for each in dict.fromkeys(found)]
        if about.corrections and _has_trials_of_first_release(sweep, store):
            notes.append(
                f"{label} was misread when this sweep last ran: {', and '.join(about.corrections)}. "
                "So its trials have new ids, and are trained again."
            )
    return replace(sweep, notes=(*notes, *sweep.notes), cautions=(*sweep.cautions, *warnings))


def _latents(recipe: Recipe) -> int:
    return int(parameters(recipe).get("model.latents", 0))


def _has_trials_of_first_release(sweep: Sweep, store: Store) -> bool:
    record = store.sweep(sweep.name)
    return not record.manifest() and bool((record.reported_trials() or set()) - sweep.trials.keys())
