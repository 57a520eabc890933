"""Columns that would spoil a score are found, and those that only resemble them are left alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import datasets
from sklearn.decomposition import PCA

from hfsweep.datasets import InputError
from hfsweep.datasets.meaning import doubts as looking
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.meaning.survey import survey
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics import read_codes, score
from support.files import contents, write_h5ad
from support.sweeps import REFERENCE, needs_reference

pytestmark = pytest.mark.usefixtures("data_home")
ROWS, RNG = 240, np.random.default_rng(0)
NOISE = RNG.normal(size=(ROWS, 4)).round(3)
CLASS, DEPTH = RNG.integers(0, 3, ROWS), RNG.uniform(1, 9, ROWS)
KIND, AT = np.array(["ash", "elm", "oak"])[CLASS], np.arange(ROWS)


def table(rows=slice(None), **columns):
    frame = pd.DataFrame(NOISE, columns=list("abcd")).assign(**columns)
    frame.iloc[rows].to_csv("own.csv", index=False)
    return "own.csv"


def suggested(path, **settings):
    found = DataFile(path=path, **settings).describe().doubts
    return [(each.likelier.key, each.likelier.value, each.stops) for each in found]


@pytest.mark.parametrize(
    "factor, copies",
    [
        (KIND, {"code": (CLASS + 1) % 3}),
        (KIND, {"is_elm": CLASS == 1, "is_oak": 1 * (CLASS == 2)}),
        (KIND, {"code": np.where(AT % 9, CLASS, np.nan)}),
        (np.where(AT % 9, KIND, ""), {"code": np.where(AT % 9, CLASS, -1)}),
        (10.0**CLASS, {"log": CLASS}),
        (DEPTH, {"log": np.log(DEPTH), "inverse": 1 / DEPTH}),
        (DEPTH.round(2), {"log": np.log(DEPTH).round(2)}),
        (DEPTH, {"is_deep": DEPTH > 6, "sine": np.sin(DEPTH)}),
    ],
)
def test_an_input_that_a_factor_fixes_stops_a_spec_until_it_is_settled(factor, copies):
    path, said = table(truth=factor, **copies), {"factors": "truth", "missing": "mean"}
    assert suggested(path, **said) == [("ignore", [*copies], True)]
    for key, width in (("ignore", 4), ("keep", 4 + len(copies))):
        about = DataFile(path=path, **said, **{key: [*copies]}).describe()
        assert (about.doubts, about.shape) == ((), (width,))
    kept = DataFile(path=path, **said, keep=[*copies])
    assert kept.identity() == DataFile(path=path, **said).identity()


def test_a_column_of_an_array_can_be_left_out():
    np.savez("own.npz", X=np.insert(NOISE, 2, CLASS, 1), y=CLASS)
    assert suggested("own.npz") == [("ignore", ["column 2"], True)]
    assert (contents("own.npz", ignore="Column 2")[0] == NOISE.astype("f")).all()
    with pytest.raises(InputError, match="unknown column 'column 9'"):
        contents("own.npz", keep="column 9")


def test_a_code_for_a_combination_of_factors_is_a_question():
    path = table(kind=KIND, side=AT % 2, condition=2 * CLASS + AT % 2)
    assert suggested(path, factors=["kind", "side"]) == [("ignore", ["condition"], False)]


@pytest.mark.parametrize(
    "name, values",
    [
        ("acquired", 1.7e9 + 1000.5 * AT),
        ("timestamp", 1000.5 * AT),
        ("odometer", 50 + 1000.5 * AT),
        ("ticket", 1001 + 3 * AT),
        ("sown", 20_240_101 + 100 * (AT // 20)),
    ],
)
def test_a_clock_is_a_question_only_if_it_gives_the_class_away(name, values):
    clock = {name: values}
    order = slice(None) if name == "odometer" else RNG.permutation(ROWS)
    path = table(order, kind=np.sort(KIND), **clock)
    assert suggested(path, factors="kind") == [("ignore", [name], False)]
    assert suggested(table(order, kind=KIND, **clock), factors="kind") == []


def test_a_date_is_no_likely_factor_and_is_pointed_out_among_the_inputs():
    path = table(kind=KIND, sowing_date=45_000 + AT % 40)
    assert survey(Path(path), Reading()).factors.names == ("kind",)
    notes = DataFile(path=path, factors="kind").describe().notes
    assert "like times or counters: sowing_date" in " ".join(notes)


def test_a_class_with_curled_quotes_is_pointed_out():
    path = table(kind=np.where(AT, "Ada's", "Ada\u2019s"))
    assert "spell them alike" in DataFile(path=path, factors="kind").describe().cautions[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"truth": DEPTH, "near": DEPTH + 0.1 * NOISE[:, 0]},
        {"truth": AT // 1.1, "near": AT + 9 * NOISE[:, 0]},
        {"truth": np.sort(KIND), "apart": 50 * np.sort(CLASS) + NOISE[:, 0], "flat": 7},
        {"truth": np.where(AT < 2, "rare", KIND), "marker": 1 * (AT < 2)},
        {"truth": KIND, "price": (1e6 * (CLASS + 9 + NOISE[:, 0] / 9)).astype(int) + AT},
        {"truth": KIND, "day_3": CLASS + NOISE[:, 0] / 9},
        {"truth": DEPTH, "once": 1 * (DEPTH.max() == DEPTH)},
        {"truth": KIND, "rain": np.where(AT % 3, 0, 1000 + NOISE[:, 0])},
        {"truth": KIND, "dry": np.where(AT % 30, 1000 + NOISE[:, 0], 0)},
        {"truth": KIND, "log": np.log10(np.where(AT % 3, 0, DEPTH) + 1e-10)},
        {"truth": np.array([0, 1, 2, 100])[AT % 4], "heat": 95 + AT % 5},
        {"truth": KIND, "spike": np.where(AT == 5, 999, NOISE[:, 0])},
    ],
    ids=lambda columns: list(columns)[1],
)
@pytest.mark.parametrize("copied", [0, 150])
def test_honest_columns_raise_no_doubt(columns, copied):
    path = table(np.r_[AT, AT[6 : 6 + copied]], **columns)
    assert suggested(path, factors="truth") == []


def test_sparse_counts_raise_no_doubt():
    random = np.random.default_rng(1)
    rates = np.exp(random.normal(-2, 2.5, (12, 1500)) + random.normal(0, 1, 1500))
    kinds = np.minimum(random.geometric(0.4, 300) - 1, 11)
    counts = random.negative_binomial(0.5, 0.5 / (0.5 + rates[kinds]))
    np.savez("own.npz", X=counts, factors=np.c_[kinds, random.random(300)])
    assert suggested("own.npz") == []


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_classic_tables_raise_no_doubt(name):
    getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv("own.csv", index=False)
    about = DataFile(path="own.csv", factors="target").describe()
    assert not (about.doubts or about.intake.common_scale)


@needs_reference
@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{each}.npz"
            for each in ("cells", "digits", "hydraulic", "mice-proteins", "spoken-digits")
        ),
        "rna-mixtures.h5ad",
    ],
)
def test_real_files_raise_no_doubt(name):
    about = DataFile(path=REFERENCE / "real" / name).describe()
    assert (about.doubts, about.intake.common_scale) == ((), name == "cells.npz")


def coded(values, *codes):
    """Each code stands in four rows."""
    values = np.array(values, float)
    values[: 4 * len(codes)] = np.repeat(codes, 4)
    return values


@pytest.mark.parametrize(
    "honest, codes",
    [
        (NOISE[:, 0], [-999]),
        (NOISE[:, 0], [-999, 999]),
        (NOISE[:, 0], [-999.9]),
        (NOISE[:, 0], [-32768]),
        (NOISE[:, 0], [1e20]),
        (3500 + 300 * NOISE[:, 0], [9999]),
        (AT % 5 + 1, [-9, 98, 99]),
    ],
)
def test_a_code_for_missing_values_reads_as_an_empty_cell_once_it_is_named(honest, codes):
    said = {"factors": "kind", "missing": "mean"}
    wanted = contents(table(kind=KIND, x=coded(honest, *[np.nan] * len(codes))), **said)[0]
    path = table(kind=KIND, x=coded(honest, *codes))
    assert suggested(path, **said) == [("missing_values", codes, True)]
    assert (contents(path, **said, missing_values=codes)[0] == wanted).all()
    assert suggested(path, **said, missing_values=codes) == []
    assert suggested(path, **said, real_values=codes) == []


def test_a_code_that_is_an_ordinary_value_elsewhere_is_named_for_its_column():
    path = table(kind=KIND, mood=coded(AT % 5, 99), weight=60 + AT % 50)
    assert suggested(path, factors="kind") == [("missing_values", [{"mood": 99}], True)]
    found = contents(path, factors="kind", missing_values={"MOOD": 99}, missing="drop")[0]
    assert found[:, 5].tolist() == (60 + AT % 50)[4:].tolist()


def test_a_code_is_found_in_rows_that_were_not_sampled(monkeypatch):
    monkeypatch.setattr(looking, "SAMPLED_VALUES", 1)
    np.savez("own.npz", X=np.r_[np.tile(NOISE, (40, 1)), np.where(np.eye(4), -999, 0)])
    assert suggested("own.npz") == [("missing_values", [-999], True)]


@pytest.mark.parametrize("more, code", [({}, -999), ({"cyclic": {"depth": 9}}, {"depth": -999})])
def test_a_factor_may_have_such_a_code(more, code):
    path = table(depth=coded(DEPTH, -999))
    assert suggested(path, factors="depth", **more) == [("missing_values", [code], True)]
    values = DataFile(path=path, factors="depth", missing_values=code, **more).load().values
    np.testing.assert_allclose(values[:, 0], coded(DEPTH, np.nan))


def test_a_factors_code_may_have_a_mark_between_its_thousands():
    path = table(rent=[f"{each:,.2f}" for each in coded(1000 * DEPTH.round(2), -99_999)])
    assert suggested(path, factors="rent") == [("missing_values", [-99_999], True)]
    values = DataFile(path=path, factors="rent", missing_values=-99_999).load().factor_values(AT)
    np.testing.assert_allclose(values[:, 0], coded(1000 * DEPTH.round(2), np.nan))


def test_a_word_may_stand_for_a_missing_value():
    path = table(kind=np.where(AT == 9, "?", KIND), x=np.where(AT < 4, "?", NOISE[:, 0]))
    found, labels = contents(path, factors="kind", missing_values="?", missing="drop")
    assert (found[:, 4] == NOISE[4:, 0].astype("f")).all() and labels["kind"][5] is None


@pytest.mark.parametrize("classes", [CLASS, CLASS + 1, CLASS % 2])
def test_a_one_hot_array_is_one_factor(classes):
    hot = np.eye(classes.max() + 1, dtype="f")[classes]
    np.savez("own.npz", X=NOISE, y=hot)
    assert contents("own.npz")[1] == {"class": classes.tolist()}
    assert contents("own.npz", factors="class")[1] == {"class": classes.tolist()}
    parts = [f"factor{at}" for at in range(hot.shape[1])]
    assert list(contents("own.npz", keep=parts)[1]) == parts
    np.savez("codes.npz", codes=np.c_[classes + 0.01 * NOISE[:, 0], NOISE[:, 1]], factors=hot)
    assert score(**read_codes("codes.npz"), metrics=["mig"]).values["mig"] > 0.85
    assert "one-hot" in " ".join(score(NOISE, hot, metrics=["mig"]).warnings)


def test_each_set_of_dummies_is_one_factor_and_attributes_stay_apart():
    frame = pd.DataFrame({"tall": AT % 2, "old": AT // 2 % 2, "kind": KIND, "side": AT % 5 > 2})
    dummies = pd.get_dummies(frame.astype({"side": str}), columns=["kind", "side"])
    dummies.to_csv("labels.csv", index=False)
    wanted = {name: each.tolist() for name, each in frame.astype({"side": str}).items()}
    assert contents(table(), labels="labels.csv")[1] == wanted
    assert contents(table(**dummies), factors=list(dummies))[1] == wanted


def test_measures_of_quality_are_factors_only_if_they_are_named():
    quality = {"total_counts": AT, "pct_counts_mt": DEPTH, "nFeature_RNA": AT % 9}
    obs = pd.DataFrame({"kind": pd.Categorical(KIND), **quality}, [f"c{at}" for at in AT])
    write_h5ad("own.h5ad", {"X": NOISE}, obs, list("abcd"))
    assert list(contents("own.h5ad")[1]) == ["kind"]
    assert list(contents("own.h5ad", factors="pct_counts_mt")[1]) == ["pct_counts_mt"]


def pictures(pattern, are_masks):
    disc = np.hypot(*np.indices((32, 32)) - 16)
    for at in range(6):
        (path := Path("scans", pattern.format("ab"[at % 2], at))).parent.mkdir(
            parents=True, exist_ok=True
        )
        pixels = 255 * (disc < 4 + at) if are_masks else RNG.integers(0, 256, (32, 32))
        Image.fromarray(pixels.astype("u1")).save(path)


@pytest.mark.parametrize(
    "images, masks",
    [
        ("{}/s{}.png", "{}/s{}_mask.png"),
        ("{}/s ({}).png", "{}/s ({})_mask_1.png"),
        ("{}/image_{}.jpg", "{}/Mask_{}.jpg"),
        ("{}/images/{}.jpg", "{}/masks/{}.png"),
        ("{}/{}.png", "ground_truth/{}/{}_mask.png"),
    ],
)
def test_masks_are_no_samples(images, masks):
    pictures(images, are_masks=False)
    alone = DataFile(path="scans").identity()
    pictures(masks, are_masks=True)
    assert DataFile(path="scans").identity() == alone
    assert DataFile(path="scans", masks="keep").describe().rows == 12


def test_photographs_of_people_in_masks_are_samples():
    pictures("bare/{1}.png", are_masks=False)
    pictures("with_mask/{1}.png", are_masks=False)
    assert contents("scans")[1] == {"class": ["bare"] * 6 + ["with_mask"] * 6}
    assert DataFile(path="scans", masks="ignore").describe().rows == 6


MIXED = RNG.normal(size=(4 * ROWS, 12)) * 0.8 ** np.arange(12) @ RNG.normal(size=(12, 12))
COMPONENTS = PCA(10).fit_transform(MIXED)
DESIGN = np.indices((9, 6, 4)).reshape(3, -1).T


@pytest.mark.parametrize(
    "inputs, prefix, is_common, is_asked",
    [
        (COMPONENTS.round(3), "x", True, False),
        (COMPONENTS[:ROWS], "PC", True, False),
        (COMPONENTS[:ROWS], "x", False, True),
        (COMPONENTS / COMPONENTS.std(0), "x", False, False),
        (MIXED[:, MIXED.std(0).argsort()[::-1]], "x", False, False),
        (DESIGN, "x", False, False),
    ],
)
def test_only_clear_principal_components_share_a_scale_unasked(inputs, prefix, is_common, is_asked):
    pd.DataFrame(inputs).add_prefix(prefix).to_csv("own.csv", index=False)
    source = DataFile(path="own.csv")
    assert source.describe().intake.common_scale == is_common
    assert suggested("own.csv") == [("scale", "common", False)] * is_asked
    each, common = (DataFile(path="own.csv", scale=scale) for scale in ("each", "common"))
    assert each.identity() != common.identity() and not each.describe().doubts
    assert source.identity() == (common if is_common else each).identity()
