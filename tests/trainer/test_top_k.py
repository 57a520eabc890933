"""The auxiliary loss that revives a sparse autoencoder's dead latents."""

import numpy as np
import pytest
import torch

from hfsweep.datasets import Correlation, InputError
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.trainer import Pack, Recipe, Training, Trial
from hfsweep.trainer.contracts import check_term
from hfsweep.trainer.models.sparse import Sparse
from hfsweep.trainer.terms.counts import Poisson
from hfsweep.trainer.terms.gaussian import Gaussian
from hfsweep.trainer.terms.top_k import TopK

TERM, DATA = TopK(k=2, auxiliary=1 / 32, dead_after=16), ToyMixture(rows=300, features=6, factors=2)


def trials(*terms, seeds=(0, 1)):
    train = Training(steps=30, batch_size=8, lr=1e-2)
    recipe = Recipe(DATA, Correlation(), Sparse(latents=40), terms, train)
    return [Trial(recipe, seed) for seed in seeds]


def test_the_loss_is_the_authors():
    pack, idle = Pack(trials(TERM, Gaussian(sigma=0.3)), compile=False), np.zeros(40)
    for step in range(6):
        weights = {name: t.double().numpy() for name, t in pack.weights(1).items()}
        pack.advance(step + 1)
        x = pack.feed.take(torch.tensor([step]))[0][1].double().numpy()
        every = (x @ weights["encoder.0.1.weight"].T + weights["encoder.0.1.bias"]).clip(0)
        directions = weights["decoder.0.directions"]
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)

        def largest(values, count):
            return values * (values >= np.sort(values)[:, [-count]])

        codes = largest(every, 2)
        idle = np.where(codes.any(0), 0, idle + 8)
        residual = x - codes @ directions - weights["decoder.0.bias"]
        revived = largest(every * (idle >= 16), 3) @ directions
        main = np.mean(residual**2) / x.var(0, ddof=1).mean()
        auxiliary = np.mean((residual - revived) ** 2) / np.mean(residual**2) / 32
        _, gaussian, ours = pack.losses[step, 1].tolist()
        error = gaussian - 3 * np.log(2 * np.pi * 0.3**2)
        assert ours / error == pytest.approx(auxiliary / main if step else 0, rel=1e-3)


def test_compiled_it_is_the_same_and_resumes_exactly_in_another_pack():
    whole, first, eager = (Pack(trials(TERM), compile=c) for c in (True, True, False))
    resumed = Pack(trials(TERM, seeds=[1]), compile=True)
    first.advance(7)
    resumed.restore([first.state(1)])
    for pack in (whole, resumed, eager):
        pack.advance(12)
    assert whole.way == "compiled" and (whole.losses[2:12, :, 2] > 0).all()
    torch.testing.assert_close(resumed.state(0), whole.state(1), rtol=0, atol=0)
    torch.testing.assert_close(whole.losses, eager.losses, rtol=1e-3, atol=1e-3)


def test_it_keeps_the_contract_of_a_term_on_images():
    check_term(TERM.model_copy(update={"dead_after": 6}), Sparse(latents=8))


def test_it_is_refused_beside_a_likelihood_of_counts():
    with pytest.raises(InputError, match="auxiliary"):
        trials(TERM, Poisson())[0].recipe.check_term(TERM.beside(Poisson()))
