from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from hfsweep.datasets import InputError
from hfsweep.metrics import read_codes, score

RNG = np.random.default_rng(0)
FACTORS = np.stack([np.repeat([0, 1, 2], 40), np.tile([0, 1, 2, 3], 30)], axis=1)  # sorted
CODES = (FACTORS + RNG.normal(0, 0.4, FACTORS.shape)).round(3)
SHAPES, SIZES = np.array(["cône", "cube", "sphère"])[[1, 0, 2]], np.array([2, 4.5, 10, 30])
CLEAN = "z0,z1,shape,size\n" + "".join(
    f"{a},{b},{SHAPES[s]},{SIZES[z]}\n" for (a, b), (s, z) in zip(CODES, FACTORS, strict=True)
)
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Codes, run 3\n\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",\n,,,,\n\n"),
    "case and spaces": CLEAN.replace("z0,z1,shape", " Z0 , Z1,SHAPE ").replace(",", " , "),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(form):
    Path("codes.csv").write_bytes(SAVED[form].encode())
    found = score(**read_codes("codes.csv"))
    assert found.values == pytest.approx(score(CODES, FACTORS).values)
    assert found.details["dci"]["factors"] == ["SHAPE" if "case" in form else "shape", "size"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "1,,cube,2\n", r"csv:122: z1 has no value"),
        (CLEAN + "1,inf,cube,2\n", r"csv:122: z1 is 'inf'"),
        (CLEAN + "1,1,cube,big\n", r"csv:122: size is 'big'"),
        (CLEAN + "1,1,5,cube,2\n", r"csv:122: .* more cells"),
        (CLEAN + '1,"1,234",cube,2\n', r"one decimal mark"),
        (CLEAN.replace("z1", "z0"), r"two columns are named 'z0'"),
        (CLEAN.replace("z0,z1", "a,b"), r"--codes"),
    ],
    ids=range(7),
)
def test_bad_csv(content, cause):
    Path("codes.csv").write_bytes(content.encode())
    with pytest.raises(InputError, match=cause):
        read_codes("codes.csv")


@pytest.mark.parametrize("slip", ["Cube", "cube."])
def test_labels_that_look_alike_are_two_classes_with_a_warning(slip):
    Path("codes.csv").write_bytes(f"{CLEAN}1,1,{slip},2\n".encode())
    found = score(**read_codes("codes.csv"), metrics=["mig"])
    assert "shape (4 unordered" in found.notes[1]
    assert "which count as two classes" in " ".join(found.warnings)


def test_named_columns_and_a_given_split():
    lines = CLEAN.replace("z0,z1", "a,b").splitlines()
    marks = ["split", *["train", "Test", "train"] * 40]
    Path("codes.csv").write_text("\n".join(map(",".join, zip(lines, marks, strict=True))), "utf-8")
    found = read_codes("codes.csv", codes=["B", "a"], factors=["size"])
    assert np.array_equal(found["codes_test"], CODES[1::3, ::-1])
    assert found["factor_names"] == ["size"]


def test_hdf5_with_string_factors():
    with h5py.File("codes.h5", "w") as file:
        file["codes"] = CODES
        file["factors"] = FACTORS.astype("S")
        file["factor_names"] = ["a", "b"]
    assert score(**read_codes("codes.h5")).values == score(CODES, FACTORS).values


def test_sorted_rows_are_shuffled_before_the_split():
    assert score(FACTORS, FACTORS)["dci_informativeness"] == 1


def test_a_constant_factor_is_dropped():
    assert score(CODES, np.c_[FACTORS, np.ones(120)]).values == score(CODES, FACTORS).values


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ((np.where(CODES > 3, np.nan, CODES), FACTORS), r"nan in row \d+, column 1"),
        ((CODES * np.inf, FACTORS), "inf in row 0"),
        ((CODES, FACTORS * np.nan), "factor0 has no value in any row"),
        ((CODES[:100], FACTORS), "unequal numbers of rows"),
        ((CODES.T, FACTORS), "transposed"),
        ((CODES, FACTORS.T), "transposed"),
        ((CODES.T, FACTORS.T), "transposed"),
        ((CODES[:9], FACTORS[:9]), "too few rows"),
        ((CODES, FACTORS, CODES), "both codes_test and factors_test"),
        ((CODES, FACTORS, CODES[:, :1], FACTORS), "codes_test has 1"),
        ((CODES.astype(str), FACTORS), "must hold numbers"),
        ((CODES, None), "factors that vary"),
    ],
)
def test_bad_arrays(arrays, cause):
    with pytest.raises(InputError, match=cause):
        score(*arrays)


def test_nothing_is_unpickled():
    np.savez("codes.npz", codes=CODES, factors=FACTORS.astype(object))
    with pytest.raises(InputError, match="pickled"):
        read_codes("codes.npz")


def table(**more):
    columns = {"z0": CODES[:, 0], "z1": CODES[:, 1], "shape": FACTORS[:, 0], "size": FACTORS[:, 1]}
    return pd.DataFrame(columns | more)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_row_names_and_log_variances_are_neither_codes_nor_factors(suffix, caplog):
    noise = {name: RNG.random(120) for name in ("logvar0", "z_log_var_1", "latent_logvar2", "std0")}
    frame = table(
        **noise, **{"Unnamed: 0": range(120), "sample_id": range(5, 125)}, latent_hue=FACTORS[:, 0]
    )
    getattr(frame, f"to_{suffix}")(f"codes.{suffix}")
    found = read_codes(f"codes.{suffix}")
    assert found["factor_names"] == ["shape", "size", "latent_hue"]
    assert np.array_equal(found["codes"], CODES) and "logvar0" in caplog.text


@pytest.mark.parametrize(("name", "codes"), [("mu0", ["z*"]), ("latent_angle", ["z0", "z1"])])
def test_what_may_be_a_code_is_asked_about(name, codes):
    table(**{name: RNG.random(120)}).to_csv("codes.csv")
    with pytest.raises(InputError, match=f"{name} .*--codes"):
        read_codes("codes.csv")
    assert np.array_equal(read_codes("codes.csv", codes)["codes"], CODES)


def test_arrays_are_picked_and_the_rest_named(caplog):
    parts = {
        "train_mu": CODES[:80],
        "test_mu": CODES[80:],
        "factors": FACTORS[:80],
        "test_factors": FACTORS[80:],
    }
    np.savez(
        "codes.npz",
        **parts,
        factor_names=["a", "b"],
        extra=CODES,
        hue=FACTORS[:80, 0],
        hue_test=FACTORS[80:, 0],
    )
    found = read_codes("codes.npz", ["mu"], ["b"])
    assert found["factor_names"] == ["b"] and "not read: extra" in caplog.text
    assert np.array_equal(found["factors_test"], FACTORS[80:, 1:])
    assert np.array_equal(found["codes_test"], CODES[80:])
    assert np.array_equal(
        read_codes("codes.npz", ["train_mu"], ["hue"])["factors_test"], FACTORS[80:, :1]
    )


def test_warnings_of_what_makes_a_score_mislead():
    def warnings(codes, factors):
        return " ".join(score(codes, factors, metrics=["mig"]).warnings)

    assert not warnings(CODES, FACTORS)
    assert "outlying rows" in warnings(np.where(np.arange(120)[:, None] == 7, 1e4, CODES), FACTORS)
    assert "20 latents for 2 factors" in warnings(np.c_[CODES, RNG.random((120, 18))], FACTORS)
    assert "rows 0 and 119" in warnings(np.r_[CODES[:-1], CODES[:1]], FACTORS)
    assert "nearly a class for each" in warnings(CODES, np.c_[FACTORS, RNG.permutation(120)])
    # Two copies of a factor: each latent tells all about both, so there is no gap.
    assert "the true factors would score mig 0.00" in warnings(CODES, FACTORS[:, [0, 0]])
