"""A sweep's results, read from the store into data frames."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hfsweep.orchestrator.plan import State, states_of
from hfsweep.orchestrator.spec.sweep import Request, Sweep, parameters
from hfsweep.orchestrator.store.store import FAILED, Store, score_file, unscored_file
from hfsweep.trainer import Trial

CELL = ["dataset", "correlation", "method"]


@dataclass(frozen=True)
class Results:
    trials: (
        pd.DataFrame
    )  # a row per trial and method, with its last scores on the first distribution
    scores: pd.DataFrame  # trial_id, step, evaluation, score, value: every score
    score_names: list[str]


def read_results(sweep: Sweep, store: Store) -> Results:
    states = states_of(sweep, store.scan(sweep.trials))

    def read(trial_id: str) -> tuple[dict[Request, dict[str, float]], str]:
        return _read_trial(store, trial_id, states[trial_id])

    with ThreadPoolExecutor(32) as pool:  # a bucket answers slowly, but to many at once
        found = dict(zip(states, (pool.map if store.remote else map)(read, states), strict=True))
    every = [
        (trial_id, request.step, request.evaluation, name, value)
        for trial_id, (by_request, _) in found.items()
        for request, scores in by_request.items()
        for name, value in scores.items()
    ]
    scores = pd.DataFrame(every, columns=["trial_id", "step", "evaluation", "score", "value"])
    rows: list[dict[str, Any]] = []
    settings: dict[str, None] = {}
    for arm in sweep.arms:
        cell = {"dataset": arm.dataset, "correlation": arm.correlation, "method": arm.method}
        own = {"configuration": sweep.varied(arm), "recipe": arm.recipe.id} | parameters(arm.recipe)
        settings |= dict.fromkeys(own)
        headline = (
            arm.recipe.train.steps,
            next(iter(sweep.evaluations[arm.dataset, arm.correlation])),
        )
        for seed in sweep.seeds:
            trial_id = Trial(arm.recipe, seed).id
            by_request, reason = found[trial_id]
            row = {"trial_id": trial_id, **cell, "seed": seed, "status": states[trial_id].status}
            for request, values in by_request.items():
                row |= values if request[:2] == headline else {}
            rows.append(row | own | {"reason": reason})
    names = list(scores["score"].unique())
    columns = ["trial_id", *CELL, "seed", "status", *settings, *names, "reason"]
    return Results(pd.DataFrame(rows, columns=columns), scores, names)


def _read_trial(
    store: Store, trial_id: str, state: State
) -> tuple[dict[Request, dict[str, float]], str]:
    folder = store.trial(trial_id)
    scores = {r: folder.read_json(score_file(r.step, r.key))["scores"] for r in state.scored}
    files = [unscored_file(r.step, r.key) for r in state.unscorable] + [FAILED] * (
        state.status == "failed"
    )
    return scores, "; ".join(dict.fromkeys(folder.read_json(file)["reason"] for file in files))
