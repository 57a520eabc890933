import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hfsweep.core.streams import stream
from hfsweep.datasets import (
    Correlation,
    InputError,
    Sampler,
    named_correlations,
)
from hfsweep.datasets.contracts import check_source
from hfsweep.datasets.formats import arrays, delimited, parquet
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.toy_mixture import ToyMixture
from support.sweeps import command
from support.vectors import FACTORS, ROWS

NAMES = ["size", "stain"]
FRAME = pd.DataFrame(np.c_[ROWS, FACTORS], columns=[*"abcde", *NAMES])
CSV = FRAME.to_csv(index=False)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, data_home):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    monkeypatch.setattr(parquet, "CELLS", 100)
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 1000)


def everything(source):
    data = source.load()
    rows = np.arange(data.description.rows)
    return data.observations(rows), data.factor_values(rows)


def table(text, factors=NAMES, **settings):
    Path("own.csv").write_bytes(text.encode())
    return DataFile(path="own.csv", factors=factors, **settings)


def test_every_format_gives_the_same_numbers():
    np.savez("a.npz", observations=ROWS, factors=FACTORS, factor_names=NAMES)
    np.savez(
        "b.npz", observations=np.asfortranarray(ROWS, float), factors=FACTORS, factor_names=NAMES
    )
    with h5py.File("c.h5", "w") as file:
        file["observations"], file["factors"], file["factor_names"] = ROWS, FACTORS, NAMES
    FRAME.set_axis(np.arange(300) ** 2).to_parquet("d.parquet")
    FRAME[NAMES].assign(embedding=list(ROWS)).to_parquet("e.parquet")
    FRAME.to_csv("f.csv")
    for path in sorted(Path().glob("?.*")):
        check_source(source := DataFile(path=path, factors=NAMES))
        observations, values = everything(source)
        assert observations.dtype == np.float32
        assert np.array_equal(observations, ROWS), path
        assert np.array_equal(values, FACTORS), path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        "Cells, June\n\n" + CSV.replace("\n", ",\n,,\n"),
        CSV.replace(",", "\t").replace("size", " size "),
        FRAME.assign(id=range(300), note="fine").reset_index(names="Unnamed: 0").to_csv(),
    ],
    ids=range(5),
)
def test_a_table_counts_by_its_numbers_not_its_spelling(text):
    clean, unlabelled = table(CSV).identity(), table(CSV, None).identity()
    assert table(text).identity() == clean != unlabelled == table(text, None).identity()


def test_a_text_column_is_left_out_and_named():
    about = table(FRAME.assign(donor="x").to_csv(index=False), ignore="e").describe()
    assert about.features == tuple("abcd")
    assert "no factors: donor" in about.notes[-1]


def with_line(number, line):
    lines = CSV.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_line(200, "1,,3,4,5,0,0"), "own.csv:200: b has no value"),
        (with_line(200, "1,2,NaN,4,5,0,0"), "own.csv:200: c has no value"),
        (with_line(200, "1,2,3,-inf,5,0,0"), "own.csv:200: d is '-inf'"),
        (with_line(200, "1,2,3,1e99,5,0,0"), "own.csv:200: d is '1e99'"),
        (with_line(200, "1,2,3,4,high,0,0"), "own.csv:200: e is 'high'"),
        (with_line(200, "1_0,2,3,4,5,0,0"), "own.csv:200: a is '1_0'"),
        (with_line(200, "1,2,3,4,5,0"), "own.csv:200: this row has fewer cells"),
        (with_line(200, "1,2,3,4,5,0,0,0"), "own.csv:200: this row has more cells"),
        ('a,b,size,stain\n"1,200",1,0,0\n3,2,1,1', "own.csv:2: .* may be 1200 or 1.2"),
        ("\n".join(CSV.splitlines()[:2]), "only one row"),
        (CSV.splitlines()[0], "no rows"),
        (CSV.partition("\n")[2], "own.csv:1: this row holds numbers"),
        (CSV.replace("size", "sise").replace("stain", "stein"), "did you mean 'sise'"),
    ],
    ids=range(13),
)
def test_a_bad_table_is_refused_at_its_place(text, cause):
    with pytest.raises(InputError, match=cause):
        table(text).describe()


def test_nan_in_an_array_or_a_parquet_file_is_refused_at_its_place():
    broken = FRAME.copy()
    broken.loc[250, "c"] = np.nan
    broken.to_parquet("own.parquet")
    np.savez("own.npz", observations=broken.to_numpy())
    for name, place in (
        ("own.parquet", r"row 250 \(from 0\): c"),
        ("own.npz", r"row 250 \(from 0\): column 2"),
    ):
        with pytest.raises(InputError, match=f"{place} has no value"):
            DataFile(path=name).load()


def test_a_wide_parquet_file_is_read_some_columns_at_a_time(monkeypatch):
    monkeypatch.setattr(parquet, "SLAB", 3)
    FRAME.to_parquet("own.parquet", row_group_size=130)
    assert np.array_equal(everything(DataFile(path="own.parquet", factors=NAMES))[0], ROWS)


def test_factors_may_be_missing():
    kinds = np.array(["b", "", "a", "NA"] * 75)
    sizes = FRAME["size"].where(np.arange(300) % 3 > 0)
    source = table(FRAME.assign(size=sizes, stain=kinds).to_csv(index=False))
    check_source(source)
    values = everything(source)[1]
    assert np.array_equal(values, np.c_[sizes, [1, np.nan, 0, np.nan] * 75], equal_nan=True)
    chances = Sampler(source.load(), Correlation(pairs=[NAMES], sigma=1)).chances
    assert np.array_equal(chances > 0, ~np.isnan(values).any(1))


def test_training_draws_only_the_training_rows_of_a_split():
    parts = np.array(["Train", "test", "val"] * 100)
    source = table(FRAME.assign(split=parts).to_csv(index=False))
    assert source.describe().features == tuple("abcde")
    assert np.array_equal(Sampler(source.load(), Correlation()).chances > 0, parts == "Train")
    assert source.identity() != table(CSV).identity()
    with pytest.raises(InputError, match=r"own.csv:3: split is 'hold'"):
        table(FRAME.assign(split=["train", "hold"] * 150).to_csv(index=False)).describe()


def test_a_floor_is_added_to_each_pairs_weight():
    data = ToyMixture(rows=1000).load()
    a, b, c, d = data.factors.T / 19
    weights = (np.exp(-((a - b) ** 2) / 0.02) + 0.1) * (np.exp(-((c - d) ** 2) / 0.02) + 0.1)
    tied = named_correlations(data.description)["tied"]
    assert Sampler(data, tied).chances == pytest.approx(weights / weights.sum())


@pytest.mark.parametrize(("mixing", "rank"), [("linear", 4), ("mlp", 32)])
def test_the_mixture(mixing, rank):
    check_source(source := ToyMixture(mixing=mixing))
    data, (observations, values) = source.load(), everything(source)
    assert np.corrcoef(values.T) == pytest.approx(np.eye(4), abs=0.02)
    assert np.quantile(values, [0.1, 0.9]) == pytest.approx([0.1, 0.9], abs=0.01)
    assert np.linalg.matrix_rank(observations[:2000], rtol=1e-6) == rank
    tied = Sampler(data, named_correlations(data.description)["tied"]).draw(stream(0, "t"), 50_000)
    grid = np.linspace(0, 1, 200)
    weights = np.exp(-((grid[:, None] - grid) ** 2) / 0.02) + 0.1
    exact = np.cov(np.reshape(np.meshgrid(grid, grid), (2, -1)), aweights=weights.ravel())
    assert np.corrcoef(values[tied].T)[0, 1] == pytest.approx(exact[0, 1] / exact[0, 0], abs=0.02)
    assert not np.allclose(everything(ToyMixture(mixing=mixing, seed=1))[0], observations)


def test_show_draws_vectors():
    table(FRAME.assign(size=FRAME["size"].where(FRAME["size"] > 0.1)).to_csv(index=False))
    entry, tied = (
        "{dataset: own.csv, factors: [size, stain]}",
        "{pairs: [[size, stain]], floor: 0.1}",
    )
    shown = command("data", "show", entry, "--correlation", tied, "--json")
    assert json.loads(shown.stdout)["rows"] == 300
    assert "size is missing in" in shown.stderr
    assert Image.open("dataset.png").width > 1000
