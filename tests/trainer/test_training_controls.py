"""Schedules, decay, clipping, warm-ups and labels, against torch's own optimisers and plain sums."""

import math

import numpy as np
import pytest
import torch

from hfsweep.datasets import Correlation, Sampler
from hfsweep.datasets.sampling.labelled import LabelledRows
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.trainer import VAE, Pack, Recipe, Term, Training, Trial
from hfsweep.trainer.graphable import gpu_fault
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.terms.few_labels import FewLabels
from hfsweep.trainer.terms.kl import KL

DATA, MODEL = ToyMixture(rows=300, features=6, factors=2), Dense(latents=3, width=8)


def trial(*terms, seed=0, **train):
    settings = Training(**{"steps": 8, "batch_size": 8, "lr": 0.01} | train)
    return Trial(Recipe(DATA, Correlation(), MODEL, terms, settings), seed)


@pytest.mark.parametrize(
    "train",
    [
        {"schedule": "cosine", "warmup_steps": 3, "optimizer": "adamw", "weight_decay": 2},
        {"schedule": "linear", "weight_decay": 50, "clip_norm": 100},
        {"warmup_steps": 4, "clip_value": 3},
    ],
)
def test_a_member_trains_as_torch_would_train_it_alone(train):
    kl = KL(beta=30, warmup_steps=5)
    trials = [trial(kl, seed=0, **train | {"lr": 0.3}), trial(kl, seed=1, **train)]
    pack, vae, given = Pack(trials), VAE(MODEL, (6,), seed=1), Training(**train)
    matrices, biases = ([p for p in vae.parameters() if p.ndim == n] for n in (2, 1))
    groups = [{"params": matrices, "weight_decay": given.weight_decay}, {"params": biases}]
    kind = torch.optim.AdamW if given.optimizer == "adamw" else torch.optim.Adam
    optimizer, warmup = kind(groups, 0.01, weight_decay=0), given.warmup_steps

    def share(step):
        done = (step - warmup) / (8 - warmup)
        after = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        return (step + 1) / warmup if step < warmup else after[given.schedule]

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    for step in range(8):
        pack.feed.stage(step)
        rows, draws = pack.feed.take(pack.clock)
        mean, logvar = vae.encoder(rows[1]).chunk(2, 1)
        error = vae.decoder(mean + (logvar / 2).exp() * draws["noise"][1]) - rows[1]
        divergence = (mean**2 + logvar.exp() - logvar - 1).sum(1).mean() / 2
        optimizer.zero_grad()
        (50 * (error**2).sum(1).mean() + 30 * min(step / 5, 1) * divergence).backward()
        if given.clip_value:
            torch.nn.utils.clip_grad_value_(vae.parameters(), given.clip_value)
        if given.clip_norm:
            torch.nn.utils.clip_grad_norm_(vae.parameters(), given.clip_norm)
        optimizer.step()
        schedule.step()
        pack.advance(step + 1)
    for name, expected in vae.named_parameters():
        torch.testing.assert_close(pack.weights(1)[name], expected, rtol=0, atol=2e-5)
    assert not gpu_fault(trials, pack.feed.data)


def test_a_plugin_with_a_warmup_of_its_own_is_not_warmed_up_twice():
    class Own(Term):
        warmup_steps: int = 100

        def loss(self, batch):
            return batch.kl

    own, plain = Pack([trial(Own())]), Pack([trial(KL(beta=1))])
    own.advance(2)
    plain.advance(2)
    assert torch.equal(own.losses, plain.losses)


def test_labelled_rows_are_so_many_and_never_tested_on():
    data = DATA.load()
    sampler, tested = Sampler(data, Correlation()), fit_and_test_rows(data, Correlation())[1]
    for count, expected in ((10, 10), ("all", 200)):
        rows, factors = LabelledRows(data, sampler, count).draw(0, 0, (100, 64))
        assert len(np.unique(rows)) == expected
        assert not np.isin(rows, tested).any()
    assert (factors.min(), factors.max()) == (0, 1)
    assert (
        np.corrcoef(factors[..., 1].ravel(), data.factor_values(rows.ravel())[:, 1])[0, 1] > 0.9999
    )


def test_few_labels_is_the_cross_entropy_of_labelled_rows_and_leaves_the_batches_alone():
    pack, without = Pack([trial(FewLabels(gamma=3), labels=10)]), Pack([trial(labels=10)])
    assert without.trials[0].id == trial().id
    pack.feed.stage(0)
    _, draws = pack.feed.take(pack.clock)
    vae = VAE(MODEL, (6,))
    vae.load_state_dict(pack.weights(0))
    codes = vae(torch.from_numpy(DATA.load().observations(draws["rows"][0, 8:].numpy())))
    expected = torch.nn.functional.binary_cross_entropy(codes[:, :2].sigmoid(), draws["factors"][0])
    pack.advance(1)
    without.advance(1)
    assert pack.losses[0, 0, 2].item() == pytest.approx(3 * 2 * expected.item(), rel=1e-5)
    assert pack.losses[0, 0, 1] == without.losses[0, 0, 1]
