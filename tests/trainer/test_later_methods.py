"""QLAE, Tripod and IOSS, each against a plain calculation on one model."""

import numpy as np
import pytest
import torch

from hfsweep.datasets import Correlation
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.trainer import VAE, Batch, Pack, Recipe, Training, Trial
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


def plain_tripod(z, unrounded, decoder, directions):
    """Multi-information and the Hessian penalty, row by row."""
    spread, differences = unrounded.std(0, correction=0), z[:, None] - z

    def density(width):
        return torch.distributions.Normal(0, width).log_prob(differences).exp()

    joint = density(spread * (4 / 5) ** (1 / 7) * 16 ** (-1 / 7)).prod(2).mean(1)
    information, penalty = (joint / density(spread).mean(1).prod(1)).log().mean(), 0
    for g in (decoder[:2], decoder[:4]):  # the hidden layers
        variances = []
        for row, moves in zip(z, 0.1 * spread * directions.transpose(0, 1), strict=True):
            second = (g(row + moves) - 2 * g(row) + g(row - moves)) / 0.01
            variances.append(torch.stack([second[:2].var(0).mean(), second[2:].var(0).mean()]))
        mixed, whole = torch.stack(variances).T
        penalty += (mixed / whole.clamp(min=whole.mean() / 10 + 1e-8)).mean()
    return information, penalty


def value_and_gradient(loss, z):
    return loss.item(), *torch.autograd.grad(loss, z, retain_graph=True)


def batch_of(term, z, drawn, logvar=None, **more):
    pixels, draws = torch.zeros(1, len(z), FEATURES), {f"terms.{term.name}": drawn[None]}
    return Batch(pixels, z[None], logvar, None, 300, None, draws, {}, **more)


@pytest.mark.parametrize("levels", [12, 0])
@pytest.mark.parametrize("part", [0, 1], ids=["multi-information", "hessian"])
def test_tripod(levels, part):
    term = Tripod(levels=levels, multiinformation=1 - part, hessian=part)
    value, vae, rows, directions = first_step(term)
    z = unrounded = vae.encoder[0](rows)[:, :3].tanh().double().requires_grad_()
    decoder = vae.decoder.double()
    if levels:
        grid = torch.linspace(-1, 1, 12).double()
        z = z + (grid[abs(z[..., None] - grid).argmin(-1)] - z).detach()
    assert directions[:2].abs().unique() == 1
    expected = FEATURES * plain_tripod(z, unrounded, decoder, directions)[part]
    assert value == pytest.approx(expected.item(), rel=0.02)

    def layers(codes):
        return [decoder[:end](codes) for end in (2, 4)]

    batch = batch_of(term, z, directions, unrounded[None], quantized=True, hidden_layers=layers)
    torch.testing.assert_close(
        value_and_gradient(term.loss(batch), unrounded), value_and_gradient(expected, unrounded)
    )


def test_a_row_whose_directions_meet_no_kink_does_not_blow_up_tripods_penalty():
    train = Training(steps=1)
    recipe = Recipe(
        ToyMixture(rows=300),
        Correlation(),
        Dense(),
        (Tripod(multiinformation=0, hessian=1),),
        train,
    )
    (pack := Pack([Trial(recipe, seed) for seed in range(4)])).advance(1)
    assert pack.losses[0, :, -1].max() < 32 * 2 * 10  # features x hidden layers x a generous ratio


def test_tripod_has_no_penalty_without_a_hidden_layer():
    parts = ToyMixture(rows=300), Correlation(), Dense(layers=0), (Tripod(multiinformation=0),)
    (pack := Pack([Trial(Recipe(*parts, Training(steps=1)), 0)])).advance(1)
    assert pack.losses[0, 0, -1] == 0 < pack.losses[0, 0, 0]


def test_ioss_at_its_authors_weight():
    value, vae, rows, drawn = first_step(IOSS())
    means = vae.encoder(rows)[:, :3].double().requires_grad_()

    def percentile(uniform):
        scaled = (means - means.amin(0)) / (means.amax(0) - means.amin(0))
        low, high = (scaled.kthvalue(rank, 0).values for rank in (2, 15))
        distances = (low + (high - low) * uniform[:, None] - scaled).norm(dim=2).amin(1)
        return 1e4 / 100 * distances.quantile(0.99, interpolation="lower")

    expected = percentile((drawn[0, :, None] + drawn[1]).reshape(-1, 3) % 1)
    assert value == pytest.approx(expected.item(), rel=1e-3)
    independent = torch.rand(100_000, 3, generator=torch.manual_seed(0))
    assert value == pytest.approx(percentile(independent).item(), rel=0.05)
    found = IOSS().loss(batch_of(IOSS(), means, drawn))
    torch.testing.assert_close(
        value_and_gradient(found, means), value_and_gradient(expected, means)
    )


def test_ada_mlvae_can_double_the_shared_variance():
    mean, logvar = torch.zeros(1, 2), torch.tensor([[1.0, 3.0]]).log()
    variances = [AdaMLVAE(doubled=d).average(mean, logvar)[1].exp().item() for d in (False, True)]
    assert variances == pytest.approx([0.75, 1.5])
