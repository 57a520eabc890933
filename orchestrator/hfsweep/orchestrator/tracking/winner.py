"""A winning trial's artifacts: its traversals, and a model that MLflow can load without a pickle."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image

from hfsweep.datasets.factors import Array
from hfsweep.orchestrator.report.winners import Winner
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import TRIAL, Store, weights_file
from hfsweep.trainer import VAE
from hfsweep.trainer.vae import as_input


def save_artifacts(winner: Winner, folder: Path) -> None:
    from mlflow import pyfunc

    sheet = np.vstack([np.hstack(list(strip)) for strip in winner.traversals])
    Image.fromarray(sheet.squeeze()).save(folder / "traversals.png")
    steps = winner.sweep.trials[winner.trial_id].recipe.train.steps
    with TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store")).check(create=True)  # of this one trial
        for name in (TRIAL, weights_file(steps)):
            store.trial(winner.trial_id).write(name, winner.store.trial(winner.trial_id).read(name))
        pyfunc.save_model(
            str(folder / "model"), __name__, store.location, pip_requirements=["torch"]
        )


@dataclass(frozen=True)
class Encoder:
    vae: VAE

    def predict(self, images: Array, params: Any = None) -> Array:
        """uint8 [batch, height, width, channels] -> the posterior's means."""
        with torch.inference_mode():
            return np.asarray(self.vae(as_input(images)).numpy())

    def get_raw_model(self) -> VAE:
        return self.vae


def _load_pyfunc(path: str) -> Encoder:
    """MLflow calls this, by this module's name: stored models depend on both staying."""
    (trial_id,) = Store(path).files.list("trials")
    return Encoder(load_model(trial_id, store=path))
