"""A stand-in for dSprites, with its factors and geometry, drawn on demand."""

from functools import cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.datasets.factors import DSPRITES
from hfsweep.datasets.source import Dataset, Description, Source

# In pixels of the 64-pixel image at scale 1, as measured on dSprites.
SQUARE_SIDE, ELLIPSE_AXES, HEART_AREA = 19.2, (12.8, 7.2), 224
CANVAS = 96  # a sprite sits mid-canvas; an image is a 64-pixel window on it


class ToySprites(Source):
    """A stand-in for dSprites, with its factors."""

    name = "toy-sprites"
    licence = "MIT; a stand-in, drawn on demand"
    size: Literal[32, 64] = Field(64, description="The side of an image.")

    def describe(self) -> Description:
        return Description(737_280, (self.size, self.size, 1), DSPRITES, "dsprites")

    def load(self) -> Dataset:
        factors, canvases, stride = DSPRITES.grid(), _sprites(), 64 // self.size
        if stride == 2:  # averaging keeps a shift of half a pixel visible
            canvases = sliding_window_view(canvases, (2, 2), (3, 4)).mean((-1, -2)).astype(np.uint8)
        span = 65 - stride
        windows = sliding_window_view(canvases, (span, span), (3, 4))[..., ::stride, ::stride]

        def images(rows: Array) -> Array:
            shape, scale, orientation, x, y = factors[rows].T
            drawn: Array = windows[shape, scale, orientation, 32 - y, 32 - x]
            return np.ascontiguousarray(drawn)[..., None]

        return Dataset(self.describe(), factors, images)


@cache
def _sprites() -> Array:
    """uint8 [shape, scale, orientation, CANVAS, CANVAS]."""
    # The centre is off the pixel grid's axes of symmetry, so that every turn moves some pixel.
    down, right = np.mgrid[-16:16, -16:16] + np.array([0.3, 0.1])[:, None, None]
    scale = np.linspace(0.5, 1, 6)[:, None, None, None]
    angle = np.linspace(0, 2 * np.pi, 40, endpoint=False)[:, None, None]
    x = (right * np.cos(angle) + down * np.sin(angle)) / scale
    y = (right * np.sin(angle) - down * np.cos(angle)) / scale
    square = np.maximum(abs(x), abs(y)) <= SQUARE_SIDE / 2
    ellipse = np.hypot(x / ELLIPSE_AXES[0], y / ELLIPSE_AXES[1]) <= 1
    sprites = np.stack([square, ellipse, _heart(x, y)]).astype(np.uint8) * 255
    return np.pad(sprites, [(0, 0)] * 3 + [((CANVAS - 32) // 2,) * 2] * 2)


def _heart(x: Array, y: Array) -> Array:
    """Inside the curve (16 sin^3 t, height(t)), whose area is 180 pi."""

    def height(t: Array) -> Array:
        return np.asarray(np.cos(t[..., None] * [1, 2, 3, 4]) @ [13, -5, -2, -1])

    unit = np.sqrt(HEART_AREA / (180 * np.pi))
    across, up = abs(x) / (16 * unit), y / unit
    t = np.arcsin(np.cbrt(np.minimum(across, 1)))
    inside: Array = (across <= 1) & (up <= height(t)) & (up >= height(np.pi - t))
    return inside
