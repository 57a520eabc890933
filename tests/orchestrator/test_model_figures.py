"""The figures of each method's best model say what its codes and its decoder do."""

import numpy as np
import pytest
import torch
from scipy import stats

from hfsweep.orchestrator.report.figures.decoded import gallery, traversals
from hfsweep.orchestrator.report.figures.latents import factors
from hfsweep.orchestrator.report.figures.matching import strengths
from hfsweep.orchestrator.report.figures.overview import overview
from hfsweep.orchestrator.report.figures.winners import best_trials
from support.sweeps import summary_of
from support.vectors import FACTORS, on_vectors

RNG = np.random.default_rng(0)


def strength(latent, classes, ordered):
    return strengths(latent[:, None].astype(float), classes[:, None], [ordered]).item()


def test_a_latent_that_tells_one_class_of_four_tells_a_third_of_the_factor():
    classes, noise = np.arange(2000) % 4, RNG.normal(0, 0.01, 2000)
    for latent in (classes == 2, (classes == 2) + noise, -1 * (classes == 2)):
        assert strength(latent, classes, False) == pytest.approx((1 / 3) ** 0.5, abs=0.01)
    assert strength(np.array([3, 0, 90, 1])[classes] + noise, classes, False) == 1


@pytest.mark.parametrize("levels", [2, 5, 20])
@pytest.mark.parametrize("noise", [0.1, 1, 3])
def test_a_straight_lines_strength_is_its_correlation(levels, noise):
    classes = RNG.integers(levels, size=3000)
    latent = -stats.zscore(classes) + RNG.normal(0, noise, 3000)
    expected = abs(stats.pearsonr(latent, classes).statistic)
    assert strength(latent, classes, True) == pytest.approx(expected, abs=0.03)


def test_curves_count_and_a_cosine_tells_half_an_angle():
    classes = np.arange(2000) % 20
    assert strength(np.exp(classes), classes, True) > 0.97
    cosine = np.cos(2 * np.pi * (classes + 0.5) / 20)
    assert strength(cosine, classes, True) == pytest.approx(0.5**0.5, abs=0.03)


def test_a_latent_that_only_tells_animals_apart_holds_nothing():
    """Of 40 animals, chance gives a squared correlation of 1 / 39."""
    animals = np.arange(600) // 15
    found = strengths(RNG.normal(size=(40, 300))[animals], animals[:, None] % 2, [False])
    assert np.mean(found**2) < 2 / 39


def test_a_factor_is_drawn_against_its_closest_latent_though_another_factor_has_it_too():
    size, other = FACTORS.T
    np.savez("codes.npz", codes=np.column_stack([size, size + 0.6 * RNG.random(300)]))
    alike = np.column_stack([size, size + 0.2 * other])
    spec = on_vectors("methods={given: {codes: [codes.npz]}}", factors=alike)
    drawn = factors(best_trials(summary_of(spec))).numbers
    assert drawn.groupby("factor")["latent"].first().to_dict() == {"size": 0, "stain": 0}


def test_a_collapsed_model_holds_no_factor():
    methods = "methods={flat: {kl: {beta: 1e4}}, vae: {kl: {}}}"
    training = "train={steps: 200, batch_size: 64, lr: 0.03, schedule: cosine}"
    winners = best_trials(summary_of(on_vectors(methods, training, "model.layers=0")))
    flat, _ = winners.values()
    # What is left of its codes follows a factor closely.
    assert flat.codes.std(0).max() < 0.1
    assert strengths(flat.codes, flat.scored.factors, [True, True]).max() > 0.5
    figure, numbers, _ = factors(winners)
    best = numbers.groupby("method")["strength"].max()
    assert best["flat"] == 0 and best["vae"] > 0.5
    assert figure.axes[0].get_title("left") == "flat, collapsed" and not figure.axes[0].lines


@pytest.mark.parametrize(
    "latents, cut, rows, said",
    [
        (8, 0, 8, ""),
        (12, 0, 10, "10 of 12 latents are shown."),
        (12, 5, 7, "7 of 12 latents are shown; the decoder ignores 5."),
    ],
)
def test_traversals_call_only_those_latents_ignored_that_are(latents, cut, rows, said):
    winners = best_trials(summary_of(on_vectors(f"model={{latents: {latents}, layers: 0}}")))
    (winner,) = winners.values()
    (weight,) = (each for each in winner.vae.parameters() if each.shape == (5, latents))
    with torch.no_grad():
        weight[:] = 1 / torch.tensor(winner.codes.std(0))
        weight[:, :cut] = 0
    figure, numbers, _ = traversals(winners)
    assert len(numbers) == rows and numbers["latent"].min() >= cut
    label = " ".join(figure.axes[0].get_xlabel().split())
    assert said in label and ("ignores" in label) == bool(cut)


@pytest.mark.parametrize("draw", [gallery, traversals])
def test_all_panels_share_one_scale_of_colours(draw):
    methods = "methods={slow: {kl: {}, train: {lr: 1e-9}}, fast: {kl: {}, train: {lr: 0.3}}}"
    *panels, bar = draw(best_trials(summary_of(on_vectors(methods)))).figure.axes
    assert [panel.images[0].get_clim() for panel in panels] == [bar.get_ylim()] * 2


def test_the_overviews_bar_is_the_tables_number_where_folds_have_unequal_seeds():
    summary = summary_of(on_vectors("seeds=6"))
    by_fold = summary.results.trials.groupby("fold")["mcc"].mean()
    (bar,) = overview(summary.cells, "mcc").figure.axes[0].collections
    assert bar.get_segments()[0][0, 0] == pytest.approx(100 * by_fold.mean())
