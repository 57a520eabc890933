"""Baselines, bold type, pooling and tuning, on made-up scores; and what a page says of them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hfsweep.datasets import InputError
from hfsweep.metrics import score
from hfsweep.orchestrator import run
from hfsweep.orchestrator.report.figures import illustrate
from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.statistics import pooling
from hfsweep.orchestrator.report.statistics.samples import median
from hfsweep.orchestrator.report.tables.typesetting import engine_note, escape
from support.made_up import made_up
from support.vectors import TINY, tiny

RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 1, (3, 10))


def cells_of(scores, **report):
    """From {(dataset, method): [configurations, seeds]}. HFS always likes the first configuration."""
    scores = {key: np.atleast_2d(values) for key, values in scores.items()}
    cells = made_up(
        lambda settings, seed: {"mcc": 0.5, "hfs": settings["kl.beta"]},
        seeds=10,
        data=[TINY["data"][0] | {"name": d, "seed": ord(d)} for d in dict(scores.keys())],
        methods={m: {"kl": {"beta": [*range(1, len(v) + 1)]}} for (_, m), v in scores.items()},
        metrics=["mcc", "hfs"],
        tuning_seeds=None,
        report={"selection": "oracle"} | report,
    ).cells
    rows = cells.trials[["dataset", "method", "kl.beta", "seed"]].to_numpy()
    values = [scores[d, m][int(beta) - 1, seed] / 100 for d, m, beta, seed in rows]
    return replace(cells, trials=cells.trials.assign(mcc=values))


def test_the_median_is_numpys():
    values = np.where(RNG.random((50, 7)) < 0.3, np.nan, RNG.random((50, 7)))
    assert np.array_equal(median(values), np.nanmedian(values, axis=-1))
    assert np.isnan(median(np.full(3, np.nan)))


def test_bold_is_the_best_and_those_not_told_from_it():
    scores = {
        ("d", "best"): 80 + 5 * NOISE[0],
        ("d", "near"): 79 + 5 * NOISE[1],
        ("d", "far"): 60 + 5 * NOISE[2],
    }
    assert cells_of(scores).table()["among_best"].tolist() == [True, True, False]


def test_differences_from_each_columns_best_baseline_and_their_mean():
    levels = {
        ("d", "ours"): 90,
        ("d", "a"): 70,
        ("d", "b"): 80,
        ("e", "ours"): 60,
        ("e", "a"): 64,
        ("e", "b"): 10,
    }
    cells = cells_of(
        {key: level + NOISE[0] for key, level in levels.items()},
        baseline=["a", "b"],
    )
    assert cells.comparisons()[["difference", "low", "high"]].to_numpy() == pytest.approx(
        np.array([[10] * 3, [-4] * 3])
    )
    own, gain = pooling.pooled_scores(cells, "mcc").query("method == 'ours'").itertuples()
    assert (own.value, gain.value, gain.low) == pytest.approx((75 + NOISE[0].mean(), 3, 3))
    # Both columns have the same noise, so the second tells nothing more.
    assert own.high - own.low == pytest.approx(2 * 2.262 * NOISE[0].std(ddof=1) / 10**0.5, rel=0.06)


def test_how_hard_a_method_is_to_tune():
    grids = {("d", "m"): np.c_[[50, 89, 90]] + NOISE[0], ("e", "m"): np.c_[[70, 40, 10]] + NOISE[0]}
    found = pooling.tuning(cells_of(grids), ["hfs"], 2).set_index("measure")["value"]
    assert found.to_dict() == pytest.approx(
        {"within 2 of the best": 1.5, "hfs": -20, "at random": (-41 / 3 - 30) / 2}
    )


@pytest.mark.usefixtures("no_mlflow")
def test_a_sweep_takes_its_weights_from_a_pilot():
    pilot = {
        "sweep": "pilot",
        "data": "toy-mixture",
        "seeds": [7],
        "train": {"steps": 30, "lr": [1e-9, 1e-2]},
    }
    pilot |= {"methods": {"vae": {"kl": {}}}, "metrics": {"reconstruction": {"train_samples": 50}}}
    pilot |= {"report": {"figures": False}, "tuning_seeds": 1}
    final = pilot | {"sweep": "final", "tuned_on": "pilot", "seeds": 2}
    with pytest.raises(InputError, match="no other sweep named pilot"):
        run(final, in_process=True)
    run(pilot, in_process=True)
    assert run(final, in_process=True).trials["configuration"].tolist() == ["train.lr=0.01"] * 2
    with pytest.raises(InputError, match=r"chose train\.lr=0\.01, which is not"):
        run(final | {"train": {"steps": 30, "lr": [1, 2]}}, in_process=True)


@pytest.mark.parametrize(
    ("rule", "seeds", "reused"),
    [
        ("oracle", [6, 7, 8], 2),
        ("oracle", [8, 9], 0),
        ("held-out-seeds", [6, 7], 1),
        ("held-out-seeds", [7, 8], 0),
        ("tuning-seeds", [6, 7], 0),
        ("tuning-seeds", [1000, 1], 1),
    ],
)
def test_a_table_says_if_its_pilot_chose_on_the_trials_that_it_shows(rule, seeds, reused):
    def summary(**changes):
        return made_up(lambda settings, seed: settings["kl.beta"] / 10, **changes)

    tuning_seeds = 1 if rule == "tuning-seeds" else None
    summary(sweep="pilot", seeds=[6, 7], report={"selection": rule}, tuning_seeds=tuning_seeds)
    for name, pilot in (("next", "pilot"), ("last", "next")):
        found = summary(sweep=name, tuned_on=pilot, seeds=seeds)
        warning = f"chose on {reused} of the very trials shown here, so give this spec other seeds"
        assert [warning in note for note in found.setup if "Warning" in note] == [True][:reused]
        assert ("on these very scores" in " ".join(opening(found))) == bool(reused)


def test_a_table_says_that_it_shows_half_the_seeds_though_a_pilot_chose():
    made_up(lambda settings, seed: settings["kl.beta"] / 10, sweep="pilot")
    halved = {"report": {"selection": "held-out-seeds"}, "tuning_seeds": None, "seeds": 4}
    found = made_up(lambda *_: 0.5, tuned_on="pilot", **halved)
    assert found.table["n"].item() == 2
    assert "Only the second half of the seeds is shown." in found.setup


@pytest.mark.parametrize(
    ("label", "source"),
    [
        (r"$\beta$-VAE, $\gamma_{max}=3$", r"$\beta$-VAE, $\gamma_{max}=3$"),
        (r"$\input{x}$ $5 or $6", r"\$\textbackslash{}input\{x\}\$ \$5 or \$6"),
        ("λ Ω é ő ±", r"$\lambda$ $\Omega$ \'{e} \H{o} $\pm$"),
    ],
)
def test_labels_in_latex(label, source):
    assert (escape(label), engine_note(escape(label))) == (source, "")
    assert "XeLaTeX" in engine_note(escape(f"{label} 变分"))


def test_scores_of_noise_are_at_chance_and_others_are_not():
    factors, metrics = RNG.integers(4, size=(900, 3)), ["dci", "mig", "mcc", "r2", "sap"]
    for signal, expected in ((0, True), (1, False)):
        found = score(signal * factors + RNG.normal(size=(900, 3)), factors, metrics=metrics)
        assert {
            name: bool(each["at_chance"]) for name, each in found.details.items()
        } == dict.fromkeys(metrics, expected)


@pytest.mark.usefixtures("no_mlflow")
def test_flags_and_failure_counts():
    np.save("noise.npy", RNG.normal(size=(3000, 2)))
    np.save("flat.npy", np.ones((3000, 2)))
    methods = {
        "noise": {"codes": "noise.npy"},
        "flat": {"codes": "flat.npy"},
        "vae": {"kl": {"beta": [1, 1e300]}},
    }
    results = tiny(methods=methods, data={"dataset": "toy-mixture", "rows": 3000}, tuning_seeds=2)
    noise, flat, vae = (row[1] for row in results.summary.tables[0].rows)
    assert "at chance" in noise and "1 collapsed" in flat and "2 failed" in vae
    assert set(
        re.findall(r"(\d+) failed", Path("runs/sweeps/small/report/report.html").read_text())
    ) == {"2"}


@pytest.mark.usefixtures("no_mlflow")
def test_only_what_changed_is_drawn_and_a_full_page_links_to_the_rest(monkeypatch):
    def drawn(*overrides):
        names.clear()
        tiny(*overrides, methods={"vae": {"kl": {"beta": [1, 4]}}}, report={"figures": True})
        return set(names)

    def noting(job):
        names.append(job.name)
        return render(job)

    names, render, folder = [], illustrate._render, Path("runs/sweeps/small/report")
    monkeypatch.setattr(illustrate, "_render", noting)
    assert {"weights-toy-mixture", "supports-toy-mixture"} <= drawn()
    (folder / "supports-toy-mixture.pdf").write_bytes(b"cut")
    monkeypatch.setattr("hfsweep.orchestrator.report.page.render.PAGE_BYTES", 150_000)
    assert drawn() == {"supports-toy-mixture"}
    page = (folder / "report.html").read_text()
    linked = re.findall(r'href="([\w-]+\.p..)"', page)
    assert len(page) < 150_000 and linked and all((folder / name).exists() for name in linked)
    assert "weights-toy-mixture" in drawn("metrics.mcc.test_samples=77")
