"""DCI beside scikit-learn's on one thread, and all the main scores of one Shapes3D-sized model."""

import math
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from hfsweep.datasets import Correlation
from hfsweep.datasets.factors import SHAPES3D
from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.metrics import DCI, Metric, Representation
from hfsweep.metrics.scoring import resolve_metrics
from hfsweep.orchestrator.bench.timing import seconds
from hfsweep.orchestrator.planning.tasks import ScoreTask
from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.plan import Target
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.evaluation import score_trial
from hfsweep.orchestrator.work.training import Trainer
from hfsweep.trainer import Recipe, Training, Trial
from hfsweep.trainer.models.conv import Conv64


def synthetic(rows: int) -> Representation:
    """Ten noisy latents that mix Shapes3D's six factors: a half-disentangled model."""
    rng = np.random.default_rng(0)
    mixing = np.eye(6, 10) + 0.15 * rng.standard_normal((6, 10))
    factors = rng.integers(SHAPES3D.sizes, size=(rows + 5000, 6))
    codes = (
        factors / SHAPES3D.sizes @ mixing + 0.03 * rng.standard_normal((len(factors), 10))
    ).astype("f")
    return Representation(
        codes[:rows], factors[:rows], codes[rows:], factors[rows:], SHAPES3D.names
    )


def bench_scores() -> dict[str, Any]:
    found: dict[tuple[str, int], float] = {}

    def dci(rows: int, booster: Any = "fast") -> float:
        data, metric = synthetic(rows), DCI(train_samples=rows, booster=booster)
        began = time.perf_counter()
        found[booster, rows] = metric.evaluate(data).scores["dci_disentanglement"]
        return time.perf_counter() - began

    torch.set_num_threads(1)
    with threadpool_limits(1):
        dci(100)  # compiles
        before, plain, after = dci(10_000), dci(10_000, "sklearn"), dci(10_000)
        ours, large, model = (before + after) / 2, dci(100_000), _whole_model()
    difference = abs(found["fast", 10_000] - found["sklearn", 10_000])
    if difference > 0.005:
        raise ArithmeticError(f"the two boosters disagree: {found}")
    return {
        "sklearn_seconds": plain,
        "ours_seconds": ours,
        "ratio": plain / ours,
        "difference": difference,
        "growth_to_100000_rows": large / ours,
        "growth_of_n_log_n": 10 * math.log(100_000) / math.log(10_000),
        "whole_model_seconds": model,
        "whole_model_share": model / plain,
    }


def _whole_model() -> float:
    """Encoding 15,000 images with `conv64`, then DCI, MIG, Modularity, SAP and HFS, as in a sweep."""
    trial = Trial(Recipe(ToyRooms(), Correlation(), Conv64(), (), Training(steps=100, lr=1e-3)), 0)
    return scoring_seconds([trial], resolve_metrics("dci,mig,modularity,sap,hfs"))[0]


def scoring_seconds(trials: list[Trial], metrics: list[Metric]) -> list[float]:
    """For each trial, from its stored weights to its stored scores."""
    data, steps = trials[0].recipe.dataset, trials[0].recipe.train.steps
    wanted = {
        (m := Measure(metric, Correlation())).request(steps, "none", data): m for metric in metrics
    }
    measures, taken = {request.key: measure for request, measure in wanted.items()}, []
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        store = Store(folder)
        list(Trainer(store).train(trials))
        for trial in trials:
            updates = score_trial(store, ScoreTask(trial, tuple(wanted), measures))
            taken.append(seconds(partial(list, updates)))
            record = store.trial(trial.id)
            if reason := record.failure(record.state(Target(steps, steps, tuple(wanted)))):
                raise ArithmeticError(reason)
    return taken
