"""Optuna's tree-structured Parzen estimator, on a study that is rebuilt from the record."""

import math
from collections.abc import Iterator
from itertools import chain, product
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState, create_trial

from hfsweep.orchestrator.spec.search import Range, Search
from hfsweep.orchestrator.store.searches import Attempt

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
AT_RANDOM = 8  # configurations, before TPE takes over
TPE_TRIES, RANDOM_TRIES = 5, 100  # for one configuration that is new


def suggest(search: Search, number: int, before: list[Attempt], settled: int) -> dict[str, Any]:
    """A configuration that is new. It learns from the attempts with numbers under `settled`.

    Where TPE keeps repeating itself, random ones follow, and then all in turn. Only a space that
    has nothing new left gives a repeat, which trains nothing.
    """
    space = {name: _distribution(axis) for name, axis in search.space.items()}
    seed = (int(search.id, 16) + number) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=AT_RANDOM)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    minimizes = any(attempt.sign < 0 for attempt in before[:settled])
    study = optuna.create_study(sampler=sampler, direction="minimize" if minimizes else "maximize")
    at_random = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    optuna.logging.set_verbosity(verbosity)
    for attempt in before[:settled]:
        scores = {int(step): each for step, each in attempt.scores.items() if math.isfinite(each)}
        trial = create_trial(
            state=STATES[attempt.state],
            params=attempt.settings,
            distributions=space,
            value=attempt.last_score if attempt.state == "complete" else None,
            intermediate_values=scores,
        )
        study.add_trial(trial)
    tried = {trial_id for attempt in before for trial_id in attempt.trials}
    for point in chain(
        (study.ask(space).params for _ in range(TPE_TRIES)),
        (at_random.ask(space).params for _ in range(RANDOM_TRIES)),
        _every_point(search),
    ):
        if search.trials_at(point)[0].id not in tried:
            break
    return point


def _every_point(search: Search) -> Iterator[dict[str, Any]]:
    for values in product(*search.choices) if search.choices else ():
        yield dict(zip(search.space, values, strict=True))


def _distribution(axis: Range | list[Any]) -> distributions.BaseDistribution:
    if not isinstance(axis, Range):
        return distributions.CategoricalDistribution(axis)
    if axis.whole:
        return distributions.IntDistribution(int(axis.low), int(axis.high), axis.log)
    return distributions.FloatDistribution(axis.low, axis.high, log=axis.log)
