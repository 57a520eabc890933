"""No way to run a pack, and no pack size, is the fastest on every card. So they are timed on first
use, and the results are remembered by card, shape and version of torch."""

import json
import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from tempfile import NamedTemporaryFile
from typing import TypeVar

import torch
from torch import Tensor

from hfsweep.core.hashing import digest
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.trainer import replay
from hfsweep.trainer.batch import Network
from hfsweep.trainer.covariates import decoder_input
from hfsweep.trainer.feed import BLOCK
from hfsweep.trainer.learner import Way
from hfsweep.trainer.process import tensor_cores
from hfsweep.trainer.replay import Steppable
from hfsweep.trainer.trial import Recipe

log = logging.getLogger(__name__)
T = TypeVar("T")
PLAIN = Way()
WAYS = tuple(Way(apart, compiled) for compiled in (False, True) for apart in (False, True))
SIZES = (8, 16, 32, 64, 128)
TIMED_STEPS = 10
WORTHWHILE = 0.95  # a later way or a larger pack must take at most this share of the time
COMPILE_FROM = 50_000  # steps; a shorter training would not earn back the compiler's minutes
ROUNDING = 4  # a way may be so many times as far from float32 as the plain way is


def adopt_fastest(pack: Steppable) -> replay.Step | None:
    """The pack's step in the fastest way that passes its checks. None if no way does."""
    for way in _fastest_first(pack):
        try:
            return _checked_step(pack, way)
        except Exception as error:
            pack.learner.use(PLAIN)
            if way == PLAIN and isinstance(error, torch.OutOfMemoryError):
                raise  # the pack is then halved
            _warn(way, error)
    log.warning("Training with the plain step, without a CUDA graph. That is much slower.")
    return None


def _fastest_first(pack: Steppable) -> list[Way]:
    """Each way is remembered as soon as it is timed, so that short runs get through them all."""
    recipe = pack.trials[0].recipe

    def measure(way: Way) -> float:
        try:
            return seconds(pack, way)
        except torch.OutOfMemoryError:  # not remembered, since the card may be in other use
            raise
        except Exception as error:
            _warn(way, error)
            return math.inf

    costs = {PLAIN: math.inf}  # always worth a last try
    for place, way in enumerate(WAYS):
        if not way.compiled or recipe.train.steps >= COMPILE_FROM:
            with suppress(torch.OutOfMemoryError):
                what = ["seconds", len(pack.trials), way]
                taken = _remembered(pack.device, recipe, what, partial(measure, way))
                if taken < math.inf:
                    costs[way] = taken / WORTHWHILE**place
    return sorted(costs, key=costs.__getitem__)


def _warn(way: Way, error: Exception) -> None:
    log.warning("The way %s is left out. %s: %.200s", way, type(error).__name__, error)


def fastest_size(
    make: Callable[[int], Steppable],
    recipe: Recipe,
    device: torch.device,
    sizes: Sequence[int] = SIZES,
) -> int:
    """Packs from `make(size)` double for as long as they fit and gain. Timed in the grouped way."""

    def measure() -> int:
        best, least = 1, float("inf")
        for size in sizes:
            try:
                taken = seconds(make(size), PLAIN)
            except torch.OutOfMemoryError:
                break
            if taken > WORTHWHILE * least:
                break
            best, least = size, taken
        return best

    return _remembered(device, recipe, ["size", sizes], measure)


def seconds(pack: Steppable, way: Way, steps: int = TIMED_STEPS) -> float:
    """For one model-step. Raises if the way fails a check. The pack is left as it was."""
    try:
        step = _checked_step(pack, way)
        with replay.rewinding(pack):
            pack.clock.item()  # waits for the device
            began = time.perf_counter()
            for _ in range(steps):
                step()
            pack.clock.item()
            return (time.perf_counter() - began) / (steps * len(pack.trials))
    finally:
        pack.learner.use(PLAIN)


def _checked_step(pack: Steppable, way: Way) -> replay.Step:
    if way.compiled:  # or the limit on recompiling would soon leave each new shape uncompiled
        torch.compiler.reset()
    if way != PLAIN:
        _check_networks(pack, way)
    pack.learner.use(way)
    return replay.verified(pack, replay.capture if pack.device.type == "cuda" else lambda s: s)


def _check_networks(pack: Steppable, way: Way) -> None:
    """Ways differ only in the encoder and decoder, so those are compared, under a smooth loss.

    The real loss will not do: in bfloat16, rounding alone gives HFS other rows, and other gradients.
    """
    learner, train = pack.learner, pack.trials[0].recipe.train
    encoder, decoder = learner.encoder, learner.decoder
    covariates = pack.trials[0].recipe.model.additions.given
    weights = {
        f"{part}.{name}": parameter
        for part, stack in (("encoder", encoder), ("decoder", decoder))
        for name, parameter in stack.module.named_parameters()
        if parameter.requires_grad
    }

    def probe(encode: Network, decode: Network, tf32: bool) -> dict[str, Tensor]:
        with replay.rewinding(pack), tensor_cores(pack.device, tf32):
            inputs, draws = pack.feed.take(pack.clock % BLOCK)
            z = decoder_input(draws["noise"], covariates, pack.feed.given(draws)).requires_grad_()
            outputs = {"codes": encode(inputs[:, : train.batch_size]), "outputs": decode(z)}
            loss = torch.stack([output.square().sum() for output in outputs.values()]).sum()
            found = torch.autograd.grad(loss, [z, *weights.values()], materialize_grads=True)
        gradients = {f"gradients of {n}": g for n, g in zip(["z", *weights], found, strict=True)}
        return {n: t.detach().nan_to_num(0, 0, 0) for n, t in (outputs | gradients).items()}

    def run_in(way: Way) -> dict[str, Tensor]:
        learner.use(way)
        tf32 = train.precision == "tf32"
        return probe(lambda x: torch.cat(learner.encode(x), -1), learner.decode, tf32)

    exact, plain = probe(encoder, decoder, tf32=False), run_in(PLAIN)
    for name, found in run_in(way).items():
        rounding = (plain[name] - exact[name]).norm()
        allowed = ROUNDING * rounding + replay.TOLERANCE * exact[name].norm() + 1e-6
        if (found - exact[name]).norm() > allowed:
            raise ArithmeticError(f"it gives other {name} than the plain way")


def _remembered(device: torch.device, recipe: Recipe, what: object, measure: Callable[[], T]) -> T:
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    train, shape = recipe.train, recipe.dataset.describe().shape
    terms = [term.short_name() for term in recipe.terms]
    work = [shape, recipe.model.identity(), terms, train.batch_size, train.precision]
    file = (
        data_home() / "speeds" / f"{digest([card, str(torch.__version__), work, repr(what)])}.json"
    )
    with suppress(OSError, ValueError):
        known: T = json.loads(file.read_text())
        return known
    found = measure()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=file.parent, delete=False) as new:
            json.dump(found, new)
        os.replace(new.name, file)
    return found
