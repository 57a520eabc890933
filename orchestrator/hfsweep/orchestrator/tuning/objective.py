"""The one score by which a cell's candidates are judged, read from their trials' records."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hfsweep.core.component import restore
from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array
from hfsweep.metrics import Metric
from hfsweep.metrics.base import named_apart
from hfsweep.orchestrator.spec.plan import Plan, Target
from hfsweep.orchestrator.store.records import Records
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import State
from hfsweep.orchestrator.tuning.rules import WORST


class Scoring(NamedTuple):
    """What is needed of a metric in order to read its results."""

    lower_is_better: bool
    comparing: Metric | None  # itself, if it has further scores from all seeds together

    @classmethod
    def of(cls, metric: Metric) -> "Scoring":
        compares = metric.compares()
        return cls(metric.lower_is_better, metric if compares else None)


def stored_scorings(plan: Plan, store: Store) -> tuple[dict[str, Scoring], list[str]]:
    """By metric, with a notice for each plug-in that is needed and cannot be loaded."""
    found, notices = {}, []
    for name, entry in plan.metrics.items():
        found[name] = Scoring(entry.lower_is_better, None)
        try:
            if entry.compares:
                with store.plugins_of(plan, [entry.record["type"]]):
                    found[name] = Scoring.of(restore(Metric, entry.record))
        except InputError as error:
            notices.append(f"The scores of {name} that compare seeds are left out: {error}")
    return found, notices


class Measured(NamedTuple):
    """Arrays are [candidates, seeds]."""

    score: str
    values: Array  # NaN where there is none
    sign: int
    pending: Array  # whether a value may still come
    discarded: Array  # whether the weights to score were not kept

    @property
    def merit(self) -> Array:
        """Higher is better. What has ended without a score has the worst."""
        return np.where(np.isnan(self.values) & ~self.pending, WORST, self.sign * self.values)


@dataclass(frozen=True)
class Objective:
    scores: tuple[str, ...]  # the first that the candidates have decides
    or_any: bool  # or else their own first
    evaluation: str
    scorings: Mapping[str, Scoring]

    def measure(self, trials: Sequence[tuple[Target, Sequence[str]]], records: Records) -> Measured:
        """Of each candidate's seeds, at the step up to which they are wanted."""
        states = records.states({key: target for target, ids in trials for key in ids})
        reader = _Reader(self, records, states)
        found = [reader.scores(target, ids) for target, ids in trials]
        name, is_first = reader.deciding_score()
        values = np.array([[each.get(name, math.nan) for each in row] for row in found], float)
        values[~np.isfinite(values)] = math.nan
        flat = [(key, states[key]) for _, ids in trials for key in ids]
        is_open = [s.untrained or bool(s.to_score) or key in reader.damaged for key, s in flat]
        # Once the first choice is there, the other metrics need not be waited for.
        pending = np.reshape(is_open, values.shape) & ~(is_first & ~np.isnan(values))
        discarded = np.reshape([bool(s.discarded) and not s.scored for _, s in flat], values.shape)
        return Measured(name, values, reader.signs.get(name, 1), pending, discarded)


class _Reader:
    def __init__(self, objective: Objective, records: Records, states: dict[str, State]) -> None:
        self._objective, self._records, self._states = objective, records, states
        self._owners: dict[str, str] = {}
        self.signs: dict[str, int] = {}  # by the name of each score that was found
        self.damaged: set[str] = set()

    def scores(self, target: Target, trial_ids: Sequence[str]) -> list[dict[str, float]]:
        scores = {key: dict[str, float]() for key in trial_ids}
        for request in target.requests:
            if (request.step, request.evaluation) != (target.until, self._objective.evaluation):
                continue
            files, scoring = {}, self._objective.scorings[request.metric]
            for key in (key for key in trial_ids if request in self._states[key].scored):
                try:
                    files[key] = self._records.score(key, request)
                except (Damaged, FileNotFoundError):  # the run repairs it, and scores it again
                    self.damaged.add(key)
            compared: Sequence[Mapping[str, float]] = [{} for _ in files]
            if scoring.comparing and files and not any(self._awaits(k, request) for k in trial_ids):
                compared = scoring.comparing.compare([file["details"] for file in files.values()])
            for (key, file), more in zip(files.items(), compared, strict=True):
                found = named_apart(request.metric, file["scores"] | dict(more), self._owners)
                scores[key] |= found
                self.signs |= dict.fromkeys(found, -1 if scoring.lower_is_better else 1)
            if any(self._objective.scores[0] in each for each in scores.values()):
                break
        return list(scores.values())

    def _awaits(self, trial_id: str, request: object) -> bool:
        return self._states[trial_id].untrained or request in self._states[trial_id].to_score

    def deciding_score(self) -> tuple[str, bool]:
        """Its name, and whether it is the first choice."""
        for at, wanted in enumerate(self._objective.scores):
            with suppress(InputError):
                return choose("score", wanted, self.signs), at == 0
        fallback = self._objective.scores[0]
        return next(iter(self.signs), fallback) if self._objective.or_any else fallback, False
