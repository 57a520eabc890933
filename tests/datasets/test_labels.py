from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hfsweep.datasets import InputError, named_correlations
from hfsweep.datasets.sources.files import DataFile
from support.sweeps import command, small, trials_in

RNG = np.random.default_rng(0)


def images(*names):
    for shade, name in enumerate(names, 1):
        (path := Path("own", name)).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (32, 32), 10 * shade).save(path, "PNG")


def read(path="own", **settings):
    """Each factor's values, in the order in which `images` was given the files."""
    data = DataFile(path=path, **settings).load()
    space, rows = data.description.space, np.arange(data.description.rows)
    order = data.observations(rows).reshape(len(rows), -1)[:, 0].argsort()
    found = {
        n: [space.values[at][c] for c in data.factors[order, at]]
        for at, n in enumerate(space.names)
    }
    return found | ({} if data.split is None else {"(split)": data.split[order].tolist()})


def test_subfolders_are_classes_and_hidden_ones_hold_nothing():
    images("round/a.png", "round/b.png", "square/a.png")
    clean = DataFile(path="own").identity()
    images(
        "round/a.png",
        "round/b.png",
        "square/a.png",
        "round/.ipynb_checkpoints/a.png",
        "__MACOSX/a.png",
    )
    assert read() == {"class": ["round", "round", "square"]}
    assert DataFile(path="own").identity() == clean


def test_subfolders_of_a_split():
    images("train/cat/0.png", "train/dog/0.png", "test/dog/0.png")
    assert read() == {"class": ["cat", "dog", "dog"], "(split)": [0, 0, 1]}


def test_images_at_several_depths_get_no_classes_and_a_note():
    images("cat/0.png", "dog/0.png", "dog/1.png", "cover.png")
    assert read() == {} and "cover.png" in " ".join(DataFile(path="own").describe().notes)


TABLES = {
    "metadata.csv": "file_name,smiling,size\nimg/b.jpg,-1,3\nimg/a.jpg,1,5\n",
    "labels.csv": ",Unnamed: 0,id,File,smiling,size\n0,0,7,a.jpg,1,5\n1,1,9,b.jpg,-1,3\n",
    "metadata.jsonl": '{"file_name": "a.jpg", "smiling": 1, "size": 5}\n'
    '{"file_name": "b.jpg", "smiling": -1, "size": 3}\n',
    "celeba.txt": "2\nsmiling size \na.jpg  1 5\nb.jpg -1 3\n",
    "r.txt": '"smiling" "size"\n"a.jpg" 1 5\n"b.jpg" -1 3\n',
    "tabs.tsv": "smiling\tsize\na.jpg\t1\t5\nb.jpg\t-1\t3\n",
    "stems.csv": "image_id,smiling,size\na,1,5\nb,-1,3\n",
    "any.csv": "smiling,photo,size,sample_id\n1,a.jpg,5,17\n-1,b.jpg,3,4\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_other_tools_write_them(name):
    images("img/a.jpg", "img/b.jpg")
    Path("own", name).write_text(TABLES[name])
    settings = {} if name.startswith(("metadata", "labels")) else {"labels": name}
    assert read(**settings) == {"smiling": [1, -1], "size": [5, 3]}
    assert read(**settings, factors="size") == {"size": [5, 3]}


def test_a_table_for_each_split():
    images("train/a.png", "test/a.png")
    for part, size in (("train", 1), ("test", 2)):
        Path("own", part, "metadata.csv").write_text(f"file_name,size\na.png,{size}\n")
    assert read() == {"size": [1, 2], "(split)": [0, 1]}


def test_labels_beside_the_spec_and_for_an_array():
    np.save("own.npy", np.arange(60.0).reshape(30, 2))
    pd.DataFrame({"size": np.arange(30) % 3, "split": ["train", "test"] * 15}).to_csv("sizes.csv")
    assert trials_in(small("data=[{dataset: own.npy, labels: sizes.csv}]", "model=dense"))
    assert read("own.npy", labels="sizes.csv") == {"size": [0, 1, 2] * 10, "(split)": [0, 1] * 15}
    Path("sizes.csv").write_text("size,hue\n1,2\n")
    with pytest.raises(InputError, match="it has 1 rows, but the data has 30"):
        read("own.npy", labels="sizes.csv")


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ['"1,200"', '"1,200,000"'], [1200, 1_200_000]),
        (",", ['"1,200.5"', "950"], [1200.5, 950]),
        (",", ['"1,200"', "950.5"], [1200, 950.5]),
        (",", ['"1,200"', '"0,5"'], [1.2, 0.5]),
        (",", ["1 200", "950"], [1200, 950]),
        (",", ["1.200", "950"], [1.2, 950]),
        (";", ["1.200,5", "950"], [1200.5, 950]),
        (";", ["1,200", "2,500"], [1.2, 2.5]),
        (",", ['"1,200"', "950"], "csv:2: .* may be 1200 or 1.2"),
        (",", ["0.5", '"1,200"'], "csv:3: .* may be 1200 or 1.2"),
        (";", ["950", "1.200"], "csv:3: .* may be 1200 or 1.2"),
        (";", ["1,200", "950"], "csv:2: .* may be 1200 or 1.2"),
        (",", ["1,200", "950"], "csv:2: this row has more cells"),
    ],
)
def test_marks_in_numbers(separator, cells, expected):
    images("0.png", "1.png")
    rows = [("file", "size"), *((f"{row}.png", cell) for row, cell in enumerate(cells))]
    Path("own/labels.csv").write_text("\n".join(map(separator.join, rows)))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read()
    else:
        assert read() == {"size": expected}


@pytest.mark.parametrize(
    "written", ["[100, 1,000]", "[1,000]", "[10, 1,500]", "[0,01, 1]", "1,000"]
)
def test_a_number_that_yaml_would_cut_in_two(written):
    with pytest.raises(InputError, match=r"spec.yaml:4: .* may be the one number .*, or the two"):
        small(text=f"sweep: s\ndata: toy-rooms\nmethods:\n  hfs: {{hfs: {{gamma: {written}}}}}")


def test_a_tight_list_is_a_list():
    sweep = small("methods={hfs: {hfs: {gamma: [30,100,300]}}}")
    assert [arm.recipe.terms[1].gamma for arm in sweep.configurations] == [30, 100, 300]


@pytest.mark.parametrize(
    ("arrays", "settings"),
    [
        ({"labels": RNG.integers(4, size=(128, 6))}, {}),
        ({"labels": RNG.random((128, 6))}, {}),
        ({"latents_classes": RNG.integers(4, size=(128, 6))}, {}),
        ({}, {"factor_sizes": [2] * 7}),
    ],
)
def test_a_count_of_columns_makes_no_benchmark(arrays, settings):
    np.savez("own.npz", images=np.zeros((128, 32, 32), np.uint8), **arrays)
    about = DataFile(path="own.npz", **settings).describe()
    assert about.space.names[:6] == tuple(f"factor{at}" for at in range(6))
    assert list(named_correlations(about)) == ["none"]


def test_an_arrays_index_is_no_factor_and_other_arrays_are_named():
    table = np.c_[np.arange(30), np.arange(30) % 2]
    np.savez(
        "own.npz",
        observations=table * 1.0,
        factors=table,
        factor_names=["id", "kind"],
        hue=table[:, 0] % 3,
    )
    assert read("own.npz") == {"kind": [0, 1] * 15}
    assert "no factors: hue, id" in " ".join(DataFile(path="own.npz").describe().notes)
    assert read("own.npz", factors=["hue"]) == {"hue": [0, 1, 2] * 10}


def test_plan_says_what_it_understood_once_and_what_may_mislead():
    size = RNG.integers(4, size=300)
    table = pd.DataFrame(
        {"a": RNG.random(300), "b": RNG.random(300), "size": size, "twin": size // 2}
    )
    table["mass"], table["serial"] = np.r_[1e6, RNG.random(299)], RNG.permutation(300)
    table.loc[1, ["a", "b"]] = table.loc[0, ["a", "b"]]
    table.to_csv("own.csv")
    data = "{dataset: own.csv, factors: [size, twin, mass, serial], correlation: [none, {pairs: [[size, twin]]}]}"
    small(f"data=[{data}]", "model=dense")
    said = command(
        "plan", "spec.yaml", "--set", f"data=[{data}]", "--set", "model={type: dense, latents: 40}"
    ).stderr
    for part in (
        "300 vectors of 2 features",
        "its values run from 0.0",
        "size (4 ordered classes: 0, 1, 2, 3)",
        "no factors: Unnamed: 0",
        "outliers fill the range of mass",
        "such as rows 0 and 1",
        "serial has 300 values in 300 rows",
        "(size with twin)",
        "factors are correlated in the scored rows",
        "40 latents for 4 factors",
    ):
        assert said.count(part) == 1, said


def test_a_point_beside_decimal_commas_is_not_taken_for_one():
    Path("own.csv").write_text("a;b\n0,5;1.000\n1,5;1.310\n")
    with pytest.raises(InputError, match=r"csv:2: b is '1.000', which may be 1000 or 1"):
        read("own.csv")


def test_what_storing_would_flatten_is_warned_of():
    np.savez("masks.npz", images=RNG.integers(4, size=(5, 32, 32), dtype=np.uint8))
    pd.DataFrame({"time": 1.7e9 + np.arange(30) / 2, "a": RNG.random(30), "one": 1}).to_csv(
        "own.csv"
    )
    assert "nearly black" in DataFile(path="masks.npz").describe().cautions[0]
    assert "how time varies" in DataFile(path="own.csv").describe().cautions[0]


def test_a_parquet_index_is_no_feature_but_can_be_a_factor():
    pd.DataFrame({"a": np.arange(4.0), "kind": [5, 7] * 2}).set_index("kind").to_parquet(
        "own.parquet"
    )
    assert DataFile(path="own.parquet").describe().features == ("a",)
    assert read("own.parquet", factors="kind") == {"kind": [5, 7] * 2}
