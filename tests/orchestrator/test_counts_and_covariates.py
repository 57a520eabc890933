"""Count likelihoods, `given` and `top_k`, from a spec to the trained model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import norm
from torch import distributions as dist

from hfsweep.core.errors import InputError
from hfsweep.core.streams import stream
from hfsweep.datasets import Sampler
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.orchestrator import run
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.orchestrator.work.open_data import ScoredRows
from hfsweep.trainer import Pack, Trial
from hfsweep.trainer.contracts import _check_training
from hfsweep.trainer.vae import VAE
from support.files import write_h5ad

pytestmark = pytest.mark.usefixtures("no_mlflow")
RNG, ROWS, GENES, THETA = np.random.default_rng(0), 300, 12, 3
DOSE, BATCH = RNG.integers(5, size=ROWS), RNG.integers(2, size=ROWS)
LOGITS = np.c_[DOSE / 4, BATCH] @ RNG.normal(size=(2, GENES))
MEANS = RNG.uniform(200, 2000, (ROWS, 1)) * np.exp(LOGITS - logsumexp(LOGITS, 1, keepdims=True))
COUNTS = RNG.negative_binomial(THETA, THETA / (THETA + MEANS)).astype("f")
SPEC = {
    "sweep": "cells",
    "data": [{"dataset": "cells.csv", "factors": "dose"}],
    "model": {"latents": 2, "layers": 0},
    "train": {"steps": 3, "batch_size": 16, "lr": 0.03},
    "metrics": ["mcc"],
    "report": {"figures": False},
}


@pytest.fixture(autouse=True)
def cells(in_scratch_folder):
    frame = pd.DataFrame(COUNTS, columns=[f"g{at}" for at in range(GENES)])
    frame.assign(dose=DOSE, batch=np.array(["a", "b"])[BATCH]).to_csv("cells.csv", index=False)
    return frame


def recipe_of(method, **changes):
    return load_spec(SPEC | {"methods": {"m": method}} | changes).configurations[0].recipe


def trained(methods, **changes):
    return run(SPEC | {"methods": methods} | changes, in_process=True)


def likelihood(vae, decoded, counts):
    means = decoded.double().softmax(-1) * counts.sum(-1, keepdim=True)
    if vae.dispersion is None:
        return dist.Poisson(means).log_prob(counts).sum(-1)
    theta = vae.dispersion.log_theta.double().exp()
    return dist.NegativeBinomial(theta, means / (means + theta)).log_prob(counts).sum(-1)


@pytest.mark.parametrize("term", ["poisson", "negative_binomial"])
@torch.no_grad()
def test_a_step_and_the_scores_against_torch_distributions(term):
    method = {term: {}, "kl": {}, "given": {"decoder": "batch", "prior": ["dose", "batch"]}}
    metrics = {"kl": {}, "log_likelihood": {"train_samples": 20, "samples": 4}}
    with torch.enable_grad():
        results = trained({"m": method}, metrics=metrics, train={"steps": 30, "lr": 0.03})
    vae, recipe = results.best().vae, recipe_of(method, train={"steps": 30, "lr": 0.03})
    scored = ScoredRows(recipe.dataset, 0, False)
    fitted = scored.data.rows_to_train_on()
    assert len(fitted) == 250

    def parts(rows, noise):
        counts = torch.tensor(COUNTS[rows])
        seen = np.log1p(1e4 * COUNTS / COUNTS.sum(1, keepdims=True))
        inputs = torch.tensor((seen[rows] - seen[fitted].mean(0)) / seen[fitted].std(0))
        mean, logvar = vae.encoder(inputs).chunk(2, -1)
        batch, dose = torch.eye(2)[BATCH[rows]], torch.eye(5)[DOSE[rows]]
        centre, spread = vae.prior(torch.cat([batch, dose], 1)).chunk(2, -1)
        q, p = dist.Normal(mean, (logvar / 2).exp()), dist.Normal(centre, (spread / 2).exp())
        z = q.loc + q.scale * noise
        decoded = vae.decoder(torch.cat([z, batch.expand(*z.shape[:-1], 2)], -1).flatten(0, -2))
        fit = likelihood(vae, decoded.view(*z.shape[:-1], -1), counts)
        return fit, dist.kl_divergence(q, p).sum(-1), (p.log_prob(z) - q.log_prob(z)).sum(-1)

    pack = Pack([Trial(recipe, seed) for seed in (1, 0)])
    for name, tensor in pack.learner.weights().items():
        tensor[1] = vae.state_dict()[name]
    pack.feed.stage(0)
    draws = pack.feed.take(pack.clock)[1]
    fit, kl, _ = parts(draws["rows"][1].numpy(), draws["noise"][1])
    with torch.enable_grad():
        pack.advance(1)
    assert pack.losses[0, 1, 1:].tolist() == pytest.approx(
        [-fit.mean().item(), kl.mean().item()], rel=1e-4
    )
    assert vae.prior[-1].weight.abs().max() > 0.01

    rows = scored.unfitted(recipe.correlation, 10_000)
    scores = results.trials.iloc[0]
    assert scores["kl"] == pytest.approx(parts(rows, 0)[1].mean().item(), rel=1e-3)
    noise = stream(0, "importance samples").standard_normal((20, 4, 2), np.float32)
    fit, _, ratio = parts(rows[:20], torch.tensor(noise).transpose(0, 1))
    bound = (fit + ratio).logsumexp(0).mean().item() - np.log(4)
    assert scores["log_likelihood"] == pytest.approx(bound, rel=1e-4)


def test_overdispersed_counts_from_an_h5ad():
    obs = {"dose": DOSE, "batch": BATCH, "split": np.where(np.arange(ROWS) < 200, "train", "test")}
    normalized = np.log1p(1e4 * COUNTS / COUNTS.sum(1, keepdims=True))
    matrices = {"X": normalized, "layers/counts": COUNTS}
    write_h5ad("cells.h5ad", matrices, pd.DataFrame(obs), [f"g{at}" for at in range(GENES)])
    entry = {"dataset": "cells.h5ad", "factors": "dose"}
    methods = {
        name: {name: {}, "kl": {}, "given": "batch"} for name in ("negative_binomial", "poisson")
    }
    with pytest.raises(InputError, match=r"fractions.*layers/counts"):
        trained(methods, data=[entry])
    results = trained(
        methods | {"pca": {"encoder": "pca", "model": {"log_counts": True}}},
        data=[entry | {"observations": "layers/counts"}],
        train={"steps": 400, "lr": 0.03},
        metrics={"mcc": {}, "log_likelihood": {"train_samples": 50, "samples": 20}},
    )
    scores = results.trials.set_index("method")["log_likelihood"]
    assert scores["negative_binomial"] > scores["poisson"] + 20
    best, pca = (results.best(method=name) for name in ("negative_binomial", "pca"))
    assert best.vae.dispersion.log_theta.exp().median().item() == pytest.approx(THETA, rel=0.4)
    for model in (best, pca):  # a row's depth changes nothing
        np.testing.assert_allclose(model.encode(7 * COUNTS), model.encode(COUNTS), atol=1e-3)
    codes = best.encode(COUNTS)
    errors = [
        abs(
            best.decode(codes, given={"batch": batch}) / 1e4 - MEANS / MEANS.sum(1, keepdims=True)
        ).mean()
        for batch in (BATCH, 1 - BATCH)
    ]
    assert errors[0] < 0.6 * errors[1]
    table = Path("runs/sweeps/cells/report/table.md").read_text()
    assert "poisson (batch to the decoder)" in table and "pca (" not in table


def test_a_covariate_is_neither_a_measurement_nor_a_score(cells):
    cells.assign(dose=DOSE, age=RNG.random(ROWS), plate=BATCH).to_csv("cells.csv", index=False)
    recipe = recipe_of({"kl": {}, "given": ["Plate", "age", "dose"]})
    about = recipe.dataset.describe()
    assert (about.shape, about.space.names) == ((GENES,), ("dose",))
    assert [(each.name, each.width) for each in recipe.model.additions.given] == [
        ("age", 1),
        ("dose", 5),
        ("plate", 2),
    ]
    cells.assign(dose=DOSE, age=RNG.random(ROWS), plate=BATCH).to_csv("cells.csv", index=False)
    assert recipe_of({"kl": {}, "given": ["Plate", "age", "dose"]}).id != recipe.id


def test_a_covariate_changes_no_other_methods_id():
    plain = {"kl": {}}
    both = load_spec(SPEC | {"methods": {"m": plain, "n": plain | {"given": "batch"}}})
    assert (
        both.configurations[0].recipe.id == recipe_of(plain).id != both.configurations[1].recipe.id
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"kl": {}, "given": "bach"}, "bach"),
        ({"qlae": {}, "given": {"prior": "batch"}}, "no term of this method uses the prior"),
        ({"kl": {}, "given": {"terms": "batch"}}, "only a term of your own"),
        ({"top_k": {"k": 2}}, "keeps 2 latents, and the model has only 2"),
        ({"top_k": {"k": 1}, "kl": {}}, "these are sparse"),
        ({"top_k": {"k": 1}, "qlae": {}}, "latents of their own kind"),
        ({"top_k": {"k": 1}, "tripod": {}}, "latents of their own kind"),
    ],
)
def test_refusals(method, message):
    with pytest.raises(InputError, match=message):
        recipe_of(method)


@pytest.mark.parametrize(
    "method",
    [
        {"negative_binomial": {}, "tc": {}, "given": {"decoder": "batch", "prior": "dose"}},
        {"poisson": {}, "top_k": {"k": 2}, "given": "batch", "model": {"latents": 5}},
        {"iwae": {}, "given": {"decoder": "batch", "prior": "dose"}},
        {"tripod": {}, "given": "batch", "model": {"layers": 1, "log_counts": True}},
    ],
)
def test_they_pack_resume_and_take_hfs(method):
    _check_training(recipe_of(method | {"hfs": {"gamma": 1}}, train={"steps": 3, "lr": 1e-5}))


def test_the_sparse_autoencoder_against_numpy():
    recipe = recipe_of({"top_k": {"k": 3}}, model={"layers": 1})
    assert (recipe.model.name, recipe.model.latents) == ("sparse", 32)
    pack, vae = Pack([Trial(recipe, seed) for seed in (1, 0)]), VAE(recipe.model, (GENES,))
    first = pack.weights(1)
    assert torch.equal(first["encoder.0.1.weight"], first["decoder.0.directions"])
    pack.advance(2)
    vae.load_state_dict(pack.weights(1))
    pack.feed.stage(2)
    rows = pack.feed.take(pack.clock)[0][1].numpy()
    weight, bias, directions, offset = (each.detach().numpy() for each in vae.parameters())
    every = np.maximum(rows @ weight.T + bias, 0)
    z = np.where(every >= np.sort(every)[:, -3:-2], every, 0)
    sigma, units = recipe.terms[0].sigma, directions / np.linalg.norm(directions, axis=1)[:, None]
    loss = -norm.logpdf(rows, z @ units + offset, sigma).sum(1).mean()
    pack.advance(3)
    assert pack.losses[2, 1, 0].item() == pytest.approx(loss, rel=1e-4)
    assert (vae(torch.tensor(COUNTS)) != 0).sum(1).unique().tolist() == [3]


def test_split_keeps_the_tested_groups_out_of_training(cells):
    ids = []
    for size in (10, 15):
        cages = np.arange(ROWS) // size
        cells.assign(dose=DOSE, cage=cages).to_csv("cells.csv", index=False)
        entry = {"dataset": "cells.csv", "factors": "dose", "group": "cage", "split": True}
        recipe = recipe_of({"kl": {}}, data=[entry])
        data = recipe.dataset.load()
        seen = np.flatnonzero(Sampler(data, recipe.correlation).chances)
        tested = fit_and_test_rows(data, recipe.correlation)[1]
        assert len(seen) + len(tested) == ROWS and len(tested) == pytest.approx(100, abs=10)
        assert not {*cages[seen]} & {*cages[tested]}
        ids.append(recipe.id)
    assert ids[0] != ids[1]
