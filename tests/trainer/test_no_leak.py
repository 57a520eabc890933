"""Whatever is fitted sees a trial's training rows alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hfsweep.datasets import Correlation, InputError
from hfsweep.datasets.sampling.view import view_of
from hfsweep.datasets.source import TRAIN
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.splits import Splitting
from hfsweep.trainer import Pack, Recipe, Term, Training, Trial
from hfsweep.trainer.covariates import Covariate
from hfsweep.trainer.models.base import Additions
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.outside import ICA, PCA, Raw, Untrained
from hfsweep.trainer.terms.ada import AdaGVAE
from hfsweep.trainer.terms.counts import Poisson
from hfsweep.trainer.terms.few_labels import FewLabels
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.tc import TC

RNG = np.random.default_rng(0)
ROWS = np.where(RNG.random((150, 6)) < 0.1, np.nan, RNG.poisson(40, (150, 6)))
FACTORS = RNG.integers(3, size=(150, 2))
MODEL, TRAINING = Dense(latents=2, width=4), Training(steps=3, batch_size=16, lr=0.01)
TIED = Correlation(pairs=[("a", "b")], sigma=0.5, holdout=[[("a", (0,)), ("b", (2,))]])
SPLITS = {
    "folds": (None, {}),
    "a third": (True, {}),
    "validation rows": (None, {"split": np.array(["train", "val", "train", "test", "train"] * 30)}),
    "its own": (None, {"split": np.array(["train", "train", "test"] * 50)}),
}


def source_of(kind, rows=ROWS):
    split, arrays = SPLITS[kind]
    np.savez("own.npz", observations=rows, factors=FACTORS, factor_names=["a", "b"], **arrays)
    return Splitting(split=split).applied_to(DataFile(path="own.npz", missing="mean"))


def all_weights(source, data, seed, tuning):
    """Under every option that fits anything."""
    given = Additions(given=(Covariate.of(source.describe(), "a", "prior"),))
    labelled = TRAINING.model_copy(update={"labels": 20})
    recipes = [
        Recipe(source, TIED, MODEL, (TC(),), TRAINING),
        Recipe(source, Correlation(), MODEL, (AdaGVAE(),), TRAINING),
        Recipe(source, TIED, MODEL, (KL(), FewLabels()), labelled),
        Recipe(source, Correlation(), MODEL, (KL(), Poisson()), TRAINING),
        Recipe(source, TIED, MODEL.model_copy(update={"additions": given}), (KL(),), TRAINING),
    ]
    found = []
    for recipe in recipes:
        pack = Pack([Trial(recipe, seed, tuning)], data=data, compile=False)
        pack.advance(3)
        found += [each.numpy() for each in pack.weights(0).values()]
    for outside in (PCA(latents=2), ICA(latents=2), Raw(), Untrained.of(MODEL)):
        found += outside.fit(view_of(data, seed, tuning).training, TIED, seed).values()
    fill = Trial(recipes[0], seed, tuning).record()["intake"]["fill"]
    return np.concatenate([fill, *map(np.ravel, found)])


@pytest.mark.parametrize("tuning", [False, True])
@pytest.mark.parametrize("kind", SPLITS)
def test_scrambling_all_but_the_training_rows_changes_no_weight(kind, tuning):
    rng = np.random.default_rng([tuning, *kind.encode()])
    seed, source = int(rng.integers(100)), source_of(kind)
    is_other = view_of(source.load(), seed, tuning).data.split[:, None] != TRAIN
    before = all_weights(source, source.load(), seed, tuning)
    assert np.isfinite(before).all()

    def after_scrambling(rows):
        source = source_of(kind, np.where(rows, 3 * rng.permuted(ROWS, axis=0), ROWS))
        # Labels decide the folds, so they are scrambled once the rows are cut.
        factors = np.where(rows, rng.permuted(FACTORS, axis=0), FACTORS)
        return all_weights(source, replace(source.load(), factors=factors), seed, tuning)

    assert np.array_equal(after_scrambling(is_other), before)
    if kind == "folds":
        assert not np.array_equal(after_scrambling(~is_other), before)


@pytest.mark.parametrize("compile", [False, True])
def test_seeds_of_different_folds_share_a_pack(compile):
    recipe = Recipe(source_of("folds"), Correlation(), MODEL, (TC(),), TRAINING)
    trials = [Trial(recipe, 0), Trial(recipe, 1), Trial(recipe, 1, tuning=True)]
    packs = [Pack(each, compile=compile) for each in (trials, *([trial] for trial in trials))]
    for pack in packs:
        pack.advance(3)
    assert packs[0].way == ("compiled" if compile else "eager") and not packs[0].diverged
    for member, (trial, alone) in enumerate(zip(trials, packs[1:], strict=True)):
        torch.testing.assert_close(packs[0].weights(member), alone.weights(0))
        training = view_of(recipe.dataset.load(), trial.seed, trial.tuning).data.split == TRAIN
        means = np.nanmean(ROWS[training], 0)
        assert trial.record()["intake"]["fill"] == pytest.approx(means)
        assert alone.weights(0)["scaling.mean"].numpy() == pytest.approx(means)
    assert [trial.record()["rows"]["fold"] for trial in trials] == [0, 1, None]


class NextRows(Term):
    def arrange(self, rows, sampler, rng):
        return (rows + 1) % len(sampler.chances)

    def loss(self, batch):
        return batch.kl


def test_a_term_may_not_arrange_other_rows_into_training():
    recipe = Recipe(source_of("its own"), Correlation(), MODEL, (NextRows(),), TRAINING)
    with pytest.raises(InputError, match="not among this trial's training rows"):
        Pack([Trial(recipe, 0)], compile=False).advance(1)
