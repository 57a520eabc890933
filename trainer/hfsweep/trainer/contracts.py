"""Checks that a plug-in's author can call from a test. Each raises `AssertionError` with the cause."""

import torch

from hfsweep.datasets import Correlation
from hfsweep.datasets.contracts import check_component, require
from hfsweep.datasets.toy_sprites import ToySprites
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.models.conv import Conv32
from hfsweep.trainer.pack import Pack
from hfsweep.trainer.terms.base import Term
from hfsweep.trainer.terms.vq import VQ
from hfsweep.trainer.trial import Recipe, Training, Trial
from hfsweep.trainer.vae import VAE


def check_term(term: Term, model: Model | None = None) -> None:
    """It trains, has a gradient, keeps members apart, and resumes exactly."""
    check_component(term)
    model = model or Conv32(latents=4)
    with_term, without = (_pack(model, terms, 0) for terms in ((term,), ()))
    for pack in (with_term, without):
        pack.advance(1)
    moved = any(
        not torch.equal(t, with_term.state(0)[name])
        for name, t in without.state(0).items()
        if "adam" in name
    )
    require(moved or term.reconstructs, "the term gives the model no gradient")
    _check_training(model, (term,))


def check_model(model: Model) -> None:
    """Its shapes are right for grey and colour, and it trains in a pack as it does alone."""
    check_component(model)
    size = _size_for(model)
    for channels in (1, 3):
        vae, pixels = VAE(model, (size, size, channels)), torch.zeros(2, channels, size, size)
        require(
            vae.encoder(pixels).shape == (2, 2 * model.latents),
            "the encoder must give [batch, 2 x latents]",
        )
        require(
            vae.decode(vae(pixels)).shape == pixels.shape, "the decoder must give the images' shape"
        )
    _check_training(model, (VQ(),) if model.discrete else ())


def _size_for(model: Model) -> int:
    return 32 if model.fits((32, 32, 1)) else 64


def _pack(model: Model, terms: tuple[Term, ...], *seeds: int) -> Pack:
    data = ToySprites.model_validate({"size": _size_for(model)})
    recipe = Recipe(data, Correlation(), model, terms, Training(steps=3, batch_size=6, lr=1e-5))
    return Pack([Trial(recipe, seed) for seed in seeds])


def _check_training(model: Model, terms: tuple[Term, ...]) -> None:
    alone, resumed, packed = (_pack(model, terms, *seeds) for seeds in ([0], [0], [1, 0, 2]))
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
