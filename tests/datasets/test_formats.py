"""The files that people really have. Each test writes one as its own tool would, and knows the answer."""

import bz2
import gzip
import io
import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet
from scipy import sparse
from scipy.io import savemat

from hfsweep.datasets import InputError
from hfsweep.datasets.formats import anndata, arrays, delimited
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics import read_codes
from support.files import contents, write_h5ad, write_matlab_7_3

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(1, (60, 5)).astype("f")
GENES, CELLS = [f"g{at}" for at in range(5)], [f"cell{at}" for at in range(60)]
KINDS = ["b", "a", "c"] * 20
TABLE = pd.DataFrame(COUNTS, CELLS, GENES)
LABELS = pd.DataFrame({"kind": KINDS}, CELLS)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, data_home):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 300)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    monkeypatch.setattr(anndata, "ENTRIES_AT_ONCE", 50)


def is_the_data(path, **settings):
    observations, labels = contents(path, **settings)
    return np.array_equal(observations, COUNTS) and labels == {"kind": KINDS}


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("where", ["X", "layers/counts", "obsm/X_pca"])
def test_anndata(store, where):
    matrices = {"X": COUNTS + 1} | {where: store(COUNTS)}
    write_h5ad("own.h5ad", matrices, LABELS.astype("category"), GENES)
    chosen = {} if where == "X" else {"observations": where}
    assert is_the_data("own.h5ad", **chosen)
    features = DataFile(path="own.h5ad", **chosen).describe().features
    assert features == (() if "obsm" in where else tuple(GENES))


def test_anndata_categories_keep_their_gaps_and_their_order():
    stage = pd.Categorical(["late", None, "early", "mid"] * 15, ["early", "mid", "late"], True)
    cluster = pd.Categorical([3, 1, 2] * 20)
    obs = pd.DataFrame({"stage": stage, "cluster": cluster}, CELLS)
    write_h5ad("own.h5ad", {"X": COUNTS, "obsm/X_vae": COUNTS[:, :2]}, obs, GENES)
    space = DataFile(path="own.h5ad").describe().space
    assert (space.values[0], space.unordered) == (("early", "mid", "late"), ("cluster",))
    assert contents("own.h5ad")[1]["stage"] == ["late", None, "early", "mid"] * 15
    found = read_codes("own.h5ad", factors=["obs/stage/codes"])
    assert np.array_equal(found["codes"], COUNTS[:, :2])
    assert found["factors"][:2, 0].tolist() == ["late", ""]


@pytest.mark.parametrize("write", [savemat, write_matlab_7_3])
def test_matlab(write):
    cells = np.array(KINDS, object)[:, None]
    write("own.mat", {"observations": COUNTS, "kind": cells, "dose": np.arange(60.0)[None] % 2})
    assert is_the_data("own.mat", factors="kind")
    assert contents("own.mat", factors="dose")[1] == {"dose": [0, 1] * 30}
    write("own.mat", {"data": {"fea": sparse.csc_array(COUNTS.T.astype(float))}})
    assert np.array_equal(contents("own.mat", rows="columns")[0], COUNTS)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zip"])
def test_compressed_tables(suffix):
    text = TABLE.join(LABELS).to_csv().encode()
    if suffix == "zip":
        with zipfile.ZipFile("own.csv.zip", "w") as archive:
            archive.writestr("own.csv", text)
    else:
        Path(f"own.csv.{suffix}").write_bytes({"gz": gzip, "bz2": bz2}[suffix].compress(text))
    assert is_the_data(f"own.csv.{suffix}", factors="kind")


@pytest.mark.parametrize("header", [{}, {"index_label": False}, {"index_label": "gene"}])
def test_genes_by_cells_with_labels_in_another_order(header):
    TABLE.T.to_csv("own.csv", **header)  # without a label, the header is one name short, as in R
    LABELS.sort_index().to_csv("cells.csv")
    assert is_the_data("own.csv", rows="columns", labels="cells.csv")
    assert DataFile(path="own.csv", rows="columns").describe().features == tuple(GENES)
    with pytest.raises(InputError, match="write `rows: columns`"):
        contents("own.csv", labels="cells.csv")


def test_labels_in_any_format():
    np.save("own.npy", COUNTS)
    LABELS.to_parquet("a.parquet")
    np.savez("b.npz", kind=KINDS)
    savemat("c.mat", {"kind": np.array(KINDS, object)})
    write_h5ad("d.h5ad", {}, LABELS, GENES)
    LABELS.to_json("e.jsonl", orient="records", lines=True)
    for path in Path().glob("?.*"):
        assert is_the_data("own.npy", labels=path), path


def test_arrays_that_come_in_two_parts_are_a_split():
    kinds = np.array(KINDS)
    np.savez(
        "own.npz", x_train=COUNTS[:45], x_test=COUNTS[45:], y_train=kinds[:45], y_test=kinds[45:]
    )
    observations, labels = contents("own.npz")
    assert np.array_equal(observations, COUNTS) and labels == {"factor0": KINDS}
    assert DataFile(path="own.npz").describe().training_rows == 45


def test_series_are_vectors_and_what_may_be_either_is_asked_about():
    series = RNG.normal(size=(8, 20, 3)).astype("f") * np.float32([1, 100, 1e-4])
    np.savez("own.npz", observations=series)
    assert np.array_equal(contents("own.npz")[0], series.reshape(8, 60))
    np.save("own.npy", RNG.random((8, 60, 17)))
    with pytest.raises(InputError, match="`kind: images` or `kind: vectors`"):
        contents("own.npy")
    assert contents("own.npy", kind="vectors")[0].shape == (8, 1020)


def shades(*names):
    for shade, name in enumerate(names, 1):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (32, 32), 10 * shade).save(name)


def test_every_type_of_image_is_read_and_other_files_are_named():
    shades(*(f"own/{at}.{suffix}" for at, suffix in enumerate(["pgm", "ppm", "tga", "pcx", "sgi"])))
    Path("own/notes.docx").touch()
    assert contents("own")[0][:, 0, 0, 0].tolist() == [10, 20, 30, 40, 50]
    assert "not read: notes.docx" in DataFile(path="own").describe().notes


def test_links_are_followed_but_not_in_circles():
    shades("own/cat/0.png", "own/cat/1.png", "kept/dog.png", "kept/fish/0.png")
    Path("own/dog").mkdir()
    for link, target in {
        "dog/0.png": "../../kept/dog.png",
        "fish": "../kept/fish",
        "cat/up": "..",
        "dog/gone.png": "x",
    }.items():
        Path("own", link).symlink_to(target)
    assert contents("own")[1] == {"class": ["cat", "cat", "dog", "fish"]}
    assert "1 files, such as dog/gone.png" in " ".join(DataFile(path="own").describe().notes)


def test_labels_in_file_names():
    shades("own/obj12__35.png", "own/obj2__360.PNG", "own/obj2__0.png", "own/cover.png")
    settings = {"names": "obj{object}__{pose}.png", "cyclic": {"pose": 360}}
    assert contents("own", **settings)[1] == {"object": [12, 2, 2], "pose": [35, 0, 0]}
    assert "1 images, such as cover.png" in " ".join(
        DataFile(path="own", **settings).describe().notes
    )
    with pytest.raises(InputError, match=r"no image is named like .* the first is cover.png"):
        contents("own", names="{a}-{b}.png")


def test_a_list_may_name_another_suffix():
    shades("own/0.png", "own/1.png")
    Path("list.txt").write_text("2\nHat\n1.jpg  1\n0.jpg -1\n")
    observations, labels = contents("own", labels="list.txt")
    assert (observations[:, 0, 0, 0].tolist(), labels) == ([20, 10], {"Hat": [1, -1]})


def test_images_in_parquet_as_hugging_face_saves_them():
    images, cells = RNG.integers(256, size=(4, 32, 32, 3), dtype=np.uint8), []
    for image in images:
        Image.fromarray(image).save(content := io.BytesIO(), "PNG")
        cells.append({"bytes": content.getvalue(), "path": None})
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    table = pa.table({"image": cells, "label": [1, 0, -1, 1], "size": [0.5, 1, 1, 2]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(metadata), "own.parquet")
    observations, labels = contents("own.parquet")
    assert np.array_equal(observations, images)
    assert labels == {"label": ["dog", "cat", None, "dog"], "size": [0.5, 1, 1, 2]}


@pytest.mark.parametrize("name", ["own.mat", "own.h5ad", "own.parquet", "own.csv.gz", "own.npy"])
def test_a_file_that_is_not_what_its_name_says(name):
    Path(name).write_bytes(b"<html>Quota exceeded</html>" * 9)
    with pytest.raises(InputError, match=f"^{name} is not a whole"):
        contents(name)


def test_a_sparse_matrix_with_an_index_out_of_range_is_refused():
    write_h5ad("own.h5ad", {"X": sparse.csr_array(COUNTS)}, LABELS, GENES)
    with h5py.File("own.h5ad", "a") as file:
        file["X/indices"][3] = 10**6
    with pytest.raises(InputError, match="not a whole"):
        contents("own.h5ad")


def test_genes_by_cells_with_numbers_that_are_no_samples():
    TABLE.T.set_axis([7, 91, 12, 5, 44]).assign(Length=range(5, 0, -1)).to_csv(
        "own.csv", index_label="gene_id"
    )
    assert np.array_equal(contents("own.csv", rows="columns", ignore="length")[0], COUNTS)


def test_images_along_the_last_axis_are_asked_about():
    images = RNG.integers(256, size=(5, 32, 32, 3), dtype=np.uint8)
    savemat("own.mat", {"X": np.moveaxis(images, 0, -1), "y": np.arange(5)[:, None] % 2})
    with pytest.raises(InputError, match="write `rows: columns`"):
        contents("own.mat")
    assert np.array_equal(contents("own.mat", rows="columns")[0], images)


def test_parquet_columns_that_are_no_measurements_may_hold_anything():
    odd = {
        "uuid": [bytes([at]) * 16 for at in range(60)],
        "tags": [[1] * (at % 3 + 1) for at in range(60)],
    }
    TABLE.join(LABELS).assign(**odd).to_parquet("own.parquet")
    assert is_the_data("own.parquet", factors="kind", ignore="tags")


def test_deep_colours_that_pillow_would_cut_are_refused():
    Path("own").mkdir()
    Path("own/0.ppm").write_bytes(b"P6 2 2 65535\n" + bytes(range(24)))
    with pytest.raises(InputError, match="16 bits would be cut to 8"):
        contents("own")
