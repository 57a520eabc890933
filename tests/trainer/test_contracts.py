from dataclasses import replace

import numpy as np
import pytest
import torch

from hfsweep.core.component import find, installed
from hfsweep.datasets import Source
from hfsweep.datasets.contracts import check_source
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.metrics import Metric, Result
from hfsweep.metrics.contracts import check_metric
from hfsweep.orchestrator.work.probe import VAEProbe
from hfsweep.trainer import Model, Pack, SimpleTerm, Term, Weight
from hfsweep.trainer.contracts import check_model, check_term
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.models.vq import VQ
from hfsweep.trainer.terms.bernoulli import cross_entropy
from hfsweep.trainer.terms.kl import KL
from support.batches import trial
from support.sweeps import ROOT, small, trials_of


@pytest.mark.parametrize("name", list(installed(Term.group)))
def test_every_term(name):
    term = find(Term, name)(**{"adversarial_tc": {"width": 16}, "top_k": {"k": 2}}.get(name, {}))
    if name in ("poisson", "negative_binomial"):
        np.savez("counts.npz", observations=np.random.default_rng(0).poisson(3, (50, 6)))
        check_term(term, data=DataFile(path="counts.npz"))
    else:
        check_term(term, VQ(levels=2) if term.discrete else None)


@pytest.mark.parametrize("name", list(installed(Model.group)))
def test_every_model(name):
    check_model(find(Model, name)(**{"width": 16} if name in ("mlp", "broadcast") else {}))


def test_the_examples(importable):
    importable(ROOT / "examples/plugins")
    check_term(find(Term, "own_loss:Decorrelate")())
    check_term(find(Term, "own_supervised:Anchor")(warmup_steps=100))
    check_model(find(Model, "own_model:Residual")())
    check_source(find(Source, "own_data:Spots")())
    check_metric(find(Metric, "own_metric:BestCorrelation")())


class Leaky(Term):
    def loss(self, batch):
        return batch.kl + batch.mean.std()


class Random(Term):
    def loss(self, batch):
        return (batch.mean * torch.randn_like(batch.mean)).sum((1, 2))


class Detached(Term):
    def loss(self, batch):
        return batch.kl.detach()


class OnTheCpu(Term):
    def loss(self, batch):
        return (batch.mean.mT @ batch.mean - torch.eye(4)).pow(2).sum((1, 2))


class Uploading(Term):
    def loss(self, batch):
        return (batch.mean * torch.arange(4).to(batch.mean.device)).pow(2).sum((1, 2))


class FromAList(Term):
    def loss(self, batch):
        return (batch.mean * torch.tensor([1.0, 2, 3, 4], device=batch.mean.device)).sum((1, 2))


class NewTensor(Term):
    def loss(self, batch):
        return (batch.mean * batch.mean.new_tensor([1.0, 2, 3, 4])).sum((1, 2))


class ListAsIndex(Term):
    def loss(self, batch):
        return batch.mean[..., [0, 2]].sum((1, 2))


class AsAdvised(Term):
    def loss(self, batch):
        z = batch.mean * torch.arange(4, device=batch.mean.device)
        return torch.stack([z[..., 0], z[..., 2]], -1).sum((1, 2))


def test_the_advice_on_uploads_passes():
    check_term(AsAdvised())


class ReadingBack(Term):
    def loss(self, batch):
        return batch.kl * (1 + batch.step.item())


class Branching(Term):
    def loss(self, batch):
        return batch.kl if batch.step < 100 else 2 * batch.kl


class Offset(torch.nn.Module):
    def forward(self, x):
        return x + torch.ones(x.shape[-1])


class DenseOnTheCpu(Dense):
    def encoder(self, image):
        return torch.nn.Sequential(super().encoder(image), Offset())


class WarmingUp(Term):
    def loss(self, batch):
        assert batch.observations.ndim == 3
        return batch.kl * ((batch.step - 5000) / 1000).clamp(0, 1)


def test_a_term_that_warms_up_on_vectors_and_a_model_for_them():
    check_term(WarmingUp(), data=ToyMixture(rows=100))
    check_model(Dense(), ToyMixture(rows=100))


class Moody(Metric):
    def compute(self, data):
        return Result({"mood": np.random.default_rng().random()})


@pytest.mark.parametrize(
    ("check", "part", "cause"),
    [
        (check_term, Leaky, "packmates"),
        (check_term, Random, "resumed"),
        (check_term, Detached, "no gradient"),
        (check_term, OnTheCpu, "on the CPU"),
        (check_term, Uploading, "on the CPU"),
        (check_term, FromAList, "with `tensor`, which a CUDA graph refuses"),
        (check_term, NewTensor, "with `new_tensor`"),
        (check_term, ListAsIndex, "a list as an index"),
        (check_term, ReadingBack, "reads a value back"),
        (check_term, Branching, "reads a value back"),
        (check_model, DenseOnTheCpu, "on the CPU"),
        (check_metric, Moody, "seed"),
    ],
)
def test_the_checks_catch_faults(check, part, cause):
    with pytest.raises(AssertionError, match=cause):
        check(part())


class WholeVAE(SimpleTerm):
    reconstructs = True
    beta: Weight = 1

    def loss_of_one(self, batch):
        both = cross_entropy(batch.logits, batch.pixels) + cross_entropy(
            batch.decode(batch.z + 0), batch.pixels
        )
        return both.mean() / 2 + self.beta * batch.kl


def test_a_simple_term_equals_the_packed_one():
    check_term(WholeVAE())
    simple, packed = (
        Pack([trial(cls(beta=beta), seed=beta) for beta in (1, 5)]) for cls in (WholeVAE, KL)
    )
    simple.advance(3)
    packed.advance(3)
    torch.testing.assert_close(simple.losses[..., 0], packed.losses[..., 0], rtol=1e-4, atol=0)


def test_the_log_likelihood_is_the_exact_one_of_a_blind_decoder(monkeypatch):
    # The posterior stays near the prior, which is the true one if the decoder ignores z.
    build, blind = VAEProbe._batch, lambda z: torch.zeros(*z.shape[:2], 1, 32, 32)
    monkeypatch.setattr(VAEProbe, "_batch", lambda *given: replace(build(*given), decode=blind))
    sweep = small(
        "seeds=1",
        "train.steps=60",
        "methods.beta-vae.kl.beta=[200, 400]",
        "metrics={log_likelihood: {train_samples: 20, samples: 2000}}",
    )
    trials = trials_of(sweep)
    assert len(trials) and trials["log_likelihood"].to_numpy() == pytest.approx(
        -1024 * np.log(2), abs=0.05
    )
    assert (trials["elbo"] < trials["log_likelihood"]).all()
