"""How rows are cut into folds, and which rows each trial gets."""

import numpy as np
import pytest

from hfsweep.core.component import restore
from hfsweep.datasets import Correlation, Dataset, InputError, Pair, Sampler, Source
from hfsweep.datasets.sampling.view import view_of
from hfsweep.datasets.source import TEST, TRAIN, TUNING
from hfsweep.datasets.sources.derived import Subset
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.measured import MiceProteins
from hfsweep.datasets.sources.splits import Splitting
from hfsweep.datasets.toy_mixture import ToyMixture


def own(observations, factors=None, split=None, fold_seed=0, parts=None, **arrays):
    arrays |= {} if factors is None else {"factors": factors}
    arrays |= {} if parts is None else {"split": parts}
    np.savez("own.npz", observations=observations, **arrays)
    file = DataFile(path="own.npz", **({"group": "cage"} if "cage" in arrays else {}))
    return Splitting(split=split, fold_seed=fold_seed).applied_to(file)


def rows_of(data: Dataset, seed, tuning=False):
    split = view_of(data, seed, tuning).data.split
    return {*np.flatnonzero(split == TRAIN)}, {*np.flatnonzero(split == TEST)}


def said(source):
    return " ".join([*source.describe().notes, *source.describe().cautions])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_each_row_is_scored_in_one_fold_and_trained_on_in_the_others(rng):
    source = own(rng.normal(size=(120, 3)), rng.integers(3, size=(120, 2)))
    data = source.load()
    assert source.fold_count() == 5 and source.has_tuning_rows()
    views = [*(rows_of(data, seed) for seed in range(5)), rows_of(data, 3, tuning=True)]
    assert sorted(row for _, scored in views for row in scored) == list(range(120))
    assert all(training == {*range(120)} - scored for training, scored in views)
    assert rows_of(data, 7) == views[2] and rows_of(data, 8, tuning=True) == views[5]


def test_what_is_fitted_cannot_reach_the_other_rows(rng):
    data = own(rng.normal(size=(120, 3)), rng.random((120, 2))).load()
    training, scored = (np.array(sorted(rows)) for rows in rows_of(data, 1))
    seen = view_of(data, 1).training
    assert np.array_equal(seen.observations(training), data.observations(training))
    assert np.isnan(seen.factor_values(scored)).all() and (seen.factors[scored] == -1).all()
    with pytest.raises(ValueError, match="not a training row"):
        seen.observations(scored[:1])
    tied = Sampler(seen, Correlation(pairs=[Pair(*data.description.space.names)], floor=0.1))
    assert np.array_equal(np.flatnonzero(tied.chances), training)


def test_groups_stay_whole_and_classes_are_spread(rng):
    cages = np.repeat(rng.permutation(72), rng.integers(8, 16, 72))
    factors, rows = np.c_[cages % 2, cages // 2 % 3], rng.normal(size=(len(cages), 3))
    cuts = [own(rows, factors, cage=cages, fold_seed=seed).load().folds for seed in (0, 1)]
    for folds in cuts:
        assert len({*zip(cages, folds, strict=True)}) == 72
        for fold in range(-1, 5):  # each combination has twelve cages
            assert np.bincount(np.unique(cages[folds == fold]) % 6).tolist() == [2] * 6
    assert len({*zip(*cuts, strict=True)}) > 20


def test_the_id_follows_the_cut(rng):
    rows, factors = rng.normal(size=(120, 3)), rng.integers(3, size=(120, 2))
    others = rng.permutation(factors)
    ids = [
        own(rows, labels, fold_seed=seed).as_read()
        for labels, seed in [(factors, 0), (factors + 5, 0), (others, 0), (factors, 1)]
    ]
    assert ids[0] == ids[1] and ids[0] not in ids[2:]
    assert own(rows, others, split=False).as_read() == DataFile(path="own.npz").as_read() != ids[2]


def test_a_stored_record_gives_the_same_folds(rng):
    source = own(rng.normal(size=(120, 3)), rng.integers(3, size=(120, 2)), fold_seed=3)
    again = restore(Source, source.record())
    assert np.array_equal(again.load().folds, source.load().folds) and {again} == {source}


def test_only_real_data_gets_folds_unasked():
    toy = ToyMixture(rows=300)
    assert Splitting().applied_to(toy) is toy
    assert Splitting(split="folds").applied_to(toy).fold_count() == 5
    mice = Splitting().applied_to(MiceProteins())
    assert not mice.is_ready() and mice.fold_count() == 5 and mice.describe().training_rows == 872
    assert mice.identity() != Splitting(fold_seed=1).applied_to(MiceProteins()).identity()


@pytest.mark.parametrize(
    ("rows", "groups", "shown", "cause"),
    [
        (45, 45, 3, ""),
        (15, 15, 2, ""),
        (200, 4, 3, ""),
        (14, 14, 0, "14 rows"),
        (90, 2, 0, "group"),
    ],
)
def test_little_data_gets_fewer_folds(rng, rows, groups, shown, cause):
    source = own(rng.normal(size=(rows, 3)), np.arange(rows) % 2, cage=np.arange(rows) % groups)
    assert source.fold_count() == shown and cause in source.testing().shortage
    assert all(rows_of(source.load(), seed)[1] for seed in range(shown))
    if not shown:
        assert source.identity() == source.base.identity() and "rows that they trained" in said(
            source
        )


def test_copies_share_a_fold_also_in_a_subset_and_across_groups(rng):
    originals = np.r_[np.arange(200), rng.integers(200, size=50)]
    rows, factors = rng.normal(size=(200, 3))[originals], originals % 3
    whole = own(rows, factors)
    assert "repeated rows: 50" in said(whole) and "blocks" not in said(whole)
    part = Splitting().applied_to(Subset(base=whole.base, count=200))
    for data in (whole.load(), part.load()):
        firsts = data.observations(np.arange(len(data.folds)))[:, 0]
        assert len({*zip(firsts, data.folds, strict=True)}) == len({*firsts}) < len(firsts)
    folds = own(rows, factors, cage=np.arange(250) // 2).load().folds
    assert len({*zip(originals, folds, strict=True)}) == 200 and (folds[::2] == folds[1::2]).all()


@pytest.mark.parametrize("by", ["class", "value", "both", "nothing"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_file_that_is_merely_sorted_is_not_cut_into_blocks(rng, by, is_sparse):
    kind, value = rng.integers(4, size=400), rng.random(400)
    rows = np.sin(np.c_[kind, 4 * value] @ rng.normal(size=(2, 8))) + rng.normal(0, 0.05, (400, 8))
    rows = np.c_[rows, rng.random((400, 900)) < 0.005] if is_sparse else rows
    keys = {"class": [kind], "value": [value], "both": [value, kind], "nothing": [np.zeros(400)]}
    order = np.lexsort(keys[by])
    source = own(rows[order], np.c_[kind, value][order])
    assert "6 folds" in said(source) and "blocks" not in said(source)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_unnamed_subjects_in_file_order_stay_whole(rng, is_sorted):
    subjects = np.repeat(np.arange(24), rng.integers(20, 40, 24))
    kinds = np.arange(24) // 12 if is_sorted else rng.integers(2, size=24)
    rows = rng.normal(size=(24, 12))[subjects] + rng.normal(0, 0.5, (len(subjects), 12))
    source = own(rows, kinds[subjects])
    folds = source.load().folds
    assert "blocks" in said(source) and not source.describe().near_repeats
    strays = sum(
        30 * (folds[subjects == s] != np.median(folds[subjects == s])).mean() for s in range(24)
    )
    assert strays < 0.03 * len(subjects)
    assert all(len({*kinds[subjects][folds == fold]}) == 2 for fold in range(-1, 5))


def test_blocks_leave_every_class_some_rows_to_train_on(rng):
    objects = np.arange(40 * 50) // 50
    turns = rng.normal(0, 0.2, (2000, 6)).cumsum(0)
    source = own(rng.normal(size=(40, 6))[objects] + turns, objects)
    folds = source.load().folds
    assert "blocks" in said(source)
    assert np.mean([len({*folds[objects == each]}) > 1 for each in range(40)]) > 0.9


PARTS = np.array(["train", "train", "val", "test"])[np.arange(240) % 4]


def test_validation_rows_score_the_tuning_seeds(rng):
    source = own(rng.normal(size=(240, 3)), rng.integers(3, size=240), parts=PARTS)
    train, val, test = ({*np.flatnonzero(part == PARTS)} for part in ("train", "val", "test"))
    assert source.fold_count() == 0 and source.has_tuning_rows()
    assert rows_of(source.load(), 4) == (train, test)
    assert rows_of(source.load(), 4, tuning=True) == (train, val)
    assert source.as_read(labels=True) == source.base.as_read(labels=True)


def test_without_validation_rows_only_tuning_trials_give_up_training_rows(rng):
    parts, cages = np.where(np.arange(240) < 180, "train", "test"), np.arange(240) // 5
    rows, factors = rng.normal(size=(240, 3)), rng.integers(3, size=240)
    source = own(rows, factors, parts=parts, cage=cages)
    data, tuning_id = source.load(), source.testing().tuning
    training, scored = rows_of(data, 0, tuning=True)
    assert rows_of(data, 0)[0] == training | scored == {*range(180)} and len(scored) == 30
    assert not {*cages[[*training]]} & {*cages[[*scored]]}
    rows[180:], factors[180:] = rng.normal(size=(60, 3)), rng.integers(3, size=60)
    assert np.array_equal(own(rows, factors, parts=parts, cage=cages).load().folds, data.folds)
    assert own(rows, factors, parts=parts, cage=cages, fold_seed=1).testing().tuning != tuning_id


def test_rows_of_a_split_that_copy_training_rows_are_counted_and_left_out(rng):
    images = rng.integers(256, size=(240, 8, 8), dtype=np.uint8)
    images[3:64:4], images[2:10:4] = images[0:64:4], images[1:9:4]
    source = own(images, np.arange(240) % 3, parts=PARTS)
    assert "16 of its 60 test rows are copies" in said(source) and "2 more repeat" in said(source)
    assert rows_of(source.load(), 0)[1] == {*range(67, 240, 4)}
    assert np.flatnonzero(source.load().folds == TUNING).tolist() == [*range(10, 240, 4)]
    images[3::4] = images[::4]
    with pytest.raises(InputError, match=r"all 60 test rows .* `split: false`"):
        own(images, np.arange(240) % 3, parts=PARTS).describe()
