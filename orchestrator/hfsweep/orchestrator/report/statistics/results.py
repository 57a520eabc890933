"""A sweep's results, read from the store into data frames."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.metrics.base import named_apart
from hfsweep.orchestrator.planning.notices import state_notices
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.spec.plan import Cell, MetricEntry, Request
from hfsweep.orchestrator.store.choices import Arm, Sweep
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.tuning.objective import stored_scorings

CELL = list(Cell._fields)  # as columns
FactorScores = dict[str, dict[str, float]]  # by score and factor
COLLAPSED = "(collapsed)"
COSTS = ["trained_parameters", "train_seconds"]  # as columns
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
    factors: Mapping[str, list[str]] = field(default_factory=dict)  # that were scored, by dataset

    def scale(self, score: str) -> int:
        """Scores from 0 to 1 are shown times 100, as published."""
        return 100 if score not in self.metrics or self.metrics[score].fractions else 1

    def label(self, score: str) -> str:
        return title_of(score) + (" × 100" if self.scale(score) == 100 else "")  # noqa: RUF001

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


def read_results(sweep: Sweep, store: Store) -> Results:
    reader = _Reader(sweep, store)
    if store.remote:  # a bucket answers many at once
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(reader.read_arm, sweep.arms))
    else:
        for arm in sweep.arms:
            reader.read_arm(arm)
    every, metric_of = [], dict[str, str]()
    reader.name_scores_apart()
    for trial_id in sweep.trials:
        for request, values in reader.scores[trial_id].items():
            every += [
                (trial_id, request.step, request.evaluation, *item) for item in values.items()
            ]
            metric_of |= dict.fromkeys(values, request.metric)
    scores = pd.DataFrame(every, columns=["trial_id", "step", "evaluation", "score", "value"])
    names = sorted(metric_of, key=lambda name: list(sweep.plan.metrics).index(metric_of[name]))
    notices = *state_notices(reader.states.values()), *sorted(reader.notices)
    metrics = {name: sweep.plan.metrics[metric_of[name]] for name in names}
    applicable = {
        each.recipe: frozenset(
            n for n in names if any(r.metric == metric_of[n] for r in each.requests)
        )
        for each in (arm.candidate for arm in sweep.arms)
    }
    table = reader.trial_table(names)
    return Results(
        table,
        scores,
        metrics,
        reader.setups,
        notices,
        reader.flags,
        applicable,
        reader.by_factor,
        {dataset: list(names) for dataset, names in reader.factors.items()},
    )


def training_seconds(outcome: Mapping[str, Any], steps: int) -> float:
    """Of a trial's pack. The steps before a resumption count at the speed of those after it."""
    timed = 1 - outcome.get("from_step", 0) / max(steps, 1)
    return float(outcome.get("seconds", 0) / (timed or 1))


def _costs(outcome: Mapping[str, Any], steps: int) -> dict[str, float | None]:
    """A pack's members share its time. Earlier releases did not count parameters."""
    seconds = round(training_seconds(outcome, steps) / outcome.get("pack_size", 1), 4)
    return {
        "trained_parameters": outcome.get("parameters"),
        "train_seconds": seconds if "seconds" in outcome else None,
    }


class _Reader:
    def __init__(self, sweep: Sweep, store: Store) -> None:
        self._sweep, self._store = sweep, store
        self.states = store.states(sweep.targets)
        self.scores: dict[str, dict[Request, dict[str, float]]] = {key: {} for key in self.states}
        self.setups: dict[str, str] = {}
        self.flags: dict[str, frozenset[str]] = {}
        self.by_factor: dict[str, FactorScores] = {}
        self.factors: dict[str, dict[str, None]] = {}
        self.notices: set[str] = set()
        self._costs: dict[str, dict[str, float | None]] = {}
        self._reasons: dict[str, str] = {}
        self._scorings, notices = stored_scorings(sweep.plan, store)
        self.notices.update(notices)

    def name_scores_apart(self) -> None:
        """Of two metrics that give one name to a score, the spec's first keeps it."""
        owners: dict[str, str] = {}
        for metric, scores in product(self._sweep.plan.metrics, self.scores.values()):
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

    def read_arm(self, arm: Arm) -> None:
        candidate = arm.candidate
        for trial_id in (key for key in arm.trials.values() if key not in self._reasons):
            record, state = self._store.trial(trial_id), self.states[trial_id]
            self._reasons[trial_id] = record.failure(state)
            if state.status in ("done", "trained"):
                with suppress(Damaged, FileNotFoundError):
                    outcome = record.outcome()
                    software = [
                        f"{name} {version}" for name, version in outcome["versions"].items()
                    ]
                    self.setups[trial_id] = ", ".join([*software, outcome["device"]])
                    self._costs[trial_id] = _costs(outcome, candidate.last_step)
        # A score that compares seeds must not carry tuning seeds into those that are shown.
        kinds = [[*arm.entrant.tuning.values()], [*arm.entrant.shown.values()]]
        shown = candidate.last_step, self._sweep.plan.shown_evaluation(arm.cell)
        for request, trial_ids in product(candidate.requests, kinds):
            files = self._score_files(trial_ids, request)
            is_shown = (request.step, request.evaluation) == shown
            details = [file["details"] for file in files.values()]
            metric = self._scorings[request.metric].comparing
            compared = metric.compare(details) if metric and files else [{} for _ in files]
            for (trial_id, file), more in zip(files.items(), compared, strict=True):
                self.scores[trial_id][request] = file["scores"] | more
                flags = [
                    *file["details"].get("at_chance", ()),
                    *([COLLAPSED] if file["details"].get("collapsed", False) else []),
                ]
                if is_shown and flags:
                    self.flags[trial_id] = self.flags.get(trial_id, frozenset()).union(flags)
                if is_shown:  # of two metrics that give one name, the first keeps it
                    own = file["details"].get("factor_scores", {})
                    self.by_factor[trial_id] = own | self.by_factor.get(trial_id, {})
            if self._sweep.plan.metrics[request.metric].min_factors:
                names = (name for each in details for name in each.get("factors", ()))
                self.factors.setdefault(arm.cell.dataset, {}).update(dict.fromkeys(names))
            self.notices |= {
                f"{arm.cell.dataset}: {n}" for each in details for n in each.get("notices", ())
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
        sweep, rows, settings = self._sweep, [], dict[str, None]()
        for arm in sweep.arms:
            candidate = arm.candidate
            own = {
                "configuration": candidate.label,
                "recipe": candidate.recipe,
            } | candidate.parameters
            settings |= dict.fromkeys(own)
            shown = candidate.last_step, sweep.plan.shown_evaluation(arm.cell)
            for seed, trial_id in arm.trials.items():
                row = {"trial_id": trial_id, "seed": seed, "status": self.states[trial_id].status}
                row["role"] = "tuning" if arm.is_tuning(seed) else "shown"
                if folds := sweep.plan.datasets[
                    arm.cell.dataset
                ].folds:  # the last one is for tuning
                    row["fold"] = folds if arm.is_tuning(seed) else seed % folds
                for request, values in self.scores[trial_id].items():
                    if (request.step, request.evaluation) == shown:
                        row |= values
                cell = dict(zip(CELL, arm.cell, strict=True))
                row |= self._costs.get(trial_id, {})
                rows.append(row | cell | own | {"reason": self._reasons[trial_id]})
        columns = [
            "trial_id",
            *CELL,
            "seed",
            "status",
            *settings,
            *score_names,
            "reason",
            "role",
            "fold",
            *COSTS,
        ]
        kinds = {"fold": "Int64", "trained_parameters": "Int64", "train_seconds": float}
        return pd.DataFrame(rows, columns=columns).astype(kinds)
