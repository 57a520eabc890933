"""QLAE, Tripod and IOSS, each against a plain calculation on one model."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import norm

from hfsweep.datasets import Correlation
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.trainer import VAE, Pack, Recipe, Training, Trial
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.terms.ada import AdaMLVAE
from hfsweep.trainer.terms.hfs import StandardizedHFS
from hfsweep.trainer.terms.ioss import IOSS
from hfsweep.trainer.terms.qlae import QLAE
from hfsweep.trainer.terms.tripod import Tripod

FEATURES = 6


class Smooth(Dense):
    """A small untrained network is linear where its codes lie, so there the Hessian would be 0."""

    def _layers(self, inputs, outputs):
        layers = super()._layers(inputs, outputs)
        for layer in layers[::2]:
            layer.weight.data *= 4
        return [torch.nn.Tanh() if index % 2 else layer for index, layer in enumerate(layers)]


def first_step(term):
    """Of a pack's second member: the term's value, its plain model, its rows and the term's draws."""
    data, train = ToyMixture(rows=300, features=FEATURES, factors=2), Training(batch_size=16)
    recipe = Recipe(
        data, Correlation(), Smooth(latents=3, width=8), (term, StandardizedHFS()), train
    )
    recipe.check()
    pack = Pack([Trial(recipe, seed) for seed in range(2)])
    pack.feed.stage(0)
    rows, draws = pack.feed.take(pack.clock)
    pack.advance(1)
    value = pack.losses[0, 1, pack.curves.names.index(term.name)].item()
    drawn = draws.get(f"terms.{term.name}")
    vae = VAE(recipe.model, (FEATURES,), 1).requires_grad_(False)
    return value, vae, rows[1], drawn if drawn is None else drawn[1]


def test_qlae():
    value, vae, rows, _ = first_step(QLAE(weight=2))
    z, levels = vae.encoder[0](rows)[:, :3].numpy(), np.linspace(-0.5, 0.5, 10)
    nearest = levels[abs(z[..., None] - levels).argmin(-1)]
    np.testing.assert_allclose(vae.encoder(rows)[:, :3], nearest, atol=1e-6)
    assert value == pytest.approx(FEATURES * 2 * 2 * ((z - nearest) ** 2).mean(), rel=1e-4)

    head, z = vae.encoder[1].requires_grad_(), torch.tensor([[0.3] * 6], requires_grad=True)
    latents, costs = head(z).chunk(2, 1)
    (5 * latents.sum() + costs.sum()).backward()
    pull = 2 * (0.3 - levels[7])
    assert z.grad[0, 0].item() == pytest.approx(5 + pull)
    assert head.values.grad[0].tolist() == pytest.approx([0] * 7 + [-pull, 0, 0], rel=1e-4)


@pytest.mark.parametrize("levels", [12, 0])
def test_tripod(levels):
    value, vae, rows, _ = first_step(Tripod(levels=levels, multiinformation=1, hessian=0))
    z = vae.encoder[0](rows)[:, :3].tanh().double().numpy()
    spread, differences = z.std(0), z[:, None] - z
    joint = (
        norm.pdf(differences, scale=spread * (4 / 5) ** (1 / 7) * 16 ** (-1 / 7)).prod(2).mean(1)
    )
    marginals = norm.pdf(differences, scale=spread).mean(1)
    assert value == pytest.approx(FEATURES * np.log(joint / marginals.prod(1)).mean(), rel=1e-3)

    value, vae, rows, directions = first_step(Tripod(levels=levels, multiinformation=0, hessian=1))
    if levels:
        grid = np.linspace(-1, 1, 12)
        z = grid[abs(z[..., None] - grid).argmin(-1)]
    assert directions[:2].abs().unique() == 1
    z, moves, expected = torch.tensor(z), 0.1 * torch.tensor(spread) * directions, 0
    for end in (2, 4, 5):
        g = vae.decoder[:end].double()
        second = torch.stack([(g(z + v) - 2 * g(z) + g(z - v)) / 0.01 for v in moves])
        expected += second[:2].var(0).mean() / (second[2:].var(0).mean() + 1e-8)
    assert value == pytest.approx(FEATURES * expected.item(), rel=0.02)


def test_ioss():
    value, vae, rows, (first, second) = first_step(IOSS(gamma=2))
    means = vae.encoder(rows)[:, :3].numpy()
    scaled = (means - means.min(0)) / np.ptp(means, axis=0)

    def percentile(uniform):
        distances = cdist(0.01 + 0.98 * uniform, scaled).min(1)
        return FEATURES * 2 * np.percentile(distances, 99, method="inverted_cdf")

    assert value == pytest.approx(
        percentile((first[:, None] + second).reshape(-1, 3).numpy() % 1), rel=1e-3
    )
    assert value == pytest.approx(
        percentile(np.random.default_rng(0).random((100_000, 3))), rel=0.05
    )


def test_ada_mlvae_can_double_the_shared_variance():
    mean, logvar = torch.zeros(1, 2), torch.tensor([[1.0, 3.0]]).log()
    variances = [AdaMLVAE(doubled=d).average(mean, logvar)[1].exp().item() for d in (False, True)]
    assert variances == pytest.approx([0.75, 1.5])
