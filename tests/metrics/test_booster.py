"""Our booster against scikit-learn's, and its trees against a search of every split."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from hfsweep.metrics import trees
from hfsweep.metrics.booster import fit_boosters

ROWS = 600


def problem(seed, classes):
    rng = np.random.default_rng(seed)
    target = rng.integers(classes, size=ROWS + 300)
    codes = target[:, None] / classes * rng.uniform(0, 1, 4) + rng.normal(0, 0.2, (len(target), 4))
    return codes.astype(np.float32), target


def with_ties(codes, target):
    codes[:] = (codes * 8).round()


def with_constant(codes, target):
    codes[:, 1] = 3


def with_duplicate(codes, target):
    codes[:, 3] = codes[:, 0]


def with_tiny_latent(codes, target):
    codes[:, 2] *= 1e-5  # many neighbours are closer than scikit-learn's threshold


def with_class_seen_once(codes, target):
    target[5] = 77


def with_class_only_in_test(codes, target):
    target[-5:] = 99


CHANGES = [
    None,
    with_ties,
    with_constant,
    with_duplicate,
    with_tiny_latent,
    with_class_seen_once,
    with_class_only_in_test,
]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("seed", "change"), list(enumerate(CHANGES)))
def test_it_agrees_with_scikit_learn(seed, change, classes):
    codes, target = problem(seed, classes)
    if change:
        change(codes, target)
    ours, theirs = (
        fit_boosters(codes[:ROWS], [target[:ROWS]], codes[ROWS:], b)[0] for b in ("fast", "sklearn")
    )
    merge = np.eye(4)
    if change is with_duplicate:  # chance shares their importance out
        merge[0, 3], merge[3, 3] = 1, 0
        assert min(ours.importance[[0, 3]]) > 0.01
    # First-round residuals take two values, so splits tie exactly and rounding picks one. On so few
    # rows that shows; the next test is the strict one.
    assert merge @ ours.importance == pytest.approx(merge @ theirs.importance, abs=0.01)
    assert (ours.predictions == theirs.predictions).mean() >= 0.93


@pytest.mark.parametrize(("seed", "change"), list(enumerate(CHANGES)))
def test_each_tree_is_as_good_as_scikit_learns(seed, change):
    codes, target = problem(seed, 3)
    if change:
        change(codes, target)
    codes, target = codes[:ROWS], target[:ROWS]
    model = GradientBoostingClassifier(random_state=0).fit(codes, target)
    data, leaves = trees.presort(codes), np.empty((2, ROWS), np.uint8)
    for chances, grown in zip(
        model.staged_predict_proba(codes), model.estimators_[1:], strict=False
    ):
        for k, tree in enumerate(grown[:3]):
            gains, rng = np.zeros(4), np.random.default_rng(0)
            trees.grow(
                data,
                (target == k) - chances[:, k],
                data.values,
                *leaves,
                gains,
                trees.workspace(data),
                rng,
            )
            theirs = ROWS * tree.tree_.compute_feature_importances(normalize=False).sum()
            assert gains.sum() == pytest.approx(theirs, rel=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_never_hide_the_best_split(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(2, 3000))
    codes = rng.normal(size=(rows, 3)).round(seed % 4).astype(np.float32)
    residuals = rng.standard_t(2, rows) + codes[:, 0] * (seed % 3) + 0.3

    def best_gain(index, depth):
        options = []
        for latent in codes[index].T if depth else ():
            order = latent.argsort()
            left = np.arange(1, len(index))
            excess = (residuals[index][order] - residuals[index].mean()).cumsum()[:-1]
            gains = (
                excess**2 * len(index) / (left * (len(index) - left)) * (np.diff(latent[order]) > 0)
            )
            if gains.any():
                options.append((gains.max(), np.split(index[order], [gains.argmax() + 1])))
        if not options:
            return 0
        gain, children = max(options, key=lambda option: option[0])
        return gain + sum(best_gain(child, depth - 1) for child in children)

    data, gains, leaves = trees.presort(codes), np.zeros(3), np.empty((2, rows), np.uint8)
    trees.grow(data, residuals, data.values, *leaves, gains, trees.workspace(data), rng)
    assert gains.sum() == pytest.approx(best_gain(np.arange(rows), 3))
    assert np.array_equal(*leaves)


def test_threads_change_nothing():
    codes, target = problem(0, 4)
    one, two = (
        fit_boosters(codes, [target, target % 2, target // 2], codes, threads=n) for n in (1, 2)
    )
    assert all(np.array_equal(a.importance, b.importance) for a, b in zip(one, two, strict=True))
