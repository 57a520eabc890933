"""A sweep's results, read from the store into data frames."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hfsweep.metrics import Metric
from hfsweep.orchestrator.plan import State, failure_files, outdated_notice, states_of
from hfsweep.orchestrator.search.study import with_finalists
from hfsweep.orchestrator.spec.load import load_sweep
from hfsweep.orchestrator.spec.sweep import Arm, Request, Sweep, parameters
from hfsweep.orchestrator.store.store import DONE, Store, score_file
from hfsweep.trainer import Trial

CELL = ["dataset", "correlation", "method"]


@dataclass(frozen=True)
class Results:
    trials: pd.DataFrame  # a row per trial and method, with last scores on the first distribution
    scores: pd.DataFrame  # trial_id, step, evaluation, score, value: every score
    metrics: dict[str, Metric]  # by the name of each score
    setups: dict[str, str]  # trial id -> the versions and device that trained it
    notices: tuple[str, ...] = ()  # what a reader of the scores should know

    def scale(self, score: str) -> int:
        """Scores from 0 to 1 are shown times 100, as published."""
        return 100 if score not in self.metrics or self.metrics[score].fractions else 1

    def label(self, score: str) -> str:
        return f"{score} x 100" if self.scale(score) == 100 else score

    def sign(self, score: str) -> int:
        return -1 if score in self.metrics and self.metrics[score].lower_is_better else 1

    def on(self, evaluation: str, trials: pd.DataFrame) -> pd.DataFrame:
        """These trials, with their last scores on that distribution."""
        found = self.scores[self.scores["evaluation"] == evaluation]
        wide = found.pivot_table("value", ["trial_id", "step"], "score")
        return trials.drop(columns=list(self.metrics)).join(wide, on=["trial_id", "train.steps"])


def load_results(
    spec: str | Path, overrides: Sequence[str] = (), store: object = None
) -> pd.DataFrame:
    """A sweep's `trials.csv` as a data frame, read from the store as it is now."""
    opened = Store(store).check()
    sweep = with_finalists(load_sweep(spec, overrides), opened)
    return read_results(sweep, opened).trials.drop(columns="recipe")


def read_results(sweep: Sweep, store: Store) -> Results:
    states = states_of(sweep, store.scan(sweep.trials))
    found: dict[str, tuple[dict[Request, dict[str, float]], str]] = {}
    setups: dict[str, str] = {}
    notices: set[str] = set()

    def read(arms: list[Arm]) -> None:
        ids = [Trial(arms[0].recipe, seed).id for seed in sweep.seeds]
        scores, said = _read_seeds(store, {trial_id: states[trial_id] for trial_id in ids})
        notices.update(f"{arms[0].dataset}: {notice}" for notice in said)
        setups.update(
            {key: _setup(store, key) for key in ids if states[key].status in ("done", "trained")}
        )
        found.update({key: (scores[key], failure_reason(store, key, states[key])) for key in ids})

    with ThreadPoolExecutor(32 if store.remote else 1) as pool:  # a bucket answers many at once
        list(pool.map(read, sweep.arms_of.values()))
    found = {trial_id: found[trial_id] for trial_id in states}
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
    metrics = {
        name: request.metric
        for by_request, _ in found.values()
        for request, values in by_request.items()
        for name in values
    }
    names = sorted(metrics, key=lambda name: sweep.metrics.index(metrics[name]))
    columns = ["trial_id", *CELL, "seed", "status", *settings, *names, "reason"]
    told = (*filter(None, [outdated_notice(states.values())]), *sorted(notices))
    trials = pd.DataFrame(rows, columns=columns)
    return Results(trials, scores, {name: metrics[name] for name in names}, setups, told)


def _read_seeds(
    store: Store, states: dict[str, State]
) -> tuple[dict[str, dict[Request, dict[str, float]]], set[str]]:
    """The scores of one configuration's trials, with those that compare its seeds, and their notices."""
    notices: set[str] = set()
    scores: dict[str, dict[Request, dict[str, float]]] = {trial_id: {} for trial_id in states}
    for request in dict.fromkeys(request for state in states.values() for request in state.scored):
        files = {
            trial_id: store.trial(trial_id).read_json(score_file(request.step, request.key))
            for trial_id, state in states.items()
            if request in state.scored
        }
        compared = request.metric.compare([file["details"] for file in files.values()])
        for (trial_id, file), more in zip(files.items(), compared, strict=True):
            scores[trial_id][request] = file["scores"] | more
            notices.update(file["details"].get("notices", ()))
    return scores, notices


def _setup(store: Store, trial_id: str) -> str:
    done = store.trial(trial_id).read_json(DONE)
    return ", ".join(
        [*(f"{name} {version}" for name, version in done["versions"].items()), done["device"]]
    )


def failure_reason(store: Store, trial_id: str, state: State) -> str:
    files = failure_files(state)
    return "; ".join(
        dict.fromkeys(store.trial(trial_id).read_json(file)["reason"] for file in files)
    )
