"""Tune's Optuna searcher, with its study kept in the store."""

import threading
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState
from ray.tune.search import Searcher
from ray.tune.search.optuna import OptunaSearch

from hfsweep.orchestrator.search.study import Attempt, read_attempts
from hfsweep.orchestrator.spec.search import Range, Search
from hfsweep.orchestrator.store.store import Store

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def _distribution(axis: Range | list[Any]) -> BaseDistribution:
    if not isinstance(axis, Range):
        return CategoricalDistribution(axis)
    if axis.whole:
        return IntDistribution(int(axis.low), int(axis.high), axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


class StoredSearch(OptunaSearch):
    """Stock `OptunaSearch` would record a stopped trial as complete, and save itself as a pickle."""

    def __init__(self, search: Search, store: Store, stopping: threading.Event) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._search = search
        self._store = store
        self._stopping = stopping
        self._last_step = search.rungs[-1]
        space = {n: _distribution(a) for n, a in search.space.items()}
        attempts = read_attempts(store, search)
        self.settled = [attempt for attempt in attempts if attempt.state != "running"]
        self._numbers = sorted(
            set(range(search.settings.budget)) - {a.number for a in self.settled}
        )
        self._interrupted = {a.number: a for a in attempts if a.state == "running"}
        self._live: dict[str, Attempt] = {}
        # Seeded anew after each interruption, or it would propose its first points again.
        seed = (int(search.id, 16) + len(attempts)) % 2**32
        warm_up = max(3, min(10, search.settings.budget // 4))
        self.mode_name = "min" if search.metric.lower_is_better else "max"
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=warm_up)
        super().__init__(space, "score", self.mode_name, sampler=sampler)
        self.study: optuna.Study = self._ot_study  # type: ignore[assignment]
        for attempt in self.settled:
            self.study.add_trial(
                optuna.trial.create_trial(
                    state=STATES[attempt.state],
                    params=attempt.settings,
                    distributions=space,
                    value=None if attempt.state == "failed" else attempt.last_score,
                    intermediate_values={
                        int(step): score for step, score in attempt.scores.items()
                    },
                )
            )

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass

    def suggest(self, trial_id: str) -> Any:
        if self._stopping.is_set() or not self._numbers:
            return Searcher.FINISHED
        number = self._numbers.pop(0)
        if number in self._interrupted:  # it goes on from its checkpoints
            self.study.enqueue_trial(self._interrupted[number].settings)
        super().suggest(trial_id)
        attempt = self._live[trial_id] = Attempt(number, self._ot_trials[trial_id].params)
        attempt.write(self._store, self._search)
        return {"recipe": self._search.recipe_at(attempt.settings)}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "score" in result and str(result["step"]) not in self._live[trial_id].scores:
            self._live[trial_id].scores[str(result["step"])] = result["score"]
            self._ot_trials[trial_id].report(result["score"], result["step"])

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self.on_trial_result(trial_id, result := result or {})
        attempt = self._live.pop(trial_id)
        if "score" in result:
            attempt.state = "complete" if result["step"] == self._last_step else "pruned"
        elif result.get("failed"):
            attempt.state = "failed"
        else:  # stopped, or its worker was lost for good: the next run takes it up
            self.study.tell(self._ot_trials[trial_id], state=TrialState.FAIL)
            return
        value = attempt.last_score if attempt.state == "complete" else None
        self.study.tell(self._ot_trials[trial_id], value, STATES[attempt.state])
        attempt.write(self._store, self._search)
