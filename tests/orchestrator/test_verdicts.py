"""Methods that are equal on new data tie, whichever groups a dataset happens to hold."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hfsweep.datasets import Dataset, Description
from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.sampling.folds import cut_into_folds
from hfsweep.datasets.sampling.view import view_of
from hfsweep.datasets.source import TEST
from hfsweep.orchestrator.report.statistics.samples import Sample, among_the_best
from hfsweep.orchestrator.spec.plan import CellEntry
from hfsweep.orchestrator.spec.settings import Tuning
from hfsweep.orchestrator.tuning.rules import RULES

RULE, GROUPS, RUNS = RULES["tuning-seeds"], 72, 600


@cache
def groups_tested(number):
    """Of a fresh dataset: by shown seed, and for tuning."""
    rng = np.random.default_rng(number)
    groups = np.repeat(np.arange(GROUPS), 2)
    about = Description(len(groups), (1,), FactorSpace.of_sizes(kind=2))
    rows, kinds = rng.random((len(groups), 1), "f4"), rng.integers(2, size=(GROUPS, 1))
    data = Dataset(about, kinds[groups], rows.__getitem__, groups=groups)
    folds = cut_into_folds(data, np.arange(len(groups)), 0).folds
    data = replace(data, folds=folds)
    views = {seed: view_of(data, seed) for seed in range(5)} | {"tuning": view_of(data, 1000, True)}
    return {key: groups[view.data.split == TEST] for key, view in views.items()}


def sole_winners(noise, gap=0):
    """A group's luck with a configuration has deviation 1, and a seed's has `noise`."""
    rng, count = np.random.default_rng(0), 0
    entry = CellEntry(None, tuple(range(10 if noise else 5)), (), spare_seeds=None if noise else 1)

    def method(tested, size, level):
        luck = rng.normal(level, 1, (size, GROUPS))

        def scores(parts):
            found = np.stack([luck[:, groups].mean(1) for groups in parts], 1)
            return found + rng.normal(0, noise, found.shape)

        winner = 0
        for heat in RULE.schedule(size, entry, Tuning()):
            winner = RULE.pick(scores([tested["tuning"]] * len(heat.seeds)), "mean")[0]
        shown = scores([tested[seed % 5] for seed in entry.seeds])[None, winner]
        folds = np.array(entry.seeds)[:, None] % 5 == np.arange(5)
        return Sample(shown, 0 * shown, RULE, "mean", folds=folds)

    for run in range(RUNS):
        tested = groups_tested(run % 60)  # each run draws the groups' luck anew
        count += sum(among_the_best([method(tested, 20, 0), method(tested, 1, gap)], 1)) == 1
    return 100 * count / RUNS


@pytest.mark.parametrize("noise", [0, 0.02, 0.2], ids=["unseeded", "steady", "noisy"])
def test_equal_methods_with_grids_of_1_and_20_seldom_give_a_sole_winner(noise):
    assert sole_winners(noise) <= 8


def test_a_true_gap_is_mostly_found():
    assert sole_winners(0.2, gap=0.7) >= 60
