"""No way to run a pack, and no pack size, is the fastest on every card. So they are timed on first
use, and the winners are remembered by card, shape and version of torch."""

import json
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from tempfile import NamedTemporaryFile
from typing import TypeVar

import torch

from hfsweep.core.hashing import digest
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.trainer import replay
from hfsweep.trainer.learner import Way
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


def adopt_fastest(pack: Steppable) -> replay.Step | None:
    """The pack's step in the fastest way that agrees with the plain one. None if no way does."""
    recipe = pack.trials[0].recipe
    ways = [way for way in WAYS if not way.compiled or recipe.train.steps >= COMPILE_FROM]

    def fastest() -> str:
        best, least = PLAIN, float("inf")
        for way in ways:
            try:
                if (taken := seconds(pack, way)) < WORTHWHILE * least:
                    best, least = way, taken
            except Exception as error:  # also out of memory: another way may need less
                log.info("The way %s is left out: %.200s", way, error)
        return str(best)

    name = _remembered(pack.device, recipe, ["way", len(pack.trials), ways], fastest)
    way = next((way for way in ways if str(way) == name), PLAIN)
    step = replay.checked(pack, partial(_tune, pack, way))
    if step is None:
        pack.learner.use(PLAIN)
    return step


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
    """For one model-step. Raises if the way disagrees with the plain step. The pack is left as it was."""
    try:
        step = replay.verified(pack, partial(_tune, pack, way))
        with replay.rewinding(pack):
            pack.clock.item()  # waits for the device
            began = time.perf_counter()
            for _ in range(steps):
                step()
            pack.clock.item()
            return (time.perf_counter() - began) / (steps * len(pack.trials))
    finally:
        pack.learner.use(PLAIN)


def _tune(pack: Steppable, way: Way, step: replay.Step) -> replay.Step:
    if way.compiled:  # or the limit on recompiling would soon leave each new shape uncompiled
        torch.compiler.reset()
    pack.learner.use(way)
    return replay.capture(step) if pack.device.type == "cuda" else step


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
