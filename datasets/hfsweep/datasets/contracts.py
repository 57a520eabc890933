"""Checks that a plug-in's author can call from a test. Each raises `AssertionError` with the cause."""

import numpy as np

from hfsweep.datasets.component import Component
from hfsweep.datasets.source import Source


def require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def check_component(component: Component) -> None:
    again = type(component).model_validate(component.record()["settings"])
    require(
        again.identity() == component.identity(),
        "its settings change when saved as JSON and read back",
    )


def check_source(source: Source) -> None:
    """It is what it says it is, and gives the same images each time."""
    check_component(source)
    about, data = source.describe(), source.load()
    require(data.description == about, "`describe` and `load` disagree")
    factors, rows = data.factors, np.array([about.rows - 1, 0, 0])
    require(
        factors.shape == (about.rows, len(about.space.names)), "the factors must be [rows, factors]"
    )
    in_range = factors.dtype.kind in "iu" and ((factors >= 0) & (factors < about.space.sizes)).all()
    require(in_range, "the factors must be class indices")
    images = data.images(rows)
    require(
        images.dtype == np.uint8 and images.shape == (3, *about.image_shape),
        "images must be uint8 [n, height, width, channels]",
    )
    require(
        np.array_equal(images[::-1], source.load().images(rows[::-1])),
        "an image must depend on its row alone",
    )
