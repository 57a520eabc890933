import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.datasets.sources.sprites import DrawnDSprites, ToySprites
from support.sweeps import REFERENCE, needs_reference


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("toy", [ToyRooms, ToySprites])
def test_every_factor_value_is_visible(toy, size):
    dataset = toy(size=size).load()
    space = dataset.description.space
    for start in dataset.factors[np.random.default_rng(0).integers(len(dataset.factors), size=40)]:
        for column, count in enumerate(space.sizes):
            if space.names[column] == "orientation":  # small turns can leave a sprite as it is
                continue
            varied = np.tile(start, (count, 1))
            varied[:, column] = range(count)
            images = dataset.observations(np.ravel_multi_index(varied.T, space.sizes))
            assert images.shape[1:] == dataset.description.image_shape
            assert len({image.tobytes() for image in images}) == count, (start, column)


def test_squares_cover_the_pixels_whose_centres_they_hold():
    sprites = DrawnDSprites().load()
    rows = np.random.default_rng(0).integers(737_280 // 3, size=200)
    centres = np.stack(np.meshgrid(np.arange(64) + 0.5, np.arange(64) + 0.5), -1).reshape(-1, 2)
    wrong = 0
    for (_, j, k, p, q), image in zip(
        sprites.factors[rows], sprites.observations(rows), strict=True
    ):
        turn = (0.5 + 0.1 * j) * np.exp(-2j * np.pi * k / 39)
        corners = 9.6 * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) * turn
        polygon = np.c_[corners.real + 16 + 32 * p / 31, corners.imag + 16 + 32 * q / 31]
        wrong += (Polygon(polygon).contains_points(centres) != (image.ravel() == 255)).sum()
    assert wrong < 40  # of 40,000 lit pixels; these lie within 1/256 of an edge


def test_toy_sprites_are_the_drawn_ones_averaged():
    rows = np.random.default_rng(0).integers(737_280, size=100)
    drawn = DrawnDSprites().load().observations(rows)
    assert np.array_equal(ToySprites().load().observations(rows), drawn)
    halved = drawn.reshape(-1, 32, 2, 32, 2, 1).mean((2, 4)).astype(np.uint8)
    assert np.array_equal(ToySprites(size=32).load().observations(rows), halved)


@needs_reference
def test_drawn_sprites_are_the_official_ones():
    real = np.load(REFERENCE / "dsprites-rows.npz")
    drawn = DrawnDSprites().load().observations(real["rows"])[..., 0]
    differing = (drawn != 255 * (real["images"] > 0)).sum((1, 2))
    assert (differing == 0).mean() >= 0.999 and differing.max() <= 2
