import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hfsweep.datasets.sources.files import DataFile

RAMP = np.linspace(0, 1, 1024).reshape(32, 32)


def saved(*images, suffix="png", **settings):
    Path("images").mkdir(exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"images/{index}.{suffix}")
    return DataFile(path="images", **settings)


def pixels(source):
    return source.load().observations(np.arange(source.describe().rows)).astype(float)


def notes(source):
    return " ".join(source.describe().notes)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("form", ["png", "tif", "npz"])
def test_one_scale_for_all_images(bits, form):
    top = 2**bits - 1
    images = np.stack([RAMP * top, RAMP * top / 8]).astype(np.uint16)
    np.savez("own.npz", images=images)
    source = DataFile(path="own.npz") if form == "npz" else saved(*images, suffix=form)
    assert pixels(source)[..., 0] == pytest.approx(images / top * 255, rel=2**-11)
    assert f"0 to {top:,} is taken for black to white" in notes(source)
    assert source.describe().dtype == (np.uint8 if bits == 8 else np.float16)


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-1, 1), (0, 255), (-3.5, 12), (0, 3.7), (-1000, 3000)]
)
def test_floats_and_negative_values(low, high):
    images = np.stack([low + RAMP * (high - low)] * 2).astype(np.float32)
    np.savez("own.npz", images=images)
    for source in (DataFile(path="own.npz"), saved(*images, suffix="tif")):
        assert abs(pixels(source)[..., 0] - RAMP * 255).max() <= 0.07


def test_a_hot_pixel_is_warned_of_and_the_spec_overrides_the_scale():
    image = (RAMP * 1000).astype(np.uint16)
    hot = image.copy()
    hot[0, 0] = 65_535
    assert "the images are faint" in notes(saved(hot, *[image] * 9))
    assert len(np.unique(pixels(saved())[1])) == len(np.unique(image))
    source = saved(pixel_range=[0, 1000])
    assert abs(pixels(source)[1, :, :, 0] - image * 0.255).max() <= 0.07
    assert "cut off" in notes(source) and source.identity() != saved().identity()


def test_twelve_bit_colours():
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    image = (np.stack([RAMP, RAMP.T, 1 - RAMP], -1) * 4095).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 32, 32, 16, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in image)))
    Path("images").mkdir()
    Path("images/0.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))
    assert pixels(saved())[0] == pytest.approx(image / 4095 * 255, rel=2**-11)


@pytest.mark.parametrize(
    ("inks", "settings", "ground"),
    [
        ([0, 20], {}, 255),
        ([255, 120], {}, 0),
        ([0, 255], {}, 128),
        ([0, 20], {"background": "grey"}, 128),
    ],
)
def test_drawings_stay_visible(inks, settings, ground):
    drawn = RAMP > 0.7
    images = np.stack([np.dstack([np.full((32, 32, 3), ink), drawn * 255]) for ink in inks]).astype(
        np.uint8
    )
    np.savez("own.npz", images=images)
    for source in (
        saved(*images, **settings),
        DataFile(path="own.npz", channels="rgb", **settings),
    ):
        assert np.array_equal(
            pixels(source)[..., 0], [np.where(drawn, ink, ground) for ink in inks]
        )
        assert "`background`" in notes(source)


def test_a_stack_in_one_file_is_not_cut_in_silence():
    source = saved(np.zeros((32, 32), np.uint8), suffix="tif")
    frames = [Image.new("L", (32, 32), shade) for shade in (10, 20)]
    frames[0].save("images/stack.tif", save_all=True, append_images=frames[1:])
    assert "only the first frame" in notes(source)
