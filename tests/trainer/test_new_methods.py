"""What a new method may ask for: pairs, a column for its term, an adversary, deterministic latents."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch import nn

from hfsweep.datasets import Correlation, InputError
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.trainer import VAE, Adversarial, Pack, Recipe, SimpleTerm, Training, Trial, Weight
from hfsweep.trainer.contracts import check_model, check_term
from hfsweep.trainer.covariates import Covariate
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.terms.ada import AdaGVAE
from hfsweep.trainer.terms.gaussian import Gaussian
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.slow_vae import SlowVAE
from hfsweep.trainer.terms.top_k import TopK
from support.batches import batch_for
from support.plugins import Hide, Plain, Steady

MOVING = ToyMixture(motion=0.01, rows=1000)


def recipe(*terms, data=MOVING, model=None, **train):
    settings = Training(**{"steps": 5, "batch_size": 16, "lr": 1e-2} | train)
    return Recipe(data, Correlation(), model or Dense(latents=4, layers=0), terms, settings)


def given_to_terms(name):
    return Dense(latents=4, layers=0).adding(
        given=(Covariate.of(MOVING.describe(), name, "terms"),)
    )


def test_slow_vae_is_half_of_its_authors_loss_by_numerical_integration():
    term = SlowVAE(beta=2, gamma=7, rate=3)
    batch = replace(batch_for(term), has_pairs=True)
    mean, std = batch.mean[0].detach().numpy(), (batch.logvar[0] / 2).exp().numpy()

    def cross_entropy(row, centres, log_prior):
        def of_latent(mu, sigma, centre):
            def weighted(z):
                density = np.exp(-(((z - mu) / sigma) ** 2) / 2) / sigma / np.sqrt(2 * np.pi)
                return -density * log_prior(z - centre)

            return integrate.quad(weighted, -30, 30, points=[centre, mu])[0]

        return sum(map(of_latent, mean[row], std[row], centres))

    def laplace(a, b):
        return cross_entropy(a, mean[b], lambda step: np.log(3 / 2 * np.exp(-3 * abs(step))))

    entropy = stats.norm(mean, std).entropy().sum(1).mean()
    to_unit = [
        cross_entropy(row, np.zeros(4), lambda z: -(z**2 + np.log(2 * np.pi)) / 2)
        for row in range(6)
    ]
    steps = np.mean([laplace(a, b) + laplace(b, a) for a, b in [(0, 3), (1, 4), (2, 5)]])
    reconstruction = Gaussian().loss(batch).item()
    theirs = 2 * reconstruction + 2 * (np.mean(to_unit) - entropy) + 7 * (steps - entropy)
    assert 2 * (reconstruction + term.loss(batch).item()) == pytest.approx(theirs, abs=1e-4)


def test_a_term_is_handed_neighbours_with_their_own_columns():
    seen = []

    class Watch(SimpleTerm):
        needs_pairs = True

        def loss_of_one(self, batch):
            seen.append([batch.paired(each) for each in (batch.draws["rows"], batch.given["s0"])])
            return batch.mean.sum()

    watching = recipe(Watch(), model=given_to_terms("s0"))
    Pack([Trial(watching, seed) for seed in (0, 1)], compile=False).advance(2)
    assert len(seen) == 4
    for (earlier, later), (_, column) in seen:
        assert torch.equal(later, earlier + 1) and (later % 20).all() and len(later) == 8
        assert np.corrcoef(column[:, 0], MOVING.load().values[later, 0])[0, 1] > 0.9999


def test_time_enters_the_ids_of_those_trials_alone_that_read_it():
    rng = np.random.default_rng(0)
    arrays = {"walk": np.arange(60) // 10, "t": np.arange(60), "u": rng.permutation(60)}
    np.savez("walks.npz", X=rng.random((60, 4)), factors=rng.integers(2, size=(60, 2)), **arrays)
    none, row, t, u = (
        DataFile(path="walks.npz", group="walk", time=time) for time in (None, "row", "t", "u")
    )
    assert len({recipe(KL(), data=data).id for data in (none, row, t, u)}) == 1
    by_row, by_t, by_u = (recipe(SlowVAE(), data=data) for data in (row, t, u))
    assert by_row.id == by_t.id != by_u.id and by_t.shape != by_u.shape


@pytest.mark.parametrize(
    ("terms", "settings", "message"),
    [
        ([SlowVAE()], {"data": ToyMixture()}, "has no order.*`time: row`"),
        ([SlowVAE()], {"batch_size": 7}, "`train.batch_size` must be even"),
        ([SlowVAE(), AdaGVAE()], {}, "ada_gvae.*(rearrange|even)"),
        ([KL()], {"model": Plain()}, "these are deterministic"),
    ],
)
def test_what_cannot_work_is_refused(terms, settings, message):
    with pytest.raises(InputError, match=message):
        recipe(*terms, **settings).check()


def test_a_column_for_the_terms_leaves_the_model_alone():
    plain, told = (Pack([Trial(recipe(KL(), model=m), 0)]) for m in (None, given_to_terms("s0")))
    for pack in (plain, told):
        pack.advance(3)
    torch.testing.assert_close(told.state(0), plain.state(0), rtol=0, atol=0)
    with pytest.raises(InputError, match=r"given: \{terms: \[s0\]\}"):
        Pack([Trial(recipe(Hide(column="s0")), 0)])


def test_each_side_of_a_simple_adversary_descends_only_its_own_loss():
    class Apart(SimpleTerm):
        weight: Weight = 1e6

        def network(self, sizes):
            return nn.Linear(sizes.latents, 1)

        def loss_of_one(self, batch):
            output = batch.network(self)(batch.mean).mean()
            return Adversarial(model=self.weight * output, network=-output)

    pack = Pack([Trial(recipe(Apart()), seed) for seed in (0, 1)], compile=False)
    before = [{name: t.clone() for name, t in pack.state(at).items()} for at in (0, 1)]
    pack.advance(1)
    for at, old in enumerate(before):
        moved = {name: new - old[name] for name, new in pack.state(at).items()}
        of_encoder = next(t for n, t in moved.items() if n.startswith("encoder") and "bias" in n)
        assert moved["terms.apart.bias"].item() > 0
        assert torch.equal(of_encoder[:4].sign(), -old["terms.apart.weight"][0].sign())


def test_the_new_kinds_of_plug_in_pack_resume_and_suit_a_gpu():
    check_term(Steady())
    check_term(Hide(column="s0"), data=MOVING, given=["s0"])
    check_model(Plain(latents=3), MOVING)
    check_term(TopK(k=2), Plain(latents=5), MOVING)


def test_pairs_alone_do_not_pass_for_a_gradient():
    class Idle(Steady):
        def loss_of_one(self, batch):
            return super().loss_of_one(batch).detach()

    with pytest.raises(AssertionError, match="no gradient"):
        check_term(Idle())


def test_deterministic_latents_are_decoded_as_they_are():
    class Noise(SimpleTerm):
        def loss_of_one(self, batch):
            return (batch.z - batch.mean).abs().sum()

    packs = [Pack([Trial(recipe(Noise(), model=model), 0)]) for model in (Plain(), Dense())]
    for pack in packs:
        pack.advance(1)
    assert packs[0].losses[0, 0, -1] == 0 < packs[1].losses[0, 0, -1]

    class TooWide(Dense):
        deterministic = True

    with pytest.raises(ValueError, match="must give 10 latents, not 20"):
        VAE(TooWide(), (4,))(torch.zeros(2, 4))
