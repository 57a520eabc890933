"""How long training will take on this machine's CPU, from a few timed steps on made-up rows."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import psutil

from hfsweep.datasets import Correlation, Dataset
from hfsweep.trainer import Pack, Recipe, Trial
from hfsweep.trainer.arithmetic import cpu_pack_size, expected_work, least_memory
from hfsweep.trainer.process import tuned_torch

ROWS, MOST_STEPS = 256, 500
HEADROOM = 4  # times the least memory; autograd keeps more, and the machine has other work
USUAL_RATE = 2e10  # operations a second, where nothing could be timed
SECONDS_EACH, SECONDS_IN_ALL = 0.2, 2  # of timed steps


def cpu_seconds(work: Mapping[object, tuple[Recipe, int, int]], compile: bool | None) -> float:
    """One thread's time for this work: by shape, a recipe with its trials and its model-steps.

    The largest shapes are timed, and the rest are taken to do their arithmetic at the same speed.
    So is a shape that would not fit in the free memory.
    """
    sizes = {shape: min(trials, cpu_pack_size(r)) for shape, (r, trials, _) in work.items()}
    total = {shape: n * expected_work(r, sizes[shape]) for shape, (r, _, n) in work.items() if n}
    seconds, timed, began = 0.0, 0.0, time.thread_time()
    with tuned_torch(1):
        for shape in sorted(total, key=total.__getitem__, reverse=True):
            recipe, _, steps = work[shape]
            needed = HEADROOM * sizes[shape] * sum(least_memory(recipe).values())
            if needed > psutil.virtual_memory().available:
                continue
            seconds += steps * _model_step(recipe, sizes[shape], compile)
            timed += total[shape]
            if time.thread_time() - began > SECONDS_IN_ALL:
                break
    return sum(total.values()) * (seconds / timed if timed else 1 / USUAL_RATE)


def _model_step(recipe: Recipe, members: int, compile: bool | None) -> float:
    """Without the terms that need real factors, and without plug-in terms, which `run` tries safely.

    What is compiled here is in the cache for the run.
    """
    terms = tuple(term for term in recipe.terms if term.built_in() and not term.needs_labels)
    train = recipe.train.model_copy(update={"labels": None})
    plain = replace(recipe, correlation=Correlation(), terms=terms, train=train)
    trials = [Trial(plain, seed) for seed in range(members)]
    pack = Pack(trials, data=_made_up(recipe), compile=compile)
    pack.advance(1)  # it allocates and compiles
    began = time.thread_time()
    pack.advance(min(train.steps, MOST_STEPS), lambda: time.thread_time() - began > SECONDS_EACH)
    return (time.thread_time() - began) / max(pack.step - 1, 1) / members


def _made_up(recipe: Recipe) -> Dataset:
    about, rng = recipe.dataset.describe(), np.random.default_rng(0)
    rows = rng.integers(256, size=(8, *about.shape), dtype=np.uint8)
    rows = rows if about.is_image else rows.astype(np.float32)
    factors = rng.integers(about.space.sizes, size=(ROWS, len(about.space.sizes)))
    small = replace(about, rows=ROWS, training_rows=None)
    covariates = np.zeros((ROWS, len(about.covariates.names)))
    return Dataset(
        small,
        factors,
        lambda chosen: rows[chosen % len(rows)],
        covariates=covariates,
        times=np.arange(ROWS),
    )
