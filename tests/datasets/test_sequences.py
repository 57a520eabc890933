"""`time`: the order that is read, the pairs that are drawn, and cuts that leave pairs whole."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hfsweep.datasets import Correlation, InputError, Sampler
from hfsweep.datasets.contracts import check_source
from hfsweep.datasets.sampling.view import view_of
from hfsweep.datasets.sources.derived import Split, Subset
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.splits import Folds
from hfsweep.datasets.toy_mixture import ToyMixture


def walks(groups=12, length=20):
    """In random order. `tick` is measured, and goes up by 1 only between true neighbours."""
    rng = np.random.default_rng(0)
    group, step = np.divmod(np.arange(groups * length), length)
    table = pd.DataFrame({"tick": 1000 * group + step, "noise": rng.normal(size=len(step))})
    table = table.assign(kind=rng.integers(3, size=len(step)), walk=group, t=step**2 / 2)
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def read(table, **keys):
    table.to_csv("walks.csv", index=False)
    return DataFile(path="walks.csv", **{"factors": ["kind"], "group": "walk", "time": "t"} | keys)


def drawn_pairs(data, correlation=None):
    """Every pair that can be drawn, by its ticks."""
    rows = Sampler(data, correlation or Correlation()).draw_pairs(np.random.default_rng(0), 20_000)
    return {*zip(*(data.observations(each)[:, 0].tolist() for each in rows), strict=True)}


def true_pairs(ticks):
    ticks = {*ticks.tolist()}
    return {(tick, tick + 1) for tick in ticks if tick + 1 in ticks}


@pytest.mark.parametrize("form", ["numbers", "dates", "row"])
def test_pairs_are_the_neighbours_within_each_group(form):
    table = walks()
    if form == "dates":
        table["t"] = pd.Timestamp("2024-02-28 23:00") + pd.to_timedelta(table["t"], "h")
    if form == "row":  # the groups take turns
        table = table.sort_values("t").drop(columns="t")
    source = read(table, time="row" if form == "row" else "t")
    check_source(source)
    assert source.describe().features == ("tick", "noise")
    assert drawn_pairs(source.load()) == true_pairs(table["tick"])


@pytest.mark.parametrize("groups", [12, 1])
def test_no_pair_touches_a_scored_held_out_or_dropped_row(groups):
    table = walks(groups, 240 // groups)
    table.loc[:9, "noise"] = np.nan
    source = read(
        table, missing="drop", **{"group": "none", "ignore": "walk"} if groups == 1 else {}
    )
    table, whole = table.dropna(), Folds(base=source).load()
    for seed in (0, 1):
        data = view_of(whole, seed).training
        allowed = table["tick"][(whole.folds != seed) & (table["kind"] != 2)]
        assert drawn_pairs(data, Correlation(holdout=[[("kind", [2])]])) == true_pairs(allowed)


@pytest.mark.parametrize(
    "cut",
    [lambda s: Folds(base=s), lambda s: Split(base=s), lambda s: Subset(base=s, count=200)],
    ids=["folds", "split", "subset"],
)
def test_a_single_sequence_is_cut_so_that_its_pairs_survive(cut):
    data = view_of(cut(read(walks(1, 600), group="none", ignore="walk")).load(), 0).training
    ticks = data.observations(data.rows_to_train_on())[:, 0]
    assert drawn_pairs(data) == true_pairs(ticks)
    assert len(ticks) < 600 and len(true_pairs(ticks)) > 0.94 * len(ticks)


def test_pairs_follow_the_correlation():
    data = ToyMixture(motion=0.01, rows=20_000).load()
    sampler = Sampler(data, Correlation(pairs=[("s0", "s1")], sigma=0.2))
    rng = np.random.default_rng(0)
    alone, paired = (
        np.corrcoef(data.values[rows.ravel(), :2].T)[0, 1]
        for rows in (sampler.draw(rng, 40_000), sampler.draw_pairs(rng, 20_000))
    )
    assert alone > 0.7 and paired == pytest.approx(alone, abs=0.02)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"group": "none"}, "second time in one sequence.*`group`"),
        ({"t": lambda table: table["t"].mask(table.index == 3)}, {}, "t has no value"),
        ({"t": "noon"}, {}, "must be a number, or a date"),
        ({"walk": lambda table: table.index}, {}, "each group has one row"),
        ({"row": "a"}, {"time": "row"}, "order of the file or the column"),
        ({}, {"time": "tt"}, "tt"),
    ],
)
def test_a_time_that_orders_nothing_is_refused(change, keys, message):
    with pytest.raises(InputError, match=message):
        read(walks().assign(**change), **keys).describe()


def test_the_moving_mixture_takes_laplace_steps_and_its_control_has_the_same_rows():
    moving, shuffled = (ToyMixture(motion=0.01, shuffled=s).load() for s in (False, True))

    def steps(data):
        rows = Sampler(data, Correlation()).draw_pairs(np.random.default_rng(0), 20_000)
        return data.values[rows[1]] - data.values[rows[0]]

    assert abs(steps(moving)).mean() == pytest.approx(0.01, rel=0.03)
    assert steps(moving).std() == pytest.approx(0.01 * 2**0.5, rel=0.03)
    assert abs(steps(shuffled)).mean() == pytest.approx(1 / 3, rel=0.03)  # of independent uniforms
    assert np.array_equal(np.sort(moving.values, 0), np.sort(shuffled.values, 0))
    assert ToyMixture(motion=0.01).identity() != ToyMixture(motion=0.01, shuffled=True).identity()
    check_source(ToyMixture(motion=1, rows=110))


def test_numbered_frames_follow_each_other_as_they_are_counted():
    Path("film").mkdir()
    for at in range(12):
        Image.new("L", (32, 32), at).save(f"film/frame{at}.png")
    data = DataFile(path="film", time="row").load()
    assert data.observations(data.times.argsort())[:, 0, 0, 0].tolist() == list(range(12))
