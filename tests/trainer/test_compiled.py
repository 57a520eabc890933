"""The compiled step gives what torch gives."""

import logging
import os
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from hfsweep.core.component import installed
from hfsweep.core.streams import stream
from hfsweep.datasets import Correlation, Sampler
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.orchestrator.bench import compiled as bench
from hfsweep.trainer import Pack, SimpleTerm, Term, Trial, Weight, draws, feed
from hfsweep.trainer.compiler.program import Program
from hfsweep.trainer.compiler.tracing import trace
from hfsweep.trainer.covariates import Covariate
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.models.vq import VQ
from hfsweep.trainer.terms import vq
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.kl import KL
from support.batches import EVERY_TERM, on_vectors, trial
from support.plugins import Hide, Plain, Steady


def trained(trials, steps=3, compile=True):
    pack = Pack(trials, compile=compile)
    pack.advance(steps)
    return pack


def assert_as_uncompiled(trials):
    """After one step, Adam's first moment is a tenth of the gradient."""
    ours, theirs = (trained(trials, 1, compile) for compile in (True, False))
    assert (ours.way, theirs.way) == ("compiled", "eager")
    for name, expected in theirs.learner.state().items():
        if "exp_avg." in name:
            error = ours.learner.state()[name] - expected
            assert error.norm() <= 1e-3 * expected.norm() + 1e-5, name
    for pack in (ours, theirs):
        pack.advance(4)
    torch.testing.assert_close(ours.losses, theirs.losses, rtol=1e-3, atol=1e-3)


def assert_identical(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def test_no_term_is_left_out_below():
    assert {*installed(Term.group)} - {*EVERY_TERM} == {"bernoulli", "vq"}


@pytest.mark.parametrize("name", EVERY_TERM)
def test_a_term_has_the_same_loss_and_gradients(name):
    assert_as_uncompiled(on_vectors(name))


def test_so_have_plug_ins_with_pairs_a_column_an_adversary_and_deterministic_latents():
    model = Plain(latents=4).adding(
        given=(Covariate(name="factor0", to="terms", classes=(0, 1, 2)),)
    )
    weak, strong = (
        on_vectors(Steady(weight=w), Hide(column="factor0", weight=w), seeds=[w], model=model)
        for w in (1, 9)
    )
    assert_as_uncompiled(weak + strong)


@pytest.mark.parametrize(
    ("term", "model"), [(KL(), Dense(latents=3, layers=0)), (vq.VQ(), VQ())], ids=["dense", "vq"]
)
def test_so_has_one_on_images(term, model):
    assert_as_uncompiled([trial(term, model=model, seed=seed) for seed in range(2)])


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_every_control_of_training_gives_the_same_weights(optimizer, monkeypatch):
    monkeypatch.setattr(feed, "HELD_BYTES", 0)  # as for a large dataset
    controls = {"optimizer": optimizer, "weight_decay": 3, "decoder_weight_decay": 2, "steps": 120}
    controls |= {"schedule": "cosine", "warmup_steps": 5, "clip_norm": 20, "clip_value": 5}
    trials = [on_vectors(KL(beta=b), seeds=[b], lr=b * 1e-3, **controls)[0] for b in (1, 2)]
    ours, theirs = (trained(trials, 120, compile) for compile in (True, False))
    torch.testing.assert_close(ours.weights(1), theirs.weights(1), rtol=0, atol=1e-3)


def test_packmates_and_resuming_change_no_bit():
    trials = on_vectors(KL(), HFS(), seeds=range(3), steps=130)
    whole, first, resumed = (
        trained(trials, 130),
        trained(trials[1:], 37),
        Pack(trials[2:], compile=True),
    )
    resumed.restore([first.state(1)])
    resumed.advance(130)
    assert_identical(resumed.state(0), whole.state(2))


def test_a_diverging_member_fails_alone():
    trials = on_vectors(KL(), HFS(), seeds=range(3))
    pack = trained(trials, 2)
    next(pack.learner.encoder.parameters()).data[1] = torch.nan
    pack.advance(5)
    assert pack.diverged == {1: "diverged at step 3: gaussian is nan"}
    assert_identical(pack.state(2), trained(trials[2:], 5).state(0))


def test_size_weights_rate_and_length_need_no_new_compilation(data_home):
    first = Pack(on_vectors(KL(), steps=1000, schedule="cosine", warmup_steps=9))
    assert first.must_compile
    first.advance(1)
    other = {"seeds": range(5), "steps": 7000, "lr": 0.1, "schedule": "cosine", "warmup_steps": 70}
    second = Pack(on_vectors(KL(beta=7), **other))
    assert (second.way, second.must_compile) == ("compiled", False)
    (folder,) = data_home.glob("compiled-*")
    assert folder.stat().st_mode & 0o777 == 0o700


def test_the_spec_decides_whether_a_pack_compiles():
    assert Pack(on_vectors(KL(), steps=999)).way == "eager"
    assert Pack(on_vectors(KL(), steps=1000, precision="bf16")).way == "eager"
    assert Pack([trial(KL(), steps=1000)]).way == "eager"  # convolutions


@pytest.mark.parametrize("fault", ["there is no C++ compiler", "other users can write"])
def test_where_it_cannot_compile_it_trains_uncompiled_and_says_so(
    fault, data_home, monkeypatch, caplog
):
    if "compiler" in fault:
        monkeypatch.setenv("CXX", "no-such-compiler")
    else:
        (folder := data_home / f"compiled-{os.getuid()}").mkdir()
        folder.chmod(0o777)
    trials = on_vectors(KL())
    assert_identical(trained(trials).state(1), trained(trials, compile=False).state(1))
    assert fault in caplog.text
    assert "ten times as long" in caplog.text


class Decorrelate(SimpleTerm):
    weight: Weight = 10

    def loss_of_one(self, batch):
        centred = batch.mean - batch.mean.mean(0)
        covariance = centred.T @ centred / len(centred) + torch.eye(4)
        chosen = batch.decode(batch.z.flip(0))[:, [0, 2]].sum()
        return self.weight * (covariance.triu(1).pow(2).sum() + covariance.logdet()) + chosen


class Normalized(Dense):
    def encoder(self, image):
        return nn.Sequential(nn.BatchNorm1d(image[0]), nn.GELU(), super().encoder(image))


def test_plug_ins_are_compiled_too():
    model = Normalized(latents=4)
    trials = [on_vectors(Decorrelate(weight=w), seeds=[w], model=model)[0] for w in (1, 9)]
    assert_as_uncompiled(trials)
    ours, theirs = (trained(trials, 3, compile).weights(1) for compile in (True, False))
    torch.testing.assert_close(ours["encoder.0.running_var"], theirs["encoder.0.running_var"])


CALLS = []
HIDDEN = torch.zeros(1)
UNTRACEABLE = {
    "item": lambda batch: 1 + batch.step.item(),
    "if": lambda batch: 1 if batch.step < 2 else 5,
    "numpy": lambda batch: 1 if batch.step.numpy()[0] < 2 else 5,
    "mask": lambda batch: batch.mean[batch.mean > 0].numel(),
    "counter": lambda batch: CALLS.append(0) or len(CALLS),
    "global": lambda batch: HIDDEN.add_(1).clone(),
}


class Changing(Term):
    how: str

    def loss(self, batch):
        return batch.kl * UNTRACEABLE[self.how](batch)


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x if self.calls < 4 else 2 * x


class Late(Dense):
    def decoder(self, image):
        return nn.Sequential(super().decoder(image), Counting())


@pytest.mark.parametrize("how", [*UNTRACEABLE, "module"])
def test_a_plug_in_whose_steps_differ_is_never_frozen(how, caplog):
    trials = on_vectors(model=Late()) if how == "module" else on_vectors(Changing(how=how))
    with caplog.at_level(logging.WARNING):
        assert trained(trials).way == "eager"
    assert ("Late" if how == "module" else "Changing") + " is not compiled: " in caplog.text


def test_an_index_out_of_range_is_an_error():
    class Beyond(Term):
        def loss(self, batch):
            return batch.mean.index_select(2, batch.step).sum((1, 2))

    with pytest.raises(IndexError):
        trained(on_vectors(Beyond(), steps=9), 9)


def random_step(seed):
    """Views, broadcasts, reductions and writes in place, which are where fusing can go wrong."""
    unary = [torch.tanh, torch.relu, torch.abs, torch.sigmoid, torch.neg, F.softplus, torch.clone]
    unary += [lambda a: a.T, lambda a: a.T.contiguous(), lambda a: a.reshape(a.shape[::-1])]
    unary += [lambda a: a.sum(0, keepdim=True).expand(6, 6) / 6, lambda a: a.amax(1) - a]
    unary += [lambda a: torch.cat([a[:, 2:], a[:, :2]], 1), lambda a: a[1:2].expand(6, 6)]
    unary += [
        lambda a: a.softmax(0),
        lambda a: a.sort(1).values,
        lambda a: (a.var(1) + a.amin()).expand(6, 6),
    ]
    unary += [
        lambda a: a.gather(1, a.new_ones(6, 6).cumsum(0).long() % 6),
        lambda a: a.clamp(-1, 0.5),
    ]
    unary += [lambda a: a.reshape(2, 18)[:, ::3].reshape(2, 6).repeat(3, 1), lambda a: a.pow(2) / 3]
    binary = [torch.add, torch.sub, torch.mul, torch.maximum, lambda a, b: a @ b / 6]
    binary += [lambda a, b: torch.where(a > 0.123, a, b), lambda a, b: a.lerp(b, 0.3)]

    def step(state):
        rng, values = random.Random(seed), list(state.values())
        for _ in range(40):
            a, b, kind = rng.choice(values[-6:]), rng.choice(values), rng.random()
            if kind < 0.5:
                values.append(rng.choice(unary)(a))
            elif kind < 0.8:
                values.append(rng.choice(binary)(a, b))
            elif 0 not in b.stride():
                part = slice(rng.choice([0, 0, 3]), None)
                b[part].mul_(0.5).add_(a.tanh()[part])
        state["out"].copy_(sum(values[-8:]) / 8)

    return step


def test_random_programs_give_what_torch_gives():
    steps = [random_step(seed) for seed in range(12)]
    start = torch.randn(12, 3, 6, 6, generator=torch.manual_seed(0))
    traced, ours, theirs = (
        {
            f"{n} {name}": start[n, at].clone()
            for n in range(12)
            for at, name in enumerate(["a", "b", "out"])
        }
        for _ in range(3)
    )

    def run(state):
        for n, step in enumerate(steps):
            step({name: state[f"{n} {name}"] for name in ("a", "b", "out")})

    Program(trace(lambda: run(traced), traced)).bound_to(ours)(2)
    run(theirs)
    run(theirs)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 300, 65), (13, 129, 200)])
def test_products_of_any_size_and_layout_and_nan_in_a_maximum(sizes):
    m, k, n = sizes
    a, b = torch.randn(2, k, m).mT, torch.randn(2, k, n)
    state = {"a": a, "b": b, "c": b.mT.contiguous().mT, "out": torch.zeros(3, 2, m, n)}

    def step():
        broken = torch.cat([a, a[..., :1] * torch.nan, a], -1).amax(-1, keepdim=True)
        state["out"].copy_(
            torch.stack([a.contiguous() @ b, a @ state["c"], broken.expand(2, m, n)])
        )

    program, expected = Program(trace(step, state)), state["out"].clone()
    state["out"].zero_()
    program.bound_to(state)(1)
    torch.testing.assert_close(state["out"], expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_the_quick_draws_are_numpys():
    for count in (1, 7, 2_000_000):  # the last reaches the ziggurat's tail hundreds of times
        expected = stream(count, "").standard_normal(count, np.float32)
        assert np.array_equal(draws.normals(stream(count, ""), (count,)), expected)
    for among, count in ((1, 1), (6, 6), (120, 25), (10_000, 300), (10_001, 300)):
        rng = stream(among, "")
        expected = [rng.choice(among, count, False) for _ in range(9)]
        assert np.array_equal(draws.choices(stream(among, ""), among, count, 9), expected)
    sampler = Sampler(ToyMixture(rows=900).load(), Correlation(pairs=[("s0", "s1")]))
    shares = np.cumsum(sampler.chances) / np.cumsum(sampler.chances)[-1]
    expected = np.searchsorted(shares, stream(0, "").random(50_000), side="right")
    assert np.array_equal(sampler.draw(stream(0, ""), 50_000), expected)


def test_the_jax_rival_gives_our_losses_and_no_others():
    pytest.importorskip("jax")
    pack = bench.pack_of("beta-VAE with a hidden layer, pack of 5", compile=True)
    bench.checked_rival(pack)
    other = replace(pack.trials[0].recipe, terms=(KL(beta=1),))
    with pytest.raises(ArithmeticError):
        bench.checked_rival(Pack([Trial(other, 0)], compile=False))
