"""Trained models, from the store."""

import torch
from torch import nn

from hfsweep.core.component import restore
from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import TrialRecord
from hfsweep.trainer import VAE, Model
from hfsweep.trainer.outside import Outside


def load_model(trial_id: str, step: int | None = None, store: object = None) -> VAE:
    """The trial's model at a kept step (default: the last), on the CPU and in evaluation mode.

    >>> spec = {"sweep": "tiny", "data": "toy-mixture", "train": {"steps": 2}, "metrics": "mcc"}
    >>> spec |= {"report": {"figures": False}}
    >>> results = run(spec | {"methods": {"vae": {"kl": {}}}}, in_process=True)
    >>> load_model(results.trials["trial_id"][0])(torch.zeros(3, 32)).shape
    torch.Size([3, 10])
    """
    opened = Store(store).check()
    return model_of(opened.trial(opened.current_id(trial_id)), step)


def model_of(record: TrialRecord, step: int | None = None) -> VAE:
    weights, description = record.weights(step), record.description()
    if description.get("train", {}) is None:
        raise InputError(
            f"trial {record.id} is an outside representation (`encoder` or `codes`), so it has no "
            "VAE to load."
        )
    vae = VAE(restore(Model, description["model"]), tuple(description["image_shape"]))
    vae.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return vae.eval()


def outside_module_of(record: TrialRecord) -> nn.Module:
    description = record.description()
    shape = tuple(description["image_shape"])
    return restore(Outside, description["model"]).module(record.weights(), shape)
