"""A stand-in for Shapes3D: a solid in a room, seen from an angle.

Only the 480 geometries are ray-marched, once per machine. Each gives the light that floor, wall,
solid and sky send to every pixel; an image is that light times the four colours.
"""

import colorsys
import math
from pathlib import Path
from typing import Literal

import numpy as np
from numba import njit
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.datasets.factors import SHAPES3D
from hfsweep.datasets.prepared.checksums import open_verified
from hfsweep.datasets.source import Dataset, Description, Source

FLOOR, WALL, SOLID, SKY = range(4)
CUBE, CYLINDER, SPHERE, CAPSULE = range(4)
ROOM, WALL_HEIGHT, EYE_DISTANCE, EYE_HEIGHT = 4.5, 3.0, 4.2, 2.0
SUN = (0.36, 0.8, 0.48)
RAYS = 128  # along each side, averaged down to the image's size


class ToyRooms(Source):
    """A stand-in for Shapes3D, with its factors."""

    name = "toy-rooms"
    licence = "MIT; a stand-in, drawn on demand"
    size: Literal[32, 64] = Field(64, description="The side of an image.")

    def describe(self) -> Description:
        return Description(480_000, (self.size, self.size, 3), SHAPES3D, "shapes3d")

    def load(self) -> Dataset:
        key, factors = f"{self.name}-{self.size}-r{self.revision}", SHAPES3D.grid()
        light = open_verified(key, self._write, lambda folder: np.load(folder / "light.npy"))
        hues = [colorsys.hsv_to_rgb(hue / 10, 1, 1) for hue in range(10)]
        palette = np.rint(np.array([*hues, (0.6, 0.85, 1.0)]) * 255).astype(np.int32)
        return Dataset(self.describe(), factors, lambda rows: _paint(light, palette, factors[rows]))

    def _write(self, folder: Path) -> None:
        light = np.empty((8, 4, 15, self.size, self.size, 4), np.uint8)
        radii, azimuths = np.linspace(0.6, 1.0, 8), np.radians(np.linspace(-30, 30, 15))
        for scale, shape, view in np.ndindex(light.shape[:3]):
            seen = _render(radii.item(scale), shape, azimuths.item(view), self.size)
            light[scale, shape, view] = 255 * seen
        np.save(folder / "light.npy", light)


@njit(cache=True, nogil=True)
def _paint(light: Array, palette: Array, factors: Array) -> Array:
    size = light.shape[3]
    images = np.empty((len(factors), size, size, 3), np.uint8)
    for n in range(len(factors)):
        floor, wall, solid, scale, shape, view = factors[n]
        lit, pixels = light[scale, shape, view].ravel(), images[n].ravel()
        for c in range(3):
            a, b, d, e = palette[floor, c], palette[wall, c], palette[solid, c], palette[-1, c]
            for p in range(size * size):
                mixed = lit[4 * p] * a + lit[4 * p + 1] * b + lit[4 * p + 2] * d
                pixels[3 * p + c] = (mixed + lit[4 * p + 3] * e) >> 8
    return images


@njit(cache=True)
def _distance(x: float, y: float, z: float, radius: float, shape: int) -> float:
    """A lower bound on the distance to the solid, which stands at the origin."""
    if shape == CUBE:
        return max(abs(x), abs(y - 0.85 * radius), abs(z)) - 0.85 * radius
    if shape == CYLINDER:
        return max(math.sqrt(x * x + z * z) - 0.85 * radius, abs(y - radius) - radius)
    if shape == SPHERE:
        return math.sqrt(x * x + (y - radius) ** 2 + z * z) - radius
    beyond = max(abs(y - 1.25 * radius) - 0.6 * radius, 0.0)
    return math.sqrt(x * x + beyond * beyond + z * z) - 0.65 * radius


Point = tuple[float, float, float]


@njit(cache=True)
def _march(start: Point, ray: Point, limit: float, radius: float, shape: int) -> float:
    """How far the ray gets before it meets the solid, up to `limit`."""
    t = 0.0
    while t < limit:
        x, y, z = start[0] + t * ray[0], start[1] + t * ray[1], start[2] + t * ray[2]
        gap = _distance(x, y, z, radius, shape)
        if gap < 2e-3:
            return t
        t += gap
    return limit


@njit(cache=True)
def _shade(eye: Point, ray: Point, radius: float, shape: int) -> tuple[int, float]:
    """The surface that a ray meets, and how brightly it is lit."""
    to_floor = -eye[1] / ray[1] if ray[1] < 0 else math.inf
    to_back = (-ROOM - eye[2]) / ray[2]
    to_side = (math.copysign(ROOM, ray[0]) - eye[0]) / ray[0] if ray[0] else math.inf
    to_room = min(to_floor, to_back, to_side)
    t = _march(eye, ray, to_room, radius, shape)
    x, y, z = eye[0] + t * ray[0], eye[1] + t * ray[1], eye[2] + t * ray[2]
    if t < to_room:  # the distance's slope towards the sun is the cosine of Lambert's law
        sunward = _distance(x + 1e-4 * SUN[0], y + 1e-4 * SUN[1], z + 1e-4 * SUN[2], radius, shape)
        cosine = (sunward - _distance(x, y, z, radius, shape)) / 1e-4
        return SOLID, 0.4 + 0.59 * min(max(cosine, 0.0), 1.0)
    if to_room == to_floor:
        return FLOOR, 0.55 if _march((x, y, z), SUN, 4.0, radius, shape) < 4.0 else 0.9
    if y > WALL_HEIGHT:
        return SKY, 0.99
    return WALL, 0.8 if to_room == to_back else 0.6


@njit(cache=True)
def _render(radius: float, shape: int, azimuth: float, size: int) -> Array:
    light = np.zeros((size, size, 4))
    sin, cos, per_pixel = math.sin(azimuth), math.cos(azimuth), RAYS // size
    eye = (EYE_DISTANCE * sin, EYE_HEIGHT, EYE_DISTANCE * cos)
    for row in range(RAYS):
        for column in range(RAYS):
            right, up = (column + 0.5) / RAYS - 0.5, 0.28 - (row + 0.5) / RAYS
            length = math.sqrt(1 + right * right + up * up)
            ray = ((right * cos - sin) / length, up / length, (-right * sin - cos) / length)
            surface, brightness = _shade(eye, ray, radius, shape)
            light[row // per_pixel, column // per_pixel, surface] += brightness / per_pixel**2
    return light
