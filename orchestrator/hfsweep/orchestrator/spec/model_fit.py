"""Which models can take which data."""

from functools import cache

import torch

from hfsweep.core.component import find, installed
from hfsweep.core.errors import InputError
from hfsweep.datasets.source import Shape, in_words, is_image
from hfsweep.trainer import VAE, Model
from hfsweep.trainer.models.base import input_shape

DEFAULTS = ("conv64", "conv32", "conv", "dense")


@cache
def default_model(shape: Shape) -> str:
    return next(name for name in DEFAULTS if find(Model, name)().fits(shape))


def check_model_fits(model: Model, shape: Shape, dataset: str) -> None:
    if model.fits(shape) and (is_image(shape) or model.built_in()):
        return
    reason = ""
    if model.fits(shape):  # a plug-in that was written for images may not say so
        if not (failure := _failure(model, shape)):
            return
        reason = f" ({failure})"
    built_in = [
        name for name, at in installed(Model.group).items() if at.module.startswith("hfsweep.")
    ]
    fitting = ", ".join(name for name in built_in if find(Model, name)().fits(shape))
    resize = ", or set the dataset's `size`" if is_image(shape) else ""
    raise InputError(
        f"{model.short_name()} does not fit the {in_words(shape)} of {dataset}{reason}; "
        f"choose one of the models {fitting}{resize}."
    )


def _failure(model: Model, shape: Shape) -> str:
    inputs = torch.zeros(2, *input_shape(shape))
    try:
        vae = VAE(model, shape).eval()
        decoded = vae.decoder(vae(inputs))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "" if decoded.shape == inputs.shape else f"its decoder gives {list(decoded.shape)}"
