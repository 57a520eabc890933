"""Checks that a plug-in's author can call from a test. Each raises `AssertionError` with the cause."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from hfsweep.datasets import Correlation, Source
from hfsweep.datasets.contracts import check_component, require
from hfsweep.datasets.sources.sprites import ToySprites
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.covariates import Covariate
from hfsweep.trainer.feed import BLOCK
from hfsweep.trainer.graphable import gpu_fault
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.models.conv import Conv32
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.pack import Pack
from hfsweep.trainer.terms.base import Term
from hfsweep.trainer.terms.vq import VQ
from hfsweep.trainer.trial import Recipe, Training, Trial
from hfsweep.trainer.vae import VAE

TRAINING = Training(steps=3, batch_size=6, lr=1e-5)
STAGES = (0, 10 * BLOCK, 1000 * BLOCK, 100_000 * BLOCK)  # a weight may warm up from zero


def check_term(
    term: Term, model: Model | None = None, data: Source | None = None, given: Sequence[str] = ()
) -> None:
    """It trains, has a gradient, keeps members apart, resumes exactly, and suits a GPU.

    `data` is small images by default; give `ToyMixture()` for vectors. A term that needs pairs gets
    vectors that move in time. `given` names the columns of the data that the term reads.
    """
    check_component(term)
    if data is None and term.needs_pairs:
        data = ToyMixture.model_validate({"rows": 1000, "motion": 0.05})
    on_images = data is None or data.describe().is_image
    latents, labels = (10, 20) if term.needs_labels else (4, None)
    model = model or (Conv32 if on_images else Dense)(latents=latents)
    train = TRAINING.model_copy(update={"labels": labels})
    data = data or _images_for(model)
    columns = tuple(Covariate.of(data.describe(), name, "terms") for name in given)
    model = model.adding(given=(*model.additions.given, *columns))
    recipe = Recipe(data, Correlation(), model, (term,), train)
    acts_otherwise = term.reconstructs or recipe.model != model
    moves = acts_otherwise or any(_has_gradient(recipe, step) for step in STAGES)
    require(moves, "the term gives the model no gradient")
    _check_training(recipe)


def check_model(model: Model, data: Source | None = None) -> None:
    """Its shapes are right, it trains in a pack as it does alone, and it suits a GPU.

    Without `data`, the shapes are those of small grey and colour images.
    """
    check_component(model)
    source = data or _images_for(model)
    shape = source.describe().shape
    for each in [shape] if data else [(*shape[:2], channels) for channels in (1, 3)]:
        vae, rows = VAE(model, each), torch.zeros(2, each[-1], *each[:-1])
        outputs, words = (1, "latents") if model.deterministic else (2, "2 x latents")
        require(
            model.encoder(each)(rows).shape == (2, outputs * model.latents),
            f"the encoder must give [batch, {words}]",
        )
        decoded = vae.decoder(torch.zeros(2, model.latents))
        require(decoded.shape == rows.shape, "the decoder must give the images' or vectors' shape")
    _check_training(
        Recipe(source, Correlation(), model, (((VQ(),)) if model.discrete else ()), TRAINING)
    )


def _images_for(model: Model) -> Source:
    return ToySprites.model_validate({"size": 32 if model.fits((32, 32, 1)) else 64})


class _OnlyPairs(Term):
    """It gets a recipe the same rows as a term that takes neighbours, and does nothing else."""

    name = "only_pairs"
    needs_pairs = True

    def loss(self, batch: Batch) -> torch.Tensor:
        return torch.zeros(len(batch.mean))


def _has_gradient(recipe: Recipe, step: int) -> bool:
    states, idle = [], (_OnlyPairs(),) if recipe.reads_time else ()
    for each in (recipe, replace(recipe, terms=idle)):
        pack = Pack([Trial(each, 0)])
        pack.clock.fill_(step)
        pack.advance(1)
        states.append(pack.state(0))
    with_term, without = states
    return any(not torch.equal(t, with_term[name]) for name, t in without.items() if "adam" in name)


def _check_training(recipe: Recipe) -> None:
    trials = [Trial(recipe, seed) for seed in (1, 0, 2)]
    alone, resumed, packed = Pack(trials[1:2]), Pack(trials[1:2]), Pack(trials)
    alone.advance(1)
    resumed.restore([alone.state(0)])
    for weights in packed.learner.weights().values():
        if weights.is_floating_point():
            weights[2] = torch.nan
    for pack in (alone, resumed, packed):
        pack.advance(3)
    require(not alone.diverged, f"the loss is not finite: {alone.diverged}")
    same = all(
        torch.equal(tensor, resumed.state(0)[name]) for name, tensor in alone.state(0).items()
    )
    require(
        same, "a resumed run differs: take random numbers from `draw`, and keep state in `network`"
    )
    apart = torch.allclose(packed.losses[:, 1], alone.losses[:, 0], rtol=2e-3, atol=1e-3)
    require(apart, "a member's loss depends on its packmates: reduce over no axis of members")
    fault = gpu_fault(trials, packed.feed.data)
    require(not fault, f"it would fail or go wrong on a GPU: {fault}")
