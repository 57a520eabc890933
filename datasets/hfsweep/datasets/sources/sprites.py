"""dSprites (Matthey et al. 2017), drawn on demand from the geometry of its three polygons."""

from functools import cache
from typing import Literal

import numpy as np
from numba import njit
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.datasets.factors import DSPRITES
from hfsweep.datasets.source import Dataset, Description, Intake, Source

SIDE = 64
RADIUS = 9.6  # pixels, of the square at scale 1
SUBPIXELS = 256  # the graphics card that drew the original rounded each vertex to these
AS_OFFICIAL = Intake((0, 1))  # so that its models take the official file's zeros and ones


class DrawnDSprites(Source):
    """dSprites in its official order, drawn here. All but a few images equal the official file's."""

    name = "dsprites-drawn"
    licence = "MIT; the geometry is that of dSprites (Apache-2.0)"

    def describe(self) -> Description:
        return Description(737_280, (SIDE, SIDE, 1), DSPRITES, "dsprites", intake=AS_OFFICIAL)

    def load(self) -> Dataset:
        about, factors = self.describe(), DSPRITES.grid()
        outlines, corners = _outlines()
        return Dataset(
            about, factors, lambda rows: _draw(outlines, corners, factors[rows], about.shape[0])
        )


class ToySprites(DrawnDSprites):
    """The images of `dsprites-drawn`, or those averaged down to 32 pixels, for quick trials."""

    name = "toy-sprites"
    revision = 2
    size: Literal[32, 64] = Field(64, description="The side of an image.")

    def describe(self) -> Description:
        return Description(
            737_280, (self.size, self.size, 1), DSPRITES, "dsprites", intake=AS_OFFICIAL
        )


def _polygons() -> list[Array]:
    """The square, the ellipse and the heart, each as [2, vertices], with y pointing down."""
    square = RADIUS * np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])
    t = 2 * np.pi * np.arange(100) / 100
    ellipse = RADIUS * np.array([1.33 * np.cos(t), np.sin(t) / 1.33])
    t = 2 * np.pi * np.arange(150) / 150
    height = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    heart = np.array([RADIUS * np.sin(t) ** 3, -1.44 - 2 * RADIUS / 29 * height])
    return [square, ellipse, heart]


@cache
def _outlines() -> tuple[Array, Array]:
    """Vertices around the centre as [shape, scale, orientation, 2, vertex], and each shape's count."""
    polygons = _polygons()
    corners = np.array([polygon.shape[1] for polygon in polygons])
    scale = np.linspace(0.5, 1, 6)[:, None, None]
    angle = np.linspace(0, 2 * np.pi, 40)[:, None]  # the first and the last coincide
    outlines = np.zeros((3, 6, 40, 2, corners.max()))
    for shape, (u, v) in enumerate(polygons):
        outlines[shape, :, :, 0, : len(u)] = scale * (u * np.cos(angle) + v * np.sin(angle))
        outlines[shape, :, :, 1, : len(u)] = scale * (v * np.cos(angle) - u * np.sin(angle))
    return outlines, corners


@njit(cache=True, nogil=True)
def _draw(outlines: Array, corners: Array, factors: Array, size: int) -> Array:
    images = np.zeros((len(factors), size, size, 1), np.uint8)
    crossings = np.zeros((SIDE, SIDE + 1), np.uint8)
    covered = np.zeros((size, size), np.int32)
    step = SIDE // size
    for n in range(len(factors)):
        shape, scale, orientation, column, row = factors[n]
        outline = outlines[shape, scale, orientation, :, : corners[shape]]
        x = np.rint(SUBPIXELS * (16 + 32 * column / 31 + outline[0])).astype(np.int64)
        y = np.rint(SUBPIXELS * (16 + 32 * row / 31 + outline[1])).astype(np.int64)
        _mark_crossings(x, y, crossings)
        covered[:] = 0
        for r in range(max(0, y.min() // SUBPIXELS), min(SIDE, y.max() // SUBPIXELS + 1)):
            inside = 0
            for c in range(max(0, x.min() // SUBPIXELS), min(SIDE, x.max() // SUBPIXELS + 1)):
                inside ^= crossings[r, c]
                covered[r // step, c // step] += inside
                images[n, r // step, c // step, 0] = 255 * covered[r // step, c // step] // step**2
            crossings[r] = 0
    return images


@njit(cache=True, nogil=True)
def _mark_crossings(x: Array, y: Array, crossings: Array) -> None:
    """In each row, flip the first pixel whose centre is on or to the right of each edge.

    A centre on a left or bottom edge is inside the polygon, and one on a right or top edge outside.
    """
    half = SUBPIXELS // 2
    for end in range(len(x)):
        top, bottom = (end - 1, end) if y[end - 1] < y[end] else (end, end - 1)
        height, width = y[bottom] - y[top], x[bottom] - x[top]
        first, last = (y[top] - half) // SUBPIXELS + 1, (y[bottom] - half) // SUBPIXELS
        for r in range(max(first, 0), min(last + 1, SIDE)):
            scaled = (x[top] - half) * height + (r * SUBPIXELS + half - y[top]) * width
            crossings[r, min(max(-(-scaled // (SUBPIXELS * height)), 0), SIDE)] ^= 1
