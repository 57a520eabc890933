"""Optuna's tree-structured Parzen estimator, on a study that is rebuilt from the record."""

import math
from typing import Any

import optuna
from optuna import distributions
from optuna.study import StudyDirection
from optuna.trial import TrialState, create_trial

from hfsweep.orchestrator.spec.search import Range, Search
from hfsweep.orchestrator.store.searches import Attempt

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def suggest(search: Search, settled: list[Attempt], count: int) -> list[dict[str, Any]]:
    space = {name: _distribution(axis) for name, axis in search.space.items()}
    sampler = optuna.samplers.TPESampler(
        seed=(int(search.id, 16) + len(settled)) % 2**32,  # or it would repeat its first points
        n_startup_trials=max(3, min(10, search.settings.budget // 4)),
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    direction = (
        StudyDirection.MINIMIZE if search.metric.lower_is_better else StudyDirection.MAXIMIZE
    )
    study = optuna.create_study(sampler=sampler, direction=direction)
    optuna.logging.set_verbosity(verbosity)
    for attempt in settled:
        scores = {int(step): each for step, each in attempt.scores.items() if math.isfinite(each)}
        trial = create_trial(
            state=STATES[attempt.state],
            params=attempt.settings,
            distributions=space,
            value=attempt.last_score if attempt.state == "complete" else None,
            intermediate_values=scores,
        )
        study.add_trial(trial)
    return [study.ask(space).params for _ in range(count)]


def _distribution(axis: Range | list[Any]) -> distributions.BaseDistribution:
    if not isinstance(axis, Range):
        return distributions.CategoricalDistribution(axis)
    if axis.whole:
        return distributions.IntDistribution(int(axis.low), int(axis.high), axis.log)
    return distributions.FloatDistribution(axis.low, axis.high, log=axis.log)
