from pathlib import Path

import numpy as np
import pytest

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.planning.estimate import estimate
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import Tuner, load_spec
from hfsweep.trainer import Pack
from support.sweeps import trials_in
from support.vectors import TINY, tiny, write_tiny

pytestmark = pytest.mark.usefixtures("no_mlflow")
WARMING = ["methods.vae.kl.warmup_steps=150", "train.warmup_steps=100"]


def plan(*changes):
    return estimate(Tuner(load_spec(TINY, changes), Store()))


def test_200_steps_continued_to_400_are_400_steps(monkeypatch):
    tiny(*WARMING, "train.steps=200", "train.keep_optimizer=true")
    longer = [*WARMING, "train.steps=400", "train.keep_steps=[200]"]
    assert plan(*longer).model_steps == 2 * 200 + 2 * 400  # its winner is not known yet
    straight, steps, step = tiny(*longer, store="straight").trials, [], Pack.device_step
    monkeypatch.setattr(Pack, "device_step", lambda pack: steps.append(pack.step) or step(pack))
    continued = tiny(*longer).trials
    assert sorted(steps) == sorted([*range(200, 400)] * 2)
    assert list(continued["mcc"]) == list(straight["mcc"])
    for key in straight["trial_id"]:
        for name in ("weights-200.safetensors", "weights-400.safetensors"):
            files = [
                Path(store, "trials", key, name).read_bytes() for store in ("runs", "straight")
            ]
            assert files[0] == files[1]
        curves = [Store(store).trial(key).curves()["total"] for store in ("runs", "straight")]
        np.testing.assert_allclose(*curves, rtol=1e-12)


@pytest.mark.parametrize(
    ("first", "then", "why"),
    [
        ([], [], "without `train.keep_optimizer`"),
        (["train.keep_optimizer=true", "train.schedule=cosine"], [], "a cosine schedule"),
        (["train.keep_optimizer=true"], ["train.keep_steps=[3]"], "`keep_steps`"),
    ],
)
def test_plan_says_why_trials_start_again(first, then, why):
    tiny(*first)
    found = plan(*first, *then, "train.steps=10")
    assert found.model_steps == 40
    assert why in found.notice.partition("2 trials cannot go on")[2]


def test_the_report_names_the_methods_that_saw_labels():
    results = tiny("train.labels=20", methods={"vae": {"kl": {}}, "few": {"few_labels": {}}})
    assert "saw labels in training: few (20 rows)." in repr(results)


@pytest.mark.parametrize(
    ("spaced", "listed"),
    [
        ("methods.vae.kl.beta={logspace: [1, 16, 5]}", "methods.vae.kl.beta=[1, 2, 4, 8, 16]"),
        ("methods.vae.kl.beta={linspace: [0, 0.3, 4]}", "methods.vae.kl.beta=[0, 0.1, 0.2, 0.3]"),
        ("model.latents={logspace: [2, 10, 3]}", "model.latents=[2, 4, 10]"),
    ],
)
def test_spaced_values_have_the_ids_of_a_list(spaced, listed):
    assert list(trials_in(load_spec(TINY, [spaced]))) == list(trials_in(load_spec(TINY, [listed])))


@pytest.mark.parametrize(
    ("changes", "key", "cause"),
    [
        ({"train": {"steps": 6, "warmup_steps": 7}}, "warmup_steps", "ends at step 6"),
        ({"methods": {"a": {"kl": {"warmup_steps": 7}}}}, "kl", "longer than the 6 steps"),
        ({"methods": {"a": {"kl": {"beta": {"logspace": [0, 1, 3]}}}}}, "beta", "cross zero"),
        ({"methods": {"a": {"kl": {"beta": {"linspace": [0, 1]}}}}}, "beta", "first, last, count"),
        ({"methods": {"a": {"few_labels": {}}}}, "few_labels", "needs `train.labels`"),
        (
            {"methods": {"a": {"few_labels": {}}}, "train": {"labels": 201}},
            "labels: 201",
            "the 200 rows",
        ),
        ({"methods": {"a": {"qlae": {}, "kl": {}}}}, "kl", "needs Gaussian latents"),
        ({"methods": {"a": {"qlae": {}, "tripod": {}}}}, "qlae", "of their own kind"),
        (
            {
                "data": ["bare.npz"],
                "metrics": ["hfs"],
                "methods": {"a": {"few_labels": {}}},
                "train": {"labels": 5},
            },
            "labels: 5",
            "this dataset has none",
        ),
    ],
)
def test_bad_input_is_refused_at_its_line(changes, key, cause):
    np.savez("bare.npz", observations=np.random.default_rng(0).random((50, 3)))
    with pytest.raises(InputError, match=cause) as refused:
        load_spec(write_tiny(**changes))
    line = int(str(refused.value).split(":")[1])
    assert key in Path("spec.yaml").read_text().splitlines()[line - 1]
