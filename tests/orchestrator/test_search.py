"""The searcher on an objective with a known optimum. Whole searches are among the cluster tests."""

import threading

import numpy as np
import pytest
from optuna.trial import TrialState

from hfsweep.datasets import InputError
from hfsweep.orchestrator.search.searcher import StoredSearch
from hfsweep.orchestrator.search.study import attempts_left, read_attempts, with_finalists
from hfsweep.orchestrator.store.store import Store
from support.sweeps import small

RANGES = (
    "methods.beta-vae={kl: {beta: {loguniform: [0.01, 100]}}, hfs: {gamma: {loguniform: [1, 1e4]}}}"
)


def objective(beta, gamma):
    return -np.hypot(np.log10(beta / 4), np.log10(gamma / 30))


def drive(search, store, count, step=6):
    searcher = StoredSearch(search, store, threading.Event())
    for name in map(str, range(count)):
        _, hfs, kl = searcher.suggest(name)["recipe"].terms
        searcher.on_trial_complete(name, {"step": step, "score": objective(kl.beta, hfs.gamma)})
    return searcher


def test_it_beats_random_search_at_equal_budget():
    found = []
    for repeat in range(10):  # another setting gives another study, and so another seed
        sweep = small(RANGES, "search.budget=40", f"model.latents={2 + repeat}")
        drive(sweep.searches[0], store := Store("runs"), 40)
        (arm,) = with_finalists(sweep, store).arms
        found.append(objective(arm.recipe.terms[2].beta, arm.recipe.terms[1].gamma))
        assert found[-1] == max(
            attempt.last_score for attempt in read_attempts(store, sweep.searches[0])
        )
    beta, gamma = 10 ** np.random.default_rng(0).uniform([-2, 0], [2, 4], (1000, 40, 2)).T
    assert np.mean(found) > 0.7 * objective(beta, gamma).max(0).mean()


def test_a_study_goes_on_where_it_was_left():
    (search,) = small(RANGES, "search={budget: 6, prune_from_step: 2}").searches
    store = Store("runs")
    interrupted = drive(search, store, 2, step=2).suggest("lost")["recipe"]
    assert attempts_left(store, search) == 4
    resumed = StoredSearch(search, store, threading.Event())
    assert [trial.state for trial in resumed.study.trials] == [TrialState.PRUNED] * 2
    assert resumed.suggest("again")["recipe"].id == interrupted.id
    assert drive(search, store, 4).suggest("one more") == "FINISHED"
    assert len({str(attempt.settings) for attempt in read_attempts(store, search)}) == 6


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("{loguniform: [0, 1]}", "above 0"),
        ("{uniform: [-1, 1]}", "greater than or equal to 0"),
        ("{uniforn: [1, 2]}", "did you mean 'uniform'"),
    ],
)
def test_bad_ranges(values, cause):
    with pytest.raises(InputError, match=cause):
        small(f"methods.beta-vae.kl.beta={values}")
