import io
import json
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from hfsweep.datasets import InputError
from hfsweep.datasets.sources.files import DataFile
from support.sweeps import (
    SMALL,
    command,
    report_of,
    small,
    summary_of,
    trials_in,
)

MASKS = np.random.default_rng(0).random((6, 32, 32)) > 0.5
GREY, RGB = MASKS[..., None] * np.uint8(255), np.stack([MASKS, ~MASKS, MASKS], -1) * np.uint8(255)
LABELS = "file,hue,größe\n" + "".join(
    f"é{i}.png,{'ab'[i % 2]},{[10, 2.5, 4][i % 3]}\n" for i in range(6)
)


def pixels(source):
    dataset = source.load()
    return dataset.observations(np.arange(dataset.description.rows))


def folder(name="pictures", labels=LABELS):
    Path(name).mkdir()
    for index, image in enumerate(RGB):
        Image.fromarray(image).save(f"{name}/é{index}.png")
    Path(name, "labels.csv").write_bytes(labels.encode())
    return DataFile(path=name)


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (MASKS, GREY),
        (MASKS.astype(np.uint8), GREY),
        (MASKS[:, None].astype(np.float16), GREY),
        (np.asfortranarray(GREY), GREY),
        (RGB.astype(np.int64), RGB),
        (RGB.transpose(0, 3, 1, 2) / 255, RGB),
        (np.concatenate([RGB, GREY // 30], -1), np.concatenate([RGB, GREY // 30], -1)),
        (np.concatenate([GREY, ~GREY], -1), np.concatenate([GREY, ~GREY], -1)),
        (np.full((2, 100, 77), 0.2), np.full((2, 64, 64, 1), 51)),
    ],
    ids=range(9),
)
def test_all_forms_give_the_same_pixels(images, expected):
    np.savez("own.npz", images=images)
    with h5py.File("own.h5", "w") as file:
        file["images"] = images
    for name in ("own.npz", "own.h5"):
        assert np.array_equal(pixels(DataFile(path=name)), expected)


def test_factors_may_be_strings_and_unordered():
    factors = [["b", 10], ["a", 2], ["b", 2.5], ["b", 10], ["c", 2], ["a", 2]]
    np.savez("own.npz", images=RGB, factors=factors, factor_names=["kind", "size"])
    dataset = DataFile(path="own.npz").load()
    assert dataset.description.space.values == (("a", "b", "c"), (2, 2.5, 10))
    assert dataset.factors.tolist() == [[1, 2], [0, 0], [1, 1], [1, 2], [2, 0], [0, 0]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (
            {"images": RGB + np.where(np.arange(6) == 4, np.nan, 0)[:, None, None, None]},
            r"own.npz: row 4 .* nan",
        ),
        ({"images": RGB, "factors": np.zeros((5, 2))}, r"own.npz: 'factors' has shape \(5, 2\)"),
        ({"images": RGB, "factors": [0, 1, np.inf, 1, 0, 1]}, r"own.npz: row 2 .*is 'inf'"),
        ({"images": RGB.astype(object)}, "pickled"),
        ({"pictures": RGB, "masks": GREY}, "no array named 'images'"),
        ({"images": RGB.reshape(6, -1)}, "expected"),
    ],
    ids=range(6),
)
def test_bad_arrays_leave_nothing_prepared(arrays, cause, data_home):
    np.savez("own.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        DataFile(path="own.npz").load()
    assert not list(data_home.glob("*/*/*"))


def test_too_large_for_the_disk_is_refused_from_the_header():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (10**12, 64, 64)}
    )
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    with pytest.raises(InputError, match="GB free"):
        DataFile(path="huge.npz").describe()


@pytest.mark.parametrize(
    "labels",
    [
        "\ufeff" + LABELS.replace("\n", "\r\n"),
        LABELS.replace(",", ";").replace("2.5", "2,5"),
        "My plants, June\n,,\n" + LABELS.replace("\n", "\n,,\n"),
        LABELS.replace("file,hue,größe", " File , hue,größe ").replace("é1.png", " É1.PNG"),
        LABELS.replace("é", "e\u0301").replace("e\u03012", ".\\é2"),
    ],
    ids=range(5),
)
def test_a_spreadsheets_labels_give_the_same_dataset(labels):
    clean, saved = folder(), folder("saved", labels)
    assert saved.identity() == clean.identity()
    assert saved.describe() == clean.describe()
    assert np.array_equal(pixels(saved), RGB)
    assert saved.load().factors.tolist() == [[0, 2], [1, 0], [0, 1], [1, 2], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("é3", "gone", "labels.csv:5: there is no image gone.png"),
        ("é3", "../outside", "labels.csv:5: .* outside the folder"),
        ("é3", "é1", "labels.csv:5: .*labels.csv:3 too"),
        ("é3", "text", "text.png: cannot read this image"),
        ("é3", "half", "half.png: cannot read this image"),
        ("é3.png,b", "é3.png", "labels.csv:5: this row has fewer cells"),
        (".png", "", "no header row with a column named `file`"),
    ],
)
def test_bad_folders(old, new, cause):
    source = folder(labels=LABELS.replace(old, new).replace("file", "name" if not new else "file"))
    shutil.copy("pictures/é0.png", "outside.png")
    Path("pictures/text.png").write_text("no image")
    Path("pictures/half.png").write_bytes(Path("outside.png").read_bytes()[:200])
    with pytest.raises(InputError, match=cause):
        source.load()


def test_editing_changes_the_ids_and_moving_does_not():
    def ids(name):
        return trials_in(small(f"data.0.dataset={name}")).keys()

    folder()
    before = ids("pictures")
    Path("pictures").rename("moved")
    assert ids("moved") == before
    Image.fromarray(RGB[1]).save("moved/é0.png")
    assert not (edited := ids("moved")) & before
    Path("moved/labels.csv").write_bytes(LABELS.replace(",a,10", ",b,10").encode())
    assert ids("moved") == edited  # Training does not read the labels.


def test_data_without_factors_gets_the_label_free_metrics():
    folder()
    Path("pictures/labels.csv").unlink()
    with pytest.raises(InputError, match="has 0 factors; add one of reconstruction"):
        small("data.0.dataset=pictures")
    sweep = small(
        "data.0.dataset=pictures",
        "seeds=1",
        "methods.beta-vae.kl.beta=1",
        text=SMALL.partition("metrics")[0],
    )
    summary = summary_of(sweep)
    assert summary.complete
    assert "traversals-pictures.png" in report_of(sweep, summary.store).files
    assert summary.scores == ["reconstruction_error", "variance_explained"]


def test_held_out_combinations():
    rule = "data.0.correlation={like: pair1-v3, holdout: {shape: Heart, posX: {min: 16}}}"
    sweep = small(rule, "evaluate_on=[training, held-out]")
    data, on = sweep.columns[0].source.load(), sweep.columns[0].evaluations
    inside = (data.factors[:, 0] == 2) & (data.factors[:, 3] >= 16)
    training, removed = (
        each.probabilities(data.description.space, data.factors) for each in on.values()
    )
    assert np.array_equal(training == 0, inside)
    assert removed == pytest.approx(inside / inside.sum())
    for rule, cause in [
        ("{posX: {min: 0}}", "every"),
        ("[{posX: {max: 9}}, {posX: {min: 10}}]", "every"),
        ("{posX: {min: 99}}", "no"),
    ]:
        with pytest.raises(InputError, match=f"removes {cause} row"):
            small(f"data.0.correlation={{holdout: {rule}}}")


def test_show_counts_what_training_never_sees():
    folder()
    arguments = [
        "data",
        "show",
        "pictures",
        "--correlation",
        "{holdout: {hue: a, größe: [4, 10]}}",
        "--draws",
        "2",
    ]
    facts = json.loads(command(*arguments, "--json").stdout)
    assert facts["effective_sample_size"] == pytest.approx(4)
    assert facts["cells_never_seen"] == pytest.approx((2 + 4 * 0.75**2) / 6)
    assert Image.open("dataset.png").width > 1000


WIDE = np.pad(np.full((2, 8, 8), 200, np.uint8), [(0, 0), (0, 0), (4, 4)], constant_values=50)


@pytest.mark.parametrize(
    ("images", "settings", "expected"),
    [
        (WIDE, {"size": "keep"}, WIDE[..., None]),
        (WIDE, {"size": [8, 16], "channels": "rgb"}, np.stack([WIDE] * 3, -1)),
        (WIDE, {"size": 8, "fit": "crop"}, WIDE[:, :, 4:-4, None]),
        (WIDE, {"size": 16, "fit": "pad"}, np.pad(WIDE, [(0, 0), (4, 4), (0, 0)])[..., None]),
        (np.stack([WIDE] * 3, -1), {"size": "keep", "channels": "grey"}, WIDE[..., None]),
        (np.stack([WIDE] * 4, 1), {"size": "keep", "channels": "keep"}, np.stack([WIDE] * 4, -1)),
        (np.stack([WIDE] * 6, 1), {"size": "keep"}, np.stack([WIDE] * 6, -1)),
        (np.full((2, 9, 9, 40), 7, np.uint8), {"size": [3, 5]}, np.full((2, 3, 5, 40), 7)),
    ],
    ids=range(8),
)
def test_size_fit_and_channels(images, settings, expected):
    np.savez("own.npz", images=images)
    assert np.array_equal(pixels(DataFile(path="own.npz", **settings)), expected)


def test_a_fourth_channel_is_transparency_only_if_the_spec_says_so():
    np.savez("own.npz", images=np.concatenate([RGB, GREY], -1))
    assert "all 4 channels are data" in " ".join(DataFile(path="own.npz").describe().notes)
    assert np.array_equal(
        pixels(DataFile(path="own.npz", background="black")), RGB * MASKS[..., None]
    )


def test_editing_a_real_value_within_its_bin_is_seen():
    def values(first):
        labels = "".join(f"{i}.png,{first if i == 5 else i + 0.5}\n" for i in range(40))
        Path("many/labels.csv").write_text("file,size\n" + labels)
        sweep = small("data.0.dataset=many", "metrics=[mcc]")
        (request,) = sweep.plan.cells[0].candidates[0].requests
        return (
            list(trials_in(sweep)),
            request.key,
            sweep.configurations[0].recipe.dataset.load().values[5, 0],
        )

    Path("many").mkdir()
    for index in range(40):
        Image.fromarray(RGB[index % 6]).save(f"many/{index}.png")
    (ids, key, value), (same_ids, other_key, edited) = values(5.5), values(5.6)
    assert (ids, value, edited) == (same_ids, 5.5, 5.6)
    assert key != other_key
