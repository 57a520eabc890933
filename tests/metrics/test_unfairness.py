"""Unfairness, against the authors' interventions on a predictor that is known."""

import numpy as np
import pytest

from hfsweep.datasets import InputError
from hfsweep.metrics import score
from hfsweep.metrics.unfairness import total_variation

RNG = np.random.default_rng(0)


def test_rows_of_correlated_factors_give_what_interventions_give():
    def predict(target, sensitive):
        return np.where(sensitive == 2, 0, target)

    counts = np.array([[50, 5, 1], [3, 20, 9], [2, 4, 30]])
    target, sensitive = np.repeat(np.indices((3, 3)).reshape(2, -1), counts.ravel(), axis=1)
    by_class = [np.bincount(predict(target, c), minlength=3) / len(target) for c in range(3)]
    sizes = np.bincount(sensitive) / len(target)
    expected = sizes @ abs(by_class - sizes @ by_class).sum(1) / 2
    assert total_variation(predict(target, sensitive), target, sensitive) == pytest.approx(expected)
    assert expected > 0.2 and total_variation(target, target, sensitive) == pytest.approx(0)


def test_a_shortcut_is_unfair_and_the_true_factors_are_not():
    fit, test = RNG.integers(2, size=(2, 800, 2))
    fit[:, 1] = fit[:, 0]
    found = score(fit[:, :1], fit, test[:, :1], test, metrics="unfairness")
    by_target = found.details["unfairness"]["factor_scores"]["unfairness"]
    assert [*by_target.values()] == pytest.approx([0, 0.5], abs=0.01)
    assert score(test, test, metrics="unfairness")["unfairness"] == pytest.approx(0)
    with pytest.raises(InputError, match="factor0 decides factor1"):
        score(fit, fit, metrics="unfairness")
