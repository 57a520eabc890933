"""A winning trial's artifacts: its traversals, and a model that MLflow can load without a pickle."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from hfsweep.datasets.factors import Array
from hfsweep.datasets.inputs import checked_rows
from hfsweep.orchestrator.report.figures.drawing import visible
from hfsweep.orchestrator.report.winners import Winner
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import TRIAL, Store, weights_file
from hfsweep.trainer import VAE
from hfsweep.trainer.vae import as_input


def save_artifacts(winner: Winner, folder: Path) -> None:
    from mlflow import pyfunc

    _picture(winner.traversal_pictures).save(folder / "traversals.png")
    steps = winner.sweep.trials[winner.trial_id].recipe.train.steps
    with TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store")).check(create=True)  # of this one trial
        for name in (TRIAL, weights_file(steps)):
            store.trial(winner.trial_id).write(name, winner.store.trial(winner.trial_id).read(name))
        pyfunc.save_model(
            str(folder / "model"), __name__, store.location, pip_requirements=["torch"]
        )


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
    features: tuple[str, ...] = ()

    def predict(self, images: Any, params: Any = None) -> Array:
        """Raw rows, or uint8 images [batch, height, width, channels] -> the posterior's means."""
        with torch.inference_mode():
            return np.asarray(
                self.vae(as_input(checked_rows(images, self.vae.shape, self.features))).numpy()
            )

    def get_raw_model(self) -> VAE:
        return self.vae


def _load_pyfunc(path: str) -> Encoder:
    """MLflow calls this, by this module's name: stored models depend on both staying."""
    store = Store(path)
    (trial_id,) = store.files.list("trials")
    features = store.trial(trial_id).read_json(TRIAL).get("features", ())
    return Encoder(load_model(trial_id, store=store), tuple(features))
