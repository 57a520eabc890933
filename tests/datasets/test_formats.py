"""The files that people really have. Each test writes one as its own tool would, and knows the answer."""

import bz2
import csv
import gzip
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from safetensors.torch import save_file
from scipy import sparse
from scipy.io import mmwrite, savemat

from hfsweep.datasets import InputError
from hfsweep.datasets.formats import arrays, delimited, tenx
from hfsweep.datasets.formats import sparse as sparse_format
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.meaning.survey import survey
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
    monkeypatch.setattr(sparse_format, "ENTRIES_AT_ONCE", 50)
    monkeypatch.setattr(tenx, "BYTES_AT_ONCE", 200)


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


@pytest.mark.parametrize(
    "name",
    [f"own.{end}" for end in ("mat", "h5ad", "parquet", "csv.gz", "npy", "xlsx", "safetensors")],
)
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


def notes(path, **settings):
    return " ".join(DataFile(path=path, **settings).describe().notes)


def write_10x(form, counts=COUNTS, names=GENES, kinds=("Gene Expression",) * 5):
    """As Cell Ranger does, or as GEO and SciPy leave it."""
    matrix, ids = sparse.csc_array(counts.T.astype(np.int32)), [f"E{at}" for at in range(5)]
    if form.endswith(".h5"):
        lists = {"features/id": ids, "features/name": names, "features/feature_type": kinds}
        lists = {"genes": ids, "gene_names": names} if form == "v2.h5" else lists
        with h5py.File(form, "w") as file:
            group = file.create_group("GRCh38" if form == "v2.h5" else "matrix")
            group.update({p: getattr(matrix, p) for p in ("data", "indices", "indptr", "shape")})
            group.update({k: np.array(v, "S") for k, v in (lists | {"barcodes": CELLS}).items()})
        return form
    mmwrite(content := io.BytesIO(), matrix.tocsr() if form == "geo" else matrix, "a comment")
    files = {"matrix.mtx": content.getvalue().decode(), "barcodes.tsv": "\n".join(CELLS)}
    if form == "v2":
        files["genes.tsv"] = "\n".join(map("\t".join, zip(ids, names, strict=True)))
    else:
        files["features.tsv"] = "\n".join(map("\t".join, zip(ids, names, kinds, strict=True)))
    Path(form).mkdir()
    for name, text in files.items():
        if form == "v3":
            Path(form, f"{name}.gz").write_bytes(gzip.compress(text.encode()))
        else:
            Path(form, "GSM1_" * (form == "geo") + name).write_text(text + "\n", newline="\r\n")
    return form


@pytest.mark.parametrize("form", ["v3", "v2", "geo", "v3.h5", "v2.h5"])
def test_10x(form):
    path = write_10x(form, names=["a", "b", "a", "c", "a"])
    LABELS.sort_index().to_csv("cells.csv", index_label="barcode")
    assert is_the_data(path, labels="cells.csv")
    assert DataFile(path=path).describe().features == ("a", "b", "a-1", "c", "a-2")
    assert survey(Path(path), Reading()).are_counts


@pytest.mark.parametrize("form", ["v3", "v3.h5"])
def test_10x_guides_are_no_genes(form):
    path = write_10x(form, kinds=["Gene Expression"] * 3 + ["CRISPR Guide Capture"] * 2)
    assert np.array_equal(contents(path)[0], COUNTS[:, :3])
    assert "not read: CRISPR Guide Capture" in notes(path)
    assert np.array_equal(contents(path, observations="crispr guide capture")[0], COUNTS[:, 3:])


@pytest.mark.parametrize(
    "name, change, message",
    [
        ("matrix.mtx", lambda lines: lines[:-3], "has .* of its .* entries"),
        ("matrix.mtx", lambda lines: [*lines[:-1], "6 1 1"], "damaged"),
        ("barcodes.tsv", lambda lines: ["barcode", *lines], "61 barcodes"),
        ("other.mtx", lambda lines: lines, "join your samples"),
    ],
)
def test_a_10x_folder_that_does_not_fit_together(name, change, message):
    file = Path(write_10x("v2"), name)
    file.touch()
    file.write_text("\n".join(change(file.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        contents("v2")


def test_a_10x_matrix_needs_its_folder():
    write_10x("v2")
    with pytest.raises(InputError, match="give the path of its folder"):
        contents("v2/matrix.mtx")
    Path("v2/genes.tsv").unlink()
    with pytest.raises(InputError, match=r"no features\.tsv"):
        contents("v2")


def write_parts(sizes, table=None):
    table, start = TABLE.join(LABELS).reset_index(drop=True) if table is None else table, 0
    for name, size in sizes.items():
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        table[start : (start := start + size)].to_parquet(Path("own", name))


def test_parquet_shards_are_one_table():
    write_parts({f"data/train-{at:05}-of-00003.parquet": 20 for at in range(3)})
    Path("own/README.md").touch()
    assert is_the_data("own", factors="kind")
    assert DataFile(path="own").describe().training_rows is None
    assert "only one part" in notes("own/data/train-00001-of-00003.parquet")
    Path("own/data/train-00001-of-00003.parquet").unlink()
    with pytest.raises(InputError, match="only 2 of the 3 files"):
        contents("own")


@pytest.mark.parametrize("name", ["{}-00000-of-00001.parquet", "{}/0.parquet", "own_{}.pq"])
def test_the_names_of_shards_are_a_split(name):
    write_parts({name.format(p): n for p, n in {"train": 40, "validation": 8, "test": 12}.items()})
    assert is_the_data("own", factors="kind")
    assert "40 rows to train and fit on and 12 to test on; 8 are validation" in notes("own")


def test_parts_may_differ_as_their_writers_leave_them():
    write_parts({f"part.{at}.parquet": 5 * (at != 3) for at in range(13)})
    second = pd.read_parquet("own/part.1.parquet").astype({"g0": int}).set_axis([4, 1, 7, 2, 9])
    second.iloc[:, ::-1].to_parquet("own/part.1.parquet")
    write_parts({"_temporary/part.0.parquet": 5})
    assert is_the_data("own", factors="kind")


def test_each_part_may_have_categories_of_its_own():
    for at, part in enumerate((slice(2), slice(2, None))):
        table = TABLE.join(LABELS)[part].astype({"kind": "category"})
        write_parts({f"{at}.parquet": len(table)}, table)
    assert is_the_data("own", factors="kind")


def test_partitions_are_columns():
    table = TABLE.assign(kind=["a/b", None, "c d"] * 20, dose=[2, 10] * 30)
    parquet.write_to_dataset(pa.Table.from_pandas(table), "own", ["kind", "dose"])
    observations, labels = contents("own", factors=["kind", "dose"])
    order = [
        CELLS.index(name)
        for name in DataFile(path="own", factors=["kind", "dose"]).row_names()["__index_level_0__"]
    ]
    assert sorted(order) == list(range(60)) and np.array_equal(observations, COUNTS[order])
    assert labels["kind"] == [["a/b", None, "c d"][row % 3] for row in order]
    assert labels["dose"] == table.dose.iloc[order].tolist()


@pytest.mark.parametrize(
    "name, table, message",
    [
        ("train-2.parquet", LABELS, "not parts of one table: only one has the column g0"),
        ("train-2.parquet", TABLE.assign(kind=1.5), "not parts of one table: .*kind"),
        ("train-2.parquet", TABLE.assign(kind="a", g1=np.nan), "train-2.parquet: row 0 .* g1"),
        ("extra.parquet", None, "extra.parquet is not named train"),
        ("copy/train-1.parquet", None, "in both ./ and copy/"),
    ],
)
def test_parquet_files_that_are_no_parts_of_one_table(name, table, message):
    write_parts({"train-1.parquet": 30})
    write_parts({name: 30}, table)
    with pytest.raises(InputError, match=message):
        contents("own", factors="kind")


def test_no_advice_names_one_of_several_tables():
    Path("own").mkdir()
    for name in "ab":
        TABLE.to_csv(f"own/{name}.csv")
    with pytest.raises(InputError, match="join those first") as refusal:
        contents("own")
    assert "a.csv" not in str(refusal.value)
    with pytest.raises(InputError, match="join its tables"):
        contents(shutil.make_archive("own.csv", "zip", "own"))
    TABLE.to_parquet("own/c.parquet")
    assert "b.csv is no Parquet file, and is not read" in notes("own")


def test_observations_names_a_column_of_lists():
    ragged = [[1] * (at % 3) for at in range(60)]
    table = LABELS.assign(tokens=ragged, other=list(COUNTS + 1), embedding=list(COUNTS))
    table.to_parquet("own.parquet")
    table.to_json("own.jsonl", orient="records", lines=True)
    for path in ("own.parquet", "own.jsonl"):
        assert is_the_data(path, observations="Embedding")
    with pytest.raises(InputError, match="did you mean 'embedding'"):
        contents("own.parquet", observations="embeddings")


def test_a_row_without_its_list_lacks_measurements():
    LABELS.assign(age=0.5, embedding=[None, *COUNTS[1:]]).to_parquet("own.parquet")
    observations = contents("own.parquet", factors="kind", missing="drop")[0]
    assert np.array_equal(observations[:, 1:], COUNTS[1:])


def test_a_struct_with_names_is_no_class_label():
    table = pa.Table.from_pandas(TABLE.join(LABELS).assign(people=[{"names": "Ada"}] * 60))
    features = {"people": {"names": {"dtype": "string", "_type": "Value"}}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(metadata), "own.parquet")
    assert is_the_data("own.parquet", factors="kind")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int64])
def test_tensors(dtype):
    tensor = torch.tensor(COUNTS).to(dtype)
    LABELS.to_csv("labels.csv", index=False)
    save_file({"activations": tensor}, "own.safetensors")
    torch.save(tensor.T.contiguous().T.requires_grad_(dtype == torch.float32), "own.pt")
    torch.save({"layer": {"out": tensor}, "kind": KINDS, "step": 3}, "dict.pt")
    torch.save(tensor.half(), "old.pth", _use_new_zipfile_serialization=False)
    for path in ("own.safetensors", "own.pt", "old.pth"):
        assert is_the_data(path, labels="labels.csv"), path
    assert is_the_data("dict.pt", factors="kind")


def test_a_pt_file_runs_no_code():
    class Touches:
        def __reduce__(self):
            return Path.touch, (Path("touched"),)

    torch.save({"x": torch.tensor(COUNTS), "more": Touches()}, "own.pt")
    with pytest.raises(InputError, match="holds more than tensors"):
        contents("own.pt")
    assert not Path("touched").exists()


def test_workbooks():
    with pd.ExcelWriter("own.xlsx") as book:
        pd.DataFrame(["Measured in May", "by Ada"]).to_excel(book, sheet_name="Notes", index=False)
        TABLE.join(LABELS).to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Counts\nof May"
        book.sheets["Data"].merge_cells("A1:H1")
    assert is_the_data("own.xlsx", factors="kind")
    assert "the sheet Data of own.xlsx is read, and not Notes" in notes("own.xlsx")
    book = openpyxl.load_workbook("own.xlsx")
    book["Data"]["D9"] = "oops"
    book.save("own.xlsx")
    with pytest.raises(InputError, match=r"^own.xlsx:9: g1 is 'oops'"):
        contents("own.xlsx", factors="kind")


def test_several_sheets_are_asked_about():
    with pd.ExcelWriter("own.xlsx") as book:
        TABLE.to_excel(book, sheet_name="2024", index_label="id")
        LABELS.sort_index().to_excel(book, sheet_name="Cells", index_label="id")
    with pytest.raises(InputError, match="2024, Cells each hold a table; name one as `sheet`"):
        contents("own.xlsx")
    assert is_the_data("own.xlsx", sheet=2024, labels="own.xlsx", labels_sheet="cells")


def test_a_label_that_is_merged_over_rows_is_each_rows():
    index = pd.MultiIndex.from_arrays([sorted(KINDS), range(60)], names=["kind", "id"])
    TABLE.set_axis(index).to_excel("own.xlsx")
    observations, labels = contents("own.xlsx", factors="kind")
    assert np.array_equal(observations, COUNTS) and labels == {"kind": sorted(KINDS)}


def test_a_workbook_names_the_extra_that_it_needs(monkeypatch):
    TABLE.to_excel("own.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=re.escape("hfsweep[excel]")):
        contents("own.xlsx")


@pytest.mark.parametrize("separator", ",; \t")
def test_rs_header_over_a_subset_of_rows(separator):
    table = TABLE.join(LABELS).set_axis(RNG.permutation(500)[:60] + 1)
    table.to_csv("own.txt", sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    assert is_the_data("own.txt", factors="kind")
    assert DataFile(path="own.txt").describe().features == tuple(GENES)


@pytest.mark.parametrize(
    "header, row", [("x,y", "{0},1.5,2"), ('"price"', "{0},5"), ("x\ty", "{0}.5\t1.5\t2")]
)
def test_a_short_header_that_may_be_a_slip_is_refused(header, row):
    Path("own.csv").write_text("\n".join([header, *map(row.format, range(140, 200))]))
    with pytest.raises(InputError, match=r"own.csv:1: .* first column holds row names"):
        contents("own.csv")


def test_decimal_commas_are_no_row_names():
    Path("own.csv").write_text("\n".join(['"x";"kind"', *(f"{n},5;{n % 2}" for n in range(1, 61))]))
    assert contents("own.csv", factors="kind")[0].ravel().tolist() == [
        n + 0.5 for n in range(1, 61)
    ]


@pytest.mark.parametrize("line", [1, 45, 61])
def test_a_blank_row_with_too_few_separators_loses_no_row(line):
    lines = TABLE.join(LABELS).to_csv(index=False).splitlines()
    Path("own.csv").write_text("\n".join([*lines[:line], " , ", *lines[line:]]))
    assert is_the_data("own.csv", factors="kind")


def test_a_process_that_refused_a_table_ends_in_order():
    """PyArrow is still reading ahead as Python exits."""
    Path("own.csv").write_text("x,y\n" + "1,2\n" * 99 + "1,2,3\n" + "1,2\n" * 10_000_000)
    program = """
import gc, os, pathlib
from hfsweep.datasets.formats.files import Hints, InputError, open_file
gc.freeze()
for _ in range(4):
    if not os.fork():
        try:
            open_file(pathlib.Path("own.csv"), Hints()).__enter__()
        except InputError:
            raise SystemExit(2)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"2"] * 4


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("writer", ["julia", "h5sparse"])
def test_anndata_of_other_writers(store, writer):
    matrices = {"X": store(COUNTS), "obsm/X_pca": COUNTS[:, :2]}
    write_h5ad("own.h5ad", matrices, LABELS.astype("category"), GENES)
    with h5py.File("own.h5ad", "a") as file:
        attributes = file["X"].attrs
        if writer == "h5sparse":
            attributes["h5sparse_format"] = attributes.pop("encoding-type")[:3]
            attributes["h5sparse_shape"] = attributes.pop("shape")
        else:
            attributes["encoding-type"] = np.bytes_(attributes["encoding-type"])
            file["obs"].attrs.update(
                {"_index": np.bytes_("_index"), "column-order": np.array(["kind"], "S")}
            )
    assert is_the_data("own.h5ad")
    assert np.array_equal(contents(Path("own.h5ad").rename("own.h5"))[0], COUNTS)


def test_no_array_stands_in_for_one_that_cannot_be_read():
    other = COUNTS[:, :2]
    write_h5ad("own.h5ad", {"X": sparse.csr_array(COUNTS), "obsm/other": other}, LABELS, GENES)
    with h5py.File("own.h5ad", "a") as file:
        file["X"].attrs["encoding-type"] = "a later kind"
    savemat("own.mat", {"X": np.array([COUNTS[:2], COUNTS[:3]], object), "other": other})
    torch.save({"X": list(torch.tensor(COUNTS)), "other": torch.tensor(other)}, "own.pt")
    for path, name in {"own.h5ad": "obsm/other", "own.mat": "other", "own.pt": "other"}.items():
        with pytest.raises(InputError, match=f"^{path}: 'X' is "):
            contents(path)
        assert np.array_equal(contents(path, observations=name)[0], other)


def test_an_embedding_stands_in_for_no_layer_and_is_named_if_it_is_alone():
    matrices = {"layers/counts": sparse.csr_array(COUNTS), "obsm/other": COUNTS[:, :2]}
    write_h5ad("own.h5ad", matrices, LABELS, GENES)
    with h5py.File("own.h5ad", "a") as file:
        file["layers/counts"].attrs["encoding-type"] = "a later kind"
    with pytest.raises(InputError, match="`observations` can name one"):
        contents("own.h5ad")
    with h5py.File("own.h5ad", "a") as file:
        del file["layers/counts"]
    assert "the observation is the array obsm/other" in notes("own.h5ad")


def test_wide_rows_are_read_in_any_order():
    wide = RNG.random((20, 9000), np.float32)
    np.save("own.npy", wide)
    read = DataFile(path="own.npy").load().observations
    for rows in (np.array([[19, 0], [7, 7]]), np.arange(0), np.arange(20)):
        assert np.array_equal(read(rows), wide[rows])


@pytest.mark.parametrize("write", [savemat, write_matlab_7_3])
@pytest.mark.parametrize(
    "cells", [[COUNTS[:2], COUNTS[:3]], [{"a": COUNTS}, "b", COUNTS], ["a", {"b": COUNTS}]]
)
def test_an_unrelated_cell_array_does_no_harm(write, cells):
    history = np.fromiter(cells, object)[None]
    write("own.mat", {"data": COUNTS, "kind": np.array(KINDS, object)[:, None], "log": history})
    assert is_the_data("own.mat", factors="kind")
    assert "not read: log" in notes("own.mat", factors="kind")


@pytest.mark.parametrize("form", ["({})", "{}-", "<{}", "{}%", "${}", "{} kg"])
def test_amounts_that_are_no_plain_numbers_are_not_passed_over(form):
    amounts = [form.format(at + 0.5) for at in range(60)]
    TABLE.assign(kind=["5%", "10%"] * 30, mass=["1", *amounts[1:]]).to_csv("own.csv")
    with pytest.raises(InputError, match=r"own.csv:3: mass is .* not a number; .*`ignore`"):
        contents("own.csv", factors="kind")
    assert contents("own.csv", factors="kind", ignore="mass")[1] == {"kind": ["5%", "10%"] * 30}


def test_a_workbooks_text_may_have_decimal_commas_beside_real_numbers():
    table = {"a": ["0,25", "1,5"] * 9, "b": ["2.159,5", "12"] * 9, "c": [2.159, 0.5] * 9}
    pd.DataFrame(table).to_excel("own.xlsx", index=False)
    assert contents("own.xlsx")[0][0].tolist() == pytest.approx([0.25, 2159.5, 2.159])


def test_a_remark_in_one_row_is_no_factor():
    TABLE.join(LABELS).assign(remark=["checked", *[None] * 59]).to_csv("own.csv")
    assert survey(Path("own.csv"), Reading()).factors.names == ("kind",)
