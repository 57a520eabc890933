"""Checks that a plug-in's author can call from a test. Each raises `AssertionError` with the cause."""

import numpy as np

from hfsweep.core.component import Component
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
    """Check that a dataset matches its description, and gives the same observations each time."""
    check_component(source)
    about, data = source.describe(), source.load()
    require(data.description == about, "`describe` and `load` disagree")
    factors, rows = data.factors, np.array([about.rows - 1, 0, 0])
    require(
        factors.shape == (about.rows, len(about.space.names)), "the factors must be [rows, factors]"
    )
    lowest = [-(name in about.space.partial) for name in about.space.names]
    in_range = ((factors >= lowest) & (factors < about.space.sizes)).all()
    require(factors.dtype.kind in "iu" and in_range, "the factors must be class indices")
    require(data.values is not None or not about.space.real, "real factors need their `values`")
    require((data.times is not None) == about.has_time, "`times` and `has_time` go together")
    if data.times is not None:
        groups = np.zeros_like(data.times) if data.groups is None else data.groups
        are_distinct = len(np.unique([groups, data.times], axis=1).T) == about.rows
        require(
            data.times.dtype.kind in "iu" and are_distinct,
            "`times` must be whole numbers, and none may recur within a group",
        )
    found = data.observations(rows)
    require(
        found.dtype == about.dtype and found.shape == (3, *about.shape),
        "images must be uint8 [n, height, width, channels], and vectors float32 [n, features]",
    )
    require(
        np.array_equal(found[::-1], source.load().observations(rows[::-1])),
        "an observation must depend on its row alone",
    )
