"""A sweep's results, read from the store into data frames."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.core.component import restore
from hfsweep.core.errors import InputError
from hfsweep.metrics import Metric
from hfsweep.metrics.base import named_apart
from hfsweep.orchestrator.planning.notices import state_notices
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.spec.manifest import Manifest, MetricEntry, Request
from hfsweep.orchestrator.store.store import Damaged, Store

CELL = ["dataset", "correlation", "method"]
FactorScores = dict[str, dict[str, float]]  # by score and factor
COLLAPSED = "(collapsed)"
DAMAGE_NOTICE = (
    "Some files in the store are damaged, and are left out here. `hfsweep run` makes them again."
)


@dataclass(frozen=True)
class Results:
    trials: pd.DataFrame  # a row per trial and method, with last scores on the first distribution
    scores: pd.DataFrame  # trial_id, step, evaluation, score, value: every score
    metrics: Mapping[str, MetricEntry]  # by the name of each score
    setups: dict[str, str]  # trial id -> the versions and device that trained it
    notices: tuple[str, ...] = ()  # what a reader of the scores should know
    flags: Mapping[str, frozenset[str]] = field(
        default_factory=dict
    )  # by trial: COLLAPSED, scores at chance
    applicable: Mapping[str, frozenset[str]] = field(default_factory=dict)  # scores, by recipe
    by_factor: Mapping[str, FactorScores] = field(default_factory=dict)  # by trial

    def scale(self, score: str) -> int:
        """Scores from 0 to 1 are shown times 100, as published."""
        return 100 if score not in self.metrics or self.metrics[score].fractions else 1

    def label(self, score: str) -> str:
        return title_of(score) + " × 100" * (self.scale(score) == 100)  # noqa: RUF001

    def sign(self, score: str) -> int:
        return -1 if score in self.metrics and self.metrics[score].lower_is_better else 1

    def on(self, evaluation: str, trials: pd.DataFrame) -> pd.DataFrame:
        """These trials, with their last scores on that distribution."""
        found = self.scores[self.scores["evaluation"] == evaluation]
        wide = found.pivot_table("value", ["trial_id", "step"], "score")
        last = (
            trials.assign(step=trials.get("train.steps", np.nan))
            .fillna({"step": 0})
            .astype({"step": int})
        )
        return (
            last.drop(columns=list(self.metrics))
            .join(wide, on=["trial_id", "step"])
            .drop(columns="step")
        )


def read_results(manifest: Manifest, store: Store) -> Results:
    reader = _Reader(manifest, store)
    if store.remote:  # a bucket answers many at once
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(reader.read_recipe, manifest.recipes))
    else:
        for recipe_id in manifest.recipes:
            reader.read_recipe(recipe_id)
    every, metric_of = [], dict[str, str]()
    reader.name_scores_apart()
    for trial_id in manifest.trials:
        for request, values in reader.scores[trial_id].items():
            every += [
                (trial_id, request.step, request.evaluation, *item) for item in values.items()
            ]
            metric_of |= dict.fromkeys(values, request.metric)
    scores = pd.DataFrame(every, columns=["trial_id", "step", "evaluation", "score", "value"])
    names = sorted(metric_of, key=lambda name: list(manifest.metrics).index(metric_of[name]))
    notices = *state_notices(reader.states.values()), *sorted(reader.notices)
    metrics = {name: manifest.metrics[metric_of[name]] for name in names}
    applicable = {
        key: frozenset(
            name
            for name in names
            if any(r.metric == metric_of[name] for r in recipe.target.requests)
        )
        for key, recipe in manifest.recipes.items()
    }
    table = reader.trial_table(names)
    return Results(
        table, scores, metrics, reader.setups, notices, reader.flags, applicable, reader.by_factor
    )


class _Reader:
    def __init__(self, manifest: Manifest, store: Store) -> None:
        self._manifest, self._store = manifest, store
        self.states = store.states(manifest.targets)
        self.scores: dict[str, dict[Request, dict[str, float]]] = {key: {} for key in self.states}
        self.setups: dict[str, str] = {}
        self.flags: dict[str, frozenset[str]] = {}
        self.by_factor: dict[str, FactorScores] = {}
        self.notices: set[str] = set()
        self._reasons: dict[str, str] = {}
        self._comparing: dict[str, Metric] = {}
        for name, entry in manifest.metrics.items():
            try:
                if entry.compares:
                    with store.plugins_of(manifest, [entry.record["type"]]):
                        self._comparing[name] = restore(Metric, entry.record)
            except InputError as error:
                self.notices.add(f"The scores of {name} that compare seeds are left out: {error}")

    def name_scores_apart(self) -> None:
        """Of two metrics that give one name to a score, the spec's first keeps it."""
        owners: dict[str, str] = {}
        for metric, scores in product(self._manifest.metrics, self.scores.values()):
            for request in (request for request in scores if request.metric == metric):
                given, scores[request] = (
                    scores[request],
                    named_apart(metric, scores[request], owners),
                )
                for name in given.keys() - scores[request].keys():
                    self.notices.add(
                        f"Two metrics have a score named {name}. That name is {owners[name]}'s here, "
                        f"and {metric}'s score is called {metric}.{name}."
                    )

    def read_recipe(self, recipe_id: str) -> None:
        recipe, arm = self._manifest.recipes[recipe_id], self._manifest.arms_of[recipe_id][0]
        for trial_id in recipe.trials:
            record, state = self._store.trial(trial_id), self.states[trial_id]
            self._reasons[trial_id] = record.failure(state)
            if state.status in ("done", "trained"):
                with suppress(Damaged, FileNotFoundError):
                    outcome = record.outcome()
                    software = [
                        f"{name} {version}" for name, version in outcome["versions"].items()
                    ]
                    self.setups[trial_id] = ", ".join([*software, outcome["device"]])
        # A score that compares seeds must not carry tuning seeds into those that are shown.
        kinds = defaultdict(list)
        for trial_id in recipe.trials:
            kinds[self._manifest.is_tuning_seed(self._manifest.trials[trial_id][1], arm)].append(
                trial_id
            )
        for request, trial_ids in product(recipe.target.requests, kinds.values()):
            files = self._score_files(trial_ids, request)
            shown = recipe.target.steps, recipe.target.requests[0].evaluation
            is_shown = (request.step, request.evaluation) == shown
            details = [file["details"] for file in files.values()]
            metric = self._comparing.get(request.metric)
            compared = metric.compare(details) if metric and files else [{} for _ in files]
            for (trial_id, file), more in zip(files.items(), compared, strict=True):
                self.scores[trial_id][request] = file["scores"] | more
                flags = [
                    *file["details"].get("at_chance", ()),
                    *[COLLAPSED] * file["details"].get("collapsed", False),
                ]
                if is_shown and flags:
                    self.flags[trial_id] = self.flags.get(trial_id, frozenset()).union(flags)
                if is_shown:  # of two metrics that give one name, the first keeps it
                    own = file["details"].get("factor_scores", {})
                    self.by_factor[trial_id] = own | self.by_factor.get(trial_id, {})
            self.notices |= {
                f"{arm.dataset}: {n}" for each in details for n in each.get("notices", ())
            }

    def _score_files(self, trial_ids: Sequence[str], request: Request) -> dict[str, dict[str, Any]]:
        files = {}
        for trial_id in trial_ids:
            try:
                if request in self.states[trial_id].scored:
                    files[trial_id] = self._store.trial(trial_id).score(request)
            except (Damaged, FileNotFoundError):
                self.states[trial_id] = replace(self.states[trial_id], status="trained")
                self.notices.add(DAMAGE_NOTICE)
        return files

    def trial_table(self, score_names: list[str]) -> pd.DataFrame:
        manifest, rows, settings = self._manifest, [], dict[str, None]()
        first = {(c.dataset, c.correlation): next(iter(c.evaluations)) for c in manifest.columns}
        for arm in manifest.arms:
            recipe = manifest.recipes[arm.recipe]
            own = {"configuration": arm.configuration, "recipe": arm.recipe} | recipe.parameters
            settings |= dict.fromkeys(own)
            shown = recipe.target.steps, first[arm.dataset, arm.correlation]
            for seed, trial_id in manifest.trials_of(arm).items():
                row = {"trial_id": trial_id, "seed": seed, "status": self.states[trial_id].status}
                row["role"] = "tuning" if manifest.is_tuning_seed(seed, arm) else "shown"
                for request, values in self.scores[trial_id].items():
                    if (request.step, request.evaluation) == shown:
                        row |= values
                cell = dict(zip(CELL, arm.cell, strict=True))
                rows.append(row | cell | own | {"reason": self._reasons[trial_id]})
        columns = ["trial_id", *CELL, "seed", "status", *settings, *score_names, "reason", "role"]
        return pd.DataFrame(rows, columns=columns)
