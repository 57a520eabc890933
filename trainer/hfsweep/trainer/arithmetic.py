"""How much arithmetic a training step takes, and so how many trials a CPU should train at once."""

import math

import torch
from torch import Tensor, nn

from hfsweep.trainer.models.base import input_shape
from hfsweep.trainer.trial import Recipe
from hfsweep.trainer.vae import VAE

CPU_PACK_WORK, LARGEST_CPU_PACK = 500_000_000, 64
VALUE_COST = 20  # a value that goes through memory takes about as long as so many operations
EAGER_COST = 20_000_000  # likewise, torch's overhead in one step of a pack
COMPILE_FROM = {"cpu": 1000, "cuda": 50_000}  # steps; fewer would not earn back the compiler's time


def cpu_pack_size(recipe: Recipe) -> int:
    """A small model's step is mostly torch's overhead, which a pack shares. A large one's gains
    nothing, and grouped convolutions are slower than plain ones."""
    if _has_convolutions(recipe):
        return 1
    return max(1, min(LARGEST_CPU_PACK, CPU_PACK_WORK // work_per_step(recipe)))


def compiles(recipe: Recipe, device: str = "cpu") -> bool:
    """On a CPU, a large model's time is in torch's own kernels, so it would gain nothing."""
    if device not in COMPILE_FROM or recipe.train.steps < COMPILE_FROM[device]:
        return False
    return device == "cuda" or (recipe.train.precision != "bf16" and cpu_pack_size(recipe) > 1)


def expected_work(recipe: Recipe, members: int) -> float:
    """Of one model-step in such a pack, in operations. It only weighs recipes against each other."""
    return work_per_step(recipe) + (0 if compiles(recipe) else EAGER_COST / members)


def work_per_step(recipe: Recipe) -> int:
    """Of one model, in operations."""
    sizes = recipe.sizes
    vae = VAE(recipe.model, recipe.dataset.describe().shape)
    dense = 6 * sizes.batch * sum(parameter.numel() for parameter in vae.parameters())
    held = sum(term.working_values(sizes) for term in recipe.terms)
    searched = sum(term.operations(sizes) for term in recipe.terms)
    return max(dense, flops_per_step(recipe), 1) + VALUE_COST * held + searched


def _has_convolutions(recipe: Recipe) -> bool:
    vae = VAE(recipe.model, recipe.dataset.describe().shape)
    return any(isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) for layer in vae.modules())


def least_memory(recipe: Recipe) -> dict[str, int]:
    """Bytes that one trial needs at least, by what needs them. Nothing large is allocated to tell."""
    shape, batch = recipe.dataset.describe().shape, recipe.train.batch_size
    sizes = recipe.sizes
    parts = {term.short_name(): 4 * term.working_values(sizes) for term in recipe.terms}
    parts["the observations"] = 3 * 4 * batch * math.prod(shape)  # with outputs and gradients
    if recipe.model.built_in():  # a plug-in may need values to be built
        with torch.device("meta"):
            weights = sum(parameter.nbytes for parameter in VAE(recipe.model, shape).parameters())
        parts[recipe.model.short_name()] = 4 * weights  # with gradients and Adam's moments
    return parts


def flops_per_step(recipe: Recipe) -> int:
    """Of the dense and convolutional layers, counting a backward pass as two forward ones."""
    shape = recipe.dataset.describe().shape
    vae, z = VAE(recipe.model, shape).eval(), torch.zeros(1, recipe.model.latents)
    total = _forward(vae.encoder, torch.zeros(1, *input_shape(shape)))
    total += _forward(vae.decoder, vae.decoder_input(z))
    for term in recipe.terms:
        if network := term.network(recipe.sizes):
            total += 4 * sum(p.numel() for p in network.parameters())  # dense, on two batches
    return 3 * total * recipe.train.batch_size


def _forward(module: nn.Module, sample: Tensor) -> int:
    counts = []

    def count(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            sliding = inputs[0] if isinstance(layer, nn.ConvTranspose2d) else output
            counts.append(2 * sliding.numel() * layer.weight[0].numel())

    for layer in module.modules():
        layer.register_forward_hook(count)
    with torch.no_grad():
        module(sample)
    return sum(counts)
