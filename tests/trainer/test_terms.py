"""Each term against a calculation in NumPy, sample by sample."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.special import expit, softmax
from scipy.stats import norm

from hfsweep.trainer import Sizes
from hfsweep.trainer.terms.adversarial_tc import AdversarialTC
from hfsweep.trainer.terms.bernoulli import Bernoulli
from hfsweep.trainer.terms.capacity import Capacity
from hfsweep.trainer.terms.gaussian import Gaussian
from hfsweep.trainer.terms.hfs import HFS, StandardizedHFS
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.tc import TC
from support.batches import LATENTS, ROWS, SIZE, batch_for


def array(tensor):
    return tensor[0].detach().numpy()


def posterior(batch):
    return array(batch.mean), np.exp(array(batch.logvar) / 2)


def integrated_kl(batch):
    def one(mean, std):
        return quad(
            lambda z: norm.pdf(z, mean, std) * (norm.logpdf(z, mean, std) - norm.logpdf(z)), -15, 15
        )[0]

    return np.vectorize(one)(*posterior(batch)).sum() / SIZE


def test_bernoulli():
    batch = batch_for(Bernoulli())
    mean, std = posterior(batch)
    assert array(batch.z) == pytest.approx(mean + std * array(batch.draws["noise"]))
    p, x = expit(array(batch.logits)), array(batch.pixels)
    assert Bernoulli().loss(batch).item() == pytest.approx(
        -(x * np.log(p) + (1 - x) * np.log(1 - p)).sum() / SIZE
    )


def test_kl():
    batch = batch_for(KL())
    assert KL(beta=3).loss(batch).item() == pytest.approx(3 * integrated_kl(batch))


@pytest.mark.parametrize(("step", "capacity"), [(0, 0), (30_000, 6), (250_000, 20)])
def test_capacity(step, capacity):
    batch = batch_for(Capacity(), step)
    assert Capacity(c_max=20).loss(batch).item() == pytest.approx(
        1000 * abs(integrated_kl(batch) - capacity)
    )


@pytest.mark.parametrize("estimator", ["released", "diagonal", "weighted"])
def test_tc(estimator):
    n, m = ROWS, SIZE - 1

    def weight(i, j):
        if estimator == "weighted":
            return 1 / (n * SIZE)
        if estimator == "diagonal":
            return 1 / n if j == i else (n - m) / (n * m) if j == (i + 1) % SIZE else 1 / m
        return (n - m) / (n * m) if j == 1 or (i, j) == (m - 1, 0) else 1 / n if j == 0 else 1 / m

    term = TC(beta=5, mutual_information=2, dimension_kl=3, estimator=estimator)
    batch, total = batch_for(term), 0
    for i, z in enumerate(array(batch.z)):
        density = norm.pdf(z, *posterior(batch))
        joint = sum(weight(i, j) * density[j].prod() for j in range(SIZE))
        marginals = sum(weight(i, j) * density[j] for j in range(SIZE)).prod()
        total += 2 * np.log(density[i].prod() / joint) + 5 * np.log(joint / marginals)
        total += 3 * np.log(marginals / norm.pdf(z).prod())
    assert term.loss(batch).item() == pytest.approx(total / SIZE)


def test_adversarial_tc():
    term = AdversarialTC(gamma=7, layers=2, width=9)
    batch = batch_for(term)
    w0, b0, w1, b1, w2, b2 = map(array, batch.network(term).parameters())

    def chances(z):
        for w, b in ((w0, b0), (w1, b1)):
            z = np.maximum(z @ w.T + b, 0.2 * (z @ w.T + b))
        return softmax(z @ w2.T + b2, axis=1)

    order = array(batch.drawn(term))
    assert all(sorted(column) == list(range(SIZE)) for column in order.T)
    real, fake = chances(array(batch.z)), chances(np.take_along_axis(array(batch.z), order, 0))
    losses = term.loss(batch)
    assert losses.model.item() == pytest.approx(7 * np.log(real[:, 0] / real[:, 1]).mean())
    assert losses.network.item() == pytest.approx(-np.log([real[:, 0], fake[:, 1]]).mean())


def test_hfs_is_squared_on_means_and_not_rescaled():
    term = HFS(gamma=3, pairs=4)
    batch = batch_for(term)
    z = array(batch.mean)
    gaps = [
        max(min((x - c[i]) ** 2 + (y - c[j]) ** 2 for c in z) for x in z[:, i] for y in z[:, j])
        for i, j in array(batch.drawn(term))
    ]
    assert term.loss(batch).item() == pytest.approx(3 * sum(gaps))


@pytest.mark.parametrize(("latents", "count"), [(10, 25), (LATENTS, 6)])
def test_hfs_draws_fresh_pairs_without_replacement(latents, count):
    drawn = HFS().draw(np.random.default_rng(0), 50, Sizes(SIZE, latents))
    steps = [frozenset(map(frozenset, step)) for step in drawn]
    assert {len(step) for step in steps} == {count}
    assert len(set(steps)) == (50 if count == 25 else 1)


@pytest.mark.parametrize("cls", [KL, Capacity, TC, HFS])
def test_every_parameter_moves_the_loss(cls):
    def value(term):
        return term.loss(batch_for(term)).item()

    for name, default in cls():
        if name == "warmup_steps":  # the pack applies it; see test_training_controls.py
            continue
        other = "diagonal" if name == "estimator" else 2
        assert value(cls(**{name: other})) != pytest.approx(value(cls())), (name, default)


def test_standardized_hfs_is_on_samples_and_ignores_their_scale():
    term = StandardizedHFS(gamma=3, pairs=4)
    batch = batch_for(term)
    z = array(batch.z) / array(batch.z).std(0, ddof=1)
    gaps = [
        max(min((x - c[i]) ** 2 + (y - c[j]) ** 2 for c in z) for x in z[:, i] for y in z[:, j])
        for i, j in array(batch.drawn(term))
    ]
    assert term.loss(batch).item() == pytest.approx(3 * sum(gaps))
    assert torch.autograd.gradcheck(lambda mean: term.loss(replace(batch, mean=mean)), batch.mean)


def test_the_gradient_of_tc():
    term = TC(beta=5, mutual_information=2, dimension_kl=3)
    batch = batch_for(term)
    inputs = batch.mean, batch.logvar.requires_grad_()
    assert torch.autograd.gradcheck(
        lambda m, v: term.loss(replace(batch, mean=m, logvar=v)), inputs
    )


def test_gaussian_on_vectors_has_no_sigmoid():
    images = batch_for(Gaussian())
    batch = replace(
        images, pixels=images.pixels.flatten(2), decode=lambda z: images.decode(z).flatten(2)
    )
    expected = -norm.logpdf(array(batch.pixels), array(batch.logits), 0.3).sum() / SIZE
    assert Gaussian(sigma=0.3).loss(batch).item() == pytest.approx(expected)
