"""Trained models, from the store."""

from safetensors.torch import load

from hfsweep.datasets import InputError
from hfsweep.datasets.component import restore
from hfsweep.orchestrator.store.store import TRIAL, Store, steps_of, weights_file
from hfsweep.trainer import VAE, Model


def load_model(trial_id: str, step: int | None = None, store: object = None) -> VAE:
    """The trial's model at a kept step (default: the last), on the CPU and in evaluation mode."""
    opened = store if isinstance(store, Store) else Store(store).check()
    folder = opened.trial(trial_id)
    kept = steps_of("weights", folder.names())
    if not kept:
        raise InputError(f"{opened.location} has no weights of trial {trial_id}")
    if step is not None and step not in kept:
        raise InputError(f"trial {trial_id} kept its weights at steps {kept}, not at {step}")
    record = folder.read_json(TRIAL)
    model = VAE(restore(Model, record["model"]), tuple(record["image_shape"]))
    model.load_state_dict(load(folder.read(weights_file(step or kept[-1]))))
    return model.eval()
