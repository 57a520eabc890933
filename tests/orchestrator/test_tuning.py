"""One objective for each cell, grids that grow, and choices that an extension does not disturb."""

import math
import random
from pathlib import Path

import numpy as np
import pytest

from hfsweep.datasets import InputError
from hfsweep.orchestrator import run
from hfsweep.orchestrator.report.figures.by_setting import weights
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import import_mlflow
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.made_up import made_up
from support.sweeps import interrupt_once, mlflow_runs
from support.vectors import TINY, tiny

DEFAULT = {"report": {"figures": False}}
RANGE = {"methods": {"vae": {"kl": {"beta": {"loguniform": [0.01, 100]}}}}}


def peak_at(**best):
    """MCC falls with each setting's distance from its best value, in logarithms."""

    def score(settings, seed):
        off = (math.log(settings[name.replace("_", ".")] / value) for name, value in best.items())
        return 1 / (1 + math.hypot(*off))

    return score


def tried(summary, setting):
    return sorted({*summary.results.trials[setting]})


def test_a_search_optimises_the_score_that_the_table_shows():
    def score(settings, seed):
        return {"mcc": -settings["kl.beta"], "dci_disentanglement": settings["kl.beta"]}

    summary = made_up(score, **DEFAULT, **RANGE, metrics=["mcc", "dci"], search={"budget": 6})
    (search,) = summary.sweep.plan.searches
    betas = [attempt.settings["kl.beta"] for attempt in Store().search(search[1].id).attempts()]
    assert tried(summary, "kl.beta") == [max(betas)]
    assert "of a search that had the best mean DCI-D on separate tuning seeds" in summary.setup[0]


@pytest.mark.usefixtures("no_mlflow")
def test_a_search_without_labels_uses_none():
    report = {"selection": "udr", "score": "mcc", "figures": False}
    metrics = {name: {"train_samples": 100} for name in ("mcc", "udr")}
    results = tiny(**RANGE, report=report, metrics=metrics, search={"budget": 2}, tuning_seeds=None)
    ((_, search),) = results.summary.sweep.plan.searches
    for attempt in Store().search(search.id).attempts():
        assert (attempt.score, len(attempt.trials)) == ("udr", 2)
        scores = Store().trial(attempt.trials[0]).history()["scores"]
        assert [each["metric"]["type"] for each in scores] == ["udr"]
    assert "UDR on separate tuning seeds, chosen without labels" in results.summary.setup[0]


def test_a_caption_says_when_a_grid_was_chosen_on_the_scores_that_it_shows():
    methods = TINY["methods"] | {"pca": {"encoder": "pca", "model": {"latents": [1, 2, 3]}}}
    summary = made_up(
        lambda settings, seed: settings["model.latents"] / 9, **DEFAULT, methods=methods
    )
    of_vae, of_pca = summary.setup[:2]
    assert of_vae.startswith("vae is") and "separate tuning seeds" in of_vae
    assert of_pca.startswith("pca is") and "chosen on the test scores that are reported" in of_pca


def test_a_raised_budget_ends_as_a_fresh_one():
    spec = DEFAULT | RANGE
    for budget in (3, 6, 16):
        search = {"budget": budget, "prune_from_step": 2}
        raised = made_up(peak_at(kl_beta=3), **spec, search=search)
    fresh = made_up(peak_at(kl_beta=3), "other", **spec, search=search)
    ((_, search),) = fresh.sweep.plan.searches
    assert Store().search(search.id).attempts() == Store("other").search(search.id).attempts()
    assert raised.sweep.choices == fresh.sweep.choices


def test_the_figure_of_weights_shows_the_seeds_that_chose():
    def score(settings, seed):
        return {1: 0.4, 4: 0.3}[settings["kl.beta"]] if seed >= 1000 else 0.1

    summary = made_up(score, **DEFAULT, seeds=5)
    drawn = weights(summary.cells)
    assert drawn.numbers.set_index("value")["mcc"].to_dict() == pytest.approx({1: 40, 4: 30})
    assert "tuning seeds" in drawn.caption


@pytest.mark.parametrize(
    "changes", [{}, {"race": True}, {"report": {"selection": "oracle"}, "tuning_seeds": None}]
)
def test_a_grid_grows_until_its_winner_is_inside(changes):
    methods = {"m": {"kl": {"beta": {"around": 1}}, "hfs": {"gamma": {"around": 1, "factor": 10}}}}
    summary = made_up(peak_at(kl_beta=20, hfs_gamma=0.1), **DEFAULT | changes, methods=methods)
    assert tried(summary, "kl.beta") == [0.25, 1, 4, 16, 64]
    assert tried(summary, "hfs.gamma") == [0.01, 0.1, 1, 10]
    cell = summary.table.iloc[0]
    assert (cell.configuration, cell.at_edge, cell.configurations) == (
        "hfs.gamma=0.1 kl.beta=16",
        "",
        20,
    )


@pytest.mark.parametrize(
    ("grid", "best", "values"),
    [
        ({"kl": {"beta": {"around": 1, "limits": [0.1, 20]}}}, {"kl_beta": 1e6}, [0.25, 1, 4, 16]),
        ({"model": {"latents": {"around": 4}}}, {"model_latents": 0.1}, [1, 2, 4, 8]),
        ({"top_k": {"k": {"around": 2}}, "model": {"latents": 6}}, {"top_k_k": 99}, [1, 2, 4]),
    ],
)
def test_a_grid_that_meets_its_limit_says_so(grid, best, values):
    ((name, value),) = best.items()
    setting = ".".join(name.rsplit("_", 1))
    summary = made_up(
        lambda s, _: -abs(math.log(s[setting] / value)), **DEFAULT, methods={"m": grid}
    )
    assert (tried(summary, setting), summary.table["at_edge"].item()) == (values, setting)


@pytest.mark.parametrize(
    ("beta", "cause"),
    [
        ({"around": 0}, "greater than 0"),
        ({"around": 1, "limits": [2, 3]}, "not within the limits"),
        ({"around": 1, "factor": 1.01, "limits": [1, 9]}, "raise `factor`"),
        ({"around": 1, "limit": 3}, "did you mean 'limits'"),
    ],
)
def test_a_bad_growing_grid(beta, cause):
    with pytest.raises(InputError, match=cause):
        load_spec(TINY | {"methods": {"m": {"kl": {"beta": beta}}}})


def mlflow_state():
    """The ids of the active runs and of the logged models."""
    client = import_mlflow()(f"sqlite:///{Store().mlflow_database}")
    experiment = client.get_experiment_by_name("small").experiment_id
    runs, models = client.search_runs([experiment]), client.search_logged_models([experiment])
    return {run.info.run_id for run in runs} | {model.model_id for model in models}


def test_more_seeds_change_no_choice_and_lose_no_note_or_model(capsys):
    spec = DEFAULT | {"tuning_seeds": None}
    first = tiny(**spec, seeds=[5])
    client, runs = mlflow_runs(uri := f"sqlite:///{Store().mlflow_database}", "small")
    client.set_tag(runs[first.best().trial_id].info.run_id, "mlflow.note.content", "mine")
    before = mlflow_state()
    more = tiny(**spec, seeds=6)
    assert more.summary.sweep.choices[0].rounds == first.summary.sweep.choices[0].rounds
    assert more.best().trial_id != first.best().trial_id  # so the first model no longer wins
    assert before < mlflow_state()
    tags = mlflow_runs(uri, "small")[1][first.best().trial_id].data.tags
    assert (tags["mlflow.note.content"], tags["role"], "winner" in tags) == ("mine", "shown", False)
    assert "stale" not in capsys.readouterr().err

    tiny("train.lr=0.02", **spec, seeds=1)
    assert "16 runs are stale" in capsys.readouterr().err


def test_growing_in_any_order_with_kills_ends_as_a_fresh_run_and_loses_nothing(monkeypatch):
    rng, kept = random.Random(3), set()
    sizes = {"seeds": 1, "values": 2, "budget": 2, "methods": 2}

    def spec():
        methods = {
            "grid": {"kl": {}, "train": {"lr": [1e-4, 1e-3, 3e-2, 1e-1][: sizes["values"]]}},
            "search": {"kl": {}, "train": {"lr": {"loguniform": [1e-4, 1e-1]}}},
            "same": {
                "kl": {},
                "train": {"lr": {"around": 1e-3, "factor": 10, "limits": [1e-4, 0.1]}},
            },
            "pca": {"encoder": "pca"},
        }
        chosen = dict([*methods.items()][: sizes["methods"]][::-1])  # a new one comes first
        changes = {
            "methods": chosen,
            "seeds": sizes["seeds"],
            "search": {"budget": sizes["budget"]},
        }
        return (
            TINY | DEFAULT | changes | {"tuning_seeds": 1, "resources": {"gpu": 0, "pack_size": 1}}
        )

    kills = 0
    for grown in ["", *rng.sample([*sizes] * 2, 8)]:
        sizes |= {grown: sizes[grown] + (2 if grown == "budget" else 1)} if grown else {}
        with monkeypatch.context() as patched:
            interrupt_once(patched, at_step=rng.randrange(1, 25))
            try:
                run(spec(), in_process=True)
            except KeyboardInterrupt:
                kills += 1
        results = run(spec(), in_process=True)
        assert kept <= (kept := mlflow_state())
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.has_mlflow", lambda: False)
    fresh = run(spec(), store="fresh", in_process=True)
    assert results.summary.sweep.choices == fresh.summary.sweep.choices
    assert np.array_equal(results.table["mean"], fresh.table["mean"])
    assert kills >= 3 and results.summary.sweep.former  # or this would show little
    assert not list(Path("runs/sweeps").glob("small%40*"))  # nothing was set aside
