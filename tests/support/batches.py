import numpy as np
import torch

from hfsweep.datasets import Correlation
from hfsweep.datasets.sources.sprites import ToySprites
from hfsweep.trainer import Batch, Recipe, Sizes, Training, Trial
from hfsweep.trainer.models.conv import Conv32
from hfsweep.trainer.stack import Stack

SIZE, LATENTS, ROWS = 6, 4, 50


def batch_for(term, step=30_000):
    """One member in double precision, with a linear decoder."""
    torch.manual_seed(0)
    sizes, name, double = Sizes(SIZE, LATENTS), term.short_name(), {"dtype": torch.float64}
    mean, logvar, noise = torch.randn(3, 1, SIZE, LATENTS, **double) * 0.6
    pixels, weights = torch.rand(1, SIZE, 1, 2, 2, **double), torch.randn(LATENTS, 4, **double)
    draws, networks = {"noise": noise}, {}
    if (drawn := term.draw(np.random.default_rng(0), 1, sizes)) is not None:
        draws[f"terms.{name}"] = torch.from_numpy(drawn)
    if (network := term.network(sizes)) is not None:
        networks[name] = Stack([network.double()])

    def decode(z):
        return (z @ weights).unflatten(-1, (1, 2, 2))

    return Batch(
        pixels, mean.requires_grad_(), logvar, torch.tensor([step]), ROWS, decode, draws, networks
    )


def trial(*terms, seed=0, correlation=None, model=None, **train):
    settings = Training(**{"steps": 5, "batch_size": 8, "lr": 1e-3} | train)
    model = model or Conv32(latents=4)
    return Trial(
        Recipe(ToySprites(size=32), correlation or Correlation(), model, terms, settings), seed
    )
