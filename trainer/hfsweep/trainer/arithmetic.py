"""How much arithmetic a training step takes."""

import torch
from torch import Tensor, nn

from hfsweep.trainer.terms.base import Sizes
from hfsweep.trainer.trial import Recipe
from hfsweep.trainer.vae import VAE


def flops_per_step(recipe: Recipe) -> int:
    """Of the dense and convolutional layers, counting a backward pass as two forward ones."""
    height, width, channels = image = recipe.dataset.describe().image_shape
    vae, z = VAE(recipe.model, image).eval(), torch.zeros(1, recipe.model.latents)
    total = _forward(vae.encoder, torch.zeros(1, channels, height, width))
    total += _forward(vae.decoder, z)
    for term in recipe.terms:
        if network := term.network(Sizes(recipe.train.batch_size, recipe.model.latents)):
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
