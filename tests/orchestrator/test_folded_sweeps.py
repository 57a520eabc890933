"""Sweeps on folds, and on a split of the data's own, from the spec to the stored rows."""

from pathlib import Path

import numpy as np
import pytest

from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation, InputError
from hfsweep.datasets.source import TEST
from hfsweep.orchestrator import run
from support.sweeps import command, trials_in, trials_of, without_ray
from support.vectors import FACTORS, ROWS, on_vectors

CLASSES = (3 * FACTORS).astype(int)
PARTS = np.array(["train", "train", "test"] * 100)


def stored_rows(trial_id):
    """The rows to fit and to test on of each file of codes."""
    files = map(np.load, sorted(Path("runs/trials", trial_id).glob("codes-*")))
    return [({*file["rows"].tolist()}, {*file["rows_test"].tolist()}) for file in files]


def requests_of(spec):
    return {request.metric: request.key for request in spec.plan.cells[0].candidates[0].requests}


def test_each_seed_is_scored_on_its_fold_and_tuning_seeds_on_the_sixth():
    held_out = "{name: gap, pairs: [[size, stain]], floor: 0.2, holdout: {size: 0, stain: 2}}"
    spec = on_vectors(
        *("seeds=5", "methods.vae.kl.beta=[1, 2]", "metrics=[r2]"),
        *(f"data.0.correlation={held_out}", "evaluate_on=[none]"),
        factors=CLASSES,
    )
    tested = {}
    for trial in trials_in(spec, without_ray(spec, pack_size=8)).values():
        ((fit, test),) = stored_rows(trial.id)
        assert fit == {*range(300)} - test
        assert tested.setdefault("tuning" if trial.tuning else trial.seed, test) == test
    assert len(tested) == 6 and sorted(r for rows in tested.values() for r in rows) == [*range(300)]


def test_seeds_that_are_compared_are_shown_the_same_rows():
    spec = on_vectors("seeds=2", "metrics=[udr, kl]")
    first, second = (
        {frozenset(rows) for rows, _ in stored_rows(each)} for each in trials_of(spec)["trial_id"]
    )
    assert len(first) == len(second) == 2 and len(first & second) == 1


def test_a_model_fills_new_rows_as_its_training_rows_were_filled(no_mlflow):
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.2, np.nan, ROWS)
    on_vectors(observations=np.nan_to_num(rows))
    np.savez("own.npz", observations=rows, factors=FACTORS)
    changes = "data.0.missing=mean", "seeds=2", "report.figures=false", "metrics=[r2]"
    results = run("spec.yaml", changes, in_process=True)
    for trial_id in results.trials["trial_id"]:
        model = results.trial(trial_id)
        stored = np.load(next(Path("runs/trials", trial_id).glob("codes-*")))
        assert {*stored["rows_test"]} == {*np.flatnonzero(model.dataset().split == TEST)}
        filled = np.where(np.isnan(rows), np.nanmean(rows[stored["rows"]], 0, float), rows)
        for given in (rows, filled):
            found = model.encode(given[stored["rows_test"]])
            np.testing.assert_allclose(found, stored["codes_test"], atol=1e-3)


def test_with_its_own_split_the_test_rows_decide_no_tuning_score():
    found = []
    for name, rows in (
        ("plain", ROWS),
        ("scrambled", np.where(PARTS[:, None] == "test", -ROWS, ROWS)),
    ):
        spec = on_vectors("methods.vae.kl.beta=[1, 2]", observations=rows, split=PARTS)
        trials = trials_of(spec, without_ray(spec, name, pack_size=4))
        found.append({role: own["r2"].tolist() for role, own in trials.groupby("role")})
    assert found[0]["tuning"] == found[1]["tuning"] and found[0]["shown"] != found[1]["shown"]


@pytest.mark.parametrize("has_copies", [False, True])
def test_an_own_split_keeps_its_trials_and_loses_only_scores_of_copied_rows(has_copies):
    rows = ROWS.copy()
    if has_copies:
        rows[2:30:3] = rows[0:30:3]
    now, then = (
        on_vectors(*more, observations=rows, split=PARTS) for more in ([], ["data.0.split=false"])
    )
    assert trials_in(now).keys() == trials_in(then).keys()
    assert (requests_of(now) != requests_of(then)) == has_copies
    (trial_id,) = trials_of(now)["trial_id"]
    assert len(stored_rows(trial_id)[0][1]) == (90 if has_copies else 100)
    assert ("10 of its 100 test rows" in command("plan", "spec.yaml").stderr) == has_copies


@pytest.mark.parametrize("are_real", [False, True])
def test_a_stored_dci_counts_unless_a_factor_is_real(are_real):
    spec = on_vectors(
        "metrics=[dci]", "data.0.split=false", factors=FACTORS if are_real else CLASSES
    )
    labels = spec.datasets["own.npz"].fingerprint.labels
    earlier = digest([Correlation(), *spec.metrics, "disjoint pools", labels])
    assert (requests_of(spec)["dci"] != earlier) == are_real


def test_data_too_small_for_folds_is_refused_only_for_metrics_that_fit():
    few = {"observations": ROWS[:12], "factors": CLASSES[:12]}
    with pytest.raises(InputError, match=r"there are 12 rows, and folds need 15.*`split: false`"):
        on_vectors(**few)
    with pytest.raises(InputError, match=r"each group kept whole.*only into 2"):
        on_vectors("data.0.group=cage", cage=np.arange(300) % 2)
    assert trials_of(on_vectors("metrics=[kl]", **few))["kl"].count() == 1
    with pytest.raises(InputError, match="needs `split: folds`"):
        on_vectors("data.0.split=false", "data.0.fold_seed=1")


def test_score_prints_which_scores_are_at_chance():
    rng = np.random.default_rng(0)
    rare = rng.random((600, 2)) < 0.08
    for codes, marks in ((rng.normal(size=(600, 4)), 3), (rare + rng.normal(0, 0.1, (600, 2)), 0)):
        np.savez("codes.npz", codes=codes, factors=rare.astype(int))
        assert command("score", "codes.npz", "--metrics", "dci").stdout.count("at chance") == marks
