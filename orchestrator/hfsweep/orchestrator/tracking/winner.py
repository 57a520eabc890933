"""A winning trial's artifacts: its traversals, and a model that MLflow can load without a pickle."""

import warnings
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from hfsweep.core.snapshot import Snapshot
from hfsweep.core.types import Array
from hfsweep.datasets.source import is_image
from hfsweep.orchestrator.models.trained import encode_rows, intake_of
from hfsweep.orchestrator.report.figures.drawing import visible
from hfsweep.orchestrator.report.figures.winners import BestTrial
from hfsweep.orchestrator.store.models import model_of
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import VAE
from hfsweep.trainer.features.use import network_of

PLUGINS = "plugins.zip"  # beside the trial, if its model is a plug-in


def save_artifacts(winner: BestTrial, folder: Path) -> None:
    _picture(winner.traversal_pictures).save(folder / "traversals.png")
    save_model(winner, folder / "model", signed=False)


def save_model(winner: BestTrial, folder: Path, signed: bool) -> None:
    """MLflow holds inputs to a signature's exact types, so a run's own copy has none."""
    from mlflow import pyfunc  # slow to import

    with (
        TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore"),
    ):  # it asks for an example
        store, steps = (
            Store(Path(scratch, "store")).check(create=True),
            winner.parameters["train.steps"],
        )
        store.trial(winner.trial_id).describe(winner.record.description())
        store.trial(winner.trial_id).save_weights(steps, winner.record.weights(steps))
        if (plugins := winner.plugins).files:
            Path(store.location, PLUGINS).write_bytes(plugins.to_zip())
        needs = [f"{name}=={version(name).partition('+')[0]}" for name in ("hfsweep", "torch")]
        signature = _signature(winner) if signed else None
        pyfunc.save_model(
            str(folder), __name__, store.location, signature=signature, pip_requirements=needs
        )


def _signature(winner: BestTrial) -> Any:
    from mlflow.models import ModelSignature  # slow to import
    from mlflow.types import ColSpec, Schema, TensorSpec  # slow to import

    shape, features = winner.vae.shape, winner.record.description().get("features", ())
    are_bytes = is_image(shape) and intake_of(winner.record.description()).is_8_bit
    rows = TensorSpec(np.dtype(np.uint8 if are_bytes else np.float32), (-1, *shape))
    if seen_through := network_of(description := winner.record.description()):
        dtype = np.dtype(np.uint8 if intake_of(description).is_8_bit else np.float32)
        rows = TensorSpec(dtype, (-1, -1, -1, seen_through[1][2]))
    codes = TensorSpec(np.dtype(np.float32), (-1, winner.parameters["model.latents"]))
    inputs: list[ColSpec | TensorSpec] = [ColSpec("double", name) for name in features]
    return ModelSignature(Schema(inputs or [rows]), Schema([codes]))


def _picture(strips: list[Array]) -> Image.Image:
    if strips[0].ndim > 2:
        sheet = visible(np.vstack([np.hstack(list(strip)) for strip in strips]))
        return Image.fromarray(sheet[..., 0] if sheet.shape[2] == 1 else sheet)
    lines = np.vstack(strips)
    colours = colormaps["RdBu_r"](0.5 + lines / (2 * abs(lines).max() or 1), bytes=True)
    return Image.fromarray(colours).resize((640, 8 * len(lines)), Image.Resampling.NEAREST)


@dataclass(frozen=True)
class Encoder:
    vae: VAE
    description: dict[str, Any]  # of its trial
    plugins: Snapshot

    def predict(self, images: Any, params: Any = None) -> Array:
        """The posterior's means for raw rows or images, which are prepared as the training data was."""
        with self.plugins.importable():  # a function may give the network for `features`
            return encode_rows(self.vae, images, self.description)

    def get_raw_model(self) -> VAE:
        return self.vae


def _load_pyfunc(path: str) -> Encoder:
    """MLflow calls this, by this module's name: stored models depend on both staying."""
    store = Store(path)
    trial_id = min(store.trial_ids())  # one that won again after a migration is there under two ids
    record = store.trial(trial_id)
    file = Path(path, PLUGINS)
    plugins = Snapshot.from_zip(file.read_bytes()) if file.exists() else Snapshot({})
    with plugins.importable():
        return Encoder(model_of(record), record.description(), plugins)
