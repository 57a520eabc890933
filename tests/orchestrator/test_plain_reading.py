"""A report's sentences and figures say what the numbers say. The codes are made with known scores."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from hfsweep.orchestrator.report.figures.lettering import letter
from hfsweep.orchestrator.report.figures.matching import match
from hfsweep.orchestrator.report.page.opening import in_two_groups, opening
from support.sweeps import report_of, small

SPEC = """
sweep: small
seeds: 4
data: [{dataset: own.npz, name: own}]
methods:
  sharp: {codes: [sharp0.npz, sharp1.npz, sharp2.npz, sharp3.npz]}
  half: {codes: [half0.npz, half1.npz, half2.npz, half3.npz]}
  truth: {encoder: factors}
metrics: [mcc, r2]
report: {score: [mcc, r2], statistic: mean-sd, baseline: half}
"""


def numbers(report, name):
    return pd.read_csv(io.BytesIO(report.files[f"{name}.csv"]))


@pytest.fixture
def own_codes():
    """`sharp` holds both factors, in its latents 2 and 0. `half` holds only the dose."""
    rng = np.random.default_rng(0)
    factors = np.column_stack([rng.uniform(size=900), rng.integers(3, size=900)])
    observations = rng.normal(size=(900, 5))
    np.savez("own.npz", observations=observations, factors=factors, factor_names=["dose", "site"])
    (dose, site), none = stats.zscore(factors).T, np.zeros(900)
    for seed in range(4):
        noise = rng.normal(size=(900, 3)) * (0.2 + 0.05 * seed)
        np.savez(f"sharp{seed}.npz", codes=np.column_stack([site, none, dose]) + noise)
        np.savez(f"half{seed}.npz", codes=np.column_stack([none, dose, none]) + 2 * noise)


def test_the_sentences_tables_and_figures_agree_with_the_seeds(own_codes):
    report = report_of(small(text=SPEC))
    trials = numbers(report, "trials")
    sharp, half = (
        100 * trials.loc[trials["method"] == m, "mcc"].to_numpy() for m in ("sharp", "half")
    )
    sentence = opening(report.summary)[0]
    assert "sharp leads" in sentence and "than the baseline half" in sentence
    said = [float(number) for number in re.findall(r"\d+\.\d", sentence)]
    interval = stats.ttest_rel(sharp, half).confidence_interval()
    assert said == pytest.approx([sharp.mean(), (sharp - half).mean(), *interval], abs=0.25)

    dots = numbers(report, "overview")
    assert dots.loc[dots["method"] == "half", "value"].tolist() == pytest.approx(half)

    table = numbers(report, "table")
    assert set(table.loc[table["among_best"], "method"]) == {"sharp"}  # though `truth` has 100
    assert table.groupby("method")["best_trial"].nunique().max() == 1

    each = numbers(report, "by-factor").query("score == 'mcc' and method == 'half'")
    each = each.set_index("factor")["mean"]
    assert each["dose"] > 80 and each["site"] < 15 and each.mean() == pytest.approx(half.mean())

    drawn = numbers(report, "factors-own")
    found = drawn.groupby(["method", "factor"])[["latent", "strength"]].first()
    assert found.loc["sharp", "latent"].to_dict() == {"dose": 2, "site": 0}
    assert found.loc[("half", "site"), "strength"] < 0.2
    boxes = drawn.query("method == 'sharp' and factor == 'site'")
    assert boxes["median"].tolist() == pytest.approx([-1.22, 0, 1.22], abs=0.12)

    source = report.files["table.tex"].decode()
    assert r"\label{tab:small" in source and "MCC" in source and "mcc" not in source


def test_a_lead_within_the_noise_is_not_called_one(own_codes):
    methods = "{a: {codes: [sharp0.npz, sharp3.npz]}, b: {codes: [sharp2.npz, sharp1.npz]}}"
    sweep = small(f"methods={methods}", "seeds=2", "report.baseline=b", text=SPEC)
    assert "cannot tell it from" in opening(report_of(sweep, figures=False).summary)[0]


def test_kept_steps_are_drawn():
    report = report_of(small("train.keep_steps=[2, 4]", "methods={vae: {kl: {}}}"))
    drawn = numbers(report, "steps-toy-sprites").set_index(["trial_id", "step"])["value"]
    scores = numbers(report, "scores").query("score == 'mig'").set_index(["trial_id", "step"])
    assert len(drawn) == 6 and drawn.to_dict() == pytest.approx((100 * scores["value"]).to_dict())


def test_no_latent_is_named_after_a_factor_that_it_does_not_hold():
    strength = np.array([[0.95, 0.1], [0.71, 0.0], [0.99, 0.0]])  # the decoder ignores the last
    cooler, accumulator = match(("cooler", "accumulator"), strength, np.array([True, True, False]))
    assert (cooler.latent, cooler.holds) == (0, True)
    assert (accumulator.strength, accumulator.holds) == (0.1, False)


@pytest.mark.parametrize(
    "scores, expected",
    [
        ([73, 73, 72, 74, 52, 52], True),
        ([52, 57, 61, 66, 70, 74], False),
        ([73, 73, 74, 52], False),
    ],
)
def test_seeds_in_two_groups_are_noticed(scores, expected):
    assert in_two_groups(np.array(scores, float)) == expected


def test_a_formula_in_a_label_is_drawn_as_its_letters():
    figure = Figure()
    panel = figure.subplots()
    panel.set_yticks([0], [r"$\beta$-VAE"])
    assert letter(figure) == ""
    assert panel.get_yticklabels()[0].get_text() == "β-VAE"
