"""Labels say what they were written to say, and rows meet the rows that they belong to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hfsweep.datasets import Correlation, InputError, Sampler
from hfsweep.datasets.formats import delimited
from hfsweep.datasets.meaning.codes import codes_of_rows
from hfsweep.datasets.sampling.labelled import LabelledRows
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics import read_codes, score
from support.files import contents
from support.sweeps import small

RNG = np.random.default_rng(0)
ROWS = RNG.random((120, 2)).round(3).astype("f")
TABLE = pd.DataFrame(ROWS, columns=["z0", "z1"])
NAMES = [f"cell{at}" for at in range(120)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, data_home):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)


def notes(path="own.csv", **settings):
    return " ".join(DataFile(path=path, **settings).describe().notes)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "classes",
    [
        ["AA", "Aa", "aa"],
        ["2,1", "2,10", "3,1"],
        ["2.1", "2.10", "3.1"],
        ["01", "1", "001"],
        ["null", "het", "None"],
        ["Na", "K", "Ca"],
        ["True", "False", "True"],
    ],
    ids=" ".join,
)
def test_a_label_is_never_changed(classes, suffix):
    getattr(TABLE.assign(kind=classes * 40), f"to_{suffix}")(path := f"own.{suffix}", index=False)
    assert contents(path, factors="KIND")[1] == {"kind": classes * 40}
    assert f"kind ({len({*classes})} " in score(**read_codes(path), metrics=["mig"]).notes[1]


def test_a_column_has_one_type_in_the_whole_file():
    doses = ["10", "20"] * 50 + ["ctrl", "10"] * 10
    TABLE.assign(dose=doses, late=[*range(5, 124), "1 200"]).to_csv("own.csv", index=False)
    observations, labels = contents("own.csv", factors="dose", unordered="dose")
    assert labels == {"dose": doses} and observations[-2:, 2].tolist() == [123, 1200]
    with pytest.raises(InputError, match=r"own.csv:102: dose is 'ctrl'.*`unordered`"):
        contents("own.csv", factors="dose")


def test_columns_may_differ_in_case_alone():
    TABLE.set_axis(["ab", "Ab"], axis=1).assign(aB=[0, 1] * 60).to_csv("own.csv", index=False)
    assert DataFile(path="own.csv", factors="aB").describe().features == ("ab", "Ab")
    with pytest.raises(InputError, match="unknown column 'AB'"):
        contents("own.csv", factors="AB")


def test_a_column_that_is_no_factor_may_hold_anything():
    np.save("own.npy", ROWS)
    pd.DataFrame({"site": [1, 2] * 60, "age": [*range(119), "unknown"]}).to_csv("own.csv")
    assert contents("own.npy", labels="own.csv", factors="site")[1] == {"site": [1, 2] * 60}


@pytest.mark.parametrize("separator", [",", " "])
def test_a_header_that_numpy_wrote(separator):
    table = np.c_[ROWS, np.arange(120) % 3]
    np.savetxt("own.txt", table, delimiter=separator, header=separator.join(["z0", "z1", "hue"]))
    found = read_codes("own.txt")
    assert np.array_equal(found["codes"], ROWS) and found["factor_names"] == ["hue"]


@pytest.mark.parametrize(("word", "total"), [("Total", np.sum), ("", np.sum), ("Mean", np.mean)])
def test_a_row_of_totals_is_no_observation(word, total):
    table = pd.DataFrame([*ROWS, total(ROWS, 0)], [*NAMES, word], ["a", "b"])
    table.to_csv("own.csv", index_label="name")
    assert np.array_equal(contents("own.csv")[0], ROWS)
    assert "own.csv:122) holds totals" in notes()


def test_missing_measurements_are_counted_and_can_be_dropped_or_filled():
    table = TABLE.assign(kind=["gone", *"ab" * 59, "a"], split=["train", "test"] * 60)
    table.loc[[0, 7], "z1"] = np.nan
    table.to_csv("own.csv", index=False)
    with pytest.raises(
        InputError, match=r"csv:2: z1 has no value, and 2 of its 120 .*`missing: drop`"
    ):
        contents("own.csv")
    kept = table.dropna()
    observations, labels = contents("own.csv", factors="kind", missing="drop")
    assert np.array_equal(observations, kept[["z0", "z1"]]) and labels["kind"] == [*kept["kind"]]
    assert "2 of its 120 rows lack a measurement" in notes(missing="drop")
    filled = contents("own.csv", missing="mean")[0]
    assert filled[[0, 7], 1] == pytest.approx([ROWS[2::2, 1].mean()] * 2)


@pytest.mark.parametrize(
    ("ours", "theirs", "names"),
    [
        ("cell_id", "cell_id", NAMES),
        ("", "barcode", NAMES),
        ("name", "cell", NAMES),
        ("id", "ID", RNG.permutation(120) + 1000),
        ("", "", range(120)),
    ],
)
def test_rows_are_matched_by_name(ours, theirs, names):
    table = TABLE.assign(kind=[*"abc"] * 40).set_axis(names)
    table[["z0", "z1"]].to_csv("own.csv", index_label=ours)
    table.sort_values("z0").to_csv("codes.csv", index_label=theirs)
    table.sort_values("z1")[["kind"]].to_csv("labels.csv", index_label=theirs)
    assert contents("own.csv", labels="labels.csv")[1] == {"kind": [*"abc"] * 40}
    assert codes_of_rows(DataFile(path="own.csv"), Path("codes.csv")) == pytest.approx(ROWS)


def test_names_that_do_not_meet_are_never_taken_by_position():
    table = TABLE.set_axis(NAMES).rename_axis("cell_id")
    table.to_csv("own.csv")
    for codes, cause in (
        (table.rename(index="{}-1".format), r"its cell_id \(cell0-1, ...\) does not name"),
        (table[2:], "no codes for 2 of the data's rows, such as the cell_id cell0"),
        (table.rename(index={"cell1": "cell0"}), "has cell0 twice"),
    ):
        codes.to_csv("codes.csv")
        with pytest.raises(InputError, match=cause):
            codes_of_rows(DataFile(path="own.csv"), Path("codes.csv"))
    TABLE.sort_values("z0").to_csv("own.csv")
    TABLE.to_csv("codes.csv")
    with pytest.raises(InputError, match="call both columns `id`"):
        codes_of_rows(DataFile(path="own.csv"), Path("codes.csv"))


def test_rows_without_labels_and_labels_without_rows_are_counted():
    TABLE.set_axis(NAMES).to_csv("own.csv")
    pd.DataFrame({"kind": [0, 1] * 60}, [*NAMES[3:], "x", "y", "z"]).to_csv("labels.csv")
    assert contents("own.csv", labels="labels.csv")[1]["kind"][:5] == [None] * 3 + [0, 1]
    said = notes(labels="labels.csv")
    assert "3 rows have no labels" in said and "3 rows of the labels match no row" in said


def test_unlabelled_test_images_are_never_trained_or_tested_on():
    for shade, name in enumerate(
        ["test/0", "test/1", *(f"train/{c}/{n}" for c in "ab" for n in "012")]
    ):
        (path := Path(f"own/{name}.png")).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (32, 32), 9 * shade).save(path)
    data = DataFile(path="own").load()
    assert contents("own")[1] == {"class": [None, None, *"aaabbb"]}
    assert np.flatnonzero(Sampler(data, Correlation()).chances).tolist() == [2, 3, 4, 5, 6, 7]
    assert sorted(np.concatenate(fit_and_test_rows(data, Correlation()))) == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(("name", "settings"), [("cage", {"group": "Cage"}), ("MouseID", {})])
def test_a_group_stays_on_one_side(name, settings):
    groups = RNG.permutation(120) // 8 + 100
    TABLE.assign(kind=groups % 2, **{name: groups}).to_csv("own.csv", index=False)
    data = DataFile(path="own.csv", factors="kind", **settings).load()
    fit, test = fit_and_test_rows(data, Correlation())
    labelled = LabelledRows(data, Sampler(data, Correlation()), "all").of_seed(0)
    assert data.description.features == ("z0", "z1") and (len(fit), len(test)) == (80, 40)
    assert not {*groups[test]} & {*groups[fit], *groups[labelled]}


def test_groups_that_are_unclear_or_cross_the_split_are_refused():
    table = TABLE.assign(patient=np.arange(120) // 10, session=np.arange(120) // 5)
    table.to_csv("own.csv")
    with pytest.raises(InputError, match="patient and session each put rows into groups"):
        contents("own.csv")
    table.assign(split=["train", "test"] * 60).to_csv("own.csv")
    with pytest.raises(InputError, match="csv:3: patient 0 is in both the training and the test"):
        contents("own.csv", group="patient")
    assert DataFile(path="own.csv", group="none").load().groups is None
    assert DataFile(path="own.csv", group="patient", ignore="split").load().split is None


def test_an_angle_is_tied_the_shorter_way_round():
    grid = np.array([(a, b) for a in range(0, 360, 30) for b in range(10)])
    TABLE.assign(angle=grid[:, 0], size=grid[:, 1]).to_csv("own.csv")
    data = DataFile(path="own.csv", factors=["angle", "size"], cyclic={"angle": 360}).load()
    apart = np.angle(np.exp(2j * np.pi * (grid[:, 0] / 360 - grid[:, 1] / 9))) / (2 * np.pi)
    weights = np.exp(-(apart**2) / 0.02)
    chances = Sampler(data, Correlation(pairs=[("angle", "size")])).chances
    assert chances == pytest.approx(weights / weights.sum())


def test_classes_are_correlated_or_ranged_over_only_in_an_order_that_is_given():
    TABLE.assign(size=["small", "large", "medium"] * 40, sex=[*"ffmm"] * 30).to_csv("own.csv")

    def trained_on(setting, order=""):
        entry = f"dataset: own.csv, factors: [size, sex], correlation: {setting}, {order}"
        recipe = small(f"data=[{{{entry}}}]", "model=dense").configurations[0].recipe
        return Sampler(recipe.dataset.load(), recipe.correlation).chances

    tied, ranged = "{pairs: [[size, sex]], sigma: 0.5}", "{holdout: {size: {min: Medium}}}"
    for setting in (tied, ranged):
        with pytest.raises(InputError, match=r"size have no order.*`order: {size: \["):
            trained_on(setting)
    order = "order: {size: [small, medium, large]}"
    weights = np.exp(-2 * (np.array([0, 1, 0.5] * 40) - [0, 0, 1, 1] * 30) ** 2)
    assert trained_on(tied, order) == pytest.approx(weights / weights.sum())
    assert (trained_on(ranged, order) > 0).tolist() == [True, False, False] * 40


KINDS = RNG.integers(4, size=120)
NUMBERS = np.arange(1, 121)


def joined(ours, theirs, index=False, **settings):
    TABLE.assign(**ours).to_csv("own.csv", index=index)
    pd.DataFrame(theirs | {"kind": KINDS}).sample(frac=1, random_state=0).to_csv(
        "labels.csv", index=index
    )
    observations, labels = contents("own.csv", labels="labels.csv", factors="kind", **settings)
    assert np.array_equal(observations, ROWS)
    return labels["kind"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"id": NUMBERS}, {"partner_id": NUMBERS[::-1], "id": NUMBERS}),
        ({"id": NUMBERS}, {"id": [f"{number:03}" for number in NUMBERS]}),
        ({"sample": 7 * NUMBERS}, {"sample_id": 7 * NUMBERS}),
        ({"subject": NUMBERS % 12, "trial": NUMBERS // 12},) * 2,
    ],
    ids=range(4),
)
@pytest.mark.parametrize("index", [False, True])
def test_shuffled_labels_find_their_rows(ours, theirs, index):
    assert joined(ours, theirs, index) == KINDS.tolist()


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ({"cell_id": NAMES}, {"sample_id": 7 * NUMBERS}, "does not name the rows"),
        ({"id": NAMES}, {"cell": [f"{name}.1" for name in NAMES]}, "does not name the rows"),
        ({"site": NUMBERS % 3}, {"site": NUMBERS % 3}, "its site is not the data's in"),
    ],
)
def test_shuffled_labels_that_cannot_be_matched_are_refused(ours, theirs, cause):
    with pytest.raises(InputError, match=cause):
        joined(ours, theirs)


def test_labels_may_have_a_row_for_each_group():
    TABLE.assign(mouse_id=NUMBERS % 12).to_csv("own.csv", index=False)
    pd.DataFrame({"mouse_id": range(11, -1, -1), "kind": [*"aab"] * 4}).to_csv(
        "labels.csv", index=False
    )
    assert contents("own.csv", labels="labels.csv")[1] == {"kind": ["baa"[n % 3] for n in NUMBERS]}
    assert DataFile(path="own.csv", labels="labels.csv").load().groups.max() == 11


def test_a_measurement_is_kept_whatever_it_is_called():
    measured = {
        "refractive_index": ROWS[:, 0],
        "NO": ROWS[:, 1],
        "uv_index": NUMBERS % 12,
        "y": -ROWS[:, 0],
    }
    pd.DataFrame(measured | {"arm": ["control"] * 10 + ["y"] * 110}).to_csv("own.csv", index=False)
    pd.DataFrame({"y": KINDS}).to_csv("labels.csv", index=False)
    source = DataFile(path="own.csv", labels="labels.csv", factors="y")
    assert source.describe().features == tuple(measured) and source.load().groups is None
    assert source.load().factors[:, 0].tolist() == KINDS.tolist()


def test_classes_that_look_like_numbers_keep_their_names_and_take_an_order():
    versions, doses = ["3.9", "3.10", "3.8"] * 40, [0.0, 10.0, 0.5] * 40
    TABLE.assign(version=versions, dose=doses, big=10**17 + NUMBERS % 3).to_parquet("own.parquet")
    order = {"version": ["3.8", "3.9", "3.10"], "dose": [10.0, 0.5, 0.0]}
    space = DataFile(path="own.parquet", factors=[*order, "big"], order=order).describe().space
    assert space.values[:2] == (("3.8", "3.9", "3.10"), ("10", "0.5", "0")) and space.sizes[2] == 3


def test_codes_of_images_are_matched_by_their_stems_or_refused():
    paths = [f"{kind}/{kind}{number}.png" for kind in ("cat", "dog") for number in range(60)]
    for path in paths:
        Path("own", path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 9).save(f"own/{path}")
    source, stems = DataFile(path="own"), [Path(path).stem for path in sorted(paths)]
    TABLE.assign(image_name=stems).sort_values("z0").to_csv("codes.csv")
    assert codes_of_rows(source, Path("codes.csv")) == pytest.approx(ROWS)
    TABLE.assign(image_name=NAMES).to_csv("codes.csv")
    with pytest.raises(InputError, match="does not name the rows"):
        codes_of_rows(source, Path("codes.csv"))
