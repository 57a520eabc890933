from pathlib import Path

import numpy as np
import pytest

from hfsweep.datasets import InputError
from hfsweep.orchestrator import run
from hfsweep.orchestrator.store.searches import Attempt
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.searching import generation_of
from hfsweep.orchestrator.tuning.tpe import suggest
from hfsweep.trainer import Pack
from support.sweeps import interrupt_once, report_csv, small
from support.vectors import TINY, tiny, written

pytestmark = pytest.mark.usefixtures("no_mlflow")
RANGES = (
    "methods.beta-vae={kl: {beta: {loguniform: [0.01, 100]}}, hfs: {gamma: {loguniform: [1, 1e4]}}}"
)
SEARCH = {
    "methods": {"found": {"kl": {}, "train": {"lr": {"loguniform": [1e-6, 1e-1]}}}},
    "train": {"steps": 18, "batch_size": 8},
    "search": {
        "budget": 9,
        "seeds": 3,
        "prune_from_step": 2,
        "metric": {"reconstruction": {"train_samples": 50}},
    },
}


def objective(beta, gamma):
    return -np.hypot(np.log10(beta / 4), np.log10(gamma / 30))


def test_it_beats_random_search_at_equal_budget():
    found = []
    for repeat in range(6):  # another setting gives another search, and so another seed
        (search,), attempts = (
            small(RANGES, "search.budget=40", f"model.latents={2 + repeat}").searches,
            [],
        )
        for number in range(40):
            point = suggest(search, number, attempts, generation_of(number).start)
            scores = {"6": objective(point["kl.beta"], point["hfs.gamma"])}
            attempts.append(Attempt(number, point, "complete", scores, sign=1))
        assert len({str(attempt.settings) for attempt in attempts}) == 40
        found.append(max(attempt.last_score for attempt in attempts))
    beta, gamma = 10 ** np.random.default_rng(0).uniform([-2, 0], [2, 4], (1000, 40, 2)).T
    assert np.mean(found) > 0.8 * objective(beta, gamma).max(0).mean()


def test_a_search_prunes_the_worse_and_fills_the_table_with_the_best():
    results, store = tiny(**SEARCH), Store()
    attempts = report_csv("search.csv")
    assert set(attempts["state"]) == {"complete", "pruned"}
    assert (attempts["step"] < 18).equals(attempts["state"] == "pruned")
    best = attempts.query("state == 'complete'").nsmallest(1, "score")["train.lr"].item()
    assert list(results.trials["seed"]) == [0, 1]
    assert list(results.trials["train.lr"]) == pytest.approx([best] * 2)
    assert results.table["configurations"].item() == 9
    assert len(store.trial_ids()) == 3 * 9 + 2

    records = store.search(results.summary.sweep.plan.searches[0][1].id).attempts()
    for at, attempt in enumerate(records):  # the best third of itself and those before it go on
        errors = [each.scores["2"] for each in records[: at + 1]]
        assert (attempt.step > 2) == (attempt.scores["2"] <= np.quantile(errors, 1 / 3))
    pruned = next(attempt for attempt in records if attempt.step == 2)
    histories = [store.trial(trial_id).history() for trial_id in pruned.trials]
    assert [history["seed"] for history in histories] == [1000, 1001, 1002]
    assert [history["weights_at_steps"] for history in histories] == [[2]] * 3
    errors = [history["scores"][0]["scores"]["reconstruction_error"] for history in histories]
    assert pruned.scores["2"] == pytest.approx(np.mean(errors))

    before = written()
    tiny("search.budget=10", **SEARCH)
    assert report_csv("search.csv")[:9].equals(attempts)
    assert before.items() < written().items()


def test_an_interrupted_search_ends_as_an_undisturbed_one(monkeypatch):
    undisturbed = tiny(store="other", **SEARCH)
    interrupt_once(monkeypatch, at_step=40)
    with pytest.raises(KeyboardInterrupt):
        tiny(**SEARCH)
    assert 0 < len(list(Path("runs/searches").glob("*/*"))) < 9
    assert tiny(**SEARCH).table["configuration"].equals(undisturbed.table["configuration"])
    assert report_csv("search.csv")["state"].equals(
        report_csv("search.csv", store="other")["state"]
    )


def test_a_search_in_which_all_fail_says_so_and_can_be_retried(monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Pack, "device_step", lambda pack: 1 / 0)
        results = tiny("search.budget=2", **SEARCH)
    assert (results.complete, results.table.empty) == (False, True)
    assert "trained to its end" in repr(results)
    assert run(TINY | SEARCH, ["search.budget=2"], in_process=True, retry_failed=True).complete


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


def test_a_search_over_whole_numbers_tries_each_once_and_then_ends():
    methods = {"vae": {"kl": {}, "model": {"latents": {"uniform": [1, 12]}}}}
    assert tiny(methods=methods, search={"budget": 15}, train={"steps": 1}).complete
    assert sorted(report_csv("search.csv")["model.latents"]) == list(range(1, 13))


def test_a_search_does_not_choose_on_a_seed_that_is_shown():
    (search,) = small(RANGES, "search.seeds=2", "seeds=[0, 1000]").searches
    assert search.seeds == (1001, 1002)
    assert search.id != small(RANGES, "search.seeds=2").searches[0].id
