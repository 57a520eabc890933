import numpy as np
import pytest

from hfsweep.datasets.toy_rooms import ToyRooms
from hfsweep.datasets.toy_sprites import ToySprites
from support.sweeps import REFERENCE, needs_reference


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("toy", [ToyRooms, ToySprites])
def test_every_factor_value_is_visible(toy, size):
    dataset = toy(size=size).load()
    space = dataset.description.space
    for start in dataset.factors[np.random.default_rng(0).integers(len(dataset.factors), size=40)]:
        for column, count in enumerate(space.sizes):
            if space.names[column] == "orientation":  # a square repeats after a quarter turn
                count = (10, 20, 40)[start[0]]
            varied = np.tile(start, (count, 1))
            varied[:, column] = range(count)
            images = dataset.images(np.ravel_multi_index(varied.T, space.sizes))
            assert images.shape[1:] == dataset.description.image_shape
            assert len({image.tobytes() for image in images}) == count, (start, column)


def test_sprite_geometry():
    sprites = ToySprites().load()
    shape, scale, _, x, y = sprites.factors.T
    largest = [
        sprites.images(np.flatnonzero((shape == s) & (scale == 5) & (x == 0) & (y == 31)))
        for s in range(3)
    ]
    areas = [(images > 0).sum((1, 2, 3)).mean() for images in largest]
    assert areas == pytest.approx([19.2**2, np.pi * 12.8 * 7.2, 224], rel=0.02)
    _, rows, columns, _ = np.nonzero(largest[0])
    assert (columns.mean(), rows.mean()) == pytest.approx((16, 47), abs=0.5)


@needs_reference
def test_each_real_sprite_has_a_close_twin():
    sprites = ToySprites().load()
    templates = sprites.images(np.arange(720) * 1024 + 16 * 32 + 16)[..., 0] > 0

    def centred(image):
        return np.roll(image, np.rint(32 - np.argwhere(image).mean(0)).astype(int), (0, 1))

    templates = np.array([centred(image) for image in templates])
    real = [centred(image) for image in np.load(REFERENCE / "dsprites-sample.npz")["images"] > 0]
    overlaps = [
        ((templates & image).sum((1, 2)) / (templates | image).sum((1, 2))).max() for image in real
    ]
    assert min(overlaps) > 0.75
    assert np.mean(overlaps) > 0.88
