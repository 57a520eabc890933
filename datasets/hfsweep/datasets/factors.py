"""Ground-truth factors, held as class indices."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hfsweep.datasets.errors import InputError, choose

Array = NDArray[Any]
Value = int | float | str
MAX_CLASSES, BINS = 256, 20
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FactorSpace:
    """Each factor's name, and the value that each of its classes stands for."""

    names: tuple[str, ...] = ()
    values: tuple[tuple[Value, ...], ...] = ()

    @classmethod
    def of_sizes(cls, **sizes: int | tuple[str, ...]) -> "FactorSpace":
        """Each factor has a number of classes, or their names."""
        values = (tuple(range(size)) if isinstance(size, int) else size for size in sizes.values())
        return cls(tuple(sizes), tuple(values))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    def column(self, name: str) -> int:
        return self.names.index(choose("factor", name, self.names))

    def grid(self) -> Array:
        """Every combination as [rows, factors], the last factor running fastest."""
        return np.indices(self.sizes, dtype=np.int16).reshape(len(self.sizes), -1).T


def classify(names: Sequence[str], columns: Sequence[Array]) -> tuple[FactorSpace, Array]:
    """Number each column's distinct values in rising order. Gives [rows, factors] indices."""
    uniques = [_classes(name, column) for name, column in zip(names, columns, strict=True)]
    space = FactorSpace(tuple(names), tuple(tuple(values.tolist()) for values, _ in uniques))
    return space, np.stack([indices for _, indices in uniques], axis=1).astype(np.int32)


def _classes(name: str, column: Array) -> tuple[Array, Array]:
    """A continuous factor is cut into bins of equal width, which stand for their middles."""
    if column.dtype.kind in "SUO":
        try:  # an array of mixed factors holds numbers as text, where "10" sorts before "2"
            column = column.astype(float)
        except (ValueError, TypeError):
            column = column.astype(str)
    numeric = column.dtype.kind != "U"
    if numeric and not np.isfinite(column).all():
        row = np.isfinite(column).argmin()
        raise InputError(f"the factor {name} is {column[row]} in row {row} (from 0)")
    values, indices = np.unique(column, return_inverse=True)
    fractional = column.dtype.kind == "f" and (values % 1).any()
    most = min(MAX_CLASSES, max(BINS, len(column) // 5)) if fractional else MAX_CLASSES
    if len(values) <= most:
        return values, indices
    if not numeric:
        raise InputError(
            f"the factor {name} has {len(values):,} values; the limit is {MAX_CLASSES}"
        )
    log.warning("%s takes %d values, so it is cut into %d equal bins.", name, len(values), BINS)
    edges = np.linspace(values[0], values[-1], BINS + 1)
    return (edges[1:] + edges[:-1]) / 2, np.digitize(column, edges[1:-1])


def by_index(official: FactorSpace, columns: Sequence[Array]) -> tuple[FactorSpace, Array]:
    """A benchmark's labels. A file with other sizes keeps the names, and numbers its classes."""
    space, factors = classify(official.names, columns)
    numbered = FactorSpace.of_sizes(**dict(zip(space.names, space.sizes, strict=True)))
    return official if space.sizes == official.sizes else numbered, factors


DSPRITES = FactorSpace.of_sizes(
    shape=("square", "ellipse", "heart"), scale=6, orientation=40, posX=32, posY=32
)
SHAPES3D = FactorSpace.of_sizes(
    floorCol=10,
    wallCol=10,
    objCol=10,
    objSize=8,
    objType=("cube", "cylinder", "sphere", "capsule"),
    objAzimuth=15,
)
CARS3D = FactorSpace.of_sizes(object=183, elevation=4, azimuth=24)
SMALLNORB = FactorSpace.of_sizes(category=5, instance=10, elevation=9, azimuth=18, lighting=6)
MPI3D = FactorSpace.of_sizes(
    objCol=6, objShape=6, objSize=2, cameraHeight=3, backgroundCol=3, posX=40, posY=40
)
