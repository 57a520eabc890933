"""The settings that a spec leaves out, and the time that `plan` gives for them."""

import json
from pathlib import Path

import numpy as np
import pytest

from hfsweep.orchestrator import run
from hfsweep.orchestrator.planning import timing
from hfsweep.orchestrator.spec.document import to_yaml
from hfsweep.orchestrator.store.migration.former_defaults import defaults_notice
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer import Pack, Trial
from hfsweep.trainer.fit import Fit
from support.sweeps import command, sweep_of, trials_in
from support.vectors import TINY, write_tiny

RNG = np.random.default_rng(0)
PAPER = {"train.steps": 300_000, "train.lr": 1e-4, "model.latents": 10}


def own(rows, *shape):
    name, factors = f"{rows}-{shape[0]}.npz", RNG.integers(3, size=(rows, 2))
    if len(shape) > 1:
        np.savez(name, images=RNG.integers(256, size=(rows, *shape), dtype="u1"), factors=factors)
    else:
        np.savez(name, observations=RNG.normal(size=(rows, *shape)), factors=factors)
    return name


def spec(data, **keys):
    return {"sweep": "s", "data": data, "methods": {"vae": {"kl": {}}}} | keys


def settings(data, **keys):
    return [arm.recipe.parameters() for arm in load_spec(spec(data, **keys)).configurations]


def test_an_outlying_row_does_not_end_a_trial():
    """Like a pretrained network's features, these are all but 0 outside a rare row."""
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 1e-3, (5000, 512))
    rows[0] = 1
    np.savez("rare.npz", observations=rows, factors=rng.integers(3, size=(5000, 2)))
    pack = Pack(
        list(trials_in(load_spec(spec("rare.npz", seeds=3, train={"steps": 400}))).values())
    )
    pack.advance(400)
    assert pack.losses.isfinite().all()


def test_own_data_gets_settings_for_its_size_and_named_data_the_papers():
    data = [own(200, 2048), own(20_000, 8), own(200, 32, 32), "toy-mixture", "shapes3d"]
    wide, long, images, *named = settings(data)
    assert (wide["model.layers"], wide["model.latents"], wide["gaussian.sigma"]) == (0, 16, 0.8)
    assert (long["model.layers"], long["model.latents"], long["gaussian.sigma"]) == (1, 8, 0.05)
    assert (wide["train.steps"], wide["train.lr"]) == (20_000, 0.002)
    assert (long["train.steps"], long["train.lr"]) == (14_000, 0.01)  # for five folds of the six
    assert settings({"dataset": data[1], "split": False})[0]["train.steps"] == 16_000
    assert (images["terms"], images["train.steps"]) == ("bernoulli + kl", 2000)
    for each in (*named, *settings(data[:3], defaults="paper")):
        assert PAPER.items() <= each.items() and each.get("gaussian.sigma", 0.1) == 0.1
    assert {arm.candidate.label for arm in sweep_of(load_spec(spec(data))).arms} == {""}


def test_what_the_spec_says_wins_and_every_method_gets_the_rest():
    methods = {
        "given": {"gaussian": {"sigma": 2}, "train": {"steps": 7}, "model": {"latents": 3}},
        "iwae": {"iwae": {}},
        "other model": {"kl": {}, "model": "mlp"},
        "pca": {"encoder": "pca"},
    }
    given, iwae, other, pca = settings(own(200, 512), methods=methods, train={"lr": 0.5})
    assert [given[k] for k in ("gaussian.sigma", "train.steps", "model.latents")] == [2, 7, 3]
    assert (iwae["iwae.sigma"], iwae["train.lr"]) == (0.4, 0.5)
    assert other["model.latents"] == pca["model.latents"] == 16


def test_a_sparse_autoencoder_has_fewer_latents_on_fewer_rows():
    data = [own(300, 8), own(1500, 8), own(20_000, 8), "toy-mixture"]
    found = settings(data, methods={"sae": {"top_k": {}}})
    assert [each["model.latents"] for each in found] == [32, 128, 256, 256]


def test_an_id_hashes_the_settings_and_not_where_they_came_from():
    fitted = load_spec(spec(data := own(200, 512)))
    train = fitted.configurations[0].recipe.train.model_dump(mode="json", exclude_defaults=True)
    spelled = {"model": {"layers": 0, "latents": 16}, "train": train, "defaults": "paper"}
    spelled["methods"] = {"vae": {"kl": {}, "gaussian": {"sigma": 0.4}}}
    assert trials_in(load_spec(spec(data, **spelled))).keys() == trials_in(fitted).keys()


@pytest.mark.usefixtures("no_mlflow")
def test_a_stored_sweep_of_the_former_defaults_is_told_the_line_that_keeps_it():
    former = spec(own(100, 6), train={"steps": 2}, metrics="mcc", report={"figures": False})
    former["data"] = {"dataset": former["data"], "split": False}
    run(former | {"defaults": "paper"}, in_process=True)
    record = Store().sweep("s")
    record.save(record.load().with_plan(defaults=0))
    Path("spec.yaml").write_text(to_yaml(former))
    told = command("plan", "spec.yaml")
    assert "1 to train" in told.stdout
    line = told.stderr.partition("add this to its spec:")[2].strip().splitlines()[0]
    Path("spec.yaml").write_text(f"{to_yaml(former)}{line}\n")
    assert "0 to train" in command("plan", "spec.yaml").stdout


def test_a_stored_sparse_autoencoder_is_told_its_former_size():
    def loaded(**keys):
        return load_spec(spec(data, methods={"sae": {"top_k": {}} | keys}))

    data = own(300, 8)
    former, now = loaded(model={"latents": 256}), loaded()
    record = Store().sweep("s")
    record.save(sweep_of(former).with_plan(defaults=3))
    assert "model: {latents: 256}" in defaults_notice(now, sweep_of(now), record)
    assert defaults_notice(former, sweep_of(former), record) is None


def test_what_trains_nothing_comes_first():
    methods = {"vae": {"kl": {}}, "ica": {"encoder": "ica"}, "pca": {"encoder": "pca"}}
    trials = trials_in(load_spec(TINY | {"methods": methods})).values()
    assert [type(trial) for trial in trials] == [Fit] * 3 + [Trial] * 2


def test_plan_times_a_few_steps(monkeypatch):
    clock, step = [0.0], Pack.device_step

    def timed(pack):
        clock[0] += 0.03 * len(pack.trials)
        step(pack)

    monkeypatch.setattr(Pack, "device_step", timed)
    monkeypatch.setattr(timing.time, "thread_time", lambda: clock[0])
    file = write_tiny(train={"steps": 9000}, resources={"gpu": 0, "compile": False})
    planned = json.loads(command("plan", file, "--json").stdout)
    assert planned["hours"] == pytest.approx(4 * 9000 * 0.03 / 3600)
    assert clock[0] < 1


def test_weights_are_filled_in_where_a_term_gives_none():
    methods = {
        "filled": {"hfs": {}, "hfs_standardized": {}, "top_k": {}},
        "given": {"hfs": {"gamma": 100}, "hfs_standardized": {}, "top_k": {"auxiliary": 0}},
    }
    found = settings([own(200, 8), own(200, 32, 32), "toy-mixture"], methods=methods)
    assert [each["hfs.gamma"] for each in found] == [0.2, 100, 1, 100, 100, 100]
    assert [each["top_k.auxiliary"] for each in found] == [1 / 32, 0] * 3
    assert {each["hfs_standardized.gamma"] for each in found} == {1}
