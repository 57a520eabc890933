import numpy as np
import torch

from hfsweep.core.component import find
from hfsweep.datasets import Correlation
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.sprites import ToySprites
from hfsweep.trainer import Batch, Recipe, Sizes, Term, Training, Trial
from hfsweep.trainer.covariates import Covariate
from hfsweep.trainer.models.conv import Conv32
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.models.mlp import MLP
from hfsweep.trainer.models.sparse import Sparse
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


# Every bundled term that takes vectors, and `given`. Their weights are such that each one matters.
EVERY_TERM = {
    "gaussian": {"sigma": 1},
    "kl": {"beta": 3, "warmup_steps": 2},
    "given": {},
    "capacity": {"gamma": 3, "ramp_steps": 3},
    "adversarial_tc": {"width": 16, "layers": 2},
    "hfs_subsampled": {"points": 50},
    "ioss": {"points": 100},
    "top_k": {"k": 2, "auxiliary": 1, "dead_after": 10},
    "tripod": {"multiinformation": 1, "hessian": 1},
    "qlae": {"weight": 10},
    **{name: {"pairs": 3} for name in ("hfs", "hfs_standardized", "hfs_mean", "hfs_soft")},
    **{name: {} for name in ("tc", "hfs_probabilistic", "min_variance", "min_range", "dip")},
    **{name: {} for name in ("iwae", "renyi", "ada_gvae", "ada_mlvae", "few_labels", "slow_vae")},
    **{name: {} for name in ("poisson", "negative_binomial")},
}


def on_vectors(*terms, seeds=(0, 1), model=None, **train):
    """Trials on a small file of counts in the current folder. A term may be a name of EVERY_TERM."""
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(60, 2))
    np.savez("counts.npz", observations=rng.poisson(3, (60, 19)).astype("f4"), factors=factors)
    data, model = (
        DataFile(path="counts.npz", time="row"),
        model or Dense(latents=4, layers=1, width=18),
    )
    if "top_k" in terms:
        model = Sparse(latents=16)
    if "tripod" in terms:  # between the kinks of a ReLU, its second differences are only rounding
        model = MLP(latents=4, width=18)
    if "given" in terms:
        about, receivers = data.describe(), ("decoder", "prior")
        pairs = zip(about.space.names, receivers, strict=True)
        model = model.adding(given=tuple(Covariate.of(about, *pair) for pair in pairs))
    terms = [
        find(Term, each.replace("given", "kl"))(**EVERY_TERM[each])
        if isinstance(each, str)
        else each
        for each in terms
    ]
    settings = Training(**{"steps": 5, "batch_size": 10, "lr": 1e-3, "labels": 20} | train)
    return [Trial(Recipe(data, Correlation(), model, tuple(terms), settings), s) for s in seeds]
