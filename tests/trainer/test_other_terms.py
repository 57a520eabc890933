"""The paper's variants and the other baselines, each against a calculation in NumPy."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from scipy.stats import chisquare, multivariate_normal, norm

from hfsweep.datasets import Correlation, Dataset, Description, FactorSpace, Sampler
from hfsweep.trainer.models.vq import DIM, VQ, Quantiser
from hfsweep.trainer.terms import vq
from hfsweep.trainer.terms.ada import AdaGVAE, AdaMLVAE
from hfsweep.trainer.terms.dip import DIP
from hfsweep.trainer.terms.gaussian import Gaussian
from hfsweep.trainer.terms.hfs_variants import MeanHFS, ProbabilisticHFS, SoftHFS, SubsampledHFS
from hfsweep.trainer.terms.renyi import IWAE, Renyi
from hfsweep.trainer.terms.scale import MinRange, MinVariance
from support.batches import LATENTS, SIZE, batch_for


def array(tensor):
    return tensor[0].detach().numpy()


def softmin(distances, tau):
    return (softmax(-distances / tau, axis=1) * distances).sum(1)


def log_bernoulli(batch, z):
    p, x = expit(array(batch.decode(torch.tensor(z)[None]))), array(batch.pixels)
    return (x * np.log(p) + (1 - x) * np.log(1 - p)).sum((1, 2, 3))


@pytest.mark.parametrize(
    ("term", "reduce"),
    [
        (MeanHFS(gamma=2, pairs=3), lambda d: d.min(1).sum() / SIZE**2),
        (ProbabilisticHFS(gamma=2, pairs=3, tau=0.3), lambda d: softmin(d, 0.3).max()),
        (
            SoftHFS(gamma=2, pairs=3, tau1=0.3, tau2=0.2),
            lambda d: softmax(softmin(d, 0.3) / 0.2) @ softmin(d, 0.3),
        ),
    ],
    ids=["mean", "probabilistic", "soft"],
)
def test_pairwise_variants(term, reduce):
    batch, total = batch_for(term), 0
    for pair in array(batch.drawn(term)):
        samples = array(batch.mean)[:, pair]
        total += reduce(
            np.array([((samples - point) ** 2).sum(1) for point in product(*samples.T)])
        )
    assert term.loss(batch).item() == pytest.approx(2 * total)
    assert torch.autograd.gradcheck(lambda mean: term.loss(replace(batch, mean=mean)), batch.mean)


def test_subsampling_is_uniform_and_reaches_eq_4():
    term = SubsampledHFS(gamma=2, points=40_000)
    batch = batch_for(term)
    z = array(batch.mean)
    cells = np.ravel_multi_index(array(term.rows(batch, 0, 40_000)).T, [SIZE] * LATENTS)
    assert chisquare(np.bincount(cells, minlength=SIZE**LATENTS)).pvalue > 0.001
    assert term.loss(batch).item() == pytest.approx(
        2 * max(((z - p) ** 2).sum(1).min() for p in product(*z.T))
    )


def test_scale_terms_reduce_over_the_batch():
    batch = batch_for(MinRange())
    z = array(batch.mean)
    assert MinVariance(delta=3).loss(batch).item() == pytest.approx(
        3 * sum(max(0, 1 - c.std(ddof=1)) for c in z.T)
    )
    short = sum(max(0, 0.6 - c.max()) + max(0, c.min() + 0.5) for c in z.T)
    assert MinRange(delta=3, low=-0.5, high=0.6).loss(batch).item() == pytest.approx(3 * short)
    assert short > 0


def test_gaussian():
    batch = batch_for(Gaussian())
    expected = -norm.logpdf(array(batch.pixels), expit(array(batch.logits)), 0.3).sum() / SIZE
    assert Gaussian(sigma=0.3).loss(batch).item() == pytest.approx(expected)


@pytest.mark.parametrize("variant", ["I", "II"])
def test_dip(variant):
    batch = batch_for(DIP())
    covariance = np.cov(array(batch.mean).T, bias=True) + (variant == "II") * np.diag(
        np.exp(array(batch.logvar)).mean(0)
    )
    expected = sum(
        3 * (c - 1) ** 2 if i == j else 2 * c**2 for (i, j), c in np.ndenumerate(covariance)
    )
    assert DIP(variant=variant, off_diagonal=2, diagonal=3).loss(batch).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("term", "alpha"), [(IWAE(), 0), (Renyi(alpha=-1), -1), (Renyi(alpha=0.5), 0.5)]
)
def test_bounds_from_their_importance_weights(term, alpha):
    batch, weights = batch_for(term), []
    mean, std = array(batch.mean), np.exp(array(batch.logvar) / 2)
    for noise in array(batch.drawn(term)).swapaxes(0, 1):
        z = mean + std * noise
        weights.append(
            np.exp(log_bernoulli(batch, z)) * (norm.pdf(z) / norm.pdf(z, mean, std)).prod(1)
        )
    assert -term.loss(batch).item() == pytest.approx(
        np.log(np.mean(np.array(weights) ** (1 - alpha), 0)).mean() / (1 - alpha)
    )


def test_on_a_linear_gaussian_model_the_bounds_order_and_approach_the_evidence():
    rng = np.random.default_rng(0)
    mixing = 0.02 * rng.standard_normal((LATENTS, 4))
    evidence = multivariate_normal([0.5] * 4, mixing.T @ mixing + 0.03**2 * np.eye(4))
    x = evidence.rvs(SIZE, rng)

    def bound(term, repeats=300):
        batch = replace(
            batch_for(term),
            pixels=torch.tensor(x).view(1, SIZE, 1, 2, 2).expand(repeats, -1, -1, -1, -1),
            mean=torch.zeros(repeats, SIZE, LATENTS).double(),
            logvar=torch.zeros(repeats, SIZE, LATENTS).double(),
            decode=lambda z: (0.5 + z @ torch.tensor(mixing)).logit().unflatten(-1, (1, 2, 2)),
            draws={
                f"terms.{term.name}": torch.tensor(
                    rng.standard_normal((repeats, SIZE, term.samples, LATENTS))
                )
            },
        )
        return -term.loss(batch).mean().item()

    by_samples = [bound(IWAE(samples=samples, sigma=0.03)) for samples in (1, 5, 300)]
    by_alpha = [bound(Renyi(samples=300, alpha=alpha, sigma=0.03), 30) for alpha in (1, 0.5, 0, -1)]
    exact = evidence.logpdf(x).mean()
    assert by_samples == sorted(by_samples)
    assert by_alpha == sorted(by_alpha)
    assert by_samples[1] < exact - 0.05
    assert by_samples[2] == pytest.approx(exact, abs=0.02)
    assert by_alpha[0] == pytest.approx(by_samples[0], abs=0.3)


@pytest.mark.parametrize("cls", [AdaGVAE, AdaMLVAE])
def test_ada(cls):
    batch = batch_for(cls())
    mean, variance = array(batch.mean).copy(), np.exp(array(batch.logvar))
    for i in range(SIZE // 2):
        (m1, m2), (v1, v2) = mean[[i, i + 3]], variance[[i, i + 3]]
        kl = 0.5 * (np.log(v2 / v1) + (v1 + (m1 - m2) ** 2) / v2 - 1)
        v = (v1 + v2) / 2 if cls is AdaGVAE else 1 / (1 / v1 + 1 / v2)
        m = (m1 + m2) / 2 if cls is AdaGVAE else v * (m1 / v1 + m2 / v2)
        for d in np.flatnonzero(kl < (kl.min() + kl.max()) / 2):
            mean[[i, i + 3], d], variance[[i, i + 3], d] = m[d], v[d]
    z = mean + np.sqrt(variance) * array(batch.draws["noise"])
    kl = 0.5 * (mean**2 + variance - np.log(variance) - 1).sum(1)
    assert cls(beta=3).loss(batch).item() == pytest.approx(
        (3 * kl - log_bernoulli(batch, z)).mean()
    )


def test_partners_differ_in_one_factor_and_follow_the_training_distribution():
    space, rng = FactorSpace.of_sizes(a=3, b=4, c=2), np.random.default_rng(0)
    # Gaps and repeats.
    factors = rng.permutation(np.concatenate([space.grid()[3:], space.grid()[-4:]]))
    correlation = Correlation(pairs=[("a", "b")], sigma=0.6, holdout=[[("a", [1]), ("c", [0])]])
    sampler = Sampler(
        Dataset(Description(len(factors), (1, 1, 1), space), factors, None), correlation
    )
    first, second = np.hsplit(AdaGVAE().arrange(sampler.draw(rng, (1000, 200)), sampler, rng), 2)
    differing = (factors[first] != factors[second]).sum(-1)
    assert differing.max() == 1
    assert differing.mean() > 0.3
    expected = correlation.probabilities(space, factors)
    assert np.bincount(second.ravel(), minlength=len(factors)) / second.size == pytest.approx(
        expected, rel=0.08
    )


def test_vq():
    torch.manual_seed(0)
    quantiser = Quantiser(VQ(codes=5, commitment=0.25))
    grid = torch.randn(1, DIM, 1, 1, requires_grad=True)
    codes, cost = quantiser(grid)
    book, vector = quantiser.codebook.detach(), grid.detach().flatten()
    nearest = min(range(5), key=lambda k: (book[k] - vector).norm())
    assert torch.equal(codes.flatten(), book[nearest])
    (cost.sum() + 7 * codes.sum()).backward()
    torch.testing.assert_close(grid.grad.flatten(), 7 + 0.25 * 2 * (vector - book[nearest]))
    torch.testing.assert_close(
        quantiser.codebook.grad, torch.eye(5)[nearest, :, None] * 2 * (book[nearest] - vector)
    )
    batch = batch_for(vq.VQ())
    expected = (array(batch.logvar).sum(1) - log_bernoulli(batch, array(batch.mean))).mean()
    assert vq.VQ().loss(batch).item() == pytest.approx(expected)
