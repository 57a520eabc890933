"""A finished trial, for use: its model, and the data that it was scored on."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import TypeAdapter
from torch import nn

from hfsweep.core.component import restore
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.snapshot import references_in
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Dataset, Sampler, Source
from hfsweep.datasets.prepared.inputs import as_observations, as_raw
from hfsweep.datasets.sampling.view import view_of
from hfsweep.datasets.source import Intake, is_image
from hfsweep.orchestrator.models import exporting
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.migration.former_data import as_formerly_read, is_former_id
from hfsweep.orchestrator.store.models import model_of, outside_module_of
from hfsweep.orchestrator.store.outputs import Outputs
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import VAE
from hfsweep.trainer.features.use import features_of, nearest_rows, network_of
from hfsweep.trainer.scaling import moments
from hfsweep.trainer.vae import as_input

T = TypeVar("T")
AT_ONCE = 256  # rows


class TrainedModel:
    """One trial of a sweep, as `SweepResults.best` gives it.

    >>> spec = {"sweep": "tiny", "data": "toy-mixture", "train": {"steps": 2}, "metrics": "mcc"}
    >>> spec |= {"report": {"figures": False}}
    >>> best = run(spec | {"methods": {"vae": {"kl": {}}}}, in_process=True).best()
    >>> observations, factors = best.sample(500)
    >>> best.encode(observations).shape, best.decode(np.zeros((2, 10))).shape, factors.shape
    ((500, 10), (2, 32), (500, 4))
    """

    def __init__(self, sweep: Sweep, store: Store, trial_id: str) -> None:
        self.trial_id, self._sweep, self._store = trial_id, sweep, store
        self._arm, self.seed = sweep.trials[trial_id][0]
        self._recipe = self._arm.candidate
        self._column = sweep.plan.column(*self._arm.cell[:2])
        self.record, self.parameters = store.trial(trial_id), self._recipe.parameters

    def __repr__(self) -> str:
        about = [*self._arm.cell, self._recipe.label, f"seed {self.seed}"]
        return f"<trial {self.trial_id}: {', '.join(filter(None, about))}>"

    @property
    def has_decoder(self) -> bool:
        return self._recipe.is_trained

    @cached_property
    def model(self) -> nn.Module:
        """The torch module, on the CPU: a `VAE`, unless it is an outside representation's."""
        described = self.record.description()["model"]
        inner = (described if self.has_decoder else described["settings"].get("model", described))[
            "type"
        ]
        function = not self.has_decoder and described["settings"].get("function")
        if function and not self._sweep.plan.trusted:
            raise InputError(
                f"this needs the imported function {function}; import the archive with --trust-plugins"
            )
        with self._store.plugins_of(self._sweep.plan, [inner]):
            if self.has_decoder:
                return model_of(self.record, self._recipe.last_step)
            return outside_module_of(self.record)

    @property
    def vae(self) -> VAE:
        if not self.has_decoder:
            raise InputError(f"{self._arm.cell.method} has no decoder")
        return cast(VAE, self.model)

    def encode(self, observations: Any) -> Array:
        """The codes of raw rows or images, which are prepared as the training data was.

        A model that was trained on `features` takes an array of images, a list of images or
        image files of any sizes, or rows of features.
        """
        model = self.model
        with self._network_code():
            return encode_rows(model, observations, self.record.description())

    @property
    def has_features(self) -> bool:
        """Whether it was trained on a frozen network's `features` in place of pixels."""
        return network_of(self.record.description()) is not None

    def nearest_images(self, features: ArrayLike) -> Array:
        """For rows of `features`, such as `decode` gives, the dataset's images that are most like them."""
        if not self.has_features:
            raise InputError(
                f"{self._arm.cell.dataset} has no `features`, so there is nothing to look up"
            )
        data, images, spread = self._searched
        return images.observations(nearest_rows(data, np.asarray(features), spread))

    @cached_property
    def _searched(self) -> tuple[Dataset, Dataset, Array]:
        """The features, their images, and each feature's deviation."""
        data, images = self._loaded(lambda source: (source.load(), source.raw.load()), True)
        spread = moments(data, np.full(len(data.factors), 1 / len(data.factors)))[1]
        return data, images, spread.numpy()

    def _network_code(self) -> AbstractContextManager[None]:
        found = network_of(self.record.description())
        names = references_in(found[0].model_dump()) if found else ()
        return self._store.plugins_of(self._sweep.plan, names)

    def export(self, path: str | Path, *, force: bool = False) -> None:
        """Write the encoder, with its input scaling, as a file that needs torch but not hfsweep.

        `torch.export.load(path).module()` takes a tensor of raw observations, and gives their codes.

        Args:
            path: A file whose name ends in `.pt2`.
            force: Replace the file even if it is not an earlier export of this trial.
        """
        if (file := Path(path).expanduser()).suffix != exporting.SUFFIX:
            raise InputError(
                f"{file}: the name of an exported encoder must end in {exporting.SUFFIX}"
            )
        description = self.record.description()
        shape, intake = tuple(description["image_shape"]), intake_of(description)
        about = {"trial_id": self.trial_id, "features": description.get("features", [])}
        about |= {"pixel_range": intake.pixel_range} if is_image(shape) else {}
        outputs = Outputs("encoder", self.trial_id, force=force, option="force=True")
        with outputs.writing(file) as partial:
            model = self.model
            with self._network_code():
                exporting.save_encoder(
                    model, shape, intake, about, partial, network_of(description)
                )

    def decode(self, codes: ArrayLike, given: Mapping[str, ArrayLike] | None = None) -> Array:
        """Turn codes [rows, latents] into observations, in the form that `encode` takes.

        Args:
            codes: One row for each observation.
            given: For a method with `given`, each column's value, or a value for each row. A column
                that you leave out is at its first class, or at the middle of its range.
        """
        vae = self.vae
        z, latents = np.asarray(codes), self.parameters["model.latents"]
        if z.ndim != 2 or z.shape[1] != latents:
            raise InputError(f"the codes must be [rows, {latents}], not {list(z.shape)}")
        intake = intake_of(self.record.description())
        return as_raw(vae.generate(z, intake.is_8_bit, given), intake)

    def sample(self, count: int, seed: int = 0) -> tuple[Array, Array]:
        """Observations and their factors' values, drawn as for the table's scores."""
        data, distribution = self.dataset(), next(iter(self._column.evaluations.values()))
        rows = Sampler(data, distribution).draw(stream(seed, "sample"), count)
        return as_raw(data.observations(rows), data.description.intake), data.factor_values(rows)

    def dataset(self, download: bool = True) -> Dataset:
        """The data that it was trained on. Its `split` has this trial's training and test rows."""
        is_tuning = self.seed not in self._sweep.plan.entry_of[self._arm.cell].seeds
        return view_of(
            self._loaded(lambda source: source.load(), download), self.seed, is_tuning
        ).data

    def _loaded(self, load: Callable[[Source], T], download: bool) -> T:
        entry = self._sweep.plan.datasets[self._arm.cell.dataset]
        with self._store.plugins_of(self._sweep.plan, references_in(entry.record)):

            def is_same(source: Source) -> bool:
                return digest(source) == entry.id or is_former_id(source, entry.id)

            source = restore(Source, entry.record)
            if not (is_same(source) or is_same(source := as_formerly_read(source))):
                raise InputError(
                    f"{self._arm.cell.dataset} has changed since this trial was trained"
                )
            if not (download or source.is_ready()):
                raise InputError(f"{self._arm.cell.dataset} is not downloaded")
            return load(source)


def intake_of(description: Mapping[str, Any]) -> Intake:
    """From a trial's description."""
    return TypeAdapter(Intake).validate_python(description.get("intake", {}))


def encode_rows(model: nn.Module, raw: Any, description: Mapping[str, Any]) -> Array:
    shape, features = tuple(description["image_shape"]), description.get("features", ())
    if seen_through := network_of(description):
        raw = features_of(raw, *seen_through, intake_of(description))
    rows = as_observations(raw, shape, intake_of(description), features)
    with torch.inference_mode():
        parts = [
            model(as_input(rows[at : at + AT_ONCE])) for at in range(0, len(rows) or 1, AT_ONCE)
        ]
    return torch.cat(parts).numpy()
