"""The settings that a spec need not give. For a user's own data, they depend on its size.

They are filled in before a recipe is built, so a trial's id hashes the values and not this rule.
docs/defaults.md has the measurements behind the rule.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from hfsweep.core.component import find, installed
from hfsweep.core.errors import InputError
from hfsweep.datasets import Source
from hfsweep.datasets.source import Shape, in_words, is_image
from hfsweep.orchestrator.spec.settings import Defaulting
from hfsweep.trainer import VAE, Model, Term, Training
from hfsweep.trainer.models.base import input_shape
from hfsweep.trainer.models.sparse import Sparse
from hfsweep.trainer.terms.gaussian import SIGMA
from hfsweep.trainer.terms.top_k import TopK

Settings = tuple[tuple[str, Any], ...]
PAPER = Training()
LATENTS = 16
PASSES = 50  # over the training rows; the paper's 300,000 steps are 40 over Shapes3D
FEWEST_VECTOR_STEPS, FEWEST_IMAGE_STEPS = 10_000, 2000
ROWS_PER_FEATURE = 20  # with fewer, a hidden layer often lost to PCA, and a linear model did not
REFERENCE_FEATURES = 32  # of toy-mixture, on which the docs' weights were found
VECTOR_GAMMA = 0.2
PIXELS_PER_GAMMA = 1024  # an image's error is a sum over its pixels
ROWS_PER_SPARSE_LATENT = 8  # with far fewer, a latent stands for a few rows, and not for a class
FEWEST_SPARSE_LATENTS = 32
AUXILIARY = 1 / 32  # Gao et al.'s
UNSCALED_HFS = ("hfs", "hfs_mean", "hfs_probabilistic", "hfs_soft", "hfs_subsampled")


@dataclass(frozen=True)
class Defaults:
    """What differs from the defaults of the classes themselves."""

    model_type: str
    model: Settings = ()  # all but `latents` are for that type alone
    train: Settings = ()
    sigma: float | None = None  # of a Gaussian likelihood
    warmup: float = 0  # of the rate, as a share of the steps
    gamma: float | None = None  # of the HFS terms that measure gaps in the latents' own units
    dictionary: int = Sparse().latents

    def of_model(self, model: type[Model]) -> Settings:
        if model is find(Model, self.model_type):
            return self.model
        if model is Sparse:
            return (("latents", self.dictionary),)
        # Another model gets as many latents, unless it has a default of its own.
        is_usual = model.model_fields["latents"].default == Model.model_fields["latents"].default
        return tuple(each for each in self.model if each[0] == "latents" and is_usual)

    def of_term(self, term: type[Term], likelihoods: Collection[str]) -> Settings:
        """`likelihoods` are the reconstruction terms that its method names."""
        if term.reconstructs and self.sigma:
            return (("sigma", self.sigma),)
        if term.short_name() in UNSCALED_HFS and self.gamma:
            return (("gamma", self.gamma),)
        if term is TopK and {*likelihoods} <= {"gaussian", "bernoulli"}:
            return (("auxiliary", AUXILIARY),)
        return ()

    def in_words(self) -> str:
        model, train = (
            ", ".join(f"{key}: {value}" for key, value in part) for part in (self.model, self.train)
        )
        if self.warmup:
            train += f", warmup_steps: {self.warmup:.0%} of the steps"
        likelihood = f"; gaussian: {{sigma: {self.sigma}}}" if self.sigma else ""
        weight = f"; hfs: {{gamma: {self.gamma:g}}}" if self.gamma else ""
        return (
            f"model: {{type: {self.model_type}, {model}}}, or for top_k {self.dictionary} latents; "
            f"train: {{{train}}}{likelihood}{weight}"
        )


def hfs_weight(shape: Shape) -> float:
    if is_image(shape):
        return float(f"{shape[0] * shape[1] / PIXELS_PER_GAMMA:.2g}")
    return VECTOR_GAMMA


def defaults_for(source: Source, choice: Defaulting) -> Defaults:
    about, model = source.describe(), default_model(source.describe().shape)
    if choice.defaults == "paper" or source.has_paper_defaults():
        return Defaults(model)
    rows = about.training_rows or about.rows
    steps = min(PAPER.steps, 1000 * math.ceil(PASSES * rows / PAPER.batch_size / 1000))
    fitting = 2 ** math.floor(math.log2(max(FEWEST_SPARSE_LATENTS, rows / ROWS_PER_SPARSE_LATENT)))
    dictionary, gamma = min(Sparse().latents, fitting), hfs_weight(about.shape)
    if about.is_image:
        train = ("steps", max(steps, FEWEST_IMAGE_STEPS)), ("lr", 1e-3)
        return Defaults(model, (("latents", LATENTS),), train, gamma=gamma, dictionary=dictionary)
    (features,) = about.shape
    layers = int(rows >= ROWS_PER_FEATURE * features)
    # Adam moves every weight by the rate, so over many features it must be lower, for longer.
    lr = float(f"{min(1e-2, 5 / features):.1g}")
    fewest = FEWEST_VECTOR_STEPS * (2 if lr < 1e-2 else 1)
    # Outlying rows derail so high a rate, unless it warms up and the gradient is clipped.
    rate = ("lr", lr), ("schedule", "cosine"), ("clip_norm", 1)
    return Defaults(
        model,
        model=(("latents", min(LATENTS, features)), ("layers", layers)),
        train=(("steps", max(steps, fewest)), *rate),
        # The squared error is summed over features. This makes it weigh the same at any number.
        sigma=float(f"{SIGMA * math.sqrt(features / REFERENCE_FEATURES):.2g}"),
        warmup=0.02,
        gamma=gamma,
        dictionary=dictionary,
    )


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
