"""The compiled step on one thread, beside the uncompiled one and beside JAX. Draws are counted.

The models are those of a first run on a table such as the mouse proteins.
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

import numpy as np

from hfsweep.datasets import Correlation
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.orchestrator.bench.timing import in_turns, seconds
from hfsweep.trainer import Pack, Recipe, Term, Training, Trial
from hfsweep.trainer.feed import BLOCK
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.process import tune_process
from hfsweep.trainer.terms.gaussian import Gaussian
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.tc import TC

BETA, SIGMA = 4, 0.15
DATA = ToyMixture(rows=1047, features=71)
TRAIN = Training(steps=10_000, lr=1e-2, schedule="cosine", warmup_steps=200, clip_norm=1)
CASES: dict[str, tuple[int, int, tuple[Term, ...]]] = {  # pack size, hidden layers, terms
    "beta-VAE, pack of 1": (1, 0, (KL(beta=BETA),)),
    "beta-VAE, pack of 5": (5, 0, (KL(beta=BETA),)),
    "beta-VAE with a hidden layer, pack of 5": (5, 1, (KL(beta=BETA),)),
    "beta-TCVAE, pack of 5": (5, 0, (TC(beta=8),)),
    "HFS, pack of 5": (5, 0, (KL(beta=0.1), HFS(gamma=0.2))),
}


def pack_of(case: str, compile: bool) -> Pack:
    size, layers, terms = CASES[case]
    model = Dense(latents=16, layers=layers)
    recipe = Recipe(DATA, Correlation(), model, (Gaussian(sigma=SIGMA), *terms), TRAIN)
    return Pack([Trial(recipe, seed) for seed in range(size)], compile=compile)


def checked_rival(pack: Pack, steps: int = 20) -> Callable[[int], object]:
    """It starts from the pack's weights, and must give the pack's losses on the pack's draws."""
    from hfsweep.orchestrator.bench.jax_rival import JaxRival  # JAX is optional

    pack.feed.stage(0)
    given = {name: tensor.numpy() for name, tensor in pack.update.tensors().items()}
    rows = (pack.feed.data.observations(np.arange(DATA.rows)) - given["mean"][0]) / given["std"][0]
    rival = JaxRival(given, rows, TRAIN, BETA, SIGMA)
    theirs = rival.follow(given["draws.rows"][:, :steps], given["draws.noise"][:, :steps])
    pack.advance(steps)
    if not np.allclose(theirs, given["losses"][:, :steps, 0], rtol=1e-4):
        raise ArithmeticError("JAX gives other losses than ours")
    return rival.advance


def bench_compiled() -> dict[str, Any]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return {"rows": pool.submit(_on_one_core).result()}


def _on_one_core() -> list[dict[str, Any]]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # JAX has a thread for each core
    os.environ["JAX_PLATFORMS"] = "cpu"
    tune_process(1)
    return [_timed(case) for case in CASES]


def _timed(case: str) -> dict[str, Any]:
    size, _, terms = CASES[case]
    compiled, eager = pack_of(case, True), pack_of(case, False)

    def train(pack: Pack, steps: int) -> None:
        pack.advance(pack.step + steps)

    work: dict[str, Callable[[int], object]] = {}
    if find_spec("jax") and terms == (KL(beta=BETA),):
        work["jax"] = checked_rival(compiled)
    work |= {"ours": partial(train, compiled), "uncompiled": partial(train, eager)}
    rivals = {name: partial(seconds, partial(each, BLOCK), 2) for name, each in work.items()}
    times = {name: 1e6 * taken / BLOCK / size for name, taken in in_turns(rivals, 15).items()}
    return {"case": case, "way": compiled.way} | times
