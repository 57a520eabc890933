"""How long training will take on this machine's CPU, from a few timed steps on made-up rows."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hfsweep.datasets import Correlation, Dataset
from hfsweep.trainer import Pack, Recipe, Trial
from hfsweep.trainer.arithmetic import cpu_pack_size, flops_per_step
from hfsweep.trainer.process import tuned_torch

ROWS = 256
SECONDS_EACH, SECONDS_IN_ALL = 0.2, 2  # of timed steps


def cpu_seconds(work: Mapping[object, tuple[Recipe, int, int]]) -> float:
    """One thread's time for this work: by shape, a recipe with its trials and its model-steps.

    The largest shapes are timed, and the rest are taken to do their arithmetic at the same speed.
    """
    flops = {shape: steps * max(flops_per_step(r), 1) for shape, (r, _, steps) in work.items()}
    seconds, timed, began = 0.0, 0, time.thread_time()
    with tuned_torch(1):
        for shape in sorted(filter(flops.get, flops), key=flops.__getitem__, reverse=True):
            recipe, trials, steps = work[shape]
            seconds += steps * _model_step(recipe, min(trials, cpu_pack_size(recipe)))
            timed += flops[shape]
            if time.thread_time() - began > SECONDS_IN_ALL:
                break
    return seconds * sum(flops.values()) / timed if timed else 0


def _model_step(recipe: Recipe, members: int) -> float:
    """Without the terms that need real factors, and without plug-in terms, which `run` tries safely."""
    terms = tuple(term for term in recipe.terms if term.built_in() and not term.needs_labels)
    train = recipe.train.model_copy(update={"labels": None, "steps": 100, "warmup_steps": 0})
    plain = replace(recipe, correlation=Correlation(), terms=terms, train=train)
    pack = Pack([Trial(plain, seed) for seed in range(members)], data=_made_up(recipe))
    pack.advance(1)  # it allocates and compiles
    began = time.thread_time()
    pack.advance(train.steps, lambda: time.thread_time() - began > SECONDS_EACH)
    return (time.thread_time() - began) / max(pack.step - 1, 1) / members


def _made_up(recipe: Recipe) -> Dataset:
    about, rng = recipe.dataset.describe(), np.random.default_rng(0)
    rows = rng.integers(256, size=(8, *about.shape), dtype=np.uint8)
    rows = rows if about.is_image else rows.astype(np.float32)
    factors = rng.integers(about.space.sizes, size=(ROWS, len(about.space.sizes)))
    small = replace(about, rows=ROWS, training_rows=None)
    return Dataset(small, factors, lambda chosen: rows[chosen % len(rows)])
